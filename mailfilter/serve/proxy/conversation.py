"""The server's side of SMTP: commands in, replies out. It knows nothing of the next hop.

Lines and messages are read in bounded chunks. An error of our own is a 451, and the connection
goes on. Whatever the client pipelined is answered even after it has closed its side.
"""

import asyncio
import ssl
from collections.abc import Awaitable, Callable

from mailfilter.errors import describe
from mailfilter.serve.log import log
from mailfilter.serve.proxy.commands import Refusal, Reply
from mailfilter.serve.proxy.framing import DataDecoder
from mailfilter.serve.session import Session
from mailfilter.serve.spool import Spool

LOCAL_ERROR = Reply(451, "4.3.0 Local error; try again later")
_MAX_COMMAND_BYTES = 4096  # DSN, AUTH and SMTPUTF8 each add to RFC 5321's 512
_MAX_UNKNOWN_COMMANDS = 4
_COMMANDS_A_TURN = 32
_FIXED_REPLIES = {
    "NOOP": Reply(250, "2.0.0 OK"),
    "VRFY": Reply(252, "2.0.0 Try RCPT"),
    "HELP": Reply(250, "2.0.0 See RFC 5321"),
}

Command = Callable[[str], Awaitable[Reply | None]]  # from its argument to its reply


class Goodbye(Refusal):
    """Ends the connection with this reply."""


class Conversation(Session):
    _in_data = False

    def end_transaction(self) -> None:
        raise NotImplementedError

    async def obey(self, greeting: Reply, commands: dict[str, Command]) -> None:
        """Until the connection ends. `commands` are by verb."""
        self._unread, self._unknown, number = bytearray(), 0, 0
        try:
            await self.answer(greeting)
            while True:
                if reply := await self._reply_to(await self._line(), commands):
                    await self.answer(reply)
                if (number := number + 1) % _COMMANDS_A_TURN == 0:
                    await asyncio.sleep(0)  # a flood of pipelined commands would never yield
        except Goodbye as goodbye:
            self.write(f"{goodbye.reply}\r\n".encode())
        except (TimeoutError, asyncio.CancelledError):
            why = b"4.3.2 Shutting down" if self.service.draining else b"4.4.2 Idle for too long"
            self.write(b"421 %b; try again later\r\n" % why)
        finally:
            self.end_transaction()

    async def turn_away(self, *, for_good: bool) -> None:
        await self.answer(Reply(421, "4.3.2 Too many connections; try again later"))

    async def answer(self, *replies: Reply) -> None:
        await self.send("".join([f"{reply}\r\n" for reply in replies]).encode())

    async def receive(self, message: Spool, on_progress: Callable[[], Awaitable[None]]) -> None:
        """Read one DATA section into `message`."""
        decoder, self._in_data = DataDecoder(), True
        message.write(decoder.feed(bytes(self._unread)))
        while decoder.rest is None:
            message.write(decoder.feed(await self._more()))
            await on_progress()
        self._in_data = False
        self._unread[:] = decoder.rest

    async def secure(self, context: ssl.SSLContext) -> None:
        self._unread.clear()  # RFC 3207 4.2
        await self.answer(Reply(220, "2.0.0 Ready to start TLS"))
        try:
            await self.start_tls(context)
        except OSError as error:
            log("TLS handshake failed", client=self.client, cause=describe(error))
            raise ConnectionAbortedError from error

    async def _reply_to(self, line: bytes, commands: dict[str, Command]) -> Reply | None:
        if len(line) > _MAX_COMMAND_BYTES:
            return Reply(500, "5.5.2 The command is too long")
        word, _, argument = line.partition(b" ")
        if (verb := word.upper().decode("latin-1")) == "QUIT":
            raise Goodbye(221, "2.0.0 Bye")
        if verb in _FIXED_REPLIES:
            return _FIXED_REPLIES[verb]
        if verb not in commands:
            self._unknown += 1
            if self._unknown > _MAX_UNKNOWN_COMMANDS:
                raise Goodbye(421, "4.7.0 Too many unknown commands")
            return Reply(500, "5.5.1 Unknown command")
        try:
            return await commands[verb](argument.strip().decode(errors="surrogateescape"))
        except (
            Goodbye,
            TimeoutError,
            ConnectionError,
            ssl.SSLError,
        ):  # the next hop's are HopError
            raise
        except Refusal as refusal:
            return refusal.reply
        except Exception as error:
            log("internal error", client=self.client, cause=describe(error))
            if self._in_data:  # the rest of the message must not be read as commands
                raise Goodbye(421, LOCAL_ERROR.text) from error
            self.end_transaction()
            return LOCAL_ERROR

    async def _line(self) -> bytes:
        while (end := self._unread.find(b"\n")) < 0:
            del self._unread[2 * _MAX_COMMAND_BYTES :]  # what is left is still too long
            self._unread += await self._more()
        line = bytes(self._unread[:end]).removesuffix(b"\r")
        del self._unread[: end + 1]
        return line

    async def _more(self) -> bytes:
        if not (data := await self.read()):
            raise ConnectionResetError
        return data
