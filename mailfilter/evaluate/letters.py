"""Labelled mail in order of arrival, each message once, read exactly as `train` reads it.

Each message's extract and stems are held in memory. Too little mail raises DataError.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import msgspec
import numpy as np

from mailfilter.errors import DataError
from mailfilter.evaluate.earlier_filter import Mark, mark_of
from mailfilter.ledger.extract import unpack
from mailfilter.ledger.intake import Intake
from mailfilter.ledger.messages import Entry
from mailfilter.models.base import Bools
from mailfilter.training.classics.fit import Examples

MIN_OF_EACH_CLASS = 8

# Passes items through, showing progress under the given name.
Counter = Callable[[Iterable[Any], str], Iterator[Any]]


class Letter(Entry, frozen=True):
    mark: Mark


class MarkedIntake(Intake):
    """Yields Letters. An entry has lost its X-Spam fields, so they are read on the way in."""

    def finish(self, entry: Entry, stored: bytes) -> Letter:
        return Letter(**msgspec.structs.asdict(entry), mark=mark_of(stored))


@dataclass(frozen=True, eq=False)
class History:
    """`letters`, `labels` and `examples` run parallel."""

    letters: list[Letter]
    labels: Bools
    examples: Examples
    notes: list[str]


class _Texts:
    """Unpacks each text as it is needed, so that they are never all in memory."""

    def __init__(self, letters: list[Letter], counted: Counter) -> None:
        self._letters, self._counted = letters, counted

    def __len__(self) -> int:
        return len(self._letters)

    def __iter__(self) -> Iterator[str]:
        letters = self._counted(self._letters, "finding stems")
        return (unpack(letter.extract).message.text for letter in letters)


def read_history(intake: MarkedIntake, counted: Counter) -> History:
    started = time.time()
    found: list[Letter] = list(counted(intake, "reading mail"))
    finished = time.time()

    def is_undated(letter: Letter) -> bool:
        return started <= letter.arrived <= finished  # it was given the time of reading

    # Ties go by digest. Reading order would put all the ham before all the spam.
    found.sort(key=lambda one: (started if is_undated(one) else one.arrived, one.identity))
    letters, left_out = _distinct(found)
    left_out |= {**intake.skipped, **intake.not_mail, "unreadable": len(intake.unreadable)}
    notes = [f"Left out {count:,}: {reason}." for reason, count in left_out.items() if count]
    labels = np.array([letter.is_spam for letter in letters], np.bool_)
    spam = int(labels.sum())
    if min(spam, len(labels) - spam) < MIN_OF_EACH_CLASS:
        needs = f"evaluating needs at least {MIN_OF_EACH_CLASS} different messages of each kind"
        cause = f"found {len(labels) - spam:,} ham and {spam:,} spam; {needs}."
        raise DataError(" ".join([cause, *notes]))
    if undated := sum(map(is_undated, letters)):
        notes.append(f"With no usable date, and so put last: {undated:,}.")
    texts = cast(Sequence[str], _Texts(letters, counted))
    return History(letters, labels, Examples.of_texts(texts, labels), notes)


def _distinct(letters: list[Letter]) -> tuple[list[Letter], dict[str, int]]:
    """The first copy of each message. One filed as both ham and spam has no right answer."""
    first: dict[bytes, Letter] = {}
    disputed = set()
    for letter in letters:
        if first.setdefault(letter.identity, letter).is_spam != letter.is_spam:
            disputed.add(letter.identity)
    kept = [letter for letter in first.values() if letter.identity not in disputed]
    copies = len(letters) - len(first) - len(disputed)
    return kept, {
        "copies of an earlier message": copies,
        "filed as both ham and spam": len(disputed),
    }
