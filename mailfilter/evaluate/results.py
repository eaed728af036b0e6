"""What an evaluation finds. Rates are fractions; every interval is two-sided, at 95%."""

from typing import NamedTuple

import msgspec
import numpy as np

from mailfilter.models.base import Bools, Floats
from mailfilter.models.metrics import (
    auc,
    auc_interval,
    clopper_pearson,
    missed_spam_at,
    mistakes,
)
from mailfilter.models.tree import Node
from mailfilter.scoring.clues.breakdown import Breakdown
from mailfilter.verdict import SPAM_SCORE

STRICT_RATE = 0.001  # of false positives, as in the TREC spam track
WORST_MISTAKES = 5  # of each kind


class Estimate(msgspec.Struct, frozen=True):
    rate: float
    low: float
    high: float


class Rate(Estimate, frozen=True):
    count: int
    total: int


class Errors(msgspec.Struct, frozen=True):
    """At the threshold. "Unsure" mail is not flagged."""

    model: str
    error: Rate
    false_positives: Rate
    missed_spam: Rate


class Cost(NamedTuple):
    train_seconds: float
    score_seconds: float
    size_bytes: int


class Figures(Errors, frozen=True):
    one_minus_auc: Estimate
    missed_at_strict: Rate
    train_seconds: float
    score_seconds: float
    size_bytes: int


class Mistake(msgspec.Struct, frozen=True):
    is_spam: bool
    score: float
    source: str
    sender: str
    subject: str
    breakdown: Breakdown


class Evaluation(msgspec.Struct, frozen=True):
    """What both kinds have. `labels` and each model's `scores` are those of the tested mail."""

    summary: str
    notes: list[str]
    labels: Bools
    scores: dict[str, Floats]
    figures: list[Figures]
    mistakes_of: str
    mistakes: list[Mistake]
    learning_curve: dict[str, list[tuple[int, float]]]  # messages learned, and error
    pruned_tree: list[Node]


def rate(count: int, total: int) -> Rate:
    return Rate(count / total, *clopper_pearson(count, total), count, total)


def errors(model: str, labels: Bools, flagged: Bools) -> Errors:
    """Needs both classes."""
    false_positives, missed = mistakes(labels, flagged)
    spam = int(labels.sum())
    return Errors(
        model,
        rate(false_positives + missed, len(labels)),
        rate(false_positives, len(labels) - spam),
        rate(missed, spam),
    )


def figures(model: str, labels: Bools, scores: Floats, cost: Cost) -> Figures:
    low, high = auc_interval(labels, scores)
    spam = int(labels.sum())
    made = errors(model, labels, scores >= SPAM_SCORE)
    return Figures(
        model,
        made.error,
        made.false_positives,
        made.missed_spam,
        Estimate(1 - auc(labels, scores), 1 - high, 1 - low),
        rate(round(spam * missed_spam_at(labels, scores, STRICT_RATE)), spam),
        *cost,
    )


def worst_mistakes(labels: Bools, scores: Floats) -> list[int]:
    """The positions of the highest-scoring false positives, then of the lowest missed spam."""
    order, is_wrong = np.argsort(scores, kind="stable"), (scores >= SPAM_SCORE) != labels
    wrong = order[is_wrong[order]]
    flagged, missed = wrong[~labels[wrong]][::-1], wrong[labels[wrong]]
    return [*flagged[:WORST_MISTAKES].tolist(), *missed[:WORST_MISTAKES].tolist()]


def halvings(count: int, least: int) -> list[int]:
    """The sizes that a learning curve tries below `count`, smallest first."""
    return [count >> shift for shift in range(5, 0, -1) if count >> shift >= least]
