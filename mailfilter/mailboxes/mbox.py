"""Splits an mbox into messages (RFC 4155), a block at a time. Each keeps its first 64 MB.

Some mailers do not quote "From " in bodies, so a line starts a message only if it looks like an
envelope: it has a date, or a header field follows it.
"""

import re
from collections.abc import Callable, Iterator

from mailfilter.featurize.mime.structure import MAX_SCANNED_BYTES

_START = re.compile(rb"(?:\xef\xbb\xbf)?([\r\n]*+)From (?! *+:)")
_DATED = rb".{0,400} [A-Z][a-z]{2} [A-Z][a-z]{2} [ \d]?\d \d\d?:\d\d"
_LOOSE = rb"\S{0,400}+(?:[ \t].{0,400}\d:\d\d.{0,50})?[ \t\r]{0,50}+\n[!-9;-~]{1,200}+:"
_ENVELOPE = re.compile(rb"\nFrom (?=%b|%b)" % (_DATED, _LOOSE))
_LOOKAHEAD_BYTES = 2048  # more than _ENVELOPE can look at
_LATER_MESSAGE = re.compile(rb"\n\r?\nFrom %b.*\n[!-9;-~]++:" % _DATED)
_QUOTED_FROM = re.compile(rb"\n>(?=>*+From )")


def mbox_start(head: bytes) -> int | None:
    """The offset of the first envelope, past any blank lines, or None if this is no mbox."""
    found = _START.match(head)
    return None if found is None else found.end(1) if found[1] else 0


def looks_like_mbox(raw: bytes) -> bool:
    """Whether it starts with an envelope line, and another follows after a blank line."""
    return bool(_START.match(raw) and _LATER_MESSAGE.search(raw))


def split_mbox(read: Callable[[], bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each message with its envelope line, and whether it is the last. `read` gives a block."""
    member, data, is_last_block = bytearray(), b"", False
    while not is_last_block:
        block = read()
        data, is_last_block = data + block, not block
        settled = len(data) if is_last_block else max(len(data) - _LOOKAHEAD_BYTES, 0)
        start = 0
        for envelope in _ENVELOPE.finditer(data):
            end = envelope.start() + 1
            member += data[start:end]
            yield _unframed(bytes(member)), False
            member, start = bytearray(), end
        settled = max(settled, start)
        if len(member) < MAX_SCANNED_BYTES:
            member += data[start:settled]
        data = data[settled:]
    yield _unframed(bytes(member)), True


def _unframed(member: bytes) -> bytes:
    """Without the blank line that parts it from the next, and with ">From " unquoted."""
    blank = 2 if member.endswith(b"\n\r\n") else 1 if member.endswith(b"\n\n") else 0
    raw = member[: len(member) - blank]
    return _QUOTED_FROM.sub(b"\n", raw) if b">From " in raw else raw
