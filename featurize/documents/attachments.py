"""What a message's files are called, what they really are, and a little of what they hold.

Nothing is run or written anywhere, and nothing here raises.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from mailfilter.featurize.budget import BYTES_A_STEP, Budget, varied
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.mime.decoding import (
    decode_end,
    decode_field,
    decode_text,
    decode_transfer,
    visible,
)
from mailfilter.featurize.mime.structure import Part

MAX_NAME = 200  # characters; a longer name keeps its end
MAX_MEMBERS = 50
MESSAGE_TYPES = ("message/rfc822", "message/global")
START_BYTES = 3_200  # enough, in any encoding, for the first 1,024, where a PDF's mark may lie
_MAX_WRITTEN_NAME = 8_000
_MARK_BYTES = 256
_END_BYTES = 1 << 20  # of a zip, as it is encoded
_PAGE_BYTES, _MIN_PAGE_BYTES = 2 << 20, 32 << 10  # to read less than the second is to give up
_MAX_OPENED, _MEMBER_BYTES = 3, 256 << 10  # pages and zips inside a zip

_OVERRIDDEN = lazy_pattern("\u202e([^\u202c]*+)")
_PROGRAMS = (b"MZ", b"\x7fELF", b"\xcf\xfa\xed\xfe")
# These are zips too, but no reader sees them as folders.
_DOCUMENTS = ("docx", "dotx", "epub", "odp", "ods", "odt", "ppsx", "pptx", "xlsx", "xltx")
_PAGE_TYPES = ("text/html", "application/xhtml+xml", "image/svg+xml")
_PAGE_EXTENSIONS = ("hta", "htm", "html", "shtm", "shtml", "svg", "xht", "xhtml")
_PAGE_TRAITS = {
    "password field": r"""type\s*+=\s*+\\?["']?password""",
    "form": r"<form[\s>/]",
    "script": r"<script[\s>/]",
    "redirect": r"""http-equiv\s*+=\s*+["']?refresh|location(?:\.href)?\s*+=(?!=)"""
    r"|location\.(?:replace|assign)\s*+\(",
    "smuggling": r"atob\s*+\(|unescape\s*+\(|fromcharcode|new\s++blob|document\.write\s*+\(",
}
_PICTURE = lazy_pattern(rb"(?s)\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*")
_OFFICE_EXTENSION = lazy_pattern(r"(?:do[ct]|xl[st]|p[op][st])[xm]?|od[tspg]")
_OFFICE_START = lazy_pattern(rb"\[Content_Types\]\.xml|_rels/|mimetypeapplication/vnd\.oasis")
_MARKUP = lazy_pattern(rb"(?is)\W{0,9}(?:<\?xml.*?|<!--.*?)?<(?:!doctype html|html|svg)[\s>]")
_TAG = lazy_pattern(rb"(?i)<(?:html|svg|head|body|script|meta|form|div|a href)")
_MAIL_FIELD = lazy_pattern(rb"(?im)^(?:from|to|subject|received|message-id|mime-version):")
_MIN_SIDE, _MIN_SQUARE_SIDE = 64, 21  # pixels; the smallest QR code has 21 dots a side

_END_MARK = b"PK\x05\x06"

_ENTRY_MARK, _FILE_MARK, _ZIP64_MARK = b"PK\x01\x02", b"PK\x03\x04", b"PK\x06\x07"
_ENTRY = struct.Struct("<8xHH8xI4xH12xI")  # flags, method, packed size, name's length, offset
_FILE = struct.Struct("<4s22xHH")  # the mark, and the lengths of the name and the extra field
_END = struct.Struct("<12xII")  # the directory's size and offset
_ZIP64_BYTES = 76  # two more records, between the directory and its end
_IS_ENCRYPTED, _IS_UTF8 = 0x1, 0x800
_STORED, _DEFLATED = 0, 8


class Attachment(msgspec.Struct, frozen=True, omit_defaults=True):
    """`traits` may hold "program" (by its first bytes), "encrypted" (a zip), and for a web page
    or an SVG image, in a zip too, "password field", "form", "script", "redirect" and "smuggling"
    (a script that builds the page or a file)."""

    name: str  # as the system that opens it reads it, so it ends in the real extension
    shown: str  # as a reader sees it: another text only where a direction override turns it round
    media_type: str  # as declared
    members: tuple[str, ...] = ()  # the names inside a zip
    traits: tuple[str, ...] = ()


class Document(msgspec.Struct, frozen=True, omit_defaults=True):
    """What was read in one attached file or picture. Its links bear its name as their source."""

    name: str
    format: str
    text: str = ""
    note: str = ""  # why it was not read, or not all of it


def extension(name: str) -> str:
    """In lower case. Windows drops the dots and spaces that end a name."""
    _, dot, ending = name.rstrip(". ").rpartition(".")
    return ending.lower() if dot else ""


def file_name(part: Part, budget: Budget) -> str:
    """Decoded, with any direction override still in it."""
    written = part.parameters.get("filename") or part.parameters.get("name", "")
    written = written[-_MAX_WRITTEN_NAME:]
    return decode_field(written) if written and budget.spend(len(written) // 2, "names") else ""


def format_of(start: bytes, name: str, media_type: str) -> str:
    """The reader that a file needs: "mail", "page", one of the decoder process's, or ""."""
    ending = extension(name)
    # A browser or a PDF reader gets a file by its name, and skips a start that poses as another.
    if ending in _PAGE_EXTENSIONS and _TAG.search(start):
        return "page"
    if start.startswith(b"%PDF-") or (ending == "pdf" and b"%PDF-" in start):
        return "pdf"
    if _PICTURE.match(start):
        return "" if _is_too_small_for_a_code(start) else "picture"
    if start.startswith(b"PK\x03\x04"):
        is_office = _OFFICE_EXTENSION.fullmatch(ending) or _OFFICE_START.search(start)
        return "office" if is_office else ""
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return "old office"
    if start.startswith(b"{\\rt"):
        return "rtf"
    if media_type in MESSAGE_TYPES or ending in ("eml", "mht", "mhtml"):
        return "mail"
    if ending in _PAGE_EXTENSIONS or media_type in _PAGE_TYPES:
        return "page"
    if b"%PDF-" in start or ending == "pdf":
        return "pdf"
    if _MARKUP.match(start):
        return "page"
    is_header = re.match(rb"From |[\w-]+:", start) and len(_MAIL_FIELD.findall(start)) > 1
    return "mail" if is_header and "headers" not in media_type else ""


def _is_too_small_for_a_code(start: bytes) -> bool:
    """So that icons and most logos start no process. A tiny code can be shown enlarged."""
    if len(start) < 24 or not start.startswith((b"\x89PNG", b"GIF8")):
        return False
    sides = struct.unpack_from("<6xHH" if start.startswith(b"GIF8") else ">16xII", start)
    return bool(min(sides) < (_MIN_SQUARE_SIDE if sides[0] == sides[1] else _MIN_SIDE))


def read_attachment(part: Part, written: str, budget: Budget) -> Attachment:
    name = _tidy(written)
    shown = _tidy(_OVERRIDDEN.sub(lambda run: run[1][::-1], written))
    start = decode_transfer(part.content(_MARK_BYTES), part.encoding)
    members, traits, ending = list[str](), list[str](), extension(name)
    if start.startswith(_PROGRAMS) and b"\0" in start:
        traits.append("program")
    if ending == "zip" or (start.startswith(b"PK\x03\x04") and ending not in _DOCUMENTS):
        begin = max(part.start, part.end - _END_BYTES)
        if budget.spend((part.end - begin) // (4 * BYTES_A_STEP), "attachments"):
            end = decode_end(part.source[begin : part.end], part.encoding, _END_MARK)
            _read_zip(end, members, traits, budget, is_outer=True)
    elif ending in _PAGE_EXTENSIONS or part.media_type in _PAGE_TYPES:
        content = part.content(min(_PAGE_BYTES, budget.left * BYTES_A_STEP))
        if len(content) < min(_MIN_PAGE_BYTES, part.end - part.start):
            budget.give_up("attachments")
        traits += _page_traits(decode_transfer(content, part.encoding), budget)
    members, kind = varied(members, MAX_MEMBERS, extension), part.media_type[:MAX_NAME]
    return Attachment(name, shown, kind, tuple(members), tuple(dict.fromkeys(traits)))


def _tidy(name: str) -> str:
    return " ".join(visible(name).split())[-MAX_NAME:]


def _read_zip(
    end: bytes, members: list[str], traits: list[str], budget: Budget, is_outer: bool
) -> None:
    opened = 0
    for entry in _zip_entries(end, budget):
        members.append(name := _tidy(entry.name))
        ending = extension(name)
        if entry.is_encrypted:
            traits.append("encrypted")
        elif opened < _MAX_OPENED and (
            ending in _PAGE_EXTENSIONS or (is_outer and ending == "zip")
        ):
            opened += 1
            content = _inflated(entry, end, _MEMBER_BYTES, budget)
            if ending == "zip":
                _read_zip(content, members, traits, budget, is_outer=False)
            else:
                traits += _page_traits(content, budget)


def _page_traits(content: bytes, budget: Budget) -> list[str]:
    if not budget.spend(len(content) // BYTES_A_STEP, "attachments"):
        return []
    page = decode_text(content, "utf-8").lower()
    return [trait for trait, pattern in _PAGE_TRAITS.items() if re.search(pattern, page)]


class _ZipEntry(NamedTuple):
    name: str
    is_encrypted: bool
    method: int
    size: int
    at: int  # in the bytes that were given, so negative if it lies before them


def _zip_entries(end: bytes, budget: Budget) -> Iterator[_ZipEntry]:
    """The files in the directory at a zip's end (PKWARE's APPNOTE.TXT, 4.3), without the folders.

    Unlike `zipfile`, this pays for entries one by one, and a broken directory gives what it has.
    """
    closing = end.rfind(_END_MARK)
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
            yield _ZipEntry(name, bool(flags & _IS_ENCRYPTED), method, size, origin + offset)


def _inflated(entry: _ZipEntry, end: bytes, limit: int, budget: Budget) -> bytes:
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
