"""What a scan can be found by: its four searched texts, and what a query must find in them.

Texts and queries are folded alike, so case and accents never matter. A folded text has no
brackets, and no character that LIKE or FTS5 would read as anything but itself. So brackets can
mark where an address or an identifier begins and ends.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from mailfilter.featurize.sender.addresses import address_in
from mailfilter.featurize.sender.domains import ascii_domain, unicode_domain
from mailfilter.featurize.subject_tags import untagged
from mailfilter.history.records import Record, family_of
from mailfilter.history.stats import UNPROVEN

COLUMNS = ("senders", "recipients", "about", "tags")

_MAX_WORDS, _MAX_CHARACTERS, _MAX_REMEMBERED = 32, 2_000, 20_000
_SHORTEST_PART = 3  # the index holds runs of three characters
# Thai to Myanmar, Khmer, kana, Han and Hangul: scripts whose words spaces do not set apart.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]"
)
_UNACCENTED = dict(zip("øłđðħı‐", "olddhi-", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}
# What comes along when a line of a header or of Postfix's log is pasted.
_LABEL = re.compile(r"(?<!\S)(message-id|(reply-)?to|from|cc|subject|re|fwd?)[:=]", re.IGNORECASE)


class Query(msgspec.Struct, frozen=True):
    """A scan must match all that is given. `since` is inclusive, and `until` exclusive."""

    text: str = ""  # each word must be in the subject, the sender's name or any of the next four
    message_id: str = ""
    queue_id: str = ""
    sender: str = ""
    recipient: str = ""
    person: str = ""  # a user, by their whole name
    unproven: str = ""  # the address and client of an UnprovenSender
    verdict: str = ""
    action: str = ""
    findings: tuple[str, ...] = ()
    since: float | None = None
    until: float | None = None
    direction: str = ""  # "incoming" or "outgoing"
    disputed: bool = False
    comparison: str = ""  # see Record.comparison
    corrected: bool = False
    corrected_to: str = ""
    review: bool = False  # this implies the next
    once: bool = False  # of a message's copies, only the newest that matches


class Part(NamedTuple):
    """A text to find in one of these columns. In it, % stands for anything."""

    columns: tuple[str, ...]
    text: str


class _Folding(dict[int, str]):
    def __missing__(self, code: int) -> str:
        parts = unicodedata.normalize("NFKD", chr(code)).casefold()
        bare = unicodedata.normalize("NFC", "".join(map(_unaccented, parts)))
        folded = "".join(map(_spaced, bare))
        if len(self) < _MAX_REMEMBERED:
            self[code] = folded
        return folded


_FOLDING = _Folding()


def fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).translate(_FOLDING).split())


def texts_of(record: Record) -> tuple[str, str, str, str]:
    """In the order of COLUMNS."""
    envelope, names = record.envelope, [finding.name for finding in record.findings]
    tags = [f"!{record.verdict}!", f"/{record.action}/", "=out=" if record.outgoing else "=in="]
    tags += [f"[{fold(name)}]" for name in dict.fromkeys([*names, *map(family_of, names)])]
    tags += [f"/{action}/" for action in {refusal.action for refusal in record.refusals}]
    if UNPROVEN in names:
        tags.append(f"({fold(record.sender + ' ' + (envelope.ip or ''))})")
    if record.comparison:
        tags.append(f"={fold(record.comparison)}=")
    return (
        f"{_addresses([record.sender, envelope.mail_from or ''])}| {fold(record.sender_name)} ",
        _addresses([*envelope.recipients, *record.people]),
        f" {fold(record.subject)} < {fold(record.message_id)} > [ {fold(record.queue_id)} ]",
        "".join(tags),
    )


def conditions_of(query: Query) -> Iterator[list[Part]]:
    """A scan must have one part of each."""
    for column, form, value in (
        ("about", "< {} >", _LABEL.sub(" ", query.message_id)),
        ("about", "[ {} ]", query.queue_id),
        ("tags", "({})", query.unproven),
        ("recipients", "< {} >", query.person),
        ("tags", "!{}!", query.verdict),
        ("tags", "/{}/", query.action),
        ("tags", "={}=", {"incoming": "in", "outgoing": "out"}.get(query.direction)),
        ("tags", "={}=", query.comparison),
        *(("tags", "[{}]", name) for name in query.findings[:_MAX_WORDS]),
    ):
        if value:
            yield [Part((column,), form.format(fold(value[:_MAX_CHARACTERS]) or "?"))]
    if query.disputed:
        yield [Part(("tags",), "=only ")]
    for column, who in (("senders", query.sender), ("recipients", query.recipient)):
        if who:
            yield [Part((column,), text) for text in _person(who[:_MAX_CHARACTERS])]
    if query.text.strip():
        words = _LABEL.sub(" ", untagged(query.text[:_MAX_CHARACTERS])).split()
        words = [word for word in words if _bare(word)] or [query.text[:_MAX_CHARACTERS]]
        for word in list(dict.fromkeys(words))[:_MAX_WORDS]:
            yield [Part(COLUMNS[:3], _word(word)), Part(("tags",), f"[{_bare(word)}]")]


def _person(who: str) -> list[str]:
    """An address, a local part, a domain with those below it, or words of a sender's name."""
    whole = _bare(address_in(_LABEL.sub(" ", who).strip().lstrip("@")) or who) or "?"
    if "@" in whole:
        return [f"< {whole} >"]
    forms = [f"< {whole} @", f"< {whole} >", f"@ {whole} >", f"|% {whole} "]
    return [*forms, f". {whole} >"] if "." in whole else forms


def _word(word: str) -> str:
    """Any part of a longer word will do, but an address must start where this one does."""
    bare = _bare(word) or "?"
    if len(bare) < _SHORTEST_PART or (word.startswith("<") and word.endswith(">")):
        return f" {bare} "
    return f" {bare}" if "@" in bare else bare


def _bare(word: str) -> str:
    return fold(word).strip(" .@+-")


def _addresses(addresses: Iterable[str]) -> str:
    """A domain beyond ASCII is there as it was written, and in both of its forms."""
    forms = dict.fromkeys(map(str.lower, filter(None, addresses)))
    for address in [one for one in forms if "xn--" in one or not one.isascii()]:
        local, at, domain = address.rpartition("@")
        forms |= {f"{local}{at}{form(domain)}": None for form in (ascii_domain, unicode_domain)}
    return "".join([f"< {fold(address) or '?'} > " for address in forms])


def _unaccented(character: str) -> str:
    is_selector = "\ufe00" <= character <= "\ufe0f"
    is_unseen = is_selector or unicodedata.category(character) == "Cf"
    if is_unseen or unicodedata.combining(character) or character in "'’":
        return ""
    return _UNACCENTED.get(character, character)


def _spaced(character: str) -> str:
    """With a space on each side, a single character is enough for the index."""
    kind = unicodedata.category(character)
    if character in ".@+-" or kind == "So" or _UNSPACED.match(character):
        return f" {character} "
    return character if kind[0] in "LMN" else " "
