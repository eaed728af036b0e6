"""What a scan can be found by: its four searched texts, and the SQL that finds a query in them.

Texts and queries are folded alike, so case and accents never matter. A folded text has no
brackets, and no character that LIKE or FTS5 would read as anything but itself. So brackets can
mark where an address or an identifier begins and ends.

LIKE decides what matches, on both databases. PostgreSQL uses its trigram index by itself; on SQLite
the same conditions are also put to FTS5, which names the rows worth looking at.
"""

import datetime
import functools
import hashlib
import re
import time
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import msgspec

from mailfilter.errors import UsageError
from mailfilter.featurize.identity import untagged
from mailfilter.featurize.sender.addresses import address_in
from mailfilter.featurize.sender.domains import ascii_domain, unicode_domain
from mailfilter.history.records import UNPROVEN, Record, family_of
from mailfilter.ledger.database import Database

COLUMNS = ("senders", "recipients", "about", "tags")
WAITING, DISMISSED = 1, 2  # the column `review`; it is 0 for a scan that was never in doubt
MAX_ID = 2**63 - 1

_MAX_WORDS, _MAX_CHARACTERS = 32, 2_000
_UNITS = {"m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_SHORTEST_PART = 3  # the index holds runs of three characters
_MARKS = frozenset(".@+-<>[]|%")
# Thai to Myanmar, Khmer, kana, Han and Hangul: scripts whose words spaces do not set apart.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]"
)
_UNACCENTED = dict(zip("øłđðħı‐", "olddhi-", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}
# What comes along when a line of a header, of a quoted reply or of Postfix's log is pasted.
_LABEL = re.compile(
    r"(?<!\S)(message-id|(reply-)?to|from|cc|subject|re|fwd?|aw|wg)[:=]|\bmailto:|(?=<)",
    re.IGNORECASE,
)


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
    """A text to find in a column. In it, % stands for anything."""

    column: str
    text: str
    trigrams: tuple[str, ...]  # some that any scan with this text has


class Search:
    def __init__(self, database: Database, query: Query, corrected: Collection[int] = ()) -> None:
        """`corrected` are the scans that a query for corrections takes, and a review leaves out."""
        self._database, self._first, self._last = database, 0, MAX_ID
        conditions = list(_conditions_of(query))
        clauses, self._values = ["TRUE"], list[object]()
        for parts in conditions:
            clauses.append(f"({' OR '.join(f'{part.column} LIKE ?' for part in parts)})")
            self._values += [f"%{part.text}%" for part in parts]
        if query.since is not None or query.until is not None:
            span = float(query.since or 0), float(1e18 if query.until is None else query.until)
            sql = "SELECT MIN(id), MAX(id) FROM mailfilter_scan_index WHERE time >= ? AND time < ?"
            self._first, self._last = (number or 0 for number in database.query(sql, *span)[0])
            clauses.append("time + 0 >= ? AND time + 0 < ?")  # the sum keeps the order of ids
            self._values += span
        wants_corrected = query.corrected or query.corrected_to
        if query.review:
            clauses.append(f"review = {WAITING} AND id NOT {among(corrected)}")
        if wants_corrected:
            clauses.append(f"id {among(corrected)}")
        self._where = " AND ".join(clauses)
        if query.review or query.once:
            self._where += f""" AND NOT EXISTS (SELECT 1 FROM mailfilter_scan_index later
                WHERE later.identity = scan.identity AND later.id > scan.id AND {self._where})"""
            self._values *= 2
        is_narrow = wants_corrected or (query.review and not query.text)
        match = " AND ".join(map(_either, conditions))
        self._match = "" if database.is_shared or is_narrow else match

    def ids(self, limit: int, before: int | None = None) -> list[int]:
        source, key, values = "mailfilter_scan_index scan", "id", self._values
        if self._match:
            source = f"""(SELECT rowid AS hit FROM mailfilter_scan_search
                WHERE mailfilter_scan_search MATCH ?) CROSS JOIN {source} ON id = hit"""
            key, values = "hit", [self._match, *values]
        sql = f"""SELECT id FROM {source} WHERE {self._where} AND {key} BETWEEN ? AND ?
            ORDER BY {key} DESC LIMIT ?"""
        last = min(self._last, before - 1) if before else self._last
        return [row[0] for row in self._database.query(sql, *values, self._first, last, limit)]


def _either(parts: list[Part]) -> str:
    """In the syntax of FTS5."""
    ways = dict.fromkeys(" ".join(f'"{one}"' for one in part.trigrams) for part in parts)
    return f"(({') OR ('.join(ways)}))"


def among(ids: Iterable[int]) -> str:
    """Written out, since there may be more of them than a statement can have parameters."""
    return f"IN ({', '.join(f'{number:d}' for number in ids) or 0})"


def fold(text: str) -> str:
    return " ".join("".join(map(_folded, unicodedata.normalize("NFC", text))).split())


def time_of(text: str, *, is_end: bool = False) -> float | None:
    """A local date or time, or an age. A date alone, as the end of a span, includes that day."""
    if ago := re.fullmatch(r"(\d{1,6})([mhdw])", text):
        return time.time() - int(ago[1]) * _UNITS[ago[2]]
    later = datetime.timedelta(is_end and bool(re.fullmatch(r"\d{4}-?\d\d-?\d\d", text)))
    try:
        return (datetime.datetime.fromisoformat(text) + later).timestamp() if text else None
    except (ValueError, OverflowError):
        examples = "year-month-day, such as 2026-03-03 or '2026-03-03 14:00', or an age such as 6h"
        raise UsageError(f"{text!r} is no time; give {examples}") from None


def texts_of(record: Record) -> tuple[str, str, str, str]:
    """In the order of COLUMNS."""
    envelope, names = record.envelope, [finding.name for finding in record.findings]
    facts = [
        ("verdict", record.verdict),
        ("direction", "outgoing" if record.outgoing else "incoming"),
        ("comparison", record.comparison),
        ("comparison", "disputed" * record.is_disputed),
        ("action", record.action),
        *[("action", refused.action) for refused in record.refusals],
        *[("finding", name) for name in (*names, *map(family_of, names))],
    ]
    tags = " ".join(dict.fromkeys([_tag(kind, value) for kind, value in facts if value]))
    if UNPROVEN in names:
        tags += f" [ {fold(record.sender + ' ' + (envelope.ip or ''))} ]"
    return (
        f"{_addresses([record.sender, envelope.mail_from or ''])}| {fold(record.sender_name)} ",
        _addresses([*envelope.recipients, *record.people]).upper(),
        f" {fold(record.subject)} < {fold(record.message_id)} > [ {fold(record.queue_id)} ]",
        tags,
    )


def _conditions_of(query: Query) -> Iterator[list[Part]]:
    """A scan must have one part of each."""
    for kind, value in (
        ("verdict", query.verdict),
        ("direction", query.direction),
        ("comparison", query.comparison),
        ("comparison", "disputed" * query.disputed),
        ("action", query.action),
        *(("finding", name) for name in query.findings[:_MAX_WORDS]),
    ):
        if value:
            yield [_tagged(kind, value)]
    for column, form, value in (
        ("about", "< {} >", _LABEL.sub(" ", query.message_id)),
        ("about", "[ {} ]", query.queue_id),
        ("tags", "[ {} ]", query.unproven),
        ("recipients", "< {} >", query.person),
    ):
        if value:
            yield [_part(column, form.format(fold(value[:_MAX_CHARACTERS]) or "?"))]
    for column, who in (("senders", query.sender), ("recipients", query.recipient)):
        if who:
            yield [_part(column, text) for text in _person(who[:_MAX_CHARACTERS])]
    if text := query.text[:_MAX_CHARACTERS].strip():
        words = [word for word in _LABEL.sub(" ", untagged(text)).split() if _bare(word)]
        for word in list(dict.fromkeys(words or [text]))[:_MAX_WORDS]:
            yield [
                *(_part(column, _word(word)) for column in COLUMNS[:3]),
                _tagged("finding", word),
            ]


def _part(column: str, text: str) -> Part:
    """Recipients are kept in capitals. Else the site's own domain, which every scan has there,
    would fill the index's entries for senders and subjects too."""
    text = text.upper() if column == "recipients" else text
    every = [text[start : start + 3] for start in range(len(text) - 2)]
    telling = [one for one in every if _MARKS.isdisjoint(one)] or every[-1:] or ["???"]
    # Every third narrows the search about as well as all would.
    return Part(column, text, tuple(dict.fromkeys([*telling[::3], telling[-1]])))


def _tagged(kind: str, value: str) -> Part:
    tag = _tag(kind, value[:_MAX_CHARACTERS])
    return Part("tags", tag, (tag[:3],))


@functools.lru_cache(maxsize=1024)
def _tag(kind: str, value: str) -> str:
    """Six letters for a fact that many scans share. Their mixed case occurs in no other text, so
    one entry of the index finds them, and any mix of such conditions stays quick."""
    digest = hashlib.sha256(f"{kind} {fold(value)}".encode()).digest()
    return "".join(chr(ord("aA"[place % 2]) + digest[place] % 26) for place in range(6))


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


@functools.lru_cache(maxsize=20_000)
def _folded(character: str) -> str:
    parts = unicodedata.normalize("NFKD", character).casefold()
    return "".join(map(_spaced, unicodedata.normalize("NFC", "".join(map(_unaccented, parts)))))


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
