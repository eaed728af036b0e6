"""The classic classifiers under test, fitted as `train` fits them, and what a study makes of it.

Rows are chosen by masks over all the examples. Reading a message's features is not timed.
"""

import collections
import itertools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from mailfilter.evaluate.results import Mistake, Table, errors_table, figures, ranking_table
from mailfilter.models.base import Bools
from mailfilter.models.metrics import error_rate
from mailfilter.scoring.classics.ensemble import CLASSIC_MODELS, VOTERS, Classics
from mailfilter.training.classics.fit import Examples, fit
from mailfilter.verdict import SPAM_SCORE

WORST_MISTAKES = 5  # of each kind


class Run:
    """Each model's scores, with NaN for a row not yet scored, and its CPU time over all calls."""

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
        return {name: error_rate(self.labels[chosen], flags) for name, flags in flagged.items()}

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
        self.figures = [
            figures(name, self.labels, scores, run.cost(name))
            for name, scores in self.scores.items()
        ]
        remark = f"In brackets: 95% confidence intervals. {caution}".strip()
        self.tables: list[Table] = [
            errors_table("At the threshold", self.figures, remark),
            ranking_table(self.figures),
        ]
        self.notes: list[str] = []
        self.curve: dict[int, dict[str, float]] = {}  # by messages learned, each model's error
        spam = int(self.labels.sum())
        self.fields: dict[str, Any] = {"ham": len(self.labels) - spam, "spam": spam}
        self.fields |= {"models": self.figures, "notes": self.notes}


def halvings(count: int, least: int) -> list[int]:
    """The sizes that a learning curve tries below `count`, smallest first."""
    return [count >> shift for shift in range(5, 0, -1) if count >> shift >= least]
