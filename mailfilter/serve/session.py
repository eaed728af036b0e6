"""One client of any server: its admission, timeouts and part in a drain.

Only waiting for the client counts against a timeout, and losing it interrupts no work in hand. An
error ends that one connection, and the client then does whatever it does when its filter is down.
"""

import asyncio
import contextlib
import ssl

from mailfilter.config.settings import Config
from mailfilter.errors import describe
from mailfilter.serve.access import client_address
from mailfilter.serve.listening import Address
from mailfilter.serve.log import log
from mailfilter.serve.service import Service
from mailfilter.serve.spool import CHUNK_BYTES

_LAST_WORD_SECONDS = 1.0  # in a drain, time for a client that is between messages


class Session:
    """A subclass writes `prepare` and `converse`, and sets `in_message` while a drain must wait."""

    def __init__(
        self, service: Service, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.service = service
        self.client = client_address(writer.transport)
        self.in_message = self.has_tls = False
        self._reader = reader
        self._writer = self._plain_writer = writer
        self._read_timeout: asyncio.Timeout | None = None
        writer.transport.set_write_buffer_limits(0)

    @staticmethod
    def prepare(config: Config, address: Address) -> object:
        """What sessions then find in `Service.setup`. Raises ConfigError."""
        raise NotImplementedError

    async def converse(self) -> None:
        raise NotImplementedError

    def may_connect(self) -> bool:
        return self.client in self.service.setup

    async def turn_away(self, *, for_good: bool) -> None:
        """Tell the client that it is not served, if the protocol has a way."""

    async def run(self) -> None:
        try:
            # A client that leaves or falls silent is not logged. Cancelling means we are exiting.
            with contextlib.suppress(OSError, asyncio.CancelledError):
                is_allowed = self.may_connect()
                if is_allowed and self.service.admit(self._wind_down):
                    await self.converse()
                else:
                    busy, barred = "draining, or at `max_connections`", "not in `accept_clients`"
                    log(
                        "connection refused",
                        client=self.client,
                        cause=busy if is_allowed else barred,
                    )
                    await self.turn_away(for_good=not is_allowed)
        except Exception as error:
            log("internal error", client=self.client, cause=describe(error))
        finally:
            self._writer.close()
            self._plain_writer.transport.abort()  # waits neither for the client nor for its TLS
            del self._reader, self._writer, self._plain_writer  # a cycle would keep the message

    async def read(self, seconds: float | None = None) -> bytes:
        """The next bytes, or none at the end. Raises TimeoutError if the client stays silent."""
        seconds = seconds or self.service.config.server.idle_seconds
        if self.service.draining and not self.in_message:
            seconds = min(seconds, _LAST_WORD_SECONDS)
        try:
            async with asyncio.timeout(seconds) as self._read_timeout:
                return await self._reader.read(CHUNK_BYTES)
        finally:
            self._read_timeout = None

    def write(self, data: bytes) -> None:
        """For last words, which are not worth waiting for."""
        self._writer.write(data)

    async def send(self, data: bytes) -> None:
        """Returns once the kernel, or TLS's bounded buffer, has it all."""
        self._writer.write(data)
        async with asyncio.timeout(self.service.config.server.idle_seconds):
            await self._writer.drain()

    async def finish(self, seconds: float) -> None:
        """End our side and discard what the client sends: closing on it can lose our reply."""
        self._writer.write_eof()
        async with asyncio.timeout(seconds):
            while await self._reader.read(CHUNK_BYTES):
                pass

    async def start_tls(self, context: ssl.SSLContext) -> None:
        """The reader is a new one, so that no plain text can pass for text sent under TLS."""
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(CHUNK_BYTES)
        protocol, plain = asyncio.StreamReaderProtocol(reader), self._writer.transport
        async with asyncio.timeout(self.service.config.server.idle_seconds):
            secured = await loop.start_tls(plain, protocol, context, server_side=True)
        if not isinstance(secured, asyncio.Transport):
            raise ConnectionResetError
        protocol.connection_made(secured)
        self._reader, self._writer = reader, asyncio.StreamWriter(secured, protocol, reader, loop)
        self.has_tls = True

    def _wind_down(self) -> None:
        if not self.in_message and (timeout := self._read_timeout) and not timeout.expired():
            timeout.reschedule(asyncio.get_running_loop().time() + _LAST_WORD_SECONDS)
