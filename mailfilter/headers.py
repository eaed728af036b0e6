"""Writes a verdict as X-Spam fields into a message's original bytes.

Nothing is parsed and written back, since that would break DKIM signatures. Any bytes are
accepted, at any size, and the only ones removed are incoming fields that would pass for ours.

A subject tag goes in front of the subject's own bytes, and one of our fields notes what was put
there. So it can be taken off again exactly, whatever the settings are by then.
"""

import binascii
import functools
import re
import textwrap
from typing import NamedTuple, TypeVar

from mailfilter.config.version import VERSION
from mailfilter.errors import one_line
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.mime.decoding import decode_field
from mailfilter.featurize.mime.structure import MAX_HEADER_BYTES, Bytes, header_end, header_start
from mailfilter.lookups.auth.field import claims
from mailfilter.policy import DELIVER, Action
from mailfilter.verdict import SPAM_SCORE, Outcome, Unscanned, Verdict, rounded_down

MAX_STARS = 50
_FOLD_WIDTH = 78  # RFC 5322 2.1.1
_MAX_CLUE_LENGTH = 40
_MAX_LINE = 998
RESULTS = "Authentication-Results"

# An unterminated field that holds a CR may be a whole message with CR line ends, so it stays.
_VALUE = rb"[ \t]*+:(.*+\n(?:[ \t].*+\n?)*+|[^\r\n]*+\r?\Z)"
_IN_HEADER = re.IGNORECASE | re.MULTILINE
_RESULTS_FIELD = lazy_pattern(b"^" + RESULTS.encode() + _VALUE, _IN_HEADER)
_SUBJECT_FIELD = lazy_pattern(
    rb"^Subject[ \t]*+:((?:[^\r\n]++|\r(?!\n)|\r?\n[ \t])*+)(?:\r?\n)?", _IN_HEADER
)
_NOTE_FIELD = lazy_pattern(rb"^X-[\w-]{1,40}-Subject-(Tag|Added): *+([ -~]{1,75})\r?\n", _IN_HEADER)
_NOTE_HINT = lazy_pattern(rb"-Subject-(?:Tag|Added):")
_SPACE = lazy_pattern(rb"(?:[ \t]|\r?\n[ \t])*+")
_CONTINUATION_LINES = lazy_pattern(rb"(?:[ \t].*+\n)*+")

Field = tuple[str, str]
_Raw = TypeVar("_Raw", bound=Bytes)


class Note(NamedTuple):
    """What we put in front of a subject, and whether we made the field for it."""

    text: bytes
    is_added: bool


def is_ours(name: bytes, prefix: str) -> bool:
    """Whether an incoming field of this name would pass for our verdict."""
    return _our_field(prefix).fullmatch(name.strip() + b":") is not None


def fields(outcome: Outcome, action: Action = DELIVER, note: Note | None = None) -> list[Field]:
    """The (name, value) pairs to add, in ASCII. A long value is folded with LF and a tab."""
    added = [(RESULTS, action.results)] if action.results else []
    if action.name == "pass":
        return added
    ours = [("Checker-Version", f"mailfilter {VERSION}")]
    if isinstance(outcome, Unscanned):
        ours += [("Status", _status(Verdict(0.0, 0.0, ("UNSCANNED",)))), ("Verdict", "unscanned")]
    else:
        if outcome.is_spam:
            ours.append(("Flag", "YES"))
        ours += [
            ("Level", "*" * min(int(outcome.score), MAX_STARS)),
            ("Score", rounded_down(outcome.score)),
            ("Status", _status(outcome)),
            ("Verdict", outcome.verdict),
        ]
        if outcome.clues:
            ours.append(("Report", _report(outcome)))
    for ending, value in ours:
        name = f"{action.prefix}-{ending}"
        added.append((name, _fold(name, value)))
    if note:
        ending = "Added" if note.is_added else "Tag"
        added.append((f"{action.prefix}-Subject-{ending}", note.text.decode()))
    return added


def splice(message: Bytes, outcome: Outcome, action: Action = DELIVER) -> tuple[bytes, int]:
    """Return `(head, offset)`: the tagged message is `head + message[offset:]`."""
    start = header_start(message)
    end = header_end(message, start)
    first_line_end = message.find(b"\n", start)
    newline = b"\r\n" if first_line_end > 0 and message[first_line_end - 1] == 13 else b"\n"
    place = place_of_fields(message)
    rest, note, new_field = message[place:end], None, b""

    if action.subject_tag:
        found = _SUBJECT_FIELD.search(rest)
        subject, note = retagged(found[1] if found else None, note_in(rest), action, newline)
        if found:
            rest = _with_value(rest, found, subject)
        elif subject:
            new_field = b"Subject:" + subject + newline
    lines = "".join(f"{name}: {value}\n" for name, value in fields(outcome, action, note))
    ours = lines.encode("ascii").replace(b"\n", newline) + new_field
    if ours and rest.startswith((b" ", b"\t")):  # such a line has no end: a blank line parts us
        ours += newline
    if name := action.results_name:
        rest = _RESULTS_FIELD.sub(lambda f: b"" if claims(f[1], name) else f[0], rest)
    if _may_be_ours(rest, action.prefix):
        rest = _our_field(action.prefix).sub(b"", rest)
    return message[:place] + ours + rest, end


def retagged(
    subject: bytes | None, earlier: Note | None, action: Action, newline: bytes
) -> tuple[bytes | None, Note | None]:
    """The Subject field's raw value as it should leave us. None stands for no such field."""
    tag = action.subject_tag.strip()
    if subject is not None and earlier and earlier.text in _forms(tag):
        subject = _without(subject, earlier)
    if action.name not in ("tag", "reject"):
        return subject, None
    space, text = _parted(b" " if subject is None else subject)
    shown = decode_field(text[:_MAX_LINE].translate(None, b"\r\n").decode("latin-1"))
    if re.match(rf"{re.escape(tag)}(?!(?<=\w)\w)", shown):  # but "SPAM" does not tag "SPAMMY"
        return subject, None
    form = _forms(tag)[text.startswith(b"=?")]
    fits = len(b"Subject:" + space + form + text[:_MAX_LINE].partition(b"\n")[0]) < _MAX_LINE
    gap = b"" if not text else b" " if fits else newline + b" "
    return space + form + gap + text, Note(form, subject is None)


def note_in(header: bytes) -> Note | None:
    found = _NOTE_HINT.search(header) and _NOTE_FIELD.search(header)
    return Note(found[2], found[1].lower() == b"added") if found else None


def without_subject_tag(raw: _Raw, tag: str | None = None) -> _Raw | bytes:
    """The message as it was before we tagged its subject, or `raw` itself if we did not.

    A sender can forge the note. So a scan gives the configured `tag`, and only that comes off.
    """
    start = header_start(raw)
    header = raw[start : header_end(raw, start, min(len(raw), start + MAX_HEADER_BYTES))]
    note = note_in(header)
    if note is None or (tag is not None and note.text not in _forms(tag.strip())):
        return raw
    found = _SUBJECT_FIELD.search(header)
    if found is None or (subject := _without(found[1], note)) == found[1]:
        return raw
    header_now = _NOTE_FIELD.sub(b"", _with_value(header, found, subject), 1)
    return b"".join([raw[:start], header_now, memoryview(raw)[start + len(header) :]])


def place_of_fields(message: Bytes) -> int:
    """Lines that start with white space would continue our last field, so ours go below them."""
    indented = _CONTINUATION_LINES.match(message, header_start(message))
    assert indented is not None
    return indented.end()


def tagged(message: bytes, outcome: Outcome, action: Action = DELIVER) -> bytes:
    head, offset = splice(message, outcome, action)
    return head + memoryview(message)[offset:]


def _may_be_ours(header: bytes, prefix: str) -> bool:
    """Several times quicker than `_our_field`, which is tried at every byte."""
    return f"\n{prefix}".lower().encode() in b"\n" + header.lower()


@functools.lru_cache(maxsize=4)
def _our_field(prefix: str) -> re.Pattern[bytes]:
    return re.compile(b"^" + prefix.encode() + rb"(?:-[!-9;-~]*+)?" + _VALUE, _IN_HEADER)


def _forms(tag: str) -> tuple[bytes, bytes]:
    """The tag before plain text, and before an encoded word, which swallows the space between."""
    if tag.isascii() and "=?" not in tag:
        return tag.encode(), tag.encode()
    bare, spaced = (binascii.b2a_base64(text.encode(), newline=False) for text in (tag, f"{tag} "))
    return b"=?utf-8?b?%b?=" % bare, b"=?utf-8?b?%b?=" % spaced


def _parted(value: bytes) -> tuple[bytes, bytes]:
    space = _SPACE.match(value)
    assert space is not None
    return space[0], value[space.end() :]


def _without(subject: bytes, note: Note) -> bytes | None:
    space, text = _parted(subject)
    if not text.startswith(note.text):
        return subject
    text = _parted(text.removeprefix(note.text))[1]
    return None if note.is_added and not text else space + text


def _with_value(header: bytes, field: re.Match[bytes], value: bytes | None) -> bytes:
    start, end = field.span(0 if value is None else 1)
    return header[:start] + (value or b"") + header[end:]


def _status(verdict: Verdict) -> str:
    return (
        f"{'Yes' if verdict.is_spam else 'No'}, score={rounded_down(verdict.score)} "
        f"required={SPAM_SCORE} tests={','.join(verdict.tests) or 'none'} version={VERSION}"
    )


def _report(verdict: Verdict) -> str:
    text = ", ".join(
        f"{clue.points:+.1f} {one_line(clue.text, _MAX_CLUE_LENGTH)}" for clue in verdict.clues
    )
    # A reader would decode "=?...?=" (RFC 2047), which can hold a line break.
    return text.replace("=?", "= ?").encode("ascii", "backslashreplace").decode()


def _fold(name: str, value: str) -> str:
    indent = len(name) + len(": ")
    if indent + len(value) <= _FOLD_WIDTH:
        return value
    lines = textwrap.wrap(
        value,
        _FOLD_WIDTH,
        initial_indent=" " * indent,
        subsequent_indent="\t",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(map(_broken_at_commas, lines))[indent:]


def _broken_at_commas(line: str) -> str:
    """Only where RFC 5322 leaves no choice, since scripts read `tests=` as one word."""
    done = ""
    while len(line) > _MAX_LINE and (cut := line.rfind(",", 0, _MAX_LINE) + 1):
        done, line = f"{done}{line[:cut]}\n", f"\t{line[cut:]}"
    return done + line
