"""Finds a header block and splits it into fields (RFC 5322 2.2).

Lines end in LF or CRLF, in any mix. Nothing here raises, and all of it runs in linear time.
"""

import codecs
import mmap
import re

# Large messages are mapped from disk, not held in memory.
Bytes = bytes | mmap.mmap

_ENVELOPE_AND_BOM = re.compile(b"(?:%b)?(?:From .*+\n(?:%b)?)?" % ((codecs.BOM_UTF8,) * 2))
_BLANK_LINE = re.compile(rb"\n\r?\n")
_FOLD = re.compile(r"\n[ \t]+")
_FIELD = re.compile(r"^([!-9;-~]++)[ \t]*+:[ \t]*+(.*)", re.MULTILINE)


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


def split_fields(header: bytes) -> list[tuple[str, str]]:
    """(lower-case name, unfolded value) pairs. A value holds one character a byte (Latin-1)."""
    unfolded = _FOLD.sub(" ", header.replace(b"\r", b"").decode("latin-1"))
    return [(name.lower(), value) for name, value in _FIELD.findall(unfolded)]
