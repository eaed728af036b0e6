"""The proxy's connection to an SMTP or LMTP server: greeting, TLS, login, commands and replies.

Silence, a hang-up, a 421, or a reply that is malformed, huge or unasked for closes the connection
and raises HopError, so a reply is never matched with the wrong command. So does any failure to get
a session, even a 5xx, which is about us and not about a message. TLS is used only when asked for,
and then never skipped. Bad settings raise ConfigError.
"""

import asyncio
import base64
import os
import pathlib
import re
import secrets
import ssl
import time
from typing import NoReturn, cast
from urllib.parse import urlsplit

from mailfilter.config.servers import ProxySettings
from mailfilter.errors import ConfigError, describe
from mailfilter.serve.proxy.commands import Reply
from mailfilter.serve.proxy.hop import Extensions, HopError

# Our own greeting ends with this, so a relay that leads back to us shows under any host name.
IDENTITY = f"mailfilter {secrets.token_hex(4)}"
_MAX_SETUP_SECONDS = 30
_DEFAULT_PORTS = {"smtp": 25, "lmtp": 24}
_FORMS = "smtp://HOST:PORT, lmtp://HOST:PORT, smtp+unix:PATH, lmtp+unix:PATH or maildir:PATH"
_MAX_UNREAD_BYTES = 1 << 20  # room for LMTP's replies to thousands of recipients
_MAX_REPLY_LINES = 100
_MAX_LINE_LENGTH = 500  # RFC 5321 4.5.3.1.5, less the code
_REPLY_LINE = re.compile(rb"([2-5][0-9][0-9])(?:([ -])(.*?))?\r?\n")
_UNPRINTABLE = re.compile(rb"[^ -~]")


class SmtpClient(asyncio.Protocol):
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.extensions: Extensions = {}
        self.last_sent = time.monotonic()
        self.was_silent = False
        self._transport: asyncio.Transport
        self._unread = bytearray()
        self._failure: str | None = None
        self._writable = True
        self._waiter: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def in_step(self) -> bool:
        """Whether it is open, and the server has said nothing unasked."""
        return self._failure is None and not self._unread

    async def ask(self, command: str) -> Reply:
        await self.send(command.encode(errors="surrogateescape") + b"\r\n")
        return await self.reply()

    async def send(self, data: bytes) -> None:
        while not self._writable and self.in_step:
            await self._wait()
        if not self.in_step:
            self.fail(f"spoke out of turn: {await self.reply()}")
        self._transport.write(data)
        self.last_sent = time.monotonic()

    async def reply(self) -> Reply:
        lines: list[bytes] = []
        code = None
        while len(lines) < _MAX_REPLY_LINES:
            while not (end := self._unread.find(b"\n") + 1):
                await self._wait()
            line = bytes(self._unread[:end])
            del self._unread[:end]
            match = _REPLY_LINE.fullmatch(line)
            if not match or code not in (None, match[1]):
                self.fail(f"sent a malformed reply: {line[:80]!r}")
            code = match[1]
            lines.append(_UNPRINTABLE.sub(b"?", (match[3] or b"")[:_MAX_LINE_LENGTH]))
            if match[2] != b"-":
                reply = Reply(int(code), b"\n".join(lines).decode())
                if reply.code == 421:
                    self.fail(f"is closing: {reply}")
                return reply
        return self.fail("sent an endless reply")

    async def start_tls(self, context: ssl.SSLContext, hostname: str) -> None:
        if not self.in_step:  # it would pass for a reply sent under TLS
            self.fail("sent plain text after agreeing to STARTTLS")
        secured = await asyncio.get_running_loop().start_tls(
            self._transport, self, context, server_hostname=hostname
        )
        self._transport = cast(asyncio.Transport, secured)

    def park(self, seconds: float) -> None:
        """Quit unless `unpark` comes within this time."""
        self._timer = asyncio.get_running_loop().call_later(seconds, self.quit)

    def unpark(self) -> None:
        if self._timer:
            self._timer.cancel()

    def quit(self) -> None:
        if self.in_step:
            self._transport.write(b"QUIT\r\n")
        self.abort("was closed")

    def abort(self, cause: str) -> None:
        if self._failure is None:
            self._failure = cause
            self._transport.abort()
            self._wake()

    def fail(self, cause: str) -> NoReturn:
        self.abort(cause)
        self._unread.clear()
        raise HopError(cause)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._unread += data
        if len(self._unread) > _MAX_UNREAD_BYTES:
            self._unread.clear()
            self.abort("sent an endless reply")
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self._failure = self._failure or "hung up"
        self._wake()

    def pause_writing(self) -> None:
        self._writable = False

    def resume_writing(self) -> None:
        self._writable = True
        self._wake()

    async def _wait(self) -> None:
        if self._failure:
            self.fail(self._failure)
        self._waiter = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(self.timeout):
                await self._waiter
        except TimeoutError:
            self.was_silent = True
            self.fail(f"was silent for {self.timeout:g} s")

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class Dialer:
    def __init__(self, settings: ProxySettings, hostname: str) -> None:
        self._settings = settings
        self._hostname = hostname
        protocol, self._host, self._port = _parse_url(settings.relay or "")
        self.is_lmtp = protocol == "lmtp"
        self._tls = _tls_context(settings)
        self._password = _read_password(settings)
        if self._tls and self._port is None:
            raise ConfigError("`relay_tls` needs a host name to verify, not a Unix socket")

    async def connect(self) -> SmtpClient:
        seconds = min(self._settings.relay_seconds, _MAX_SETUP_SECONDS)
        try:
            async with asyncio.timeout(seconds):
                client = await self._open()
                try:
                    await self._set_up(client)
                except BaseException:
                    client.abort("could not be set up")
                    raise
        except TimeoutError as error:
            raise HopError(f"gave no session within {seconds:g} s") from error
        except ConnectionError as error:
            raise HopError(os.strerror(error.errno) if error.errno else "hung up") from error
        except (OSError, UnicodeError) as error:
            raise HopError(describe(error)) from error
        return client

    async def _open(self) -> SmtpClient:
        loop = asyncio.get_running_loop()

        def make_client() -> SmtpClient:
            return SmtpClient(self._settings.relay_seconds)

        if self._port is None:
            return (await loop.create_unix_connection(make_client, self._host))[1]
        tls = self._tls if self._settings.relay_tls == "implicit" else None
        return (await loop.create_connection(make_client, self._host, self._port, ssl=tls))[1]

    async def _set_up(self, client: SmtpClient) -> None:
        greeting = _expect(220, await client.reply(), "the connection")
        if greeting.text.endswith(IDENTITY):
            raise HopError("is this proxy itself: `relay` makes a loop")
        await self._introduce(client)
        if self._tls and self._settings.relay_tls == "starttls":
            if "STARTTLS" not in client.extensions:
                raise HopError("does not offer STARTTLS")
            _expect(220, await client.ask("STARTTLS"), "STARTTLS")
            await client.start_tls(self._tls, self._host)
            await self._introduce(client)
        if self._settings.relay_user:
            await self._log_in(client, self._settings.relay_user)

    async def _introduce(self, client: SmtpClient) -> None:
        verb = "LHLO" if self.is_lmtp else "EHLO"
        reply = await client.ask(f"{verb} {self._hostname}")
        if reply.code >= 500 and not self.is_lmtp:  # RFC 5321 3.2
            reply = await client.ask(f"HELO {self._hostname}")
        lines = _expect(250, reply, verb).text.upper().split("\n")[1:]
        client.extensions = dict(line.partition(" ")[::2] for line in lines)

    async def _log_in(self, client: SmtpClient, user: str) -> None:
        mechanisms = client.extensions.get("AUTH", "").split()
        if "PLAIN" in mechanisms:
            reply = await client.ask("AUTH PLAIN " + _base64(f"\0{user}\0{self._password}"))
        elif "LOGIN" in mechanisms:
            _expect(334, await client.ask("AUTH LOGIN"), "AUTH")
            _expect(334, await client.ask(_base64(user)), "AUTH")
            reply = await client.ask(_base64(self._password))
        else:
            raise HopError("offers neither AUTH PLAIN nor AUTH LOGIN")
        _expect(235, reply, "AUTH")


def _expect(code: int, reply: Reply, step: str) -> Reply:
    if reply.code != code:
        raise HopError(f"refused {step}: {reply}")
    return reply


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _parse_url(url: str) -> tuple[str, str, int | None]:
    """The protocol, then a host and port, or a socket's path and None."""
    scheme, _, path = url.partition(":")
    if scheme in ("smtp+unix", "lmtp+unix") and path:
        return scheme.removesuffix("+unix"), path, None
    if "@" in url:  # and do not repeat it, in case it holds a password
        raise ConfigError("`relay` takes no login: set `relay_user` and `relay_password_file`")
    try:
        parts = urlsplit(url)
        extra = parts.path.strip("/") or parts.query or parts.fragment
        if scheme in _DEFAULT_PORTS and parts.hostname and parts.port != 0 and not extra:
            return scheme, parts.hostname, parts.port or _DEFAULT_PORTS[scheme]
    except ValueError:
        pass
    raise ConfigError(f"`relay`: {url!r} is not one of {_FORMS}")


def _tls_context(settings: ProxySettings) -> ssl.SSLContext | None:
    if settings.relay_tls == "none":
        if settings.relay_user or settings.relay_ca_file:
            key = "relay_user" if settings.relay_user else "relay_ca_file"
            raise ConfigError(f"`{key}` needs `relay_tls`")
        return None
    try:
        return ssl.create_default_context(cafile=settings.relay_ca_file)
    except OSError as error:
        raise ConfigError(f"`relay_ca_file` {settings.relay_ca_file}: {error.strerror}") from error


def _read_password(settings: ProxySettings) -> str:
    if bool(settings.relay_user) != bool(settings.relay_password_file):
        raise ConfigError("`relay_user` and `relay_password_file` go together")
    if not settings.relay_password_file:
        return ""
    try:
        return pathlib.Path(settings.relay_password_file).read_text("utf-8-sig").rstrip("\n")
    except OSError as error:
        raise ConfigError(f"`relay_password_file`: {describe(error)}") from error
    except UnicodeDecodeError as error:
        raise ConfigError("`relay_password_file`: save the file as UTF-8") from error
