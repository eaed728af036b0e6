"""Passes each command on to an SMTP or LMTP server as it comes, and repeats the answer.

A connection that has finished a message is kept for a moment, for any client's next one. One
that is left midway is closed, which is the only sure way to abandon a message.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable

from mailfilter.serve.proxy.client import Dialer, SmtpClient
from mailfilter.serve.proxy.commands import Path, Refusal, Reply
from mailfilter.serve.proxy.framing import encode_data
from mailfilter.serve.proxy.hop import Extensions, HopError

_PARK_SECONDS = 2.0  # a kept connection ties up one of the server's processes
_KEEP_ALIVE_SECONDS = 30.0
_MAX_COMMAND_LENGTH = 510  # RFC 5321 4.5.3.1.4


class Relay:
    has_mailboxes = True

    def __init__(self, dialer: Dialer) -> None:
        self.answers_each_recipient = dialer.is_lmtp
        self._dialer = dialer
        self._parked: list[SmtpClient] = []

    async def extensions(self) -> Extensions:
        client = self._unpark() or await self._dialer.connect()
        self.park(client)
        return client.extensions

    async def begin(self, sender: Path, forwarded: dict[str, str]) -> "_Transaction":
        if client := self._unpark():
            try:
                return await self._begin_on(client, sender, forwarded)
            except HopError:
                if client.was_silent:
                    raise
                # The server closed it just as we took it up; nothing has been promised yet.
        return await self._begin_on(await self._dialer.connect(), sender, forwarded)

    def park(self, client: SmtpClient) -> None:
        while self._parked and not self._parked[0].in_step:
            self._parked.pop(0).quit()
        client.park(_PARK_SECONDS)
        self._parked.append(client)

    def _unpark(self) -> SmtpClient | None:
        while self._parked:
            client = self._parked.pop()
            if client.in_step:
                client.unpark()
                return client
            client.quit()
        return None

    async def _begin_on(
        self, client: SmtpClient, sender: Path, forwarded: dict[str, str]
    ) -> "_Transaction":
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
        return _Transaction(self, client)


class _Transaction:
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
        if self._client.in_step and time.monotonic() - self._client.last_sent > _KEEP_ALIVE_SECONDS:
            try:
                await self._client.ask("NOOP")
            except HopError:
                return  # `deliver` will fail too, and the sender is told then

    async def deliver(self, message: Iterable[bytes], is_spam: bool) -> AsyncIterator[Reply]:
        client = self._client
        reply = await client.ask("DATA")
        if reply.code == 354:
            await self._send(message)
            reply = _final(client, await client.reply())
            for _ in range(self._recipients - 1):
                yield reply
                if self._relay.answers_each_recipient:
                    reply = _final(client, await client.reply())
            self._finished = True
            yield reply
        elif reply.code >= 400:
            for _ in range(self._recipients):
                yield reply
        else:
            client.fail(f"answered DATA with {reply}")

    def close(self) -> None:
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
