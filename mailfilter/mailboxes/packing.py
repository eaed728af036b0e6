"""Streams what is inside compressed files and archives. Nothing is written to disk.

One file on disk has one Allowance for all its layers, and going past it raises RefusedError.
Damage raises whatever the library does; `Stream` first gives all that could be read.
The libraries are imported at their first use, since most runs need none.
"""

import functools
import importlib
import io
import stat
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any, cast

from mailfilter.errors import DataError

MAX_LAYERS = 5  # a zip of a tar.gz of compressed messages has four
MAX_RATIO = 200  # mail shrinks about 2 to 20 times
ALWAYS_ALLOWED_BYTES = 256 << 20
MAX_HELD_ZIP_BYTES = 64 << 20
ENTRY_BYTES = 2048  # added for each file or message, since even an empty one takes time
CHUNK_BYTES = 1 << 16
_MAX_TAR_HEADER_BYTES = 1 << 20
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_LIBRARIES = {"gzip": "gzip", "bzip2": "bz2", "xz": "lzma", "zstd": _ZSTD}


class RefusedError(DataError):
    """A whole file is turned away: it is not mail, or is past a limit."""


class Allowance:
    def __init__(self, stored_bytes: int) -> None:
        self._limit = self._left = max(ALWAYS_ALLOWED_BYTES, MAX_RATIO * stored_bytes)

    def spend(self, count: int) -> None:
        self._left -= count
        if self._left < 0:
            raise RefusedError(
                f"expands past the limit of {self._limit >> 20:,} MB for a file of its size; "
                "if you trust it, unpack it first"
            )


class Stream:
    """A file whose first bytes can be seen before it is read. An allowance pays for each byte."""

    def __init__(self, file: IO[bytes], allowance: Allowance | None = None) -> None:
        self.file, self._allowance = cast(io.BufferedIOBase, file), allowance
        self._error: Exception | None = None
        self.head = self._unread = self._fill(CHUNK_BYTES)

    def read(self, size: int = CHUNK_BYTES) -> bytes:
        if not self._unread:
            return self._fill(size)
        data, self._unread = self._unread[:size], self._unread[size:]
        return data

    def read_up_to(self, limit: int) -> bytes:
        if len(self.head) < CHUNK_BYTES and not self._error:  # the head is all that there is
            return self.read(limit)
        # One read of the whole limit would map and unmap that much for every small message.
        held = io.BytesIO()
        while (left := limit - held.tell()) and (chunk := self.read(min(left, CHUNK_BYTES))):
            held.write(chunk)
        return held.getvalue()

    def _fill(self, size: int) -> bytes:
        data = b""
        try:
            while not self._error and len(data) < size:
                if not (more := self.file.read1(size - len(data))):
                    break
                data += more
        except Exception as error:
            self._error = error
        if self._error and not data:
            raise self._error
        if self._allowance:
            self._allowance.spend(len(data))
        return data


# An archive's files: each one's path, and a call that opens it, or None for a link or a device.
Members = Iterator[tuple[str, Callable[[], Stream] | None]]


def decompressed(stream: Stream, packing: str, allowance: Allowance) -> Stream:
    return Stream(importlib.import_module(_LIBRARIES[packing]).open(stream), allowance)


def tar_members(stream: Stream, allowance: Allowance) -> Members:
    import tarfile

    class Header(tarfile.TarInfo):
        def _proc_member(self, archive: tarfile.TarFile) -> Any:  # tarfile's hook for subclasses
            # Long names and pax headers are read whole.
            if self.type in b"LKxXg" and self.size > _MAX_TAR_HEADER_BYTES:
                raise DataError("the tar archive is damaged: a header is too long")
            return super()._proc_member(archive)  # type: ignore[misc]

    with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r|", tarinfo=Header) as archive:
        while (member := archive.next()) is not None:
            archive.members.clear()  # type: ignore[attr-defined]  # it would keep every one
            allowance.spend(member.size if member.issparse() else 0)
            if member.isfile() and (file := archive.extractfile(member)):
                yield member.name, functools.partial(Stream, file)
            elif not member.isdir():
                yield member.name, None
        # tarfile takes a damaged or missing header for the end. A real end is all zeros.
        is_ended = False
        while rest := archive.fileobj.read(CHUNK_BYTES):
            if not (is_ended := not rest.strip(b"\0")):
                break
        if not is_ended:
            raise DataError("the tar archive is damaged or cut short")


def zip_members(stream: Stream, allowance: Allowance, *, is_on_disk: bool) -> Members:
    """In order of name. A zip's index is at its end, so one that is not on disk is held."""
    import zipfile

    def opened(member: zipfile.ZipInfo) -> Stream:
        if member.flag_bits & 1:
            raise DataError("encrypted; unpack the zip first")
        # zipfile bounds the output of no other method.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise DataError("packed by a method other than Deflate; unpack the zip first")
        return Stream(archive.open(member))

    file = cast(IO[bytes], stream.file)
    if not (is_on_disk and file.seekable()):
        file = io.BytesIO(held := stream.read_up_to(MAX_HELD_ZIP_BYTES))
        allowance.spend(ENTRY_BYTES * held.count(b"PK\1\2"))  # its index is parsed in one go
        if stream.read(1):
            limit = MAX_HELD_ZIP_BYTES >> 20
            raise DataError(f"a zip in an archive or a pipe is past the limit of {limit} MB")
    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile as error:
        raise DataError("the zip archive is damaged or cut short") from error
    with archive:
        members = sorted(archive.infolist(), key=lambda member: member.filename)
        allowance.spend(sum(member.file_size for member in members))  # zipfile holds them to it
        for member in members:
            name = member.filename.replace("\\", "/")  # as older Windows tools write it
            if stat.S_ISLNK(member.external_attr >> 16):
                yield name, None
            elif not name.endswith("/"):
                yield name, functools.partial(opened, member)
