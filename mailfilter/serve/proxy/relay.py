"""Passes each command on to an SMTP or LMTP server as it comes, and repeats the answer.

A connection that has finished a message is kept for a moment, for any client's next one. One
that is left midway is closed, which is the only sure way to abandon a message. TLS is used only
when asked for, and then never skipped. Bad settings raise ConfigError.
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Iterable

from mailfilter.config.servers import RELAY_FORMS, ProxySettings, RelayAddress
from mailfilter.errors import ConfigError, describe
from mailfilter.serve.credentials import client_tls, password_in_file
from mailfilter.serve.proxy.client import SmtpClient
from mailfilter.serve.proxy.commands import Extensions, HopError, Path, Refusal, Reply
from mailfilter.serve.proxy.framing import encode_data

_MAX_SETUP_SECONDS = 30
_PARK_SECONDS = 2.0  # a kept connection ties up one of the server's processes
_KEEP_ALIVE_SECONDS = 30.0
_MAX_COMMAND_LENGTH = 510  # RFC 5321 4.5.3.1.4


class Relay:
    def __init__(self, settings: ProxySettings, hostname: str) -> None:
        self._settings, self._hostname = settings, hostname
        self._parked: dict[SmtpClient, asyncio.TimerHandle] = {}
        if not (address := RelayAddress.parse(url := settings.relay or "")):
            if "@" in url:  # and do not repeat it, in case it holds a password
                raise ConfigError("`relay` takes no login: use `relay_user`, `relay_password_file`")
            raise ConfigError(f"`relay`: {url!r} is not one of {RELAY_FORMS} or maildir:PATH")
        self.is_lmtp, self._host, self._port = address
        has_tls, password_file = settings.relay_tls != "none", settings.relay_password_file
        for key in ("relay_user", "relay_ca_file"):
            if getattr(settings, key) and not has_tls:
                raise ConfigError(f"`{key}` needs `relay_tls`")
        if bool(settings.relay_user) != bool(password_file):
            raise ConfigError("`relay_user` and `relay_password_file` go together")
        if has_tls and self._port is None:
            raise ConfigError("`relay_tls` needs a host name to verify, not a Unix socket")
        self._tls = client_tls("`relay_ca_file`", settings.relay_ca_file) if has_tls else None
        self._password = password_in_file(password_file) if password_file else ""

    async def offers(self) -> Extensions:
        client = self._unpark() or await self._connect()
        self.park(client)
        return client.extensions

    async def begin(self, sender: Path, forwarded: dict[str, str]) -> "Transaction":
        """Raises Refusal if the sender is refused. `forwarded` holds XFORWARD attributes."""
        if client := self._unpark():
            try:
                return await self._begin_on(client, sender, forwarded)
            except HopError:
                if client.was_silent:
                    raise
                # The server closed it just as we took it up; nothing has been promised yet.
        return await self._begin_on(await self._connect(), sender, forwarded)

    def park(self, client: SmtpClient) -> None:
        def expire() -> None:
            del self._parked[client]
            client.quit()

        self._parked[client] = asyncio.get_running_loop().call_later(_PARK_SECONDS, expire)

    def _unpark(self) -> SmtpClient | None:
        while self._parked:
            client, expiry = self._parked.popitem()
            expiry.cancel()
            if client.in_step:
                return client
            client.abort()
        return None

    async def _begin_on(
        self, client: SmtpClient, sender: Path, forwarded: dict[str, str]
    ) -> "Transaction":
        try:
            for command in _xforward_commands(forwarded, client.extensions.get("XFORWARD", "")):
                await client.ask(command)  # XFORWARD only informs a log, so ignore a refusal
            reply = await client.ask(f"MAIL FROM:{sender.for_server(client.extensions)}")
            if not reply.ok:
                raise Refusal(*reply)
        except BaseException:
            client.quit()
            raise
        return Transaction(self, client)

    async def _connect(self) -> SmtpClient:
        seconds = min(self._settings.relay_seconds, _MAX_SETUP_SECONDS)
        try:
            async with asyncio.timeout(seconds):
                return await self._open_session()
        except TimeoutError as error:
            raise HopError(f"gave no session within {seconds:g} s") from error
        except ConnectionError as error:
            raise HopError(os.strerror(error.errno) if error.errno else "hung up") from error
        except (OSError, UnicodeError) as error:
            raise HopError(describe(error)) from error

    async def _open_session(self) -> SmtpClient:
        settings, hello = self._settings, "LHLO" if self.is_lmtp else "EHLO"
        if self._port is None:
            streams = await asyncio.open_unix_connection(self._host)
        else:
            tls = self._tls if settings.relay_tls == "implicit" else None
            streams = await asyncio.open_connection(self._host, self._port, ssl=tls)
        client = SmtpClient(*streams, settings.relay_seconds)
        try:
            await client.await_greeting()
            await client.introduce(hello, self._hostname)
            if self._tls and settings.relay_tls == "starttls":
                await client.start_tls(self._tls, self._host)
                await client.introduce(hello, self._hostname)
            if settings.relay_user:
                await client.log_in(settings.relay_user, self._password)
        except BaseException:
            client.abort()
            raise
        return client


class Transaction:
    """One message, from an accepted MAIL on."""

    def __init__(self, relay: Relay, client: SmtpClient) -> None:
        self._relay, self._client, self.extensions = relay, client, client.extensions
        self._finished = self._closed = False

    async def add_recipient(self, recipient: Path) -> Reply:
        return await self._client.ask(f"RCPT TO:{recipient.for_server(self.extensions)}")

    async def keep_alive(self) -> None:
        """Called again and again while our own client sends the message."""
        if self._client.in_step and time.monotonic() - self._client.last_sent > _KEEP_ALIVE_SECONDS:
            try:
                await self._client.ask("NOOP")
            except HopError:
                return  # `deliver` will fail too, and the sender is told then

    async def deliver(
        self, message: Iterable[bytes], recipients: int, is_spam: bool
    ) -> AsyncIterator[Reply]:
        """Sends CRLF lines, then gives the reply for each accepted recipient in turn."""
        client = self._client
        reply = await client.ask("DATA", may_go_on=True)
        if is_sent := reply.code == 354:
            try:
                await client.send(encode_data(message))
            except BaseException:
                client.abort()  # a QUIT would pass for part of the message
                raise
        elif reply.code < 400:
            client.fail(f"answered DATA with {reply}")
        for number in range(recipients):
            if is_sent and (number == 0 or self._relay.is_lmtp):
                reply = await client.reply()
            yield reply
        self._finished = is_sent

    def close(self) -> None:
        """Lets go, abandoning the message unless it has been delivered."""
        if self._closed:  # the connection may be carrying another message by now
            return
        self._closed = True
        if self._finished:
            self._relay.park(self._client)
        else:
            self._client.quit()


def _xforward_commands(attributes: dict[str, str], offered: str) -> list[str]:
    commands: list[str] = []
    for name, value in attributes.items():
        if name in offered.split():
            pair = f" {name}={value}"
            if not commands or len(commands[-1] + pair) > _MAX_COMMAND_LENGTH:
                commands.append("XFORWARD")
            commands[-1] += pair
    return commands
