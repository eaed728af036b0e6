"""Walks a message's MIME structure (RFC 2045, 2046) by offsets, copying and decoding nothing.

An attachment costs one substring search however large it is, so padding cannot push the text
out of reach. Broken structure is read as far as it goes. What lies past a limit is taken as
plain text or left out; nothing here raises.
"""

import re
from collections.abc import Iterator

import msgspec

from mailfilter.featurize.fields import Bytes, read_header

MAX_SCANNED_BYTES = 64 << 20
MAX_HEADER_BYTES = 2 << 20  # of all parts together
MAX_DEPTH = 100
MAX_DELIMITERS = 10_000
_MAX_SEARCHED_BYTES = 8 * MAX_SCANNED_BYTES  # each level of nesting searches its bytes again

_MEDIA_TYPE = re.compile(r'\s*+"?([\w.+-]++)\s*+/\s*+([\w.+-]++)')
# An unquoted value may hold spaces, up to a comment or a parameter that lacks its semicolon.
_PARAMETER = re.compile(
    r"""(?<![\w*-])([\w*-]++)\s*+=\s*+(?:"([^"]*+)"?|([^;\s]*+(?: ++[^;\s=(]++(?!\s*+=))*+))"""
)
_TOKEN = re.compile(r"[\w-]+")
_DELIMITER_END = re.compile(rb"(--)[^\n]{0,200}+\n?|[ \t]{0,200}+\r*+(?:\n|\Z)")


class Part(msgspec.Struct):
    """One MIME entity. Its undecoded content is `source[start:end]`."""

    source: Bytes
    start: int
    end: int
    fields: list[tuple[str, str]]
    media_type: str
    parameters: dict[str, str]
    encoding: str
    is_attachment: bool
    children: list["Part"]


class Walker:
    """Holds what is left of one message's limits."""

    def __init__(self) -> None:
        self._header_bytes = MAX_HEADER_BYTES
        self._delimiters = MAX_DELIMITERS
        self._searched_bytes = _MAX_SEARCHED_BYTES

    def walk(
        self, source: Bytes, start: int, end: int, depth: int = 0, default: str = "text/plain"
    ) -> Part:
        fields, body = read_header(source, start, min(end, start + self._header_bytes))
        self._header_bytes -= body - start
        first = dict(reversed(fields))
        content_type = first.get("content-type", "")
        disposition = first.get("content-disposition", "")
        named = _MEDIA_TYPE.match(content_type)
        part = Part(
            source,
            body,
            end,
            fields,
            f"{named[1]}/{named[2]}".lower() if named else default,
            _parameters(f"{content_type};{disposition}"),
            _first_token(first.get("content-transfer-encoding", "")),
            _first_token(disposition) == "attachment",
            [],
        )
        if part.media_type.startswith("multipart/"):
            if depth < MAX_DEPTH and self._searched_bytes > 0:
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
        self._searched_bytes -= part.end - part.start
        position, opened = max(part.start - 1, 0), None
        while self._delimiters and (found := source.find(delimiter, position, part.end)) >= 0:
            self._delimiters -= 1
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


def _first_token(value: str) -> str:
    token = _TOKEN.search(value) if value else None
    return token[0].lower() if token else ""


def _parameters(value: str) -> dict[str, str]:
    parameters: dict[str, str] = {}
    sections: dict[str, list[str]] = {}
    for name, quoted, bare in _PARAMETER.findall(value):
        name, starred, _ = name.lower().partition("*")
        if starred:  # RFC 2231: in sections, the first of which may start charset'language'
            sections.setdefault(name, []).append((quoted or bare).split("'", 2)[-1])
        else:
            parameters.setdefault(name, quoted or bare)
    return {name: "".join(pieces) for name, pieces in sections.items()} | parameters
