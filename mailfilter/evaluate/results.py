"""What an evaluation finds. Rates are fractions; every interval is two-sided, at 95%."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from mailfilter.models import metrics
from mailfilter.models.base import Bools, Floats
from mailfilter.scoring.clues.breakdown import Breakdown
from mailfilter.verdict import SPAM_SCORE

STRICT_RATE = 0.001  # of false positives, as in the TREC spam track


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
    spam = int(labels.sum())
    return Errors(
        model,
        _rate(false_positives + missed, len(labels)),
        _rate(false_positives, len(labels) - spam),
        _rate(missed, spam),
    )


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


def ranking_table(results: Sequence[Figures]) -> Table:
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
