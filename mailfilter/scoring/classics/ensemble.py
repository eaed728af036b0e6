"""The classic classifiers and their vote, fitted together: text in, log-odds out.

Logistic regression and kNN see the transformed Spambase features, the trees see them raw, and
Naive Bayes sees stems. Scoring loads the stemmer only for a Naive Bayes that was trained on mail.
`from_arrays` checks everything at once and raises ValueError, so that scoring cannot fail later.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from mailfilter.featurize.spambase import FEATURE_NAMES, spambase_features
from mailfilter.featurize.words import stems, words
from mailfilter.models.base import Classifier, Floats, sigmoid
from mailfilter.models.bayes import NaiveBayes
from mailfilter.models.knn import KNearestNeighbors
from mailfilter.models.logistic import LogisticRegression
from mailfilter.models.transforms import Transform
from mailfilter.models.tree import DecisionTree, PrunedTree

CLASSIC_MODELS = ("logistic", "knn", "tree", "pruned-tree", "bayes", "vote")
VOTERS = ("logistic", "knn", "pruned-tree", "bayes")
FORMAT = 1

# A score at the threshold counts as spam, but a tie must go to ham.
_TIE = -1e-9
_FEATURES = len(FEATURE_NAMES)
TRANSFORM = Transform("log").fit(np.zeros((1, _FEATURES)))  # it learns nothing from the rows

Arrays = Mapping[str, NDArray[Any]]


class _Settings(msgspec.Struct):
    format: int
    regularization: float


class Vocabulary:
    """The stems that Naive Bayes knows. With the words behind each, they need no stemmer."""

    def __init__(self, known: Sequence[str], forms: Sequence[Sequence[str]] = ()) -> None:
        if forms and len(forms) != len(known):
            raise ValueError(f"{len(known)} stems have {len(forms)} lists of word forms")
        self.stems, self.forms, self._columns = tuple(known), forms, dict[str, int]()
        for column, spellings in enumerate(forms or [[stem] for stem in known]):
            self._columns |= dict.fromkeys(spellings, column)

    def columns(self, text: str, its_words: list[str] | None = None) -> list[int]:
        """The positions of the stems that `text` holds. `its_words` spares splitting it again."""
        its_words = its_words or words(text)
        spellings = its_words if self.forms else stems(its_words)
        return sorted({self._columns[spelling] for spelling in self._columns.keys() & spellings})


@dataclass(frozen=True, eq=False)
class Classics:
    logistic: LogisticRegression
    knn: KNearestNeighbors
    tree: DecisionTree
    pruned_tree: PrunedTree
    bayes: NaiveBayes
    vocabulary: Vocabulary

    def log_odds(self, name: str, text: str) -> float:
        """Above 0 where the named model calls `text` spam, below 0 otherwise."""
        return float(self.log_odds_of_texts(name, [text])[0])

    def log_odds_of_texts(self, name: str, texts: Sequence[str]) -> Floats:
        features = np.zeros((len(texts), _FEATURES))
        presence = np.zeros((len(texts), len(self.vocabulary.stems)))
        for row, text in enumerate(texts):
            its_words = words(text)
            if name != "bayes":
                features[row] = spambase_features(text, its_words)
            if name in ("bayes", "vote"):
                presence[row, self.vocabulary.columns(text, its_words)] = 1
        return self.log_odds_of_rows(name, features, presence)

    def log_odds_of_rows(self, name: str, features: Any, presence: Any) -> Floats:
        """`log_odds` for rows of raw Spambase features and of the vocabulary's stems."""
        is_transformed = name in ("logistic", "knn", "vote")
        transformed = TRANSFORM.transform(features) if is_transformed else None
        inputs: dict[str, tuple[Classifier, Any]] = {
            "logistic": (self.logistic, transformed),
            "knn": (self.knn, transformed),
            "tree": (self.tree, features),
            "pruned-tree": (self.pruned_tree, features),
            "bayes": (self.bayes, presence),
        }
        asked = map(inputs.__getitem__, VOTERS if name == "vote" else [name])
        each = np.array([model.log_odds(rows) for model, rows in asked])
        log_odds: Floats = each[0]
        if name == "vote":  # the mean probability, which one overconfident voter cannot carry
            log_odds = np.log(sigmoid(each).sum(axis=0) / sigmoid(-each).sum(axis=0))
        return np.where(log_odds > 0, log_odds, np.minimum(log_odds, _TIE))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        settings = _Settings(FORMAT, self.logistic.regularization)
        return {
            "settings": np.frombuffer(msgspec.json.encode(settings), dtype=np.uint8),
            "logistic": self.logistic.weights(),
            "knn_points": self.knn.points_.astype(np.float32),
            "knn_labels": self.knn.is_spam_,
            "tree": self.tree.node_array(),
            "pruned_tree": self.pruned_tree.node_array(),
            "bayes": self.bayes.weights(),
            "bayes_stems": _pack_lines(self.vocabulary.stems),
            "bayes_forms": _pack_lines([" ".join(forms) for forms in self.vocabulary.forms]),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        logistic = LogisticRegression(_read_settings(arrays).regularization)
        points = _read(arrays, "knn_points", "f", None, _FEATURES)
        forms = [line.split() for line in _read_lines(arrays, "bayes_forms")]
        vocabulary = Vocabulary(_read_lines(arrays, "bayes_stems"), forms)
        if not vocabulary.stems:
            raise ValueError("the array bayes_stems is empty")
        return cls(
            logistic.restore(_read(arrays, "logistic", "f", 1 + _FEATURES)),
            KNearestNeighbors().fit(points, _read(arrays, "knn_labels", "b", len(points))),
            DecisionTree().restore(_read(arrays, "tree", "V", None), _FEATURES),
            PrunedTree().restore(_read(arrays, "pruned_tree", "V", None), _FEATURES),
            NaiveBayes().restore(_read(arrays, "bayes", "f", 1 + len(vocabulary.stems))),
            vocabulary,
        )


def _read(arrays: Arrays, key: str, kind: str, *shape: int | None) -> NDArray[Any]:
    """The array `key`, if it has this kind of dtype and this shape, where None is any length."""
    if (array := arrays.get(key)) is None:
        raise ValueError(f"the array {key} is missing")
    fits = all(wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=False))
    if array.dtype.kind != kind or array.ndim != len(shape) or not fits:
        raise ValueError(f"the array {key} has the wrong type or shape")
    if kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"the array {key} holds NaN or infinity")
    return array


def _read_settings(arrays: Arrays) -> _Settings:
    written = _read(arrays, "settings", "u", None).tobytes()
    try:
        settings = msgspec.json.decode(written, type=_Settings)
    except msgspec.DecodeError as error:
        raise ValueError(f"the array settings is unreadable: {error}") from None
    if settings.format != FORMAT:
        raise ValueError(f"the classifiers have format {settings.format}, not {FORMAT}")
    return settings


def _pack_lines(lines: Sequence[str]) -> NDArray[np.uint8]:
    return np.frombuffer("\n".join(lines).encode(), dtype=np.uint8)


def _read_lines(arrays: Arrays, key: str) -> list[str]:
    return _read(arrays, key, "u", None).tobytes().decode().splitlines()
