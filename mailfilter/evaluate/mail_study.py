"""How every model would have done on the user's own mail. No message is scored after it was
learned, and docs/evaluate.md gives both procedures in full.
"""

import collections
import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from mailfilter.config.settings import Config
from mailfilter.errors import DataError
from mailfilter.evaluate.results import STRICT_RATE, Evaluation, errors, errors_table, halvings
from mailfilter.evaluate.simulation import EngineInMemory, Simulation
from mailfilter.featurize.mime.structure import top_header
from mailfilter.featurize.sender.other_filter import other_verdict
from mailfilter.ledger.extract import unpack
from mailfilter.ledger.intake import entry_in
from mailfilter.ledger.messages import Entry
from mailfilter.mailboxes.items import Item, Mailbox
from mailfilter.mailboxes.sorting import Sorter
from mailfilter.mailboxes.tally import Tally
from mailfilter.models.base import Bools
from mailfilter.training.classics.fit import LATEST_SHARE, Examples, Progress, latest_of_each_class
from mailfilter.training.text.public import public_mail, short_identity
from mailfilter.verdict import SPAM_SCORE

_LEAST_MESSAGES = 8  # of each kind

# An earlier filter's verdict, taken on trust since it only goes into a comparison. "ours" means
# that mailfilter tagged the message, which removes any earlier verdict.
Mark = Literal["spam", "ham", "ours", "none"]
FIRST_RETRAINING, RETRAINING_GROWTH = 20, 1.5

_CAUTION = "auto and text would rather miss spam than flag wanted mail; the rest weigh both alike."
_SPLIT_APART = (
    "Your wanted mail and spam cover different periods, so each was split at its own date. "
    "A model can then tell them apart by their age, and may look better than it is."
)


class Letter(Entry, frozen=True):
    mark: Mark


class Mail(NamedTuple):
    letters: list[Letter]
    examples: Examples  # a row for each letter
    notes: list[str]


def mark_of(raw: bytes) -> Mark:
    """From the outermost header, where a report_safe wrapper has it. The topmost field counts."""
    fields, _ = top_header(raw)
    checker = next((value for name, value in fields if name == "x-spam-checker-version"), "")
    return "ours" if checker.lower().startswith("mailfilter") else other_verdict(fields) or "none"


def read_mail(
    sorter: Sorter, config: Config, workers: int, counted: Callable[[Any, str], Iterable[Any]]
) -> Mail:
    """In order of arrival, each message once, read as `train` reads it, and held in memory.

    `counted` passes items through, showing progress. Too little mail raises DataError.
    """

    def read(box: Mailbox, item: Item) -> Letter:
        """An entry has lost its X-Spam fields, so they are read on the way in."""
        entry = entry_in(engine.examine, box, item)
        return Letter(**msgspec.structs.asdict(entry), mark=mark_of(item.read()))

    engine, tally, started = EngineInMemory(config, config.model), Tally(), time.time()
    entries = tally.read_all(read, sorter.messages(sorter.mailboxes), workers)
    found: list[Letter] = list(counted(entries, "reading mail"))
    finished = time.time()
    tally.warn()

    def is_undated(letter: Letter) -> bool:
        return started <= letter.arrived <= finished  # it was given the time of reading

    # Ties go by digest. Reading order would put all the wanted mail before all the spam.
    found.sort(key=lambda one: (started if is_undated(one) else one.arrived, one.identity))
    letters, left_out = _distinct(found)
    left_out |= {**tally.skipped, **tally.not_mail, "unreadable": len(tally.unreadable)}
    notes = [f"Left out {count:,}: {reason}." for reason, count in left_out.items() if count]
    labels = [letter.is_spam for letter in letters]
    if min(labels.count(False), labels.count(True)) < _LEAST_MESSAGES:
        needs = f"evaluating needs at least {_LEAST_MESSAGES} different messages of each kind"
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


def study_split(mail: Mail, config: Config, progress: Progress, *, curve: bool) -> Evaluation:
    """Trains once, on the earlier mail, and scores the later.

    The curve trains on ever more of the mail just before the split, and tests on the same.
    """
    labels = mail.examples.labels
    later = np.arange(len(labels)) >= len(labels) - int(LATEST_SHARE * len(labels))
    if not _is_balanced(labels, later):
        later = latest_of_each_class(labels, np.ones_like(labels))
        mail = mail._replace(notes=[*mail.notes, _SPLIT_APART])
    count, points = int((~later).sum()), {}
    for size in [*halvings(count, 2 * _LEAST_MESSAGES), count] if curve else [count]:
        progress(f"training on {size:,} of the earlier {count:,} messages")
        run = Simulation(mail.letters, mail.examples, config)
        run.train(known := latest_of_each_class(labels, ~later, size / count))
        run.score(later)
        points[int(known.sum())] = run.error_rates(later)
    summary = f"Trained on your earlier {amounts(labels[~later])}; tested on the later"
    study = _study(mail, run, later, summary)
    study.curve = points
    return study


def study_replay(mail: Mail, config: Config, progress: Progress) -> Evaluation:
    """Scores each message before learning it, starting from the shipped models."""
    run, count = Simulation(mail.letters, mail.examples, config, corrects=True), len(mail.letters)
    positions, bounds = np.arange(count), [0, *retraining_points(count), count]
    for start, end in itertools.pairwise(bounds):
        progress(f"replaying messages {start + 1:,} to {end:,} of {count:,}")
        if start:
            run.train(positions < start)
        run.score((start <= positions) & (positions < end))
    summary = "Replayed your mail in order of arrival, from an untrained filter; tested on"
    study = _study(mail, run, positions < count, summary)
    study.curve = {end: run.error_rates(positions < end) for end in bounds[1:]}
    return study


def retraining_points(count: int) -> Iterator[int]:
    """Each is a constant factor beyond the last, which keeps the total time linear."""
    point = FIRST_RETRAINING
    while point < count:
        yield point
        point = math.ceil(point * RETRAINING_GROWTH)


def _is_balanced(labels: Bools, later: Bools) -> bool:
    """Whether one date leaves each class at least a third of its due on both sides."""
    return all(
        LATEST_SHARE / 3 <= later[members].mean() <= 1 - (1 - LATEST_SHARE) / 3
        for members in (labels, ~labels)
    )


def _study(mail: Mail, run: Simulation, tested: Bools, summary: str) -> Evaluation:
    study = Evaluation(run, tested, f"{summary} {amounts(run.labels[tested])}.", _CAUTION)
    study.notes += mail.notes
    identities = {short_identity(letter.identity) for letter in mail.letters}
    if public := len(identities.intersection(public_mail().about["identity"].tolist())):
        study.notes.append(
            f"The starter was fitted on {public:,} or more of these: that flatters auto and text."
        )
    if (wanted := study.fields["ham"]) < 1 / STRICT_RATE:
        study.notes.append(
            f"With {wanted:,} wanted messages tested, {STRICT_RATE:.1%} FP allows none flagged."
        )
    _compare_with_earlier_filter(study, mail, tested)
    return study


def _compare_with_earlier_filter(study: Evaluation, mail: Mail, tested: Bools) -> None:
    """A filter that marks nothing but spam, as rspamd does by default, shows by having marked most
    of the spam and never having said no. It is then taken to have passed the unmarked mail."""
    marks, labels = np.array([letter.mark for letter in mail.letters]), mail.examples.labels
    flagged, passed, not_ours = marks == "spam", marks == "ham", marks != "ours"
    marks_only_spam = not passed.any() and 2 * (flagged & labels).sum() > (not_ours & labels).sum()
    judged = tested & (not_ours if marks_only_spam else flagged | passed)
    truth, study.fields["comparison"] = labels[judged], []
    if truth.all() or not truth.any():
        if judged.any():
            study.notes.append(f"Too few X-Spam verdicts to compare with: {amounts(truth)}.")
        return
    if marks_only_spam:
        study.notes.append("The earlier filter marks only spam, so it passed the unmarked mail.")
    study.fields["comparison"] = rows = [
        errors("earlier filter", truth, flagged[judged]),
        errors("auto", truth, study.run.scores["auto"][judged] >= SPAM_SCORE),
    ]
    remark = (
        f"On the {amounts(truth)} that it judged. "
        "Where you never refiled its mistake, it counts as right."
    )
    study.tables.append(errors_table("Beside your earlier filter", rows, remark))
