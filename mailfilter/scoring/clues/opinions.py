"""Each classic classifier's verdict on one message, with its reasons in its own terms."""

import msgspec
import numpy as np

from mailfilter.errors import one_line
from mailfilter.models.tree import Node
from mailfilter.scoring.classics.ensemble import CLASSIC_MODELS, VOTERS, Classics
from mailfilter.scoring.clues.classics import COUNTED, Reading, amount, feature_name
from mailfilter.scoring.models import probability_of
from mailfilter.verdict import SPAM_SCORE, Label, Verdict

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


class Opinion(msgspec.Struct, frozen=True):
    model: str
    verdict: Label
    score: float
    reasons: list[str]


def opinions(classics: Classics, text: str) -> list[Opinion]:
    reading = Reading.of_text(classics, text)
    odds = {name: reading.log_odds(name) for name in CLASSIC_MODELS}
    reasons = {
        "logistic": _terms(reading),
        "knn": _neighbours(reading),
        "tree": _path(reading, "tree"),
        "pruned-tree": _path(reading, "pruned-tree"),
        "bayes": _stems(reading),
        "vote": [f"{name} {probability_of(odds[name]):.0%}" for name in VOTERS],
    }
    verdicts = {name: Verdict(SPAM_SCORE + one, probability_of(one)) for name, one in odds.items()}
    return [Opinion(name, one.verdict, one.score, reasons[name]) for name, one in verdicts.items()]


def condition(node: Node, sign: str) -> str:
    return f"{feature_name(node.feature)} {sign} {amount(node.feature, node.threshold)}"


def _terms(reading: Reading) -> list[str]:
    terms = reading.logistic_terms()
    return [
        f"{terms[column]:+.1f} {feature_name(column)} = {amount(column, reading.features[column])}"
        for column in np.argsort(-np.abs(terms), kind="stable")[:_TERMS].tolist()
        if terms[column]
    ]


def _neighbours(reading: Reading) -> list[str]:
    """Only their features are stored, so each is described by the rarest that it shares."""
    knn, (ours, empty) = reading.classics.knn, reading.transformed()
    present = (knn.points_ > empty + _PRESENT)[:, : len(COUNTED)]
    rarest_first = np.argsort(present.sum(axis=0), kind="stable").tolist()
    [distances], [rows] = knn.kneighbors([ours])
    reasons = []
    for distance, row in zip(distances, rows, strict=True):
        shared = [c for c in rarest_first if present[row, c] and reading.features[c]]
        names = " ".join(map(feature_name, shared[:_SHARED_FEATURES]))
        label = "spam" if knn.is_spam_[row] else "wanted"
        reasons.append(f"{label} at {distance:.1f}" + (f" with {names}" if names else ""))
    return reasons


def _path(reading: Reading, name: str) -> list[str]:
    *tests, leaf = reading.path(name)
    steps = []
    for node in tests:
        value = reading.features[node.feature]
        if value == 0 <= node.threshold:
            steps.append(f"no {feature_name(node.feature)}")
        else:
            steps.append(condition(node, ">" if value > node.threshold else "<="))
    return [*dict.fromkeys(steps), f"a leaf of {leaf.spam:,} spam and {leaf.ham:,} wanted"]


def _stems(reading: Reading) -> list[str]:
    weights, known = reading.classics.bayes.coef_[0], reading.classics.vocabulary.stems
    columns = sorted(reading.stems(), key=lambda column: -abs(weights[column]))[:_TERMS]
    return [f"{weights[column]:+.1f} {one_line(known[column])}" for column in columns]
