"""Fits the classic classifiers, on a Spambase table or on the text of mail, and compares them.

Every choice (λ, the vocabulary, the pruning) is made from the rows being fitted, and every seed
is fixed. One example of each class is enough; with a class missing, fitting raises DataError.
"""

from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.special import xlogy

from mailfilter.errors import DataError
from mailfilter.featurize.spambase import FEATURE_NAMES, WORDS, spambase_features
from mailfilter.featurize.stems import stem, stems, word_forms
from mailfilter.models import (
    DecisionTree,
    KNearestNeighbors,
    LogisticRegression,
    NaiveBayes,
    PrunedTree,
    Transform,
)
from mailfilter.models.base import Bools, Floats
from mailfilter.models.logistic import choose_regularization
from mailfilter.models.metrics import mistakes
from mailfilter.models.splits import stratified_split
from mailfilter.scoring.classics.ensemble import CLASSIC_MODELS, Classics, Vocabulary
from mailfilter.training.classics.table import Table

TRANSFORM = "log"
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
    presence: "csr_array[np.bool_]"
    stem_columns: dict[str, int]
    labels: Bools
    from_table: bool

    @classmethod
    def of_table(cls, table: Table) -> "Examples":
        known = _spambase_vocabulary().stems
        # Some words share a stem, such as "lab" and "labs".
        has_stem = np.array([[stem(word) == other for other in known] for word in WORDS])
        presence = csr_array((table.features[:, : len(WORDS)] > 0) @ has_stem)
        columns = {name: column for column, name in enumerate(known)}
        return cls(table.features, presence, columns, table.labels.astype(bool), from_table=True)

    @classmethod
    def of_texts(cls, texts: Iterable[str], labels: ArrayLike) -> "Examples":
        is_spam = np.asarray(labels, dtype=bool)
        features = np.empty((len(is_spam), len(FEATURE_NAMES)))
        columns: dict[str, int] = {}
        indices, starts = array("i"), [0]
        for row, text in zip(range(len(is_spam)), texts, strict=True):
            features[row] = spambase_features(text)
            indices.extend([columns.setdefault(name, len(columns)) for name in stems(text)])
            starts.append(len(indices))
        presence = csr_array(
            (np.ones(len(indices), dtype=bool), np.array(indices), np.array(starts)),
            shape=(len(is_spam), len(columns)),
        )
        return cls(features, presence, columns, is_spam, from_table=False)

    def take(self, rows: Bools) -> "Examples":
        presence = self.presence[np.flatnonzero(rows)]
        features, labels = self.features[rows], self.labels[rows]
        return replace(self, features=features, presence=presence, labels=labels)

    def presence_of(self, vocabulary: Vocabulary) -> "csr_array[np.bool_]":
        """`presence` in the vocabulary's columns. A stem that no row holds gets an empty one."""
        ours = np.array([self.stem_columns.get(name, -1) for name in vocabulary.stems])
        theirs = np.flatnonzero(ours >= 0)
        selection = csr_array(
            (np.ones(len(theirs), dtype=bool), (ours[theirs], theirs)),
            shape=(len(self.stem_columns), len(ours)),
        )
        return csr_array(self.presence @ selection)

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
    transform = Transform(TRANSFORM).fit(features)
    transformed = transform.transform(features)
    progress("logistic")
    regularization = choose_regularization(features, labels, TRANSFORM)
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
    return Classics(transform, logistic, knn, tree, pruned_tree, bayes, vocabulary)


def _compare_then_fit(
    examples: Examples, held_out: Bools, progress: Progress
) -> tuple[Classics, list[HeldOut]]:
    training, results = examples.take(~held_out), []
    if held_out.any() and training.has_both_classes:
        progress("comparison")
        classics, tested = fit(training), examples.take(held_out)
        presence = tested.presence_of(classics.vocabulary)
        for name in CLASSIC_MODELS:
            log_odds = classics.log_odds_of_rows(name, tested.features, presence)
            flagged, missed = mistakes(tested.labels, log_odds > 0)
            results.append(HeldOut(name, len(log_odds), flagged + missed, flagged, missed))
    return fit(examples, progress), results


@cache
def _spambase_vocabulary() -> Vocabulary:
    known = list(dict.fromkeys(map(stem, WORDS)))
    return Vocabulary(known, [word_forms(name) for name in known])


def _telling_stems(examples: Examples) -> Vocabulary:
    """The stems whose presence says most about the label (by mutual information)."""
    members = np.column_stack([~examples.labels, examples.labels]).astype(np.float64)
    present = np.asarray(examples.presence.T @ members)
    seen = np.flatnonzero(present.any(axis=1))
    entropy = np.zeros(len(seen))
    for counts in (present[seen], members.sum(axis=0) - present[seen]):
        total = counts.sum(axis=1)
        entropy += xlogy(total, total) - xlogy(counts, counts).sum(axis=1)
    # Ties go by spelling, because column order follows Python's randomised string hashes.
    names = list(examples.stem_columns)
    ranked = sorted(zip(entropy.round(9).tolist(), [names[c] for c in seen], strict=True))
    return Vocabulary(sorted(name for _, name in ranked[:MAX_VOCABULARY]) or [_NO_STEM])
