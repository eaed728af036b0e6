"""aiosmtpd's SMTP server, made safe to relay through. It knows nothing of the next hop.

aiosmtpd keeps the command loop, STARTTLS and the simple commands. This changes how it waits and
fails: an exception is a 451; only a client's silence counts as idle time; DATA is read in
bounded chunks; and neither a half-close nor a lost client interrupts a delivery.

Only this file touches private names of aiosmtpd. The dependency is pinned to one minor version
because of them, and a test checks each.
"""

import asyncio
import collections
import logging
import ssl
from collections.abc import Awaitable, Callable
from typing import cast

from aiosmtpd.smtp import SMTP, TLSSetupException, syntax

from mailfilter.errors import describe
from mailfilter.serve.access import client_address
from mailfilter.serve.log import log
from mailfilter.serve.proxy.commands import Refusal, Reply
from mailfilter.serve.proxy.framing import DataDecoder
from mailfilter.serve.service import Service
from mailfilter.serve.spool import CHUNK_BYTES, Spool

LOCAL_ERROR = Reply(451, "4.3.0 Local error; try again later")
SHUTTING_DOWN = Reply(421, "4.3.2 Shutting down; try again later")
_MAX_COMMAND_BYTES = 4096  # DSN, AUTH and SMTPUTF8 each add to RFC 5321's 512
_LAST_WORD_SECONDS = 1.0  # in a drain, time for a client between messages to say QUIT
_REPLIES_A_TURN = 32
_Command = Callable[[str | None], Awaitable[None]]

# aiosmtpd would log clients' words unescaped, and formats several lines for each command.
logging.getLogger("mail.log").disabled = True


class Conversation(SMTP):
    """A subclass adds the mail commands, and sets `in_transaction` while a drain should wait."""

    line_length_limit = CHUNK_BYTES  # sizes the read buffer; lines of a message have no limit
    command_size_limit = _MAX_COMMAND_BYTES
    command_size_limits = collections.defaultdict(lambda: _MAX_COMMAND_BYTES)  # noqa: RUF012

    def __init__(
        self, service: Service, hostname: str, ident: str, tls: ssl.SSLContext | None
    ) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(
            None, enable_SMTPUTF8=True, hostname=hostname, ident=ident, tls_context=tls, loop=loop
        )
        self.service = service
        self.in_transaction = self._is_in_data = False
        self._idle_timer: asyncio.TimerHandle | None = None
        self._socket: asyncio.Transport | None = None  # the plain transport, also after STARTTLS
        self._replies = 0
        # By verb. Changing it changes what this connection understands.
        self.commands = {verb: self._guarded(run) for verb, run in self._smtp_methods.items()}
        self._smtp_methods = self.commands

    @property
    def has_begun_tls(self) -> bool:
        return self._tls_protocol is not None

    def end_transaction(self) -> None:
        raise NotImplementedError

    def _set_rset_state(self) -> None:
        """aiosmtpd calls it for RSET, and wherever else it starts afresh."""
        self.end_transaction()

    async def answer(self, *replies: Reply) -> None:
        await self.push("\r\n".join(map(str, replies)))

    async def receive(self, message: Spool, on_progress: Callable[[], Awaitable[None]]) -> None:
        """Read one DATA section into `message`."""
        decoder, self._is_in_data = DataDecoder(), True
        while decoder.rest is None:
            self._reset_timeout()
            chunk = await self._reader.read(CHUNK_BYTES)
            if not (chunk and self._is_open()):
                raise EOFError
            self._stop_idle_timer()
            message.write(decoder.feed(chunk))
            await on_progress()
        self._is_in_data = False
        # Pipelined commands go back to the command loop.
        self._reader._buffer[:0] = decoder.rest  # type: ignore[attr-defined]

    def hang_up(self, reply: Reply | None = None) -> None:
        in_handshake = self.has_begun_tls and self.session and not self.session.ssl
        if reply and self._is_open() and not in_handshake:
            cast(asyncio.Transport, self.transport).write(f"{reply}\r\n".encode())
        if self._handler_coroutine:
            self._handler_coroutine.cancel()

    def wind_down(self) -> None:
        if not self.in_transaction:
            self._reset_timeout()

    def abort(self) -> None:
        self.hang_up(SHUTTING_DOWN)

    async def push(self, status: str | bytes) -> None:
        if not self._is_open():
            raise asyncio.CancelledError  # which is how aiosmtpd's command loop ends
        self._reset_timeout()  # a client that does not read its reply is idle too
        self._writer.write((status.encode() if isinstance(status, str) else status) + b"\r\n")
        await self._writer.drain()
        self._replies += 1
        if self._replies % _REPLIES_A_TURN == 0:
            await asyncio.sleep(0)  # a flood of pipelined commands would never yield

    @syntax("STARTTLS", when="tls_context")
    async def smtp_STARTTLS(self, arg: str) -> None:
        if self.has_begun_tls:
            raise Refusal(503, "5.5.1 TLS is already on")
        await super().smtp_STARTTLS(arg)

    async def handle_exception(self, error: Exception) -> str:
        if isinstance(error, TLSSetupException):
            log("TLS handshake failed", cause=describe(error.__cause__ or error))
        elif isinstance(error, EOFError | ConnectionError | ssl.SSLError) or not self._is_open():
            if self.transport:
                self.transport.close()
        else:
            log("internal error", cause=describe(error))
            self.end_transaction()
            if self._is_in_data:  # the rest of the message must not be read as commands
                self.hang_up()
                return "421 4.3.0 Local error; try again later"
        return str(LOCAL_ERROR)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)  # called a second time after STARTTLS
        if self._socket is None:
            self._socket = cast(asyncio.Transport, transport)
            assert self._handler_coroutine
            self._handler_coroutine.add_done_callback(self._finished)
            self.client = client_address(transport)
            if not self.service.admit(self, self.client):
                self.hang_up(Reply(421, "4.3.2 Too many connections; try again later"))

    def eof_received(self) -> bool:
        # aiosmtpd would cancel us here, but the client may be waiting for its answers.
        self._reader.feed_eof()
        return not self.has_begun_tls

    def connection_lost(self, error: Exception | None) -> None:
        # Nor here, so that a delivery ends in a known, logged state. Our next reply ends the loop.
        asyncio.StreamReaderProtocol.connection_lost(self, None)

    def _is_open(self) -> bool:
        return not (self._socket is None or self._socket.is_closing())

    def _guarded(self, method: _Command) -> _Command:
        async def command(argument: str | None) -> None:
            self._stop_idle_timer()  # waiting for the next hop is not the client's idleness
            try:
                await method(argument)
            except Refusal as refusal:
                await self.answer(refusal.reply)

        command.__dict__.update(method.__dict__)  # HELP reads its text from here
        return command

    def _reset_timeout(self, duration: float | None = None) -> None:
        """It is the client's turn. This stands in for aiosmtpd's own idle timer."""
        seconds = self.service.config.server.idle_seconds
        if self.service.draining and not self.in_transaction:
            seconds = _LAST_WORD_SECONDS
        self._stop_idle_timer()
        self._idle_timer = self.loop.call_later(seconds, self._idled)

    def _stop_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()

    def _idled(self) -> None:
        idle = Reply(421, "4.4.2 Idle for too long")
        self.hang_up(SHUTTING_DOWN if self.service.draining else idle)

    def _finished(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, OSError):
            log("internal error", cause=describe(error))
        self.end_transaction()
        self._stop_idle_timer()
        self.service.release(self)
        assert self.transport and self._socket
        self.transport.close()
        self._socket.abort()  # waits neither for a client that does not read nor for TLS's goodbye
        # These refer back to us, and would keep the read buffer until the next collection.
        self.commands.clear()
        self._reader._buffer.clear()  # type: ignore[attr-defined]
