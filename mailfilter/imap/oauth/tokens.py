"""Keeps an account's OAuth2 tokens, readable by their owner alone, and refreshes them.

A provider may end a refresh token as it issues the next. So refreshing takes a lock, the file is
replaced whole, and even a dry run writes it. A request goes only to the address in the settings,
no redirect is followed, and no error holds a token.
"""

import contextlib
import http.client
import shlex
import ssl
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from typing import TypeVar

import msgspec

from mailfilter.config.imap import AccountSettings
from mailfilter.errors import ConfigError, TryAgainError, describe, one_line
from mailfilter.imap.job import Job
from mailfilter.serve.credentials import client_tls
from mailfilter.state import files
from mailfilter.state.folder import DamagedError, Stored, read_stored

T = TypeVar("T")

_MARGIN_SECONDS, _USUAL_LIFE_SECONDS, _TIMEOUT_SECONDS = 300, 3600, 30
_MAX_ANSWER_BYTES = 1 << 20
_SECRET_FIELDS = ("refresh_token", "code", "code_verifier", "device_code", "client_secret")
# These say that the application is set up wrongly, which logging in again would not mend.
_CLIENT_FAULTS = ("invalid_client", "unauthorized_client", "invalid_scope", "invalid_request")


class LoginNeededError(ConfigError):
    """Only the user can help."""


class DeclinedError(ConfigError):
    """`code` is one of RFC 6749's or RFC 8628's, or the provider's own."""

    def __init__(self, code: str, description: str) -> None:
        super().__init__(one_line(f"{code}: {description}" if description else code, 300))
        self.code = code


class Grant(msgspec.Struct):
    """RFC 6749 5.1."""

    access_token: str
    refresh_token: str | None = None
    expires_in: float | None = None


class _Refusal(msgspec.Struct):
    error: str | None = None
    error_description: str | None = None


class _Saved(Stored, frozen=True):
    """The first two keep a token from being sent to anyone but its issuer."""

    token_url: str
    client_id: str
    refresh_token: str
    access_token: str
    expires_at: float


def login_advice(settings: AccountSettings) -> str:
    return f"log in again: mailfilter imap --login --account {shlex.quote(str(settings.username))}"


class Tokens:
    def __init__(self, job: Job) -> None:
        self._job, self._settings, self._path = job, job.settings, job.file(".token")
        self._issuer = str(job.settings.token_url), str(job.settings.client_id)

    def access_token(self, rejected: str | None = None) -> str:
        self._load()  # before the lock, so that no folder is made for nothing
        with self._locked():
            saved = self._load()
            if saved.access_token != rejected and time.time() < saved.expires_at - _MARGIN_SECONDS:
                return saved.access_token
            # The file is begun first, so that a read-only folder shows before the token is spent.
            with self._job.control.held(), files.replacing(self._path, shareable=False) as file:
                grant = self._refreshed(saved.refresh_token)
                file.write(self._encoded(grant, grant.refresh_token or saved.refresh_token))
            return grant.access_token

    def store(self, grant: Grant) -> None:
        if not grant.refresh_token:
            raise ConfigError("the provider gave no refresh token; check `scope` (offline_access)")
        with self._locked(), files.replacing(self._path, shareable=False) as file:
            file.write(self._encoded(grant, grant.refresh_token))

    def _refreshed(self, refresh_token: str) -> Grant:
        form = {"refresh_token": refresh_token, "scope": self._settings.scope}
        try:
            return request_grant(self._settings, "refresh_token", **form)
        except DeclinedError as error:
            if error.code in _CLIENT_FAULTS:
                raise ConfigError(f"check client_id, client_secret and scope: {error}") from None
            raise self._login_needed("has been revoked or has expired", f" ({error})") from None

    def _load(self) -> _Saved:
        try:
            saved = read_stored(self._path, _Saved)
        except FileNotFoundError:
            advice = login_advice(self._settings).replace(" again", "")
            raise LoginNeededError(f"{self._settings.name} has no token; {advice}") from None
        except DamagedError:
            raise self._login_needed("is damaged") from None
        if self._path.stat().st_mode & 0o077:  # as after a careless restore
            self._path.chmod(0o600)
        if (saved.token_url, saved.client_id) != self._issuer:
            raise self._login_needed("was made with another client_id or token server")
        return saved

    def _encoded(self, grant: Grant, refresh_token: str) -> bytes:
        expires_at = time.time() + (grant.expires_in or _USUAL_LIFE_SECONDS)
        saved = _Saved(*self._issuer, refresh_token, grant.access_token, expires_at)
        return msgspec.json.encode(saved)

    def _login_needed(self, state: str, detail: str = "") -> LoginNeededError:
        advice = login_advice(self._settings)
        return LoginNeededError(f"the login of {self._settings.name} {state}; {advice}{detail}")

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        files.make_folder(self._job.config.state_folder)
        with files.locked(self._job.file(".token.lock")):
            yield


def request_grant(settings: AccountSettings, kind: str, **form: str | None) -> Grant:
    form |= {"grant_type": kind, "client_secret": settings.client_secret}
    return post(settings, str(settings.token_url), form, Grant)


def post(settings: AccountSettings, url: str, form: dict[str, str | None], kind: type[T]) -> T:
    """A refusal raises DeclinedError, and anything that may pass TryAgainError."""
    given = {name: value for name, value in form.items() if value}
    body = urllib.parse.urlencode({"client_id": settings.client_id, **given})
    status, answer = _exchange(settings, url, body)
    try:
        refusal = msgspec.json.decode(answer, type=_Refusal)
        if status == 200 and not refusal.error:
            return msgspec.json.decode(answer, type=kind, strict=False)
    except msgspec.DecodeError:  # such as a proxy's page of apology
        raise TryAgainError(f"{url} answered with status {status}, and not in OAuth2") from None
    may_pass = refusal.error in ("temporarily_unavailable", "server_error")
    if may_pass or status == 429 or status >= 500 or not refusal.error:
        raise TryAgainError(f"{url} cannot serve us now: status {status}")
    description = refusal.error_description or ""
    for name in given.keys() & _SECRET_FIELDS:
        description = description.replace(given[name], "...")
    raise DeclinedError(refusal.error, description)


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


def tls_context(settings: AccountSettings) -> ssl.SSLContext:
    return client_tls("imap.ca_file", settings.ca_file)


def untrusted(server: str, error: ssl.SSLCertVerificationError) -> ConfigError:
    return ConfigError(
        f"{server}: the certificate is not trusted ({error.verify_message}); "
        "for a private CA, set imap.ca_file"
    )
