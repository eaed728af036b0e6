"""Opens a verified connection and logs in, with a password from a command, file or variable.

What trying again cannot cure, such as a wrong password or certificate, raises ConfigError. Any
other failure of the network or the server, at any time inside `connected`, raises TryAgainError.
"""

import contextlib
import ipaddress
import re
import socket
import ssl
import subprocess
import time
from collections.abc import Callable, Iterator
from os import environ, environb

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError

from mailfilter.config.imap import PASSWORD_VARIABLE, AccountSettings
from mailfilter.config.settings import Config
from mailfilter.errors import ConfigError, TryAgainError
from mailfilter.imap.client.account import Account
from mailfilter.imap.client.connection import LOGOUT_SECONDS, failure_of, is_busy, suggested_delay
from mailfilter.imap.control import Control
from mailfilter.imap.job import Job
from mailfilter.imap.oauth.consent import ask_consent
from mailfilter.imap.oauth.tokens import Tokens, login_advice, tls_context, untrusted
from mailfilter.serve.credentials import password_in, password_in_file

_TIMEOUT_SECONDS = _COMMAND_SECONDS = 120
# Alerts that need the user. Any other, such as "Web login required", may pass.
_LASTING_ALERT = re.compile(
    r"invalid credentials|password|not enabled|disabled|\[AUTHENTICATIONFAILED\]", re.IGNORECASE
)

# A secret, and the call that logs in with it.
_Attempt = tuple[str, Callable[[IMAPClient], object]]


def check_settings(settings: AccountSettings) -> None:
    """Raises ConfigError for whatever can be found wrong without the server."""
    if not (settings.host and settings.username):
        raise ConfigError(
            "name the account: set `host` and `username` under [imap] in --config; "
            "`provider` can stand for `host`"
        )
    if settings.tls == "none" and settings.host != "localhost":
        _require_loopback(settings.host)
    preset = settings.preset
    if settings.client_id:
        if not (settings.token_url and settings.scope):
            raise ConfigError(
                "`client_id` is for Gmail and Microsoft, or needs token_url and scope"
            )
    elif preset and preset.login == "oauth2" and settings.auth == "password":
        raise ConfigError(f"{settings.host} takes no password. {preset.advice}")
    elif not (settings.password_command or settings.password_file or PASSWORD_VARIABLE in environ):
        raise ConfigError(
            f"no password: set `password_command` or `password_file` for the account, "
            f"or ${PASSWORD_VARIABLE}"
        )
    tls_context(settings)


def authorize(config: Config, settings: AccountSettings) -> None:
    """`mailfilter imap --login`: stores an account's first OAuth2 tokens, and tries them."""
    if not settings.client_id:
        raise ConfigError("--login is for OAuth2: set the account's `client_id` (docs/imap.md)")
    check_settings(settings)
    job = Job(config, settings, Control(), dry_run=False)
    Tokens(job).store(ask_consent(settings))
    with connected(job):  # the browser may have been logged in as someone else
        print(f"Logged in as {settings.name}. If `mailfilter imap` is running, reload it.")


@contextlib.contextmanager
def connected(job: Job) -> Iterator[Account]:
    settings = job.settings
    port = settings.port or (993 if settings.tls == "implicit" else 143)
    server = f"{settings.host}:{port}"
    with contextlib.ExitStack() as stack:

        def connect() -> IMAPClient:
            stack.close()
            return stack.enter_context(_opened(settings, port))

        try:
            client = _logged_in(job, server, connect)
        except ssl.SSLCertVerificationError as error:
            raise untrusted(server, error) from error
        except (OSError, IMAPClientError) as error:
            if isinstance(error, ssl.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
                raise ConfigError(f'{server} does not speak TLS; try tls = "starttls"') from error
            job.allowance.stay_away(suggested_delay(str(error)))
            raise TryAgainError(f"{server}: {failure_of(error)}") from error
        try:
            yield Account(client, job)
        except (OSError, IMAPClientError) as error:  # in IDLE, or from our own disk
            raise TryAgainError(f"{server}: {failure_of(error)}") from error


@contextlib.contextmanager
def _opened(settings: AccountSettings, port: int) -> Iterator[IMAPClient]:
    context, implicit = tls_context(settings), settings.tls == "implicit"
    client = IMAPClient(
        settings.host, port, ssl=implicit, ssl_context=context, timeout=_TIMEOUT_SECONDS
    )
    try:
        client.normalise_times = False
        # IMAPClient sends a SEARCH in two writes, and the second would wait for an ACK.
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if settings.tls == "starttls":
            if not client.has_capability("STARTTLS") or b"PREAUTH" in client.welcome.split():
                server = f"{settings.host}:{port}"
                raise ConfigError(f"{server} does not offer STARTTLS; no password was sent")
            client.starttls(context)
        elif settings.tls == "none":
            _require_loopback(client.socket().getpeername()[0])
        yield client
    finally:
        try:  # without CLOSE, which would expunge
            client.socket().settimeout(LOGOUT_SECONDS)
            client.logout()
        except (OSError, IMAPClientError):
            with contextlib.suppress(OSError):
                client.shutdown()


def _logged_in(job: Job, server: str, connect: Callable[[], IMAPClient]) -> IMAPClient:
    """Each attempt has a connection of its own, since a server may hang up after a refusal."""
    client, answer, may_pass = connect(), "", False
    for number, (secret, log_in) in enumerate(_attempts(job, client)):
        client = connect() if number else client
        try:
            log_in(client)
        except LoginError as error:
            # imaplib gives the server's words as bytes, which IMAPClient then shows as b'...'.
            words = re.sub(r"^b(['\"])(.*)\1$", r"\2", str(error)).replace(secret, "...")
            # IMAPClient reports even a dropped connection as a LoginError.
            if _may_pass(words) or isinstance(error.__context__, IMAPClientAbortError):
                answer, may_pass = words, True
            elif not may_pass:
                answer = words
            if is_busy(words):
                job.allowance.stay_away(suggested_delay(words))
                break
        else:
            return client
    if may_pass:
        raise TryAgainError(f"{server} cannot log us in now: {answer}")
    settings, advice = job.settings, ""
    if settings.client_id:
        advice = f". Check that the account has IMAP switched on, or {login_advice(settings)}"
    elif settings.preset and settings.auth == "password":
        advice = f". {settings.preset.advice}"
    raise ConfigError(f"{server} refused the login of {settings.username}: {answer}{advice}")


def _attempts(job: Job, offering: IMAPClient) -> Iterator[_Attempt]:
    settings, user = job.settings, str(job.settings.username)
    if settings.client_id:
        tokens = Tokens(job)
        yield _xoauth2(user, token := tokens.access_token())
        yield _xoauth2(user, tokens.access_token(rejected=token))  # it may have ended early
        return
    secret = read_secret(settings, job.control.check)
    if settings.auth == "xoauth2":
        yield _xoauth2(user, secret)
        return
    has_plain, is_ascii = offering.has_capability("AUTH=PLAIN"), (user + secret).isascii()
    has_login = is_ascii and not offering.has_capability("LOGINDISABLED")
    if not (has_plain or is_ascii):
        raise ConfigError(f"{settings.host} lacks AUTH=PLAIN, so name and password must be ASCII")
    if has_plain:
        yield secret, lambda client: client.plain_login(user, secret)
    if has_login or not has_plain:  # some servers offer PLAIN and take only this
        # imaplib quotes only the password, and Exchange has names such as DOMAIN\user.
        quoted = '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", user))
        yield secret, lambda client: client.login(quoted, secret)


def _may_pass(words: str) -> bool:
    if is_busy(words) or "[SERVERBUG]" in words.upper():
        return True
    return bool(re.search(r"\[(WEB)?ALERT", words.upper())) and not _LASTING_ALERT.search(words)


def _xoauth2(user: str, token: str) -> _Attempt:
    # A refusal comes as a second challenge, which wants an empty answer.
    answers = iter([f"user={user}\x01auth=Bearer {token}\x01\x01"])
    return token, lambda client: client.sasl_login("XOAUTH2", lambda _: next(answers, ""))


def _require_loopback(address: str) -> None:
    with contextlib.suppress(ValueError):
        if ipaddress.ip_address(address).is_loopback:
            return
    raise ConfigError(f'tls = "none" would send the password in clear to {address}')


def read_secret(settings: AccountSettings, check: Callable[[], None] = lambda: None) -> str:
    """`check` is called while a command runs, and may raise to end it."""
    if settings.password_command:
        return password_in(_output_of(settings.password_command, check), "imap.password_command")
    if settings.password_file:
        return password_in_file(settings.password_file)
    return password_in(environb.get(PASSWORD_VARIABLE.encode(), b""), f"${PASSWORD_VARIABLE}")


def _output_of(command: str, check: Callable[[], None]) -> bytes:
    """No error holds any part of the command, or of what it printed."""
    deadline, output = time.monotonic() + _COMMAND_SECONDS, None
    with subprocess.Popen(
        command,
        shell=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # our stderr is the log, and a trace may show the secret
    ) as process:
        try:
            while output is None:
                check()
                if time.monotonic() > deadline:
                    raise ConfigError(f"imap.password_command took more than {_COMMAND_SECONDS} s")
                with contextlib.suppress(subprocess.TimeoutExpired):
                    output = process.communicate(timeout=0.1)[0]
        finally:
            process.kill()
    if process.returncode:
        raise ConfigError(
            f"imap.password_command ended with status {process.returncode}; run it to see why"
        )
    return output
