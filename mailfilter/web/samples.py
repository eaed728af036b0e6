"""A pasted or uploaded message, which is kept only in the session that sent it."""

import codecs
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path

import webencodings

from mailfilter.checks.case import Case
from mailfilter.envelope import Envelope
from mailfilter.errors import DataError
from mailfilter.featurize.mime.decoding import declared_charset
from mailfilter.featurize.mime.fields import header_start
from mailfilter.featurize.mime.structure import Part, Walker
from mailfilter.ledger.messages import Entry
from mailfilter.mailboxes.paths import read_one

_SIGNS_OF_A_HEADER = ("from", "received", "return-path", "message-id")


@dataclasses.dataclass
class Sample:
    case: Case  # as last judged
    envelope: Envelope  # as given
    entry: Entry  # all that learning needs; its label is set then
    undo: dict[str, str] | None = None  # the form that takes back what was learned here

    @property
    def user(self) -> str:
        return self.envelope.sole_recipient or ""

    @property
    def has_header(self) -> bool:
        return any(map(self.case.message.field, _SIGNS_OF_A_HEADER))


def pasted_message(text: str) -> bytes:
    """The mail program has decoded what was pasted, so each part goes back into its charset."""
    raw = text.replace("\r\n", "\n").encode(errors="replace")
    pieces, done = [], 0
    for part in _leaves(Walker().walk(raw, header_start(raw), len(raw))):
        content = raw[part.start : part.end]
        label = part.parameters.get("charset") or declared_charset(content)
        if label and not content.isascii():
            pieces += [raw[done : part.start], _encoded(content.decode(errors="replace"), label)]
            done = part.end
    return b"".join([*pieces, raw[done:]])


def _leaves(part: Part) -> Iterator[Part]:
    for child in part.children:
        yield from _leaves(child)
    if not part.children:
        yield part


def _encoded(text: str, label: str) -> bytes:
    try:
        return bytes(webencodings.encode(text, label))
    except (LookupError, UnicodeError):  # a byte order mark outranks any charset
        return codecs.BOM_UTF8 + text.encode()


def message_in(content: bytes, name: str) -> bytes:
    """Reads an upload as the commands read a file. `name` is only for errors."""
    with tempfile.TemporaryDirectory(prefix="mailfilter-") as folder:
        path = Path(folder) / ("upload.eml" if name.lower().endswith(".eml") else "upload")
        path.write_bytes(content)
        try:
            return read_one(str(path))
        except DataError as error:
            raise DataError(str(error).replace(str(path), name)) from error
