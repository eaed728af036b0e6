"""Lists a zip from the directory at its end (PKWARE's APPNOTE.TXT, 4.3).

Only the end of the file is needed, and entries are counted against the budget one by one, neither
of which `zipfile` allows. A broken directory gives what it has; nothing here raises.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from mailfilter.featurize.budget import BYTES_A_STEP, Budget

END_MARK = b"PK\x05\x06"

_ENTRY_MARK, _FILE_MARK, _ZIP64_MARK = b"PK\x01\x02", b"PK\x03\x04", b"PK\x06\x07"
_ENTRY = struct.Struct("<8xHH8xI4xH12xI")  # flags, method, packed size, name's length, offset
_FILE = struct.Struct("<4s22xHH")  # the mark, and the lengths of the name and the extra field
_END = struct.Struct("<12xII")  # the directory's size and offset
_ZIP64_BYTES = 76  # two more records, between the directory and its end
_IS_ENCRYPTED, _IS_UTF8 = 0x1, 0x800
_STORED, _DEFLATED = 0, 8


class Entry(NamedTuple):
    name: str
    is_encrypted: bool
    method: int
    size: int
    at: int  # in the bytes that were given, so negative if it lies before them


def entries(end: bytes, budget: Budget) -> Iterator[Entry]:
    """The files, without the folders."""
    closing = end.rfind(END_MARK)
    if not 0 <= closing <= len(end) - _END.size:
        return
    size, offset = _END.unpack_from(end, closing)
    at = closing - size - _ZIP64_BYTES * end[closing - 20 : closing].startswith(_ZIP64_MARK)
    origin, at = at - offset, max(at, 0)
    while 0 <= (at := end.find(_ENTRY_MARK, at)) <= len(end) - _ENTRY.size:
        flags, method, size, length, offset = _ENTRY.unpack_from(end, at)
        if not budget.spend(10 + length // 8, "attachments"):
            return
        at += _ENTRY.size + length
        name = end[at - length : at].decode("utf-8" if flags & _IS_UTF8 else "cp437", "replace")
        if not name.endswith("/"):
            yield Entry(name, bool(flags & _IS_ENCRYPTED), method, size, origin + offset)


def start_of(entry: Entry, end: bytes, limit: int, budget: Budget) -> bytes:
    """At most `limit` bytes of the file. Empty if it cannot be had."""
    if not 0 <= entry.at <= len(end) - _FILE.size:
        return b""
    mark, name_length, extra_length = _FILE.unpack_from(end, entry.at)
    if mark != _FILE_MARK or not budget.spend(limit // (4 * BYTES_A_STEP), "attachments"):
        return b""
    start = entry.at + _FILE.size + name_length + extra_length
    packed = end[start : start + min(entry.size, limit)]
    if entry.method != _DEFLATED:
        return packed if entry.method == _STORED else b""
    try:
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, limit)
    except zlib.error:
        return b""
