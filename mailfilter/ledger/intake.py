"""Turns labelled mailboxes into ledger entries, counting what it had to leave out."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

from mailfilter.checks.seal import DIGEST_SUBJECT, SEAL_FIELD
from mailfilter.envelope import Envelope
from mailfilter.errors import DataError, one_line
from mailfilter.featurize.identity import message_identity
from mailfilter.featurize.message import Message, read_message
from mailfilter.featurize.mime.fields import header_start
from mailfilter.featurize.mime.structure import Walker
from mailfilter.featurize.sender.addresses import address_in
from mailfilter.headers import without_subject_tag
from mailfilter.ledger.extract import Extract, pack
from mailfilter.ledger.messages import Entry
from mailfilter.mailboxes.attached import attached_to, doubt_about_report
from mailfilter.mailboxes.formats import stored_field
from mailfilter.mailboxes.items import Item, SkippedError
from mailfilter.mailboxes.mbox import looks_like_mbox
from mailfilter.mailboxes.names import Kind
from mailfilter.mailboxes.paths import find_messages
from mailfilter.mailboxes.sorting import Sorter
from mailfilter.mailboxes.tally import Tally
from mailfilter.verdict import Finding

_EARLIEST = 315_532_800  # 1980; tools write 1970 where they know no time
_CLOCK_SKEW = 86_400
_MAILDIR_TIME = re.compile(r"(?:^|/)(?:cur|new)/(\d{9,10})\.[^/]*\Z")
_ENVELOPE_TIME = re.compile(rb"From \S* +(.{10,80})")
_MAILDIR_DELETED = re.compile(r"/cur/[^/]*[:;!]2,[A-Za-z]*T[A-Za-z]*\Z")
# Thunderbird leaves moved mail in the old mbox, with bit 0x0008 set, until it compacts it.
_MOZILLA_EXPUNGED = re.compile(rb"\s*[0-9a-f]{3}[89a-f]", re.IGNORECASE)


# Such as `Engine.examine`: a message's envelope, and its findings at arrival.
Examiner = Callable[[bytes, Message], tuple[Message, Envelope, list[Finding]]]


class Mailbox(NamedTuple):
    path: str
    is_spam: bool

    @property
    def kind(self) -> Kind:
        return "spam" if self.is_spam else "ham"


class Intake(Tally):
    """Iterate over it for the entries; the counts are complete afterwards."""

    def __init__(
        self,
        mailboxes: Iterable[Mailbox],
        examine: Examiner,
        workers: int = 1,
        sorter: Sorter | None = None,
    ) -> None:
        super().__init__()
        self.mailboxes, self._examine, self._workers = list(mailboxes), examine, workers
        self._sorter = sorter

    def __iter__(self) -> Iterator[Entry]:
        for entry, doubt in self.read_all(self._read, self._jobs(), self._workers):
            if doubt:
                self.doubts.append(doubt)
            yield entry

    def _read(self, mailbox: Mailbox, item: Item) -> tuple[Entry, str | None]:
        raw, message = _read_original(item.read())
        if reason := self._reason_to_skip(item):
            raise SkippedError(reason)
        entry = _entry(item.source, raw, message, mailbox.is_spam, self._examine)
        doubt = self._doubt(mailbox, item, raw)
        return self.finish(entry, item.read()), doubt and f"{item.source}: {doubt}"

    def finish(self, entry: Entry, stored: bytes) -> Entry:
        """For a subclass that needs more of a message. It runs in a worker, and may raise."""
        return entry

    def _jobs(self) -> Iterator[tuple[Mailbox, Item]]:
        sorter = self._sorter or Sorter((box.path, box.kind) for box in self.mailboxes)
        for box in self.mailboxes:
            yield from ((box, item) for item in sorter.items(box.path, box.kind))
        self.doubts += sorter.doubts
        sorter.doubts.clear()  # the next user's mail shares the sorter

    def _reason_to_skip(self, item: Item) -> str | None:
        if item.in_mbox and stored_field(item.read(), b"x-imap"):
            return "mailbox bookkeeping"
        return "marked deleted" if _is_deleted(item) else None

    def _doubt(self, mailbox: Mailbox, item: Item, raw: bytes) -> str | None:
        if not item.in_mbox and looks_like_mbox(raw):
            return "read as one message; if it is an mbox, give it a name that ends in .mbox"
        return None


class Corrections(Intake):
    """What `learn` is given. A correction may well contradict Gmail, or a folder's name."""

    def __init__(
        self, mailboxes: Iterable[Mailbox], examine: Examiner, *, attached: bool, forgets: bool
    ) -> None:
        super().__init__(mailboxes, examine)
        self._attached, self._forgets = attached, forgets

    def _jobs(self) -> Iterator[tuple[Mailbox, Item]]:
        for box in self.mailboxes:
            for item in find_messages(box.path):
                is_report = self._attached and (self._forgets or not _is_deleted(item))
                yield from ((box, one) for one in (attached_to(item) if is_report else [item]))

    def _reason_to_skip(self, item: Item) -> str | None:
        return None if self._forgets else super()._reason_to_skip(item)

    def _doubt(self, mailbox: Mailbox, item: Item, raw: bytes) -> str | None:
        doubt = super()._doubt(mailbox, item, raw)
        if doubt or self._attached or self._forgets:
            return doubt
        return doubt_about_report(raw, mailbox.is_spam)


def _is_deleted(item: Item) -> bool:
    if item.in_mbox:
        return bool(_MOZILLA_EXPUNGED.match(stored_field(item.read(), b"x-mozilla-status") or b""))
    return item.is_deleted or bool(_MAILDIR_DELETED.search(item.source))


def entry_of(source: str, raw: bytes, is_spam: bool, examine: Examiner) -> Entry:
    """Raises DataError if `raw` is not mail."""
    try:
        return _entry(source, *_read_original(raw), is_spam, examine)
    except DataError as error:
        raise DataError(f"{source}: {error}") from error


def _entry(source: str, raw: bytes, message: Message, is_spam: bool, examine: Examiner) -> Entry:
    if not is_spam and message.field(SEAL_FIELD) and message.subject.startswith(DIGEST_SUBJECT):
        raise SkippedError("a digest, which quotes spam")
    arrived = arrival_time(source, raw, message)
    shown = one_line(os.fsencode(source).decode(errors="replace"), 500)
    return Entry(
        message_identity(raw), is_spam, arrived, shown, pack(Extract(*examine(raw, message)))
    )


def _read_original(raw: bytes) -> tuple[bytes, Message]:
    """SpamAssassin wraps spam in a report. Learning the report would learn its verdict."""
    if not raw or raw.isspace():
        raise DataError("empty")
    raw = without_subject_tag(raw)
    message = read_message(raw)
    if not message.fields and b"\0" in raw[:1024]:
        raise DataError("not a mail message")
    if any(part[0] == "message/rfc822" for part in message.parts):
        parts = Walker().walk(raw, header_start(raw), len(raw)).children
        if len(parts) == 2 and parts[1].parameters.get("x-spam-type") == "original":
            inner = raw[parts[1].start : parts[1].end]
            original = read_message(inner)
            # A report copies these. Without the check, a sender could choose what is learned.
            if _is_headed_like(message, original):
                return inner, original
    return raw, message


def _is_headed_like(report: Message, original: Message) -> bool:
    same_sender = address_in(report.field("from")) == address_in(original.field("from"))
    return same_sender and report.subject.endswith(original.subject)  # after any tag


def arrival_time(source: str, raw: bytes, message: Message) -> float:
    """The envelope or Maildir time, then the top Received line, then Date, which spam fakes."""
    now = time.time()
    in_name, envelope = _MAILDIR_TIME.search(source), _ENVELOPE_TIME.match(raw)
    if in_name and _EARLIEST < int(in_name[1]) < now + _CLOCK_SKEW:
        return float(in_name[1])
    dates = (
        envelope[1].decode("latin-1") if envelope else "",
        message.field("received").rpartition(";")[2],
        message.field("date"),
    )
    for date in dates:
        with contextlib.suppress(ValueError, OverflowError, IndexError):
            parsed = parsedate_tz(date[:100])
            if parsed and _EARLIEST < (seconds := mktime_tz(parsed)) < now + _CLOCK_SKEW:
                return float(seconds)
    return now
