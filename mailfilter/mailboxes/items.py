"""One message found behind a PATH, or the reason why a file there gives none.

A message is unwrapped here from what holds only one: compression, and Apple's .emlx.
"""

import io
import re
from collections.abc import Iterable
from typing import IO, NamedTuple, Self

import msgspec

from mailfilter.errors import DataError, describe
from mailfilter.featurize.mime.structure import MAX_SCANNED_BYTES
from mailfilter.mailboxes import formats
from mailfilter.mailboxes.names import Kind
from mailfilter.mailboxes.packing import Allowance, RefusedError, Stream, decompressed

_MAILDIR_DELETED = re.compile(r"/cur/[^/]*[:;!]2,[A-Za-z]*T[A-Za-z]*\Z")
# Thunderbird leaves moved mail in the old mbox, with bit 0x0008 set, until it compacts it.
_MOZILLA_EXPUNGED = re.compile(rb"\s*[0-9a-f]{3}[89a-f]", re.IGNORECASE)


class SkippedError(DataError):
    """Left out on purpose. The text is the reason, and is the same for all of one kind."""


class NotMailError(SkippedError):
    """Counted in files, where other reasons count messages. The text says what the file is."""


class Mailbox(NamedTuple):
    """A PATH, and what its mail is given as."""

    path: str
    kind: Kind


class Item(msgspec.Struct, frozen=True):
    """A file that can hold only one message is read on demand, so workers share the reading."""

    source: str
    content: bytes | None = None
    failure: DataError | None = None
    folder: str = ""  # the folders, archives and mbox between the PATH and the message
    is_named: bool = False  # it is the PATH itself
    in_mbox: bool = False
    apple_deleted: bool = False

    @property
    def held_bytes(self) -> int:
        return len(self.content or b"")

    @property
    def why_gone(self) -> str | None:
        """Why its mail program no longer shows it, if so. It must have been loaded."""
        if self.in_mbox and self.content:
            if formats.stored_field(self.content, b"x-imap"):
                return "mailbox bookkeeping"
            status = formats.stored_field(self.content, b"x-mozilla-status") or b""
            return "marked deleted" if _MOZILLA_EXPUNGED.match(status) else None
        is_deleted = self.apple_deleted or _MAILDIR_DELETED.search(self.source)
        return "marked deleted" if is_deleted else None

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
            with open(self.source, "rb") as file:
                return self.holding(file)
        except OSError as error:
            return self.failing(error)

    def holding(self, stored: IO[bytes] | bytes) -> Self:
        """`stored` is one message. Even bare text passes for one."""
        try:
            return self.read_from(
                Stream(io.BytesIO(stored) if isinstance(stored, bytes) else stored)
            )
        except Exception as error:  # each library has its own
            return self.failing(error)

    def read_from(self, stream: Stream, allowance: Allowance | None = None) -> Self:
        """As `holding`, but damage raises. `allowance` is that of the archive that it is in."""
        if (packing := formats.packing_of(stream.head)) in formats.COMPRESSIONS:  # Dovecot's
            allowance = allowance or Allowance(0)
            stream = decompressed(stream, packing, allowance)
        content, is_deleted = stream.read_up_to(MAX_SCANNED_BYTES), False
        if allowance and stream.read(1):
            limit = MAX_SCANNED_BYTES >> 20
            return self.failing(RefusedError(f"expands past the limit of {limit} MB for a message"))
        if formats.is_emlx(content):
            content, is_deleted = formats.read_emlx(content)
        if (kind := formats.other_format(self.source, content)) and kind != formats.PLAIN_TEXT:
            return self.not_mail(kind)
        return msgspec.structs.replace(self, content=content, apple_deleted=is_deleted)

    def not_mail(self, kind: str) -> Self:
        if not self.is_named:
            return self.leaving_out(NotMailError(kind))
        advice = ""
        if kind == formats.OUTLOOK_MESSAGE:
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


Jobs = Iterable[tuple[Mailbox, Item]]
