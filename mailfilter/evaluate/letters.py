"""Labelled mail in order of arrival, each message once, read exactly as `train` reads it.

Each message's extract and stems are held in memory. Too little mail raises DataError.
"""

import collections
import time
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import msgspec

from mailfilter.errors import DataError
from mailfilter.featurize.mime.fields import header_start, read_header
from mailfilter.featurize.mime.structure import MAX_HEADER_BYTES
from mailfilter.featurize.sender.other_filter import other_verdict
from mailfilter.ledger.extract import unpack
from mailfilter.ledger.intake import Intake
from mailfilter.ledger.messages import Entry
from mailfilter.training.classics.fit import Examples

MIN_OF_EACH_CLASS = 8

# An earlier filter's verdict, taken on trust since it only goes into a comparison. "ours" means
# that mailfilter tagged the message, which removes any earlier verdict.
Mark = Literal["spam", "ham", "ours", "none"]


class Letter(Entry, frozen=True):
    mark: Mark


class MarkedIntake(Intake):
    """Yields Letters. An entry has lost its X-Spam fields, so they are read on the way in."""

    def finish(self, entry: Entry, stored: bytes) -> Letter:
        return Letter(**msgspec.structs.asdict(entry), mark=mark_of(stored))


class Mail(NamedTuple):
    letters: list[Letter]
    examples: Examples  # a row for each letter
    notes: list[str]


def mark_of(raw: bytes) -> Mark:
    """From the outermost header, where a report_safe wrapper has it. The topmost field counts."""
    start = header_start(raw)
    fields, _ = read_header(raw, start, min(len(raw), start + MAX_HEADER_BYTES))
    checker = next((value for name, value in fields if name == "x-spam-checker-version"), "")
    return "ours" if checker.lower().startswith("mailfilter") else other_verdict(fields) or "none"


def read_mail(intake: MarkedIntake, counted: Callable[[Iterable[Any], str], Iterable[Any]]) -> Mail:
    """`counted` passes items through, showing progress under the given name."""
    started = time.time()
    found: list[Letter] = list(counted(intake, "reading mail"))
    finished = time.time()

    def is_undated(letter: Letter) -> bool:
        return started <= letter.arrived <= finished  # it was given the time of reading

    # Ties go by digest. Reading order would put all the wanted mail before all the spam.
    found.sort(key=lambda one: (started if is_undated(one) else one.arrived, one.identity))
    letters, left_out = _distinct(found)
    left_out |= {**intake.skipped, **intake.not_mail, "unreadable": len(intake.unreadable)}
    notes = [f"Left out {count:,}: {reason}." for reason, count in left_out.items() if count]
    labels = [letter.is_spam for letter in letters]
    if min(labels.count(False), labels.count(True)) < MIN_OF_EACH_CLASS:
        needs = f"evaluating needs at least {MIN_OF_EACH_CLASS} different messages of each kind"
        raise DataError(" ".join([f"found {amounts(labels)}; {needs}.", *notes]))
    if undated := sum(map(is_undated, letters)):
        notes.append(f"With no usable date, and so put last: {undated:,}.")
    texts = (unpack(letter.extract).message.text for letter in counted(letters, "finding stems"))
    return Mail(letters, Examples.of_texts(texts, labels), notes)


def amounts(labels: Iterable[bool]) -> str:
    counts = collections.Counter(labels)
    return f"{counts[False]:,} wanted messages and {counts[True]:,} spam"


def _distinct(letters: list[Letter]) -> tuple[list[Letter], dict[str, int]]:
    """The first copy of each message. One filed as both wanted and spam has no right answer."""
    first: dict[bytes, Letter] = {}
    disputed = set()
    for letter in letters:
        if first.setdefault(letter.identity, letter).is_spam != letter.is_spam:
            disputed.add(letter.identity)
    kept = [letter for letter in first.values() if letter.identity not in disputed]
    return kept, {
        "copies of an earlier message": len(letters) - len(first) - len(disputed),
        "filed as both wanted and spam": len(disputed),
    }
