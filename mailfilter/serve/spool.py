"""Holds one incoming message: a small one in memory, a large one in a nameless file.

`write` never raises, since the rest of a refused message must still be read from the client.
Afterwards, `too_large` and `error` (a full disk, say) tell whether the content is whole.
"""

import contextlib
import mmap
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any, Self, TypeVar

from mailfilter.featurize.mime.fields import Bytes

CHUNK_BYTES = 64 * 1024
MEMORY_BYTES = 128 * 1024
_LONG_SLICE_BYTES = 1 << 20
_T = TypeVar("_T")


class Mapped(mmap.mmap):
    """A mapped file that gives back its pages after a long read, to keep the process small."""

    def __getitem__(self, key: Any) -> Any:
        piece = super().__getitem__(key)
        if isinstance(piece, bytes) and len(piece) >= _LONG_SLICE_BYTES:
            self.release()
        return piece

    def release(self) -> None:
        self.madvise(mmap.MADV_DONTNEED)


def releasing(raw: Bytes, step: Callable[[], _T]) -> _T:
    """Runs a step that reads `raw`, and then gives back the pages that it touched."""
    try:
        return step()
    finally:
        if isinstance(raw, Mapped):
            raw.release()


class Spool:
    def __init__(self, max_bytes: int, folder: str | None = None) -> None:
        self.size = 0
        self.error: OSError | None = None
        self._max_bytes = max_bytes
        self._folder = folder
        self._memory: bytes | bytearray = bytearray()
        self._file: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def too_large(self) -> bool:
        return self.size > self._max_bytes

    def write(self, data: bytes) -> None:
        self.size += len(data)
        if self.too_large or self.error:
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
                self.error = error
                self.close()

    def content(self) -> Bytes:
        """The whole message. Pages of a mapped file stay resident until it is released."""
        self._check_whole()
        if self._file is None:
            self._memory = bytes(self._memory)  # so that asking again copies nothing
            return self._memory
        return Mapped(self._file.fileno(), 0, access=mmap.ACCESS_READ)

    def chunks(self, start: int = 0) -> Iterator[bytes]:
        for offset in range(start, self.size, CHUNK_BYTES):
            if file := self._file:
                chunk = os.pread(file.fileno(), CHUNK_BYTES, offset)
            else:
                chunk = bytes(self._memory[offset : offset + CHUNK_BYTES])
            self._check_whole()  # after reading, since another thread may close the spool
            yield chunk

    def close(self) -> None:
        self._memory = b""
        if self._file:
            with contextlib.suppress(OSError):  # flushing fails again on a full disk
                self._file.close()
            self._file = None

    def _check_whole(self) -> None:
        if self._file is None and len(self._memory) != self.size:
            raise self.error or ValueError("the spool no longer holds the message")
