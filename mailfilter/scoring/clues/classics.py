"""What each classic classifier makes of a message.

`classic_points` splits its log-odds into a base and named parts that add up to it. `opinions` gives
its verdict, with reasons in its own terms.
"""

import collections
import math
from itertools import pairwise
from typing import NamedTuple, Self

import msgspec
import numpy as np

from mailfilter.errors import one_line
from mailfilter.featurize.spambase import CHARACTERS, WORDS, spambase_features
from mailfilter.featurize.words import words
from mailfilter.models.base import Floats
from mailfilter.models.tree import Node
from mailfilter.scoring.classics.ensemble import CLASSIC_MODELS, TRANSFORM, VOTERS, Classics
from mailfilter.scoring.clues.breakdown import Parts
from mailfilter.scoring.clues.names import quoted
from mailfilter.scoring.models import probability_of
from mailfilter.verdict import SPAM_SCORE, Label, Verdict

_COUNTED = (*WORDS, *CHARACTERS)  # the features that are percentages; capital runs follow
_CAPITALS = ("mean run of capitals", "longest run of capitals", "number of capitals")
_TERMS = 5
_SHARED_FEATURES = 4
_PRESENT = 1e-4  # above the rounding of stored points

HEADINGS = {
    "logistic": "largest terms",
    "knn": "nearest neighbours",
    "tree": "path",
    "pruned-tree": "path",
    "bayes": "most telling stems",
    "vote": "mean probability of",
}


class Reading(NamedTuple):
    """One message, or one row of Spambase, as the classifiers see it."""

    classics: Classics
    features: Floats
    text: str

    @classmethod
    def of_text(cls, classics: Classics, text: str) -> Self:
        return cls(classics, spambase_features(text), text)

    def log_odds(self, name: str) -> float:
        presence = np.zeros((1, len(self.classics.vocabulary.stems)))
        if name in ("bayes", "vote"):
            presence[0, self.classics.vocabulary.columns(self.text)] = 1
        return float(self.classics.log_odds_of_rows(name, self.features[np.newaxis], presence)[0])

    def path(self, name: str) -> list[Node]:
        tree = self.classics.tree if name == "tree" else self.classics.pruned_tree
        return tree.paths([self.features])[0]

    def transformed(self) -> tuple[Floats, Floats]:
        """This message and an empty one, as logistic regression and kNN see them."""
        ours, empty = TRANSFORM.transform([self.features, spambase_features("")])
        return ours, empty

    def logistic_terms(self) -> Floats:
        """What each feature adds to the log-odds of an empty message."""
        ours, empty = self.transformed()
        terms: Floats = self.classics.logistic.coef_[0] * (ours - empty)
        return terms

    def stems(self) -> dict[int, str]:
        """The vocabulary's columns that the text holds, each with the first word behind it."""
        found: dict[int, str] = {}
        for word in dict.fromkeys(words(self.text)):
            for column in self.classics.vocabulary.columns(word):
                found.setdefault(column, word)
        return found


def _feature_name(column: int) -> str:
    return quoted(_COUNTED[column]) if column < len(_COUNTED) else _CAPITALS[column - len(_COUNTED)]


def _amount(column: int, value: float) -> str:
    """A feature's value, in its unit."""
    digits = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{digits}%" if column < len(_COUNTED) else digits


def classic_points(reading: Reading, name: str) -> Parts:
    split = {"logistic": _logistic, "knn": _neighbours, "bayes": _bayes, "vote": _vote}.get(name)
    return split(reading) if split else _path(reading, reading.path(name))


def _clue(reading: Reading, column: int) -> str:
    name, value = _feature_name(column), reading.features[column]
    if column >= len(_COUNTED):
        return f"{name}: {_amount(column, value)}"
    return name if value else f"no {name}"


def _logistic(reading: Reading) -> Parts:
    base = reading.classics.logistic.log_odds([reading.transformed()[1]])[0]
    terms = enumerate(reading.logistic_terms().tolist())
    return float(base), {_clue(reading, column): term for column, term in terms if term}


def _bayes(reading: Reading) -> Parts:
    bayes, points = reading.classics.bayes, collections.defaultdict[str, float](float)
    for column, word in reading.stems().items():
        points[quoted(word)] += float(bayes.coef_[0, column])
    return float(bayes.intercept_[0]), points


def _path(reading: Reading, path: list[Node]) -> Parts:
    """Each test is worth the change in log-odds from its node to the next."""
    points = collections.defaultdict[str, float](float)
    for node, child in pairwise(path):
        name = _clue(reading, node.feature)
        if node.feature < len(_COUNTED) and 0 < reading.features[node.feature] <= node.threshold:
            name = f"only a little {name}"
        points[name] += child.log_odds - node.log_odds
    return path[0].log_odds, points


def _neighbours(reading: Reading) -> Parts:
    """The log-odds are log((spam + ½) / (ham + ½)), which splits into a part for each class."""
    knn = reading.classics.knn
    [rows] = knn.kneighbors([reading.transformed()[0]])[1]
    spam = int(knn.is_spam_[rows].sum())
    ham, of_all = len(rows) - spam, f"of the {len(rows)} most similar messages"
    for_spam = math.log(2 * spam + 1)
    return 0.0, {
        f"spam: {spam} {of_all}": for_spam,
        f"wanted: {ham} {of_all}": reading.log_odds("knn") - for_spam,
    }


def _vote(reading: Reading) -> Parts:
    """A voter's part is in proportion to its probability's distance from ½, and so are its clues.

    tanh(x / 2) is twice that distance, and the vote's distance is the mean of the voters'.
    """
    total = _distance_per_point(reading.log_odds("vote")) * len(VOTERS)
    base, points = 0.0, collections.defaultdict[str, float](float)
    for voter in VOTERS:
        scale = _distance_per_point(reading.log_odds(voter)) / total
        voter_base, voter_points = classic_points(reading, voter)
        base += scale * voter_base
        for text, value in voter_points.items():
            points[text] += scale * value
    return base, points


def _distance_per_point(log_odds: float) -> float:
    return math.tanh(log_odds / 2) / log_odds  # `Classics` never gives 0: a tie goes to ham


class Opinion(msgspec.Struct, frozen=True):
    model: str
    verdict: Label
    score: float
    reasons: list[str]


def opinions(classics: Classics, text: str) -> list[Opinion]:
    reading = Reading.of_text(classics, text)
    odds = {name: reading.log_odds(name) for name in CLASSIC_MODELS}
    reasons = {
        "logistic": _largest_terms(reading),
        "knn": _nearest(reading),
        "tree": _steps(reading, "tree"),
        "pruned-tree": _steps(reading, "pruned-tree"),
        "bayes": _telling_stems(reading),
        "vote": [f"{name} {probability_of(odds[name]):.0%}" for name in VOTERS],
    }
    verdicts = {name: Verdict(SPAM_SCORE + one, probability_of(one)) for name, one in odds.items()}
    return [Opinion(name, one.verdict, one.score, reasons[name]) for name, one in verdicts.items()]


def condition(node: Node, sign: str) -> str:
    return f"{_feature_name(node.feature)} {sign} {_amount(node.feature, node.threshold)}"


def _largest_terms(reading: Reading) -> list[str]:
    terms, values = reading.logistic_terms(), reading.features
    return [
        f"{terms[column]:+.1f} {_feature_name(column)} = {_amount(column, values[column])}"
        for column in np.argsort(-np.abs(terms), kind="stable")[:_TERMS].tolist()
        if terms[column]
    ]


def _nearest(reading: Reading) -> list[str]:
    """Only their features are stored, so each is described by the rarest that it shares."""
    knn, (ours, empty) = reading.classics.knn, reading.transformed()
    present = (knn.points_ > empty + _PRESENT)[:, : len(_COUNTED)]
    rarest_first = np.argsort(present.sum(axis=0), kind="stable").tolist()
    [distances], [rows] = knn.kneighbors([ours])
    reasons = []
    for distance, row in zip(distances, rows, strict=True):
        shared = [c for c in rarest_first if present[row, c] and reading.features[c]]
        names = " ".join(map(_feature_name, shared[:_SHARED_FEATURES]))
        label = "spam" if knn.is_spam_[row] else "wanted"
        reasons.append(f"{label} at {distance:.1f}" + (f" with {names}" if names else ""))
    return reasons


def _steps(reading: Reading, name: str) -> list[str]:
    *tests, leaf = reading.path(name)
    steps = []
    for node in tests:
        value = reading.features[node.feature]
        if value == 0 <= node.threshold:
            steps.append(f"no {_feature_name(node.feature)}")
        else:
            steps.append(condition(node, ">" if value > node.threshold else "<="))
    return [*dict.fromkeys(steps), f"a leaf of {leaf.spam:,} spam and {leaf.ham:,} wanted"]


def _telling_stems(reading: Reading) -> list[str]:
    weights, known = reading.classics.bayes.coef_[0], reading.classics.vocabulary.stems
    columns = sorted(reading.stems(), key=lambda column: -abs(weights[column]))[:_TERMS]
    return [f"{weights[column]:+.1f} {one_line(known[column])}" for column in columns]
