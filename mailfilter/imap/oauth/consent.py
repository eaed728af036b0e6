"""Gets the user's consent, and with it the first tokens.

It offers a link that comes back to loopback, with PKCE (RFC 8252, RFC 7636), a code to type on any
device (RFC 8628), or both. Microsoft needs both: its security defaults block the code, and the link
works only for an application with a redirect address. No browser is started, as on a server.
"""

import base64
import contextlib
import hashlib
import http.server
import secrets
import socketserver
import sys
import threading
import time
import urllib.parse
from collections.abc import Callable

import msgspec

from mailfilter.config.imap import AccountSettings
from mailfilter.errors import ConfigError, TryAgainError, one_line
from mailfilter.imap.oauth.tokens import DeclinedError, Grant, post, request_grant

SLOW_DOWN_SECONDS = 5  # RFC 8628, 3.5
CONSENT_SECONDS = 900
_DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"


class _DeviceCode(msgspec.Struct):
    device_code: str
    user_code: str
    verification_uri: str
    expires_in: float = CONSENT_SECONDS
    interval: float = 5


def ask_consent(settings: AccountSettings) -> Grant:
    if not (settings.device_url or settings.authorize_url):
        raise ConfigError("--login needs `device_url` or `authorize_url` beside `token_url`")
    _say(f"Log in as {settings.username}.")
    try:
        if not settings.authorize_url:
            return _by_device(settings, time.sleep)
        with _Redirect(settings) as redirect:
            try:
                if settings.device_url:
                    return _by_device(settings, redirect.wait)
            except (DeclinedError, TryAgainError) as error:
                _say(f"The code cannot be used ({error}). Use the link.")
            except _BrowserReturned:
                pass
            return redirect.grant()
    except DeclinedError as error:
        raise ConfigError(f"the login was declined: {error}") from None


def _by_device(settings: AccountSettings, pause: Callable[[float], object]) -> Grant:
    code = post(settings, str(settings.device_url), {"scope": settings.scope}, _DeviceCode)
    where = "Or, on any device," if settings.authorize_url else "On any device,"
    _say(f"{where} open {code.verification_uri} and enter the code {code.user_code}")
    deadline, interval = time.monotonic() + code.expires_in, max(code.interval, 0.1)
    while time.monotonic() + interval < deadline:
        pause(interval)
        try:
            return request_grant(settings, _DEVICE_GRANT, device_code=code.device_code)
        except TryAgainError:
            interval *= 2
        except DeclinedError as error:
            if error.code == "expired_token":
                break
            if error.code not in ("authorization_pending", "slow_down"):
                raise
            interval += SLOW_DOWN_SECONDS * (error.code == "slow_down")
    raise TryAgainError("the code ran out before it was entered; run --login again")


class _BrowserReturned(Exception):
    """The link has been followed, so the code is no longer needed."""


class _Redirect(socketserver.ThreadingTCPServer):
    """Shows the link, and takes the first answer with our `state`: from a browser, or pasted."""

    daemon_threads = True

    def __init__(self, settings: AccountSettings) -> None:
        super().__init__(("127.0.0.1", 0), _Page)
        self._settings, self._deadline = settings, time.monotonic() + CONSENT_SECONDS
        self._state, self._verifier = secrets.token_urlsafe(), secrets.token_urlsafe(64)
        self._answer: dict[str, str] = {}
        self.answered = threading.Event()
        digest = hashlib.sha256(self._verifier.encode()).digest()
        # Microsoft's portal takes only this name, and its `prompt` would lock out ordinary users.
        is_microsoft = settings.preset is not None and settings.preset.name == "microsoft"
        port = self.server_address[1]
        self._address = f"http://localhost:{port}" if is_microsoft else f"http://127.0.0.1:{port}/"
        query = {
            "response_type": "code",
            "client_id": settings.client_id,
            "redirect_uri": self._address,
            "scope": settings.scope,
            "state": self._state,
            "code_challenge": base64.urlsafe_b64encode(digest).rstrip(b"="),
            "code_challenge_method": "S256",
            "login_hint": settings.username,
        }
        if not is_microsoft:  # with these, Google gives a refresh token every time
            query |= {"access_type": "offline", "prompt": "consent"}
        url = str(settings.authorize_url)
        _say("Open this link in a browser:")
        _say(url + ("&" if "?" in url else "?") + urllib.parse.urlencode(query))
        _say("A browser on another machine ends on a page that it cannot load. Paste its address.")
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        threading.Thread(target=self._read_pasted, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """A browser opens spare connections, and drops them."""

    def wait(self, seconds: float) -> None:
        if self.answered.wait(seconds):
            raise _BrowserReturned

    def grant(self) -> Grant:
        if not self.answered.wait(self._deadline - time.monotonic()):
            raise TryAgainError("nobody logged in in time; run --login again")
        if "error" in self._answer:
            raise DeclinedError(self._answer["error"], self._answer.get("error_description", ""))
        form = {"code": self._answer["code"], "code_verifier": self._verifier}
        return request_grant(
            self._settings, "authorization_code", redirect_uri=self._address, **form
        )

    def takes(self, address: str) -> bool:
        answer = dict(urllib.parse.parse_qsl(address.partition("?")[2].partition("#")[0]))
        is_ours = answer.get("state") == self._state and bool(answer.keys() & {"code", "error"})
        if is_ours:
            self._answer = self._answer or answer
        return is_ours

    def _read_pasted(self) -> None:
        # Unbuffered, since a thread that holds the buffer's lock would abort the exit.
        with (
            contextlib.suppress(OSError, ValueError, AttributeError),
            open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as terminal,
        ):
            for line in terminal:
                if self.takes(line.decode(errors="replace").strip()):
                    self.answered.set()
                    return
                _say("That is not the address of this login; paste all of it.")


class _Page(http.server.BaseHTTPRequestHandler):
    server: _Redirect
    timeout = 10

    def do_GET(self) -> None:
        is_ours = self.server.takes(self.path)
        self.send_response(200 if is_ours else 404)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        if is_ours:
            self.wfile.write(b"mailfilter has your answer. You can close this page.\n")
            self.server.answered.set()

    def log_message(self, *_: object) -> None:
        """Logs nothing, since the address holds the code."""


def _say(text: str) -> None:
    print(one_line(text, 4000), flush=True)
