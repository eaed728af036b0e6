"""Fits the classic classifiers, on a Spambase table or on the text of mail, and compares them.

Every choice (λ, the vocabulary, the pruning) is made from the rows being fitted, and every seed
is fixed. One example of each class is enough; with a class missing, fitting raises DataError.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, compress

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.special import xlogy

from mailfilter.errors import DataError
from mailfilter.featurize.spambase import FEATURE_NAMES, WORDS, spambase_features
from mailfilter.featurize.words import stem, stems, word_forms, words
from mailfilter.models.base import Bools, Floats
from mailfilter.models.bayes import NaiveBayes
from mailfilter.models.knn import KNearestNeighbors
from mailfilter.models.logistic import LogisticRegression, choose_regularization
from mailfilter.models.metrics import mistakes
from mailfilter.models.splits import stratified_split
from mailfilter.models.tree import DecisionTree, PrunedTree
from mailfilter.scoring.classics.ensemble import CLASSIC_MODELS, TRANSFORM, Classics, Vocabulary
from mailfilter.training.classics.table import Table

HELD_OUT_SHARE, LATEST_SHARE = 1 / 3, 1 / 4  # of a table's rows, and of mail
MAX_VOCABULARY = 2000
MAX_MESSAGES = 2_000  # kNN keeps them all
DRAWN_FROM = 3_000  # the latest of each class

_KEPT_WHOLE = 100  # a class so small is not thinned
_NO_STEM = "-"  # never found; gives Naive Bayes a column when the mail holds no word at all

Progress = Callable[[str], object]


def _silent(stage: str) -> None:
    pass


@dataclass(frozen=True)
class HeldOut:
    """How one model did on rows that it was not fitted on."""

    model: str
    rows: int
    errors: int
    false_positives: int
    missed_spam: int


@dataclass(frozen=True, eq=False)
class Examples:
    """Labelled rows as the classifiers see them, so that several fits can share the reading."""

    features: Floats
    stems: list[tuple[str, ...]]  # of each row
    labels: Bools
    from_table: bool

    @classmethod
    def of_table(cls, table: Table) -> "Examples":
        found = [tuple(stems(list(compress(WORDS, row)))) for row in table.features.tolist()]
        return cls(table.features, found, table.labels.astype(bool), from_table=True)

    @classmethod
    def of_texts(cls, texts: Iterable[str], labels: ArrayLike) -> "Examples":
        is_spam = np.asarray(labels, dtype=bool)
        features, found = np.empty((len(is_spam), len(FEATURE_NAMES))), []
        for row, text in zip(range(len(is_spam)), texts, strict=True):
            features[row] = spambase_features(text, its_words := words(text))
            found.append(tuple(stems(its_words)))
        return cls(features, found, is_spam, from_table=False)

    def take(self, rows: Bools) -> "Examples":
        found = list(compress(self.stems, rows))
        return Examples(self.features[rows], found, self.labels[rows], self.from_table)

    def presence_of(self, vocabulary: Vocabulary) -> "csr_array[np.bool_]":
        """Which of the vocabulary's stems each row holds."""
        column_of = {name: column for column, name in enumerate(vocabulary.stems)}
        rows = [
            sorted([column_of[name] for name in row if name in column_of]) for row in self.stems
        ]
        columns, starts = np.fromiter(chain(*rows), np.int32), np.cumsum([0, *map(len, rows)])
        shape = len(rows), len(vocabulary.stems)
        return csr_array((np.ones(len(columns), dtype=bool), columns, starts), shape=shape)

    @property
    def has_both_classes(self) -> bool:
        return bool(self.labels.any() and not self.labels.all())


def fit_on_table(table: Table, progress: Progress = _silent) -> tuple[Classics, list[HeldOut]]:
    """Compare the models on a seeded third of the rows, then fit them on all."""
    progress("features")
    held_out = stratified_split(table.labels, HELD_OUT_SHARE)
    return _compare_then_fit(Examples.of_table(table), held_out, progress)


def drawn_for_classics(labels: Bools, eligible: Bools) -> Bools:
    """A mask of mail in order of arrival. It is spread evenly, so each kind keeps its share."""
    classes = [np.flatnonzero(eligible & side)[-DRAWN_FROM:] for side in (labels, ~labels)]
    share = min(MAX_MESSAGES / max(sum(map(len, classes)), 1), 1)
    drawn = np.zeros_like(eligible)
    for members in classes:
        count = max(int(share * len(members)), min(len(members), _KEPT_WHOLE))
        places = np.linspace(0, len(members) - 1, count, dtype=int)
        drawn[members[places]] = True
    return drawn


def latest_of_each_class(labels: Bools, eligible: Bools, share: float = LATEST_SHARE) -> Bools:
    """A mask of the last `share` of the eligible wanted mail, and of the eligible spam."""
    latest = np.zeros_like(eligible)
    for members in map(np.flatnonzero, (eligible & labels, eligible & ~labels)):
        latest[members[len(members) - int(share * len(members) + 1e-9) :]] = True
    return latest


def fit_on_texts(
    texts: Sequence[str], labels: ArrayLike, held_out: ArrayLike, progress: Progress = _silent
) -> tuple[Classics, list[HeldOut]]:
    """Compare the models on the texts that the mask `held_out` picks, then fit them on all.

    The comparison is empty if nothing is held out, or if that leaves a class with no example.
    """
    progress("features")
    return _compare_then_fit(Examples.of_texts(texts, labels), np.asarray(held_out, bool), progress)


def fit(examples: Examples, progress: Progress = _silent) -> Classics:
    """Fit every model on all the examples, with no comparison."""
    if not examples.has_both_classes:
        raise DataError("training the classifiers needs both ham and spam")
    features, labels = examples.features, examples.labels
    transformed = TRANSFORM.transform(features)
    progress("logistic")
    regularization = choose_regularization(features, labels, TRANSFORM.kind)
    logistic = LogisticRegression(regularization).fit(transformed, labels)
    progress("knn")
    # Rounded as it will be stored, so that saving changes no score.
    knn = KNearestNeighbors().fit(transformed.astype(np.float32), labels)
    progress("tree")
    tree = DecisionTree().fit(features, labels)
    progress("pruned-tree")
    pruned_tree = PrunedTree().fit(features, labels)
    progress("bayes")
    vocabulary = _spambase_vocabulary() if examples.from_table else _telling_stems(examples)
    bayes = NaiveBayes().fit(examples.presence_of(vocabulary), labels)
    return Classics(logistic, knn, tree, pruned_tree, bayes, vocabulary)


def compare(classics: Classics, tested: Examples) -> list[HeldOut]:
    presence, results = tested.presence_of(classics.vocabulary), []
    for name in CLASSIC_MODELS:
        log_odds = classics.log_odds_of_rows(name, tested.features, presence)
        flagged, missed = mistakes(tested.labels, log_odds > 0)
        results.append(HeldOut(name, len(log_odds), flagged + missed, flagged, missed))
    return results


def _compare_then_fit(
    examples: Examples, held_out: Bools, progress: Progress
) -> tuple[Classics, list[HeldOut]]:
    training, results = examples.take(~held_out), []
    if held_out.any() and training.has_both_classes:
        progress("comparison")
        results = compare(fit(training), examples.take(held_out))
    return fit(examples, progress), results


@cache
def _spambase_vocabulary() -> Vocabulary:
    known = list(dict.fromkeys(map(stem, WORDS)))
    return Vocabulary(known, [word_forms(name) for name in known])


def _telling_stems(examples: Examples) -> Vocabulary:
    """The stems whose presence says most about the label (by mutual information)."""
    sides = ~examples.labels, examples.labels
    ham, spam = (Counter(chain(*compress(examples.stems, side))) for side in sides)
    names = list(ham.keys() | spam.keys())
    present = np.array([[counts[name] for name in names] for counts in (ham, spam)], float).T
    entropy = np.zeros(len(names))
    for counts in (present, np.sum(sides, axis=1) - present):
        total = counts.sum(axis=1)
        entropy += xlogy(total, total) - xlogy(counts, counts).sum(axis=1)
    # Ties go by spelling, because the order of a set follows Python's randomised string hashes.
    ranked = sorted(zip(entropy.round(9).tolist(), names, strict=True))
    return Vocabulary(sorted(name for _, name in ranked[:MAX_VOCABULARY]) or [_NO_STEM])
