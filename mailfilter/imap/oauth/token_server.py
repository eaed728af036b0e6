"""Speaks to an OAuth2 server. oauthlib words and reads the messages, and sends none itself.

A request goes only to the address in the settings: there is no discovery, and no redirect is
followed. A refusal raises DeclinedError, and anything that may pass TryAgainError. No error holds
a token.
"""

import http.client
import ssl
import time
import urllib.parse
import urllib.request
from typing import NamedTuple

import msgspec

from mailfilter.config.imap import AccountSettings
from mailfilter.errors import ConfigError, TryAgainError, describe, one_line
from mailfilter.imap.tls import tls_context, untrusted

_TIMEOUT_SECONDS = 30
_MAX_ANSWER_BYTES = 1 << 20
_USUAL_LIFE_SECONDS = 3600
_SECRET_FIELDS = ("refresh_token", "code", "code_verifier", "device_code", "client_secret")


class DeclinedError(ConfigError):
    """`code` is one of RFC 6749's or RFC 8628's, or the provider's own."""

    def __init__(self, code: str, description: str) -> None:
        super().__init__(one_line(f"{code}: {description}" if description else code, 300))
        self.code = code


class Grant(NamedTuple):
    access_token: str
    refresh_token: str | None
    expires_at: float


class _Refusal(msgspec.Struct):
    error: str | None = None
    error_description: str | None = None


def request_grant(settings: AccountSettings, body: str) -> Grant:
    from oauthlib.oauth2 import Client, OAuth2Error

    asked_at, answer = time.time(), post(settings, str(settings.token_url), body)
    try:
        token = Client(settings.client_id).parse_request_body_response(answer)
        expires_at = asked_at + float(token.get("expires_in") or _USUAL_LIFE_SECONDS)
        grant = token["access_token"], token.get("refresh_token") or None, expires_at
        return msgspec.convert(grant, Grant)
    except (OAuth2Error, msgspec.ValidationError, ValueError, TypeError):
        raise TryAgainError(f"{settings.token_url} answered without a usable token") from None


def post(settings: AccountSettings, url: str, body: str) -> str:
    """Returns a JSON object."""
    status, answer = _exchange(settings, url, body)
    try:
        refusal = msgspec.json.decode(answer, type=_Refusal)
    except msgspec.DecodeError:  # such as a proxy's page of apology
        raise TryAgainError(f"{url} answered with status {status}, and not in OAuth2") from None
    is_passing = refusal.error in ("temporarily_unavailable", "server_error")
    if is_passing or status == 429 or status >= 500 or (status != 200 and not refusal.error):
        raise TryAgainError(f"{url} cannot serve us now: status {status}")
    if refusal.error:
        description = refusal.error_description or ""
        for name, value in urllib.parse.parse_qsl(body):
            description = (
                description.replace(value, "...") if name in _SECRET_FIELDS else description
            )
        raise DeclinedError(refusal.error, description)
    return answer


def _exchange(settings: AccountSettings, url: str, body: str) -> tuple[int, str]:
    opener = urllib.request.OpenerDirector()  # without the usual handler of redirects
    opener.add_handler(urllib.request.HTTPSHandler(context=tls_context(settings)))
    opener.add_handler(urllib.request.HTTPHandler())
    if urllib.parse.urlsplit(url).hostname not in ("127.0.0.1", "::1", "localhost"):
        opener.add_handler(urllib.request.ProxyHandler())
    request = urllib.request.Request(url, body.encode(), {"Accept": "application/json"})
    try:
        with opener.open(request, timeout=_TIMEOUT_SECONDS) as response:
            return response.status, response.read(_MAX_ANSWER_BYTES).decode(errors="replace")
    except http.client.HTTPException as error:
        raise TryAgainError(f"{url}: {type(error).__name__}") from None
    except OSError as error:
        cause = reason if isinstance(reason := getattr(error, "reason", None), OSError) else error
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise untrusted(url, cause) from None
        raise TryAgainError(f"{url}: {describe(cause)}") from None
