"""What a message's files are called, what they claim to be, and a little of what they hold.

Nothing is run or written anywhere, and nothing here raises.
"""

import re

import msgspec

from mailfilter.featurize.budget import BYTES_A_STEP, Budget, varied
from mailfilter.featurize.documents.zips import END_MARK, entries, start_of
from mailfilter.featurize.mime.decoding import (
    decode_end,
    decode_field,
    decode_text,
    decode_transfer,
    visible,
)
from mailfilter.featurize.mime.structure import Part
from mailfilter.featurize.patterns import lazy_pattern

MAX_NAME = 200  # characters; a longer name keeps its end
MAX_MEMBERS = 50
_MAX_WRITTEN_NAME = 8_000
_START_BYTES = 256
_END_BYTES = 1 << 20  # of a zip, as it is encoded
_PAGE_BYTES, _MIN_PAGE_BYTES = 2 << 20, 32 << 10  # to read less than the second is to give up
_MAX_OPENED, _MEMBER_BYTES = 3, 256 << 10  # pages and zips inside a zip

_OVERRIDDEN = lazy_pattern("\u202e([^\u202c]*+)")
_PROGRAMS = (b"MZ", b"\x7fELF", b"\xcf\xfa\xed\xfe")
# These are zips too, but no reader sees them as folders.
_DOCUMENTS = ("docx", "dotx", "epub", "odp", "ods", "odt", "ppsx", "pptx", "xlsx", "xltx")
PAGE_TYPES = ("text/html", "application/xhtml+xml", "image/svg+xml")
PAGE_EXTENSIONS = ("hta", "htm", "html", "shtm", "shtml", "svg", "xht", "xhtml")
_PAGE_TRAITS = {
    "password field": r"""type\s*+=\s*+\\?["']?password""",
    "form": r"<form[\s>/]",
    "script": r"<script[\s>/]",
    "redirect": r"""http-equiv\s*+=\s*+["']?refresh|location(?:\.href)?\s*+=(?!=)"""
    r"|location\.(?:replace|assign)\s*+\(",
    "smuggling": r"atob\s*+\(|unescape\s*+\(|fromcharcode|new\s++blob|document\.write\s*+\(",
}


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


def read_attachment(part: Part, written: str, budget: Budget) -> Attachment:
    name = _tidy(written)
    shown = _tidy(_OVERRIDDEN.sub(lambda run: run[1][::-1], written))
    start = decode_transfer(part.content(_START_BYTES), part.encoding)
    members, traits, ending = list[str](), list[str](), extension(name)
    if start.startswith(_PROGRAMS) and b"\0" in start:
        traits.append("program")
    if ending == "zip" or (start.startswith(b"PK\x03\x04") and ending not in _DOCUMENTS):
        begin = max(part.start, part.end - _END_BYTES)
        if budget.spend((part.end - begin) // (4 * BYTES_A_STEP), "attachments"):
            end = decode_end(part.source[begin : part.end], part.encoding, END_MARK)
            _read_zip(end, members, traits, budget, is_outer=True)
    elif ending in PAGE_EXTENSIONS or part.media_type in PAGE_TYPES:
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
    for entry in entries(end, budget):
        members.append(name := _tidy(entry.name))
        ending = extension(name)
        if entry.is_encrypted:
            traits.append("encrypted")
        elif opened < _MAX_OPENED and (ending in PAGE_EXTENSIONS or (is_outer and ending == "zip")):
            opened += 1
            content = start_of(entry, end, _MEMBER_BYTES, budget)
            if ending == "zip":
                _read_zip(content, members, traits, budget, is_outer=False)
            else:
                traits += _page_traits(content, budget)


def _page_traits(content: bytes, budget: Budget) -> list[str]:
    if not budget.spend(len(content) // BYTES_A_STEP, "attachments"):
        return []
    page = decode_text(content, "utf-8").lower()
    return [trait for trait, pattern in _PAGE_TRAITS.items() if re.search(pattern, page)]
