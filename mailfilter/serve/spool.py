"""Holds one incoming message: a small one in memory, a large one in a nameless file.

`write` never raises, since the rest of a refused message must still be read from the client.
Reading a message that is not whole raises TooLargeError or NoRoomError.
"""

import asyncio
import contextlib
import itertools
import mmap
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from typing import IO, Any, TypeVar

from mailfilter.featurize.mime.structure import Bytes, header_end, header_start

CHUNK_BYTES = 64 * 1024
MEMORY_BYTES = 128 * 1024
_MAX_HEADER_BYTES = 1 << 20  # the header is rewritten in memory
_LONG_SLICE_BYTES = 1 << 20
_T = TypeVar("_T")


class TooLargeError(ValueError):
    def __init__(self, what: str = "message") -> None:
        super().__init__(f"The {what} is too large")


class NoRoomError(OSError):
    """Its cause is the disk's own error."""


class _Mapped(mmap.mmap):
    """A mapped file that gives back its pages after a long read, to keep the process small."""

    def __getitem__(self, key: Any) -> Any:
        piece = super().__getitem__(key)
        if isinstance(piece, bytes) and len(piece) >= _LONG_SLICE_BYTES:
            self.madvise(mmap.MADV_DONTNEED)
        return piece


def in_thread(threads: Executor | None, step: Callable[[], _T], raw: Bytes) -> asyncio.Future[_T]:
    """Runs a step that reads `raw`, and then gives back the pages that it touched."""

    def run() -> _T:
        try:
            return step()
        finally:
            if isinstance(raw, _Mapped):
                raw.madvise(mmap.MADV_DONTNEED)

    return asyncio.get_running_loop().run_in_executor(threads, run)


def joined(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Joins short pieces, so that a small message takes one write."""
    pending = b""
    for piece in pieces:
        if len(pending) >= CHUNK_BYTES:
            yield pending
            pending = b""
        pending += piece
    yield pending


class Spool(contextlib.AbstractContextManager["Spool"]):
    def __init__(self, max_bytes: int, folder: str | None = None) -> None:
        self.size, self.max_bytes = 0, max_bytes
        self._folder = folder
        self._memory: bytes | bytearray = bytearray()
        self._file: IO[bytes] | None = None
        self._error: OSError | None = None
        self._head: Spool | None = None

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, data: bytes) -> None:
        self.size += len(data)
        if self.size > self.max_bytes or self._error:
            self.close()
        elif self.size <= MEMORY_BYTES:
            self._memory += data
        else:
            try:
                if self._file is None:
                    self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
                    self._file.write(self._memory)
                    self._memory = b""
                self._file.write(data)
                self._file.flush()
            except OSError as error:
                self._error = error
                self.close()

    def require_whole(self) -> None:
        if self.size > self.max_bytes:
            raise TooLargeError
        if self._file is None and len(self._memory) != self.size:
            raise NoRoomError("Out of storage; try again later") from self._error

    def content(self) -> Bytes:
        self.require_whole()
        if self._file is None:
            self._memory = bytes(self._memory)  # so that asking again copies nothing
            return self._memory
        return _Mapped(self._file.fileno(), 0, access=mmap.ACCESS_READ)

    def top(self) -> bytes:
        """The start of the message. Raises TooLargeError unless that takes in the whole header."""
        top = self.content()[: _MAX_HEADER_BYTES + len(b"\r\n")]
        if header_end(top, header_start(top)) > _MAX_HEADER_BYTES:
            raise TooLargeError("message's header")
        return top

    def chunks(self, start: int = 0) -> Iterator[bytes]:
        for offset in range(start, self.size, CHUNK_BYTES):
            if file := self._file:
                chunk = os.pread(file.fileno(), CHUNK_BYTES, offset)
            else:
                chunk = bytes(self._memory[offset : offset + CHUNK_BYTES])
            self.require_whole()  # after reading, since another thread may close the spool
            yield chunk

    def with_head(self, head: bytes, offset: int) -> Iterator[bytes]:
        """`head`, then the message from `offset`. A large head, too, waits for its turn on disk."""
        if self._head:
            self._head.close()
        self._head = Spool(len(head), self._folder)
        self._head.write(head)
        self._head.require_whole()
        return itertools.chain(self._head.chunks(), self.chunks(offset))

    def close(self) -> None:
        self._memory = b""
        if self._head:
            self._head.close()
        if self._file:
            with contextlib.suppress(OSError):  # flushing fails again on a full disk
                self._file.close()
            self._file = None
