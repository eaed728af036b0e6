"""How every model would have done on the user's own mail. No message is scored after it was
learned, and docs/evaluate.md gives both procedures in full.
"""

import collections
import itertools
import math
from collections.abc import Iterator

import numpy as np

from mailfilter.checks.case import Case
from mailfilter.config.settings import Config
from mailfilter.evaluate.earlier_filter import judged_by_it
from mailfilter.evaluate.letters import MIN_OF_EACH_CLASS, History
from mailfilter.evaluate.results import (
    STRICT_RATE,
    WORST_MISTAKES,
    Errors,
    Evaluation,
    Mistake,
    errors,
    figures,
    halvings,
)
from mailfilter.evaluate.simulation import Simulation
from mailfilter.models.base import Bools, Floats
from mailfilter.models.metrics import error_rate
from mailfilter.scoring.classics.ensemble import CLASSIC_MODELS
from mailfilter.scoring.models import TEXT_MODELS
from mailfilter.training.classics.fit import LATEST_SHARE, Progress, latest_of_each_class
from mailfilter.verdict import SPAM_SCORE

EARLIER_FILTER = "earlier filter"
FIRST_RETRAINING, RETRAINING_GROWTH = 20, 1.5

Curve = dict[str, list[tuple[int, float]]]


class MailStudy(Evaluation, frozen=True):
    is_replay: bool
    comparison: list[Errors]  # the earlier filter, then ours, on the mail that it judged


class _Run:
    """A simulation, with the scores that it gave. A message not yet scored has NaN."""

    def __init__(self, history: History, config: Config) -> None:
        self.history, self.labels = history, history.labels
        self.filter = Simulation(history, config)
        names = (*TEXT_MODELS, *CLASSIC_MODELS)
        self.scores = {name: np.full(len(self.labels), np.nan) for name in names}
        self.worst: dict[bool, list[Mistake]] = {False: [], True: []}

    def score(self, chosen: Bools, *, correcting: bool = False) -> None:
        for name, scores in self.filter.classic_scores(chosen).items():
            self.scores[name][chosen] = scores
        for index in np.flatnonzero(chosen).tolist():
            self.scores["text"][index] = self.filter.assess(index, "text").verdict.score
            case = self.filter.assess(index, "auto")
            self.scores["auto"][index] = case.verdict.score
            if case.verdict.is_spam != self.labels[index]:
                self._note_mistake(index, case)
                if correcting:
                    self.filter.correct(index)

    def counted(self) -> tuple[Bools, dict[str, Floats]]:
        """The messages that were scored, and each model's scores."""
        scored = ~np.isnan(self.scores["auto"])
        return scored, {name: scores[scored] for name, scores in self.scores.items()}

    def _note_mistake(self, index: int, case: Case) -> None:
        """Its clues are found at once, since the model that made it will change."""
        worst = self.worst[bool(self.labels[index])]
        if len(worst) < WORST_MISTAKES or _distance(case.score) > _distance(worst[-1].score):
            worst.append(self.filter.mistake(index, case))
            worst.sort(key=lambda mistake: -_distance(mistake.score))
            del worst[WORST_MISTAKES:]


def study_split(history: History, config: Config, progress: Progress, *, curve: bool) -> MailStudy:
    """Trains once, on the earlier mail, and scores the later."""
    labels, notes = history.labels, []
    later = np.arange(len(labels)) >= len(labels) - int(LATEST_SHARE * len(labels))
    if not _is_balanced(labels, later):
        later = latest_of_each_class(labels, np.ones_like(labels))
        notes.append(
            "Your ham and spam cover different periods, so each was split at its own date. "
            "A model can then tell them apart by their age, and may look better than it is."
        )
    progress(f"training on the earlier {int((~later).sum()):,} messages")
    run = _trained_run(history, config, ~later, later)
    points = _split_curve(run, config, later, progress) if curve else {}
    summary = f"Trained on your earlier {_amounts(labels[~later])}; tested on the later"
    return _study(run, summary, notes, points, is_replay=False)


def study_replay(history: History, config: Config, progress: Progress) -> MailStudy:
    """Scores each message before learning it, starting from the shipped models."""
    run, count = _Run(history, config), len(history.letters)
    positions, bounds = np.arange(count), [0, *retraining_points(count), count]
    for start, end in itertools.pairwise(bounds):
        progress(f"replaying messages {start + 1:,} to {end:,} of {count:,}")
        if start:
            run.filter.train(positions < start)
        run.score((start <= positions) & (positions < end), correcting=True)
    counted, scores = run.counted()
    labels, curve = run.labels[counted], collections.defaultdict(list)
    for end in bounds[1:]:
        if so_far := int(counted[:end].sum()):
            for name, values in scores.items():
                curve[name].append(
                    (end, error_rate(labels[:so_far], values[:so_far] >= SPAM_SCORE))
                )
    summary = "Replayed your mail in order of arrival, from an untrained filter; tested on"
    return _study(run, summary, [], dict(curve), is_replay=True)


def retraining_points(count: int) -> Iterator[int]:
    """Each is a constant factor beyond the last, which keeps the total time linear."""
    point = FIRST_RETRAINING
    while point < count:
        yield point
        point = math.ceil(point * RETRAINING_GROWTH)


def _trained_run(history: History, config: Config, known: Bools, tested: Bools) -> _Run:
    run = _Run(history, config)
    run.filter.train(known)
    run.score(tested)
    return run


def _is_balanced(labels: Bools, later: Bools) -> bool:
    """Whether one date leaves each class at least a third of its due on both sides."""
    return all(
        LATEST_SHARE / 3 <= later[members].mean() <= 1 - (1 - LATEST_SHARE) / 3
        for members in (labels, ~labels)
    )


def _split_curve(final: _Run, config: Config, later: Bools, progress: Progress) -> Curve:
    """Trains on ever more of the mail just before the split, and tests on the same later mail."""
    (counted, measured), labels = final.counted(), final.labels
    count, curve = int((~later).sum()), collections.defaultdict(list)
    for size in [*halvings(count, 2 * MIN_OF_EACH_CLASS), count]:
        known, run = latest_of_each_class(labels, ~later, size / count), final
        if size < count:
            progress(f"learning curve: {size:,} messages")
            run = _trained_run(final.history, config, known, counted)
        for name in measured:
            error = error_rate(labels[counted], run.scores[name][counted] >= SPAM_SCORE)
            curve[name].append((int(known.sum()), error))
    return dict(curve)


def _study(
    run: _Run, summary: str, notes: list[str], curve: Curve, *, is_replay: bool
) -> MailStudy:
    counted, scores = run.counted()
    labels, notes = run.labels[counted], run.history.notes + notes
    if public := run.filter.public:
        notes.append(
            f"The starter was fitted on {public:,} or more of these: that flatters auto and text."
        )
    if (ham := int((~labels).sum())) < 1 / STRICT_RATE:
        notes.append(
            f"With only {ham:,} ham tested, {STRICT_RATE:.1%} FP allows no false positive."
        )
    comparison = _comparison(run.history, counted, scores, notes)
    return MailStudy(
        f"{summary} {_amounts(labels)}.",
        notes,
        labels,
        scores,
        [figures(name, labels, scores[name], run.filter.cost(name)) for name in scores],
        "auto",
        run.worst[False] + run.worst[True],
        curve,
        run.filter.models.classics.pruned_tree.nodes_,
        is_replay,
        comparison,
    )


def _comparison(
    history: History, counted: Bools, scores: dict[str, Floats], notes: list[str]
) -> list[Errors]:
    """Adds to `notes` whatever the reader needs to weigh it."""
    marks, labels = [letter.mark for letter in history.letters], history.labels
    judged, marks_only_spam = judged_by_it(marks, labels)
    judged &= counted
    if not _has_both(labels[judged]):
        if judged.any():
            notes.append(f"Too few X-Spam verdicts to compare with: {_amounts(labels[judged])}.")
        return []
    if marks_only_spam:
        notes.append("The earlier filter marks only spam, so unmarked mail counts as passed by it.")
    ours, flagged = next(iter(scores)), np.array(marks) == "spam"
    return [
        errors(EARLIER_FILTER, labels[judged], flagged[judged]),
        errors(ours, labels[judged], scores[ours][judged[counted]] >= SPAM_SCORE),
    ]


def _has_both(labels: Bools) -> bool:
    return bool(labels.any() and not labels.all())


def _amounts(labels: Bools) -> str:
    return f"{int((~labels).sum()):,} ham and {int(labels.sum()):,} spam"


def _distance(score: float) -> float:
    return abs(score - SPAM_SCORE)
