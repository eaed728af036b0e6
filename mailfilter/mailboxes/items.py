"""One message found behind a PATH, or the reason why a file there gives none.

A message is unwrapped here from what holds only one: compression, and Apple's .emlx.
"""

import functools
import io
import itertools
from typing import IO, Self

import msgspec

from mailfilter.errors import DataError, describe
from mailfilter.featurize.mime.structure import MAX_SCANNED_BYTES
from mailfilter.mailboxes.formats import (
    COMPRESSIONS,
    OUTLOOK_MESSAGE,
    PLAIN_TEXT,
    is_emlx,
    is_plain_mail,
    other_format,
    packing_of,
    read_emlx,
)
from mailfilter.mailboxes.packing import (
    CHUNK_BYTES,
    Allowance,
    RefusedError,
    Stream,
    decompressed,
)


class SkippedError(DataError):
    """Left out on purpose. The text is the reason, and is the same for all of one kind."""


class NotMailError(SkippedError):
    """Counted in files, where other reasons count messages. The text says what the file is."""


class Item(msgspec.Struct, frozen=True):
    """A file that can hold only one message is read on demand, so workers share the reading."""

    source: str
    content: bytes | None = None
    failure: DataError | None = None
    folder: str = ""  # the folders, archives and mbox between the PATH and the message
    is_named: bool = False  # it is the PATH itself
    in_mbox: bool = False
    is_deleted: bool = False

    @property
    def held_bytes(self) -> int:
        return len(self.content or b"")

    def read(self) -> bytes:
        """Raises DataError: a SkippedError for what is rightly left out."""
        item = self.loaded()
        if item.failure is not None:
            raise item.failure
        return item.content or b""

    def loaded(self) -> Self:
        """With its content or its failure."""
        if self.content is not None or self.failure is not None:
            return self
        try:
            with open(self.source, "rb", buffering=0) as file:
                return self.holding(read_capped(file))
        except OSError as error:
            return self.failing(error)

    def holding(self, content: bytes) -> Self:
        """`content` is one message as it was stored. Even bare text passes for one."""
        if is_plain_mail(content):
            return msgspec.structs.replace(self, content=content)
        if (packing := packing_of(content)) and packing in COMPRESSIONS:
            try:
                stream = decompressed(Stream(io.BytesIO(content)), packing, Allowance(len(content)))
                return self.expanded_from(stream)
            except Exception as error:  # each library has its own
                return self.failing(error)
        return self._unwrapping(content)

    def expanded_from(self, stream: Stream) -> Self:
        """`stream` is one message, out of a compressed file or an archive."""
        content = stream.read_up_to(MAX_SCANNED_BYTES)
        if stream.read(1):
            limit = MAX_SCANNED_BYTES >> 20
            return self.failing(RefusedError(f"expands past the limit of {limit} MB for a message"))
        return self._unwrapping(content)

    def _unwrapping(self, content: bytes) -> Self:
        content, is_deleted = read_emlx(content) if is_emlx(content) else (content, False)
        if (kind := other_format(self.source, content)) and kind != PLAIN_TEXT:
            return self.not_mail(kind)
        return msgspec.structs.replace(self, content=content, is_deleted=is_deleted)

    def not_mail(self, kind: str) -> Self:
        if not self.is_named:
            return self.leaving_out(NotMailError(kind))
        advice = ""
        if kind == OUTLOOK_MESSAGE:
            advice = "; save it as .eml"
        elif "Outlook" in kind:
            advice = "; convert it to mbox, or use `mailfilter imap`"
        elif kind.endswith(("zip archive", "tar archive")):
            advice = "; give an archive as a PATH that does not end in .eml"
        return self.failing(RefusedError(f"{kind}, not mail that can be read{advice}"))

    def failing(self, error: Exception) -> Self:
        return self.leaving_out(self.error_from(error))

    def error_from(self, error: Exception) -> DataError:
        """Any exception, as one that names this item and can be passed between processes."""
        cause = getattr(error, "strerror", None) or describe(error)
        is_refused = isinstance(error, RefusedError) and self.is_named
        return (RefusedError if is_refused else DataError)(f"{self.source}: {cause}")

    def leaving_out(self, failure: DataError) -> Self:
        return msgspec.structs.replace(self, content=None, failure=failure)


def read_capped(file: IO[bytes]) -> bytes:
    # One read of the full cap would map and unmap 64 MB for every small message.
    chunks = iter(functools.partial(file.read, CHUNK_BYTES), b"")
    return b"".join(itertools.islice(chunks, MAX_SCANNED_BYTES // CHUNK_BYTES))
