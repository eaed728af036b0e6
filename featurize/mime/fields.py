"""Finds a header block and splits it into fields (RFC 5322 2.2).

Lines end in LF or CRLF, in any mix. Nothing here raises, and all of it runs in linear time.
"""

import codecs
import itertools
import mmap
import re

from mailfilter.featurize.lazy import lazy_pattern

# Large messages are mapped from disk, not held in memory.
Bytes = bytes | mmap.mmap

MAX_FIELDS = 2_000
# Past MAX_FIELDS only the first of each of these is read. Message identities need the first six.
_ESSENTIAL = (
    "from to cc date message-id subject reply-to content-type content-disposition "
    "content-transfer-encoding"
)

_ENVELOPE_AND_BOM = lazy_pattern(
    b"(?:%b)?(?:From (?! *+:).*+\n(?:%b)?)?" % (codecs.BOM_UTF8, codecs.BOM_UTF8)
)
_BLANK_LINE = lazy_pattern(rb"\n\r?\n")
_FIELD_LINES = lazy_pattern(rb"(?:[!-9;-~]++[ \t]*+:.*+\n?(?:[ \t].*+\n?)*+)*+")
_FOLD = lazy_pattern(r"\n[ \t]")
_COMMON_FIELD = lazy_pattern(
    rb"^(?:content-[\w-]++|date|from|message-id|mime-version|received|subject|to):",
    re.IGNORECASE | re.MULTILINE,
)


def header_start(message: Bytes, start: int = 0) -> int:
    """The offset of the first field: past a byte order mark and an mbox envelope line."""
    prefix = _ENVELOPE_AND_BOM.match(message, start)
    return prefix.end() if prefix else start


def header_end(message: Bytes, start: int, end: int | None = None) -> int:
    """The offset of the blank line that ends the header, or `end` if there is none."""
    end = len(message) if end is None else end
    if message[start : start + 2].startswith((b"\n", b"\r\n")):
        return min(start, end)
    blank = _BLANK_LINE.search(message, start, end)
    return blank.start() + 1 if blank else end


def read_header(message: Bytes, start: int, limit: int) -> tuple[list[tuple[str, str]], int]:
    """The (lower-case name, unfolded value) pairs, and the offset of the body.

    A value holds one character a byte (Latin-1). A line that is no field starts the body, unless
    common fields follow it, which shows it to be a badly folded line.
    """
    well_formed = _FIELD_LINES.match(message, start, limit)
    assert well_formed is not None
    end = body = well_formed.end()
    if end < limit and message[end] != 10:
        blank = header_end(message, end, limit)
        if _COMMON_FIELD.search(message, end, blank):
            end = body = blank
    following = message[body : min(body + 2, limit)]
    body += 2 if following == b"\r\n" else following.startswith(b"\n")
    text = message[start:end].decode("latin-1").replace("\r", "")
    lines = _FOLD.sub(" ", text).split("\n", MAX_FIELDS)
    if len(lines) > MAX_FIELDS:
        rest = f"\n{lines.pop()}"
        found = (re.search(rf"(?i)\n({name}[^\S\n]*+:.*)", rest) for name in _ESSENTIAL.split())
        lines += [line[1] for line in found if line]
    parted = map(str.partition, lines, itertools.repeat(":"))
    return [(name.rstrip().lower(), value.lstrip()) for name, colon, value in parted if colon], body
