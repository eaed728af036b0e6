"""How every model would have done on the user's own mail. No message is scored after it was
learned, and docs/evaluate.md gives both procedures in full.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from mailfilter.config.settings import Config
from mailfilter.evaluate.letters import MIN_OF_EACH_CLASS, Mail, amounts
from mailfilter.evaluate.results import STRICT_RATE, errors, errors_table
from mailfilter.evaluate.run import Evaluation, halvings
from mailfilter.evaluate.simulation import Simulation
from mailfilter.models.base import Bools
from mailfilter.training.classics.fit import LATEST_SHARE, Progress, latest_of_each_class
from mailfilter.training.text.public import public_mail, short_identity
from mailfilter.verdict import SPAM_SCORE

FIRST_RETRAINING, RETRAINING_GROWTH = 20, 1.5

_CAUTION = "auto and text would rather miss spam than flag wanted mail; the rest weigh both alike."
_SPLIT_APART = (
    "Your wanted mail and spam cover different periods, so each was split at its own date. "
    "A model can then tell them apart by their age, and may look better than it is."
)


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
    for size in [*halvings(count, 2 * MIN_OF_EACH_CLASS), count] if curve else [count]:
        progress(f"training on {size:,} of the earlier {count:,} messages")
        run, known = Simulation(mail, config), latest_of_each_class(labels, ~later, size / count)
        run.train(known)
        run.score(later)
        points[int(known.sum())] = run.error_rates(later)
    summary = f"Trained on your earlier {amounts(labels[~later])}; tested on the later"
    study = _study(mail, run, later, summary)
    study.curve = points
    return study


def study_replay(mail: Mail, config: Config, progress: Progress) -> Evaluation:
    """Scores each message before learning it, starting from the shipped models."""
    run, count = Simulation(mail, config, corrects=True), len(mail.letters)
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
