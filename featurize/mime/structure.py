"""Finds a message's header fields (RFC 5322 2.2) and parts (RFC 2045, 2046), decoding nothing.

Parts are known by offsets, so an attachment costs one substring search however large it is, and
padding cannot push the text out of reach. Lines end in LF or CRLF, in any mix. Broken structure is
read as far as it goes. What lies past a limit is taken as plain text or left out; nothing raises.
"""

import codecs
import itertools
import mmap
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote_to_bytes

import msgspec

from mailfilter.featurize.budget import Budget
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.mime.decoding import (
    declared_charset,
    decode_text,
    decode_transfer,
    recoded,
)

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
MAX_SCANNED_BYTES = 64 << 20
MAX_HEADER_BYTES = 2 << 20  # of all parts together
MAX_DEPTH = 100
_MAX_PARAMETER_BYTES = 16_000  # read from each end of a longer field
_LAST_HEADER_BYTES = 32_000  # still read, in all later parts together, once the budget is spent
_PART_STEPS = 15
_SEARCHED_BYTES_A_STEP = 2_000  # for boundaries, which each level of nesting does again
_TYPED_FIELDS = frozenset(("subject", "from", "sender", "reply-to", "to", "cc"))

_MEDIA_TYPE = lazy_pattern(r'\s*+"?([\w.+-]++)\s*+/\s*+([\w.+-]++)')
# An unquoted value may hold spaces, up to a comment or a parameter that lacks its semicolon.
_PARAMETER = lazy_pattern(
    r"(?<![\w*-])([\w*-]++)\s*+=\s*+"
    r"""(?:"((?:[^"\\]++|\\"(?!\s*+(?:;|$))|\\)*+)"?|([^;\s]*+(?: ++[^;\s=(]++(?!\s*+=))*+))"""
)
_TOKEN = lazy_pattern(r"[\w-]+")
_DELIMITER_END = lazy_pattern(rb"(--)[^\n]{0,200}+\n?|[ \t]{0,200}+\r*+(?:\n|\Z)")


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


def top_header(message: Bytes, limit: int = MAX_HEADER_BYTES) -> tuple[list[tuple[str, str]], int]:
    """`read_header` for the message's own."""
    start = header_start(message)
    return read_header(message, start, min(len(message), start + limit))


def top_part(message: Bytes) -> "Part":
    return Walker(Budget()).walk(message, header_start(message), len(message))


class Part(msgspec.Struct):
    """One MIME entity. Its undecoded content is `source[start:end]`."""

    source: Bytes
    start: int
    end: int
    fields: list[tuple[str, str]]
    subject: str  # undecoded
    media_type: str
    parameters: Mapping[str, str]
    encoding: str
    is_attachment: bool
    children: list["Part"]

    @property
    def charset(self) -> str:
        return self.parameters.get("charset", "").strip("' ").partition(" ")[0]

    def content(self, limit: int) -> bytes:
        return self.source[self.start : min(self.end, self.start + limit)]


class Walker:
    """Walks one message, and the messages inside it, within one set of limits."""

    def __init__(self, budget: Budget) -> None:
        self.budget, self._header_bytes = budget, MAX_HEADER_BYTES

    def walk(
        self, source: Bytes, start: int, end: int, depth: int = 0, default: str = "text/plain"
    ) -> Part:
        fields, body = read_header(source, start, min(end, start + self._header_bytes))
        self._header_bytes -= body - start
        if self._header_bytes <= 0 or len(fields) >= MAX_FIELDS:
            self.budget.give_up("header fields")
        first = dict(reversed(fields)).get
        described = first("content-type", ""), first("content-disposition", "")
        content_type, disposition = map(_shortened, described)
        steps = len(fields) // 2 + content_type.count("=") + disposition.count("=")
        if not self.budget.spend(steps, "header fields"):
            self._header_bytes = min(self._header_bytes, _LAST_HEADER_BYTES)
        named = _MEDIA_TYPE.match(content_type)
        part = Part(
            source,
            body,
            end,
            fields,
            first("subject", ""),
            f"{named[1]}/{named[2]}".lower() if named else default,
            _all_parameters(content_type, disposition),
            _first_token(first("content-transfer-encoding", "")),
            _first_token(disposition) == "attachment",
            [],
        )
        if part.media_type.startswith("multipart/"):
            if depth >= MAX_DEPTH:
                self.budget.give_up("MIME parts")
            elif self.budget.spend((end - body) // _SEARCHED_BYTES_A_STEP, "MIME parts"):
                inner = "message/rfc822" if part.media_type.endswith("/digest") else "text/plain"
                for span in list(self._spans(part)):
                    part.children.append(self.walk(source, *span, depth + 1, inner))
            if not part.children:
                part.media_type = "text/plain"
        return part

    def _spans(self, part: Part) -> Iterator[tuple[int, int]]:
        """Where each child lies. The last one may lack its closing delimiter."""
        boundary = part.parameters.get("boundary", "").rstrip()
        if not boundary:
            return
        source, delimiter = part.source, b"\n--" + boundary.encode("latin-1", "replace")
        position, opened = max(part.start - 1, 0), None
        while (found := source.find(delimiter, position, part.end)) >= 0:
            if not self.budget.spend(_PART_STEPS, "MIME parts"):
                break
            position = found + len(delimiter)
            line_end = _DELIMITER_END.match(source, position, part.end)
            if line_end is None:  # a longer boundary that starts like ours
                continue
            if opened is not None:
                yield opened, max(opened, found - (source[found - 1] == 13))
            if line_end[1]:
                return
            opened = line_end.end()
        if opened is not None:
            yield opened, part.end


def recode_header(message: Part) -> None:
    """Old programs write the subject and names unencoded, in the charset of the body."""
    charset = None
    for at, (name, value) in enumerate(message.fields):
        if name in _TYPED_FIELDS and (not value.isascii() or "\x1b" in value):
            charset = _body_charset(message) if charset is None else charset
            # An address stays as the mail servers read it.
            end = len(value) if name == "subject" else max(value.rfind("<"), 0)
            message.fields[at] = name, recoded(value[:end], charset) + value[end:]
    if charset:
        message.subject = dict(reversed(message.fields)).get("subject", "")


def _body_charset(part: Part) -> str:
    if part.children:
        return next(filter(None, map(_body_charset, part.children)), "")
    if not part.media_type.startswith("text/"):
        return ""
    return part.charset or declared_charset(decode_transfer(part.content(4096), part.encoding))


def _all_parameters(content_type: str, disposition: str) -> dict[str, str]:
    parameters = _parameters(content_type)
    # Only a name is taken from the disposition: mail programs ignore a charset or boundary there.
    given = _parameters(disposition) if disposition else {}
    if name := given.get("filename") or ("name" not in parameters and given.get("name")):
        parameters["filename"] = name
    return parameters


def _shortened(value: str) -> str:
    if len(value) <= 2 * _MAX_PARAMETER_BYTES:
        return value
    return value[:_MAX_PARAMETER_BYTES] + value[-_MAX_PARAMETER_BYTES:]


def _first_token(value: str) -> str:
    token = _TOKEN.search(value) if value else None
    return token[0].lower() if token else ""


def _parameters(value: str) -> dict[str, str]:
    """Values hold one character a byte, as fields do."""
    parameters: dict[str, str] = {}
    sections: dict[str, dict[str, str]] = {}
    for name, quoted, bare in _PARAMETER.findall(value):
        name, starred, section = name.lower().partition("*")
        if starred:
            sections.setdefault(name, {}).setdefault(section, quoted or bare)
        else:
            parameters.setdefault(name, quoted.replace('\\"', '"') or bare)
    for name, pieces in sections.items():
        # A file's plain name is a stand-in for old programs (RFC 6266 4.3).
        if name in ("filename", "name") or name not in parameters:
            parameters[name] = _joined(pieces)
    return parameters


def _joined(pieces: dict[str, str]) -> str:
    """RFC 2231: numbered sections. Starred ones are encoded, and the first names its charset."""
    charset, content = "", bytearray()
    for section in sorted(pieces, key=lambda section: section.rstrip("*").zfill(9)):
        piece, is_encoded = pieces[section], section[-1:] in ("", "*")
        if is_encoded and not content and piece.count("'") > 1:
            charset, _, piece = piece.split("'", 2)
        content += (
            unquote_to_bytes(piece.encode("latin-1")) if is_encoded else piece.encode("latin-1")
        )
    return (decode_text(bytes(content), charset).encode() if charset else content).decode("latin-1")
