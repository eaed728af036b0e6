"""One connection to an SMTP or LMTP server: greeting, TLS, login, commands and replies.

Silence, a hang-up, a 421, or a reply that is malformed, huge or unasked for closes the connection
and raises HopError, so a reply is never matched with the wrong command. So does any failure to get
a session, even a 5xx, which is about us and not about a message.

aiosmtplib would not do: it drops replies that it does not expect, as LMTP's are, and it takes a
message only as a whole in memory.
"""

import asyncio
import base64
import re
import secrets
import ssl
import time
from collections.abc import Awaitable, Iterable
from typing import NoReturn, TypeVar

from mailfilter.serve.proxy.commands import Extensions, HopError, Reply

_T = TypeVar("_T")
# Our own greeting ends with this, so a relay that leads back to us shows under any host name.
IDENTITY = f"mailfilter {secrets.token_hex(4)}"
_MAX_REPLY_LINES = 100
_MAX_LINE_LENGTH = 500  # RFC 5321 4.5.3.1.5, less the code
_REPLY_LINE = re.compile(rb"([2-5][0-9][0-9])(?:([ -])(.*?))?\r?\n")
_UNPRINTABLE = re.compile(rb"[^ -~]")


class SmtpClient:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, timeout: float
    ) -> None:
        self._reader, self._writer, self._timeout = reader, writer, timeout
        self.extensions: Extensions = {}
        self.last_sent, self.was_silent = time.monotonic(), False

    @property
    def in_step(self) -> bool:
        """Whether it is open, and the server has said nothing unasked."""
        unread = self._reader._buffer  # type: ignore[attr-defined]  # no public name shows it
        return not (unread or self._reader.at_eof() or self._writer.is_closing())

    async def ask(self, command: str, *, may_go_on: bool = False) -> Reply:
        await self.send([command.encode(errors="surrogateescape") + b"\r\n"])
        return await self.reply(may_go_on=may_go_on)

    async def send(self, pieces: Iterable[bytes]) -> None:
        for number, piece in enumerate(pieces):
            if number:
                await asyncio.sleep(0)  # a fast server would never make us wait
                await self._patiently(self._writer.drain())
            if not self.in_step:
                self.fail(f"spoke out of turn: {await self.reply()}")
            self._writer.write(piece)
        self.last_sent = time.monotonic()

    async def reply(self, *, may_go_on: bool = False) -> Reply:
        """`may_go_on` allows a 3xx, by which the server asks for more."""
        lines, code = list[bytes](), None
        while len(lines) < _MAX_REPLY_LINES:
            line = await self._patiently(self._reader.readuntil())
            match = _REPLY_LINE.fullmatch(line)
            if not match or code not in (None, match[1]):
                self.fail(f"sent a malformed reply: {line[:80]!r}")
            code = match[1]
            lines.append(_UNPRINTABLE.sub(b"?", (match[3] or b"")[:_MAX_LINE_LENGTH]))
            if match[2] != b"-":
                reply = Reply(int(code), b"\n".join(lines).decode())
                if reply.code == 421:
                    self.fail(f"is closing: {reply}")
                if reply.code // 100 == 3 and not may_go_on:
                    self.fail(f"gave an unexpected reply: {reply}")
                return reply
        return self.fail("sent an endless reply")

    async def await_greeting(self) -> None:
        if self._expect(220, await self.reply(), "the connection").text.endswith(IDENTITY):
            self.fail("is this proxy itself: `relay` makes a loop")

    async def introduce(self, verb: str, hostname: str) -> None:
        reply = await self.ask(f"{verb} {hostname}")
        if reply.code >= 500 and verb == "EHLO":  # RFC 5321 3.2
            reply = await self.ask(f"HELO {hostname}")
        lines = self._expect(250, reply, verb).text.upper().split("\n")[1:]
        self.extensions = dict(line.partition(" ")[::2] for line in lines)

    async def start_tls(self, context: ssl.SSLContext, hostname: str) -> None:
        if "STARTTLS" not in self.extensions:
            self.fail("does not offer STARTTLS")
        self._expect(220, await self.ask("STARTTLS"), "STARTTLS")
        if not self.in_step:  # it would pass for a reply sent under TLS
            self.fail("sent plain text after agreeing to STARTTLS")
        await self._writer.start_tls(context, server_hostname=hostname)

    async def log_in(self, user: str, password: str) -> None:
        mechanisms = self.extensions.get("AUTH", "").split()
        if "PLAIN" in mechanisms:
            steps = [(235, "AUTH PLAIN " + _base64(f"\0{user}\0{password}"))]
        elif "LOGIN" in mechanisms:
            steps = [(334, "AUTH LOGIN"), (334, _base64(user)), (235, _base64(password))]
        else:
            self.fail("offers neither AUTH PLAIN nor AUTH LOGIN")
        for code, command in steps:
            self._expect(code, await self.ask(command, may_go_on=True), "AUTH")

    def quit(self) -> None:
        if self.in_step:
            self._writer.write(b"QUIT\r\n")
        self.abort()

    def abort(self) -> None:
        self._writer.transport.abort()

    def fail(self, cause: str) -> NoReturn:
        self.abort()
        raise HopError(cause)

    def _expect(self, code: int, reply: Reply, step: str) -> Reply:
        return reply if reply.code == code else self.fail(f"refused {step}: {reply}")

    async def _patiently(self, waiting: Awaitable[_T]) -> _T:
        try:
            async with asyncio.timeout(self._timeout):
                return await waiting
        except TimeoutError:
            self.was_silent = True
            self.fail(f"was silent for {self._timeout:g} s")
        except asyncio.LimitOverrunError:
            self.fail("sent an endless reply")
        except (OSError, EOFError):
            self.fail("hung up")


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
