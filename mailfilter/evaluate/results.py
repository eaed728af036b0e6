"""Models under test, and what a study finds of them.

Rows are chosen by masks over all the examples. Rates are fractions, and every interval is
two-sided, at 95%. Reading a message is not timed.
"""

import collections
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from mailfilter.models import metrics
from mailfilter.models.base import Bools, Floats
from mailfilter.scoring.classics.ensemble import CLASSIC_MODELS, VOTERS, Classics
from mailfilter.scoring.clues.breakdown import Breakdown
from mailfilter.training.classics.fit import Examples, fit
from mailfilter.verdict import SPAM_SCORE

STRICT_RATE = 0.001  # of false positives, as in the TREC spam track
WORST_MISTAKES = 5  # of each kind


class Estimate(msgspec.Struct, frozen=True):
    rate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{_percent(self.rate)}% ({_percent(self.low)}-{_percent(self.high)})"


class Rate(Estimate, frozen=True):
    count: int
    total: int


class Errors(msgspec.Struct, frozen=True):
    """At the threshold. "Unsure" mail is not flagged."""

    model: str
    error: Rate
    false_positives: Rate
    missed_spam: Rate


class Figures(Errors, frozen=True):
    one_minus_auc: Estimate
    missed_at_strict: Rate
    train_seconds: float
    score_seconds: float
    size_bytes: int


class Mistake(NamedTuple):
    is_spam: bool
    score: float
    break_down: Callable[[], Breakdown]  # slow, so it waits until the mistake is shown
    source: str
    sender: str = ""
    subject: str = ""


class Table(NamedTuple):
    """For the terminal and the page alike. The first column names the row."""

    title: str
    header: list[str]
    rows: list[list[str]]
    remark: str = ""


def errors(model: str, labels: Bools, flagged: Bools) -> Errors:
    """Needs both classes."""
    false_positives, missed = metrics.mistakes(labels, flagged)
    spam, error = int(labels.sum()), _rate(false_positives + missed, len(labels))
    return Errors(model, error, _rate(false_positives, len(labels) - spam), _rate(missed, spam))


def figures(model: str, labels: Bools, scores: Floats, cost: tuple[float, float, int]) -> Figures:
    """The cost is the seconds of training and of scoring, and the size in bytes."""
    (low, high), spam = metrics.auc_interval(labels, scores), int(labels.sum())
    made = errors(model, labels, scores >= SPAM_SCORE)
    area = Estimate(1 - metrics.auc(labels, scores), 1 - high, 1 - low)
    strict = _rate(round(spam * metrics.missed_spam_at(labels, scores, STRICT_RATE)), spam)
    return Figures(model, made.error, made.false_positives, made.missed_spam, area, strict, *cost)


def errors_table(title: str, results: Sequence[Errors], remark: str) -> Table:
    rows = [
        [row.model, str(row.error)]
        + [f"{rate.count:,} = {rate}" for rate in (row.false_positives, row.missed_spam)]
        for row in results
    ]
    return Table(title, ["model", "error", "false positives", "missed spam"], rows, remark)


def _ranking_table(results: Sequence[Figures]) -> Table:
    header = ["model", "1-AUC", f"missed at {STRICT_RATE:.1%} FP", "training", "scoring", "size"]
    rows = [
        [row.model, str(row.one_minus_auc), str(row.missed_at_strict)]
        + [f"{1000 * seconds:,.0f} ms" for seconds in (row.train_seconds, row.score_seconds)]
        + [f"{row.size_bytes / 1000:,.1f} kB"]
        for row in results
    ]
    remark = "1-AUC is the chance that wanted mail outscores spam. Times are CPU, after parsing."
    return Table("At any threshold, and cost", header, rows, remark)


def _rate(count: int, total: int) -> Rate:
    return Rate(count / total, *metrics.clopper_pearson(count, total), count, total)


def _percent(rate: float) -> str:
    return f"{100 * rate:.{3 if 0 < rate < 0.001 else 2 if rate < 0.1 else 1}f}"


class Run:
    """The classic classifiers, fitted as `train` fits them: their scores so far and CPU times."""

    classics: Classics

    def __init__(self, examples: Examples, models: Sequence[str] = CLASSIC_MODELS) -> None:
        self.examples, self.labels = examples, examples.labels
        self.scores = {name: np.full(len(self.labels), np.nan) for name in models}
        self.worst: dict[bool, list[Mistake]] = {False: [], True: []}  # by whether it is spam
        self.training = collections.defaultdict[str, float](float)
        self.scoring = collections.defaultdict[str, float](float)

    def train(self, known: Bools) -> None:
        marks: list[tuple[str, float]] = []
        examples = self.examples.take(known)
        self.classics = fit(examples, lambda name: marks.append((name, time.process_time())))
        for (name, start), (_, end) in itertools.pairwise([*marks, ("", time.process_time())]):
            self.training[name] += end - start

    def score(self, chosen: Bools) -> None:
        examples = self.examples.take(chosen)
        presence = examples.presence_of(self.classics.vocabulary)
        for name in CLASSIC_MODELS:
            start = time.process_time()
            log_odds = self.classics.log_odds_of_rows(name, examples.features, presence)
            self.scores[name][chosen] = SPAM_SCORE + log_odds
            self.scoring[name] += time.process_time() - start

    def note(self, mistake: Mistake) -> None:
        worst = [*self.worst[mistake.is_spam], mistake]
        worst.sort(key=lambda one: -abs(one.score - SPAM_SCORE))
        self.worst[mistake.is_spam] = worst[:WORST_MISTAKES]

    def error_rates(self, chosen: Bools) -> dict[str, float]:
        flagged = {name: scores[chosen] >= SPAM_SCORE for name, scores in self.scores.items()}
        return {name: metrics.error_rate(self.labels[chosen], one) for name, one in flagged.items()}

    def cost(self, name: str) -> tuple[float, float, int]:
        """The size is that of the model's arrays in the state folder."""
        parts = VOTERS if name == "vote" else (name,)
        prefixes = tuple(part.replace("-", "_") for part in parts)
        arrays = self.classics.to_arrays()
        size = sum(array.nbytes for key, array in arrays.items() if key.startswith(prefixes))
        return sum(self.training[part] for part in parts), self.scoring[name], size


class Evaluation:
    """What every study has. `labels` and `scores` are those of the tested rows.

    A study adds its own notes, tables, JSON fields and learning curve.
    """

    def __init__(self, run: Run, tested: Bools, summary: str, caution: str = "") -> None:
        self.run, self.summary, self.labels = run, summary, run.labels[tested]
        self.scores = {name: scores[tested] for name, scores in run.scores.items()}
        self.figures = [figures(n, self.labels, one, run.cost(n)) for n, one in self.scores.items()]
        remark = f"In brackets: 95% confidence intervals. {caution}".strip()
        self.tables = [errors_table("At the threshold", self.figures, remark)]
        self.tables.append(_ranking_table(self.figures))
        self.notes: list[str] = []
        self.curve: dict[int, dict[str, float]] = {}  # by messages learned, each model's error
        spam = int(self.labels.sum())
        self.fields: dict[str, Any] = {"ham": len(self.labels) - spam, "spam": spam}
        self.fields |= {"models": self.figures, "notes": self.notes}


def halvings(count: int, least: int) -> list[int]:
    """The sizes that a learning curve tries below `count`, smallest first."""
    return [count >> shift for shift in range(5, 0, -1) if count >> shift >= least]
