"""Passes each command on to an SMTP or LMTP server as it comes, and repeats the answer.

A connection that has finished a message is kept for a moment, for any client's next one. One
that is left midway is closed, which is the only sure way to abandon a message.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterable

from mailfilter.serve.proxy.client import Dialer, SmtpClient
from mailfilter.serve.proxy.commands import Extensions, HopError, Path, Refusal, Reply
from mailfilter.serve.proxy.framing import encode_data

_PARK_SECONDS = 2.0  # a kept connection ties up one of the server's processes
_KEEP_ALIVE_SECONDS = 30.0
_MAX_COMMAND_LENGTH = 510  # RFC 5321 4.5.3.1.4


class Relay:
    has_mailboxes = True  # it keeps one recipient's mail apart from another's

    def __init__(self, dialer: Dialer) -> None:
        self.answers_each_recipient = dialer.is_lmtp
        self._dialer = dialer
        self._parked: dict[SmtpClient, asyncio.TimerHandle] = {}

    async def offers(self) -> Extensions:
        client = self._unpark() or await self._dialer.connect()
        self.park(client)
        return client.extensions

    async def begin(self, sender: Path, forwarded: dict[str, str]) -> "Transaction":
        if client := self._unpark():
            try:
                return await self._begin_on(client, sender, forwarded)
            except HopError:
                if client.was_silent:
                    raise
                # The server closed it just as we took it up; nothing has been promised yet.
        return await self._begin_on(await self._dialer.connect(), sender, forwarded)

    def park(self, client: SmtpClient) -> None:
        def expire() -> None:
            del self._parked[client]
            client.quit()

        self._parked[client] = asyncio.get_running_loop().call_later(_PARK_SECONDS, expire)

    def _unpark(self) -> SmtpClient | None:
        while self._parked:
            client, timer = self._parked.popitem()
            timer.cancel()
            if client.in_step:
                return client
            client.quit()
        return None

    async def _begin_on(
        self, client: SmtpClient, sender: Path, forwarded: dict[str, str]
    ) -> "Transaction":
        try:
            for command in _xforward_commands(forwarded, client.extensions.get("XFORWARD", "")):
                await client.ask(command)  # XFORWARD only informs a log, so ignore a refusal
            path = sender.for_server(client.extensions)
            reply = _final(client, await client.ask(f"MAIL FROM:{path}"))
            if not reply.ok:
                raise Refusal(*reply)
        except BaseException:
            client.quit()
            raise
        return Transaction(self, client)


class Transaction:
    """One message, from an accepted MAIL on."""

    def __init__(self, relay: Relay, client: SmtpClient) -> None:
        self.extensions = client.extensions
        self._relay = relay
        self._client = client
        self._recipients = 0
        self._finished = self._closed = False

    async def add_recipient(self, recipient: Path) -> Reply:
        path = recipient.for_server(self.extensions)
        reply = _final(self._client, await self._client.ask(f"RCPT TO:{path}"))
        self._recipients += reply.ok
        return reply

    async def keep_alive(self) -> None:
        """Called again and again while the client sends the message."""
        if self._client.in_step and time.monotonic() - self._client.last_sent > _KEEP_ALIVE_SECONDS:
            with contextlib.suppress(HopError):  # `deliver` will fail too, and tell the sender
                await self._client.ask("NOOP")

    async def deliver(self, message: Iterable[bytes], is_spam: bool) -> AsyncIterator[Reply]:
        """Sends CRLF lines. Gives one reply for all or, in LMTP, one for each recipient in turn."""
        client = self._client
        if (reply := await client.ask("DATA")).code >= 400:
            yield reply
            return
        if reply.code != 354:
            client.fail(f"answered DATA with {reply}")
        await self._send(message)
        for _ in range(self._recipients if self._relay.answers_each_recipient else 1):
            yield _final(client, await client.reply())
        self._finished = True

    def close(self) -> None:
        """Abandons the message, unless it has been delivered."""
        if self._closed:  # the connection may be carrying another message by now
            return
        self._closed = True
        if self._finished:
            self._relay.park(self._client)
        else:
            self._client.quit()

    async def _send(self, message: Iterable[bytes]) -> None:
        try:
            for number, piece in enumerate(encode_data(message)):
                if number:
                    await asyncio.sleep(0)  # a fast server would never make us wait
                await self._client.send(piece)
        except BaseException:
            self._client.abort("was left in the middle of a message")
            raise


def _final(client: SmtpClient, reply: Reply) -> Reply:
    if 300 <= reply.code < 400:
        client.fail(f"gave an unexpected reply: {reply}")
    return reply


def _xforward_commands(attributes: dict[str, str], offered: str) -> list[str]:
    commands: list[str] = []
    for name, value in attributes.items():
        if name in offered.split():
            pair = f" {name}={value}"
            if not commands or len(commands[-1] + pair) > _MAX_COMMAND_LENGTH:
                commands.append("XFORWARD")
            commands[-1] += pair
    return commands
