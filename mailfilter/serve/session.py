"""One client of spamd or the milter: its admission, timeouts and part in a drain.

Only waiting for the client counts against a timeout. An error ends that one connection, and the
client then does whatever it does when its filter is down.
"""

import asyncio
from collections.abc import Callable

from mailfilter.errors import describe
from mailfilter.serve.access import Access, client_address
from mailfilter.serve.log import log
from mailfilter.serve.service import Service
from mailfilter.serve.spool import CHUNK_BYTES

_LAST_WORD_SECONDS = 1.0  # in a drain, time for a client that has only just connected


class Session:
    """A subclass writes `converse`, and sets `in_message` while a drain should wait for it."""

    in_message = False
    _read_timeout: asyncio.Timeout | None = None

    def __init__(self, service: Service, access: Access) -> None:
        self.service, self._access = service, access

    @classmethod
    def for_clients(
        cls, service: Service, clients: tuple[str, ...]
    ) -> Callable[[], asyncio.BaseProtocol]:
        access = Access(service.address, clients)
        return lambda: asyncio.StreamReaderProtocol(
            asyncio.StreamReader(CHUNK_BYTES), cls(service, access)._run
        )

    async def converse(self) -> None:
        raise NotImplementedError

    async def turn_away(self, *, for_good: bool) -> None:
        """Tell the client that it is not served, if the protocol has a way."""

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

    async def send(self, data: bytes) -> None:
        """Returns once the kernel has it all."""
        self._writer.write(data)
        async with asyncio.timeout(self.service.config.server.idle_seconds):
            await self._writer.drain()

    async def finish(self, seconds: float) -> None:
        """End our side and discard what the client sends: closing on it can lose our reply."""
        self._writer.write_eof()
        async with asyncio.timeout(seconds):
            while await self._reader.read(CHUNK_BYTES):
                pass

    def wind_down(self) -> None:
        if not self.in_message and (timeout := self._read_timeout) and not timeout.expired():
            timeout.reschedule(asyncio.get_running_loop().time() + _LAST_WORD_SECONDS)

    def abort(self) -> None:
        self._writer.transport.abort()

    async def _run(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        writer.transport.set_write_buffer_limits(0)
        self.client = client_address(writer.transport)
        try:
            if not self._access.trusts(self.client):
                log("connection refused", client=self.client, cause="not in `accept_clients`")
                await self.turn_away(for_good=True)
            elif self.service.admit(self, self.client):
                await self.converse()
            else:
                await self.turn_away(for_good=False)
        except (OSError, asyncio.CancelledError):
            pass  # the client has left or fallen silent, or we are exiting
        except Exception as error:
            log("internal error", client=self.client, cause=describe(error))
        finally:
            self.abort()
            self.service.release(self)
            del self._reader, self._writer  # a cycle would keep the message until a collection
