"""Turns a labelled message into a ledger entry."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Sequence
from email.utils import mktime_tz, parsedate_tz

from mailfilter.checks.seal import DIGEST_SUBJECT, SEAL_FIELD
from mailfilter.envelope import Envelope
from mailfilter.errors import DataError, one_line
from mailfilter.featurize.identity import message_identity
from mailfilter.featurize.message import Message, read_message, read_messages
from mailfilter.featurize.mime.structure import top_part
from mailfilter.featurize.sender.addresses import address_in
from mailfilter.headers import without_subject_tag
from mailfilter.ledger.extract import Extract, pack
from mailfilter.ledger.messages import Entry
from mailfilter.mailboxes.items import Item, Mailbox, SkippedError
from mailfilter.verdict import Finding

_EARLIEST = 315_532_800  # 1980; tools write 1970 where they know no time
_CLOCK_SKEW = 86_400
_MAILDIR_TIME = re.compile(r"(?:^|/)(?:cur|new)/(\d{9,10})\.[^/]*\Z")
_ENVELOPE_TIME = re.compile(rb"From \S* +(.{10,80})")


_Read = tuple[bytes, Message]
_Examined = tuple[Message, Envelope, list[Finding]]
# Such as `Engine.examine`: a message's envelope, and its findings at arrival.
Examiner = Callable[[bytes, Message], _Examined]


def entry_of(source: str, raw: bytes, is_spam: bool, examine: Examiner) -> Entry:
    """Raises DataError, with the source, if `raw` is not mail."""
    try:
        return entry_in(examine, Mailbox(source, "spam" if is_spam else "ham"), Item(source, raw))
    except DataError as error:
        raise DataError(f"{source}: {error}") from error


def entry_in(examine: Examiner, mailbox: Mailbox, item: Item) -> Entry:
    """For `Tally.read_all`, which names the item in any error."""
    return entries_in(lambda read: [examine(*read[0])], [(mailbox, item)])[0]


def entries_in(
    examine_all: Callable[[list[_Read]], list[_Examined]], jobs: Sequence[tuple[Mailbox, Item]]
) -> list[Entry]:
    """A stage at a time, which is quicker."""
    raws = [without_subject_tag(item.read()) for _, item in jobs]
    read = list(map(_original, raws, read_messages(raws)))
    for (mailbox, _), (_, message) in zip(jobs, read, strict=True):
        is_digest = message.field(SEAL_FIELD) and message.subject.startswith(DIGEST_SUBJECT)
        if is_digest and mailbox.kind != "spam":
            raise SkippedError("a digest, which quotes spam")
    extracts, entries = [pack(Extract(*examined)) for examined in examine_all(read)], []
    for (mailbox, item), (raw, message), extract in zip(jobs, read, extracts, strict=True):
        arrived = arrival_time(item.source, raw, message)
        shown = one_line(os.fsencode(item.source).decode(errors="replace"), 500)
        entries.append(
            Entry(message_identity(raw), mailbox.kind == "spam", arrived, shown, extract)
        )
    return entries


def _original(raw: bytes, message: Message) -> _Read:
    """SpamAssassin wraps spam in a report. Learning the report would learn its verdict."""
    if not raw or raw.isspace():
        raise DataError("empty")
    if not message.fields and b"\0" in raw[:1024]:
        raise DataError("not a mail message")
    if any(part[0] == "message/rfc822" for part in message.parts):
        parts = top_part(raw).children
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
