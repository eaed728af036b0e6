"""Gets the user's consent, and with it the first tokens.

It uses the device flow (RFC 8628) where the settings have its address, and otherwise a redirect to
loopback with PKCE (RFC 8252). It starts no browser, since the host may be a server.
"""

import contextlib
import http.server
import queue
import secrets
import sys
import threading
import time
import urllib.parse

import msgspec
from oauthlib.common import urlencode
from oauthlib.oauth2 import (
    DeviceClient,
    MismatchingStateError,
    OAuth2Error,
    WebApplicationClient,
)

from mailfilter.config.imap import AccountSettings
from mailfilter.errors import ConfigError, TryAgainError, one_line
from mailfilter.imap.oauth.token_server import DeclinedError, Grant, post, request_grant

SLOW_DOWN_SECONDS = 5  # RFC 8628, 3.5
CONSENT_SECONDS = 900


class _DeviceCode(msgspec.Struct):
    device_code: str
    user_code: str
    verification_uri: str
    expires_in: float = CONSENT_SECONDS
    interval: float = 5


def ask_consent(settings: AccountSettings) -> Grant:
    if not (settings.device_url or settings.authorize_url):
        raise ConfigError("--login needs `device_url` or `authorize_url` beside `token_url`")
    try:
        return _by_device(settings) if settings.device_url else _by_redirect(settings)
    except DeclinedError as error:
        raise ConfigError(f"the login was declined: {error}") from None


def _by_device(settings: AccountSettings) -> Grant:
    request = urlencode([("client_id", settings.client_id), ("scope", settings.scope)])
    answer = post(settings, str(settings.device_url), request)
    try:
        code = msgspec.json.decode(answer, type=_DeviceCode, strict=False)
    except msgspec.DecodeError as error:
        raise TryAgainError(f"{settings.device_url} gave no device code: {error}") from None
    _say(f"On any device, open {code.verification_uri} and enter the code {code.user_code}")
    _say(f"Then log in as {settings.username}.")
    body = DeviceClient(settings.client_id).prepare_request_body(
        code.device_code, include_client_id=True, client_secret=settings.client_secret
    )
    deadline, interval = time.monotonic() + code.expires_in, max(code.interval, 0.1)
    while time.monotonic() + interval < deadline:
        time.sleep(interval)
        try:
            return request_grant(settings, body)
        except TryAgainError:
            interval *= 2
        except DeclinedError as error:
            if error.code == "expired_token":
                break
            if error.code not in ("authorization_pending", "slow_down"):
                raise
            interval += SLOW_DOWN_SECONDS * (error.code == "slow_down")
    raise TryAgainError("the code ran out before it was entered; run --login again")


def _by_redirect(settings: AccountSettings) -> Grant:
    client, state = WebApplicationClient(settings.client_id), secrets.token_urlsafe()
    verifier = secrets.token_urlsafe(64)
    with _Catcher(state) as catcher:
        redirect = f"http://127.0.0.1:{catcher.server_address[1]}/"
        scheme, _, rest = str(settings.authorize_url).partition(":")
        link = client.prepare_request_uri(
            f"https:{rest}",  # oauthlib allows no other, even on loopback
            redirect,
            settings.scope,
            state,
            client.create_code_challenge(verifier, "S256"),
            "S256",
            login_hint=settings.username,
            access_type="offline",  # with the next, Google gives a refresh token every time
            prompt="consent",
        )
        _say(f"Open this in a browser, and log in as {settings.username}:")
        _say(scheme + link.removeprefix("https"))
        _say("A browser on another machine ends on a page that it cannot load. Paste its address.")
        code = catcher.code()
    body = client.prepare_request_body(
        code, redirect, code_verifier=verifier, client_secret=settings.client_secret
    )
    return request_grant(settings, body)


class _Catcher(http.server.ThreadingHTTPServer):
    """Takes the first redirect that bears our `state`, from a browser or from the terminal."""

    def __init__(self, state: str) -> None:
        super().__init__(("127.0.0.1", 0), _Page)
        self._state = state
        self.answers: queue.Queue[str | DeclinedError] = queue.Queue()

    def server_bind(self) -> None:
        self.socket.bind(self.server_address)  # HTTPServer's own would look our name up
        self.server_address = self.socket.getsockname()

    def handle_error(self, *_: object) -> None:
        """A browser opens spare connections, and drops them."""

    def code(self) -> str:
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        threading.Thread(target=self._read_pasted, daemon=True).start()
        try:
            answer = self.answers.get(timeout=CONSENT_SECONDS)
        except queue.Empty:
            raise TryAgainError("nobody logged in in time; run --login again") from None
        finally:
            self.shutdown()
        if isinstance(answer, DeclinedError):
            raise answer
        return answer

    def answer_in(self, address: str) -> str | DeclinedError | None:
        try:
            uri = f"https://127.0.0.1/?{urllib.parse.urlsplit(address).query}"
            return str(
                WebApplicationClient("").parse_request_uri_response(uri, self._state)["code"]
            )
        except (MismatchingStateError, ValueError):
            return None
        except OAuth2Error as error:
            return DeclinedError(error.error, error.description)

    def _read_pasted(self) -> None:
        # Unbuffered, since a thread that holds the buffer's lock would abort the exit.
        with (
            contextlib.suppress(OSError, ValueError, AttributeError),
            open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as terminal,
        ):
            for line in terminal:
                if answer := self.answer_in(line.decode(errors="replace").strip()):
                    self.answers.put(answer)
                    return
                _say("That is not the address of this login; paste all of it.")


class _Page(http.server.BaseHTTPRequestHandler):
    server: _Catcher
    timeout = 10

    def do_GET(self) -> None:
        answer = self.server.answer_in(self.path)
        self.send_response(200 if answer else 404)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        if answer:
            self.wfile.write(b"mailfilter has your answer. You can close this page.\n")
            self.server.answers.put(answer)

    def log_message(self, *_: object) -> None:
        """The address holds the code."""


def _say(text: str) -> None:
    print(one_line(text, 4000), flush=True)
