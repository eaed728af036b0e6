"""The Spambase study: the classic classifiers side by side, and what their settings do.

Every seed is fixed, so only the times differ between runs. The sweeps show test error for each
setting, to compare them; the models in the main table chose theirs from training rows alone.
"""

import collections
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from mailfilter.evaluate.given_split import read_test_rows
from mailfilter.evaluate.results import Evaluation, Mistake, figures, halvings, worst_mistakes
from mailfilter.evaluate.timed import TimedClassics
from mailfilter.models import DecisionTree, KNearestNeighbors, LogisticRegression, Transform
from mailfilter.models.base import Bools, Floats
from mailfilter.models.knn import METRICS
from mailfilter.models.metrics import error_rate, stratified_split
from mailfilter.models.transforms import TRANSFORMS
from mailfilter.scoring.classics.ensemble import Classics
from mailfilter.scoring.clues.breakdown import SHOWN_CLUES, summarise
from mailfilter.scoring.clues.classics import Reading, classic_points
from mailfilter.training.classics.fit import (
    HELD_OUT_SHARE,
    Examples,
    Progress,
    fit,
    log_odds_by_model,
)
from mailfilter.training.classics.table import bundled_table
from mailfilter.verdict import SPAM_SCORE

REGULARIZATIONS = tuple(step / 2 for step in range(41))
NEIGHBOURS = (1, 3, 5, 9, 15, 25)  # odd, so that no vote is tied

_KNN_TRANSFORMS = ("raw", "log")
_EXPLAINED_MODEL = "vote"
_LEAST_TRAINING_ROWS = 50


class LogisticTrial(msgspec.Struct, frozen=True):
    transform: str
    regularization: float
    training_error: float
    test_error: float


class KnnTrial(msgspec.Struct, frozen=True):
    transform: str
    metric: str
    k: int
    test_error: float


class TreeTrial(msgspec.Struct, frozen=True):
    tree: str
    nodes: int
    training_error: float
    test_error: float


class SpambaseStudy(Evaluation, frozen=True):
    logistic: list[LogisticTrial]
    knn: list[KnnTrial]
    trees: list[TreeTrial]


def study_spambase(test_rows: Path | None, progress: Progress, *, curve: bool) -> SpambaseStudy:
    table = bundled_table()
    if test_rows is None:
        tested, split = stratified_split(table.labels, HELD_OUT_SHARE), "a seeded, stratified third"
    else:
        tested, split = read_test_rows(test_rows, table.labels), "the rows given"
    progress("fitting the classifiers")
    examples, timed = Examples.of_table(table), TimedClassics()
    training, test = examples.take(~tested), examples.take(tested)
    classics = timed.fit(training)
    scores = timed.scores(classics, test)
    return SpambaseStudy(
        f"Spambase: trained on {len(training.labels):,} rows and tested on "
        f"{len(test.labels):,}, {split}.",
        [],
        test.labels,
        scores,
        [figures(name, test.labels, scores[name], timed.cost(classics, name)) for name in scores],
        _EXPLAINED_MODEL,
        list(_mistakes(classics, test, scores[_EXPLAINED_MODEL], tested)),
        _learning_curve(training, test, scores, progress) if curve else {},
        classics.pruned_tree.nodes_,
        list(logistic_trials(training, test, progress)),
        list(knn_trials(training, test, progress)),
        list(_tree_trials(classics, training, test)),
    )


def best_trial(trials: list[LogisticTrial]) -> LogisticTrial:
    """Of least test error. A tie goes to the stronger penalty, which is the simpler model."""
    return min(trials, key=lambda trial: (trial.test_error, -trial.regularization))


def logistic_trials(
    training: Examples, test: Examples, progress: Progress
) -> Iterator[LogisticTrial]:
    for kind in TRANSFORMS:
        progress(f"logistic regression on {kind} features, for each penalty")
        seen, unseen = _transformed(kind, training, test)
        for regularization in REGULARIZATIONS:
            model = LogisticRegression(regularization).fit(seen, training.labels)
            yield LogisticTrial(
                kind,
                regularization,
                error_rate(training.labels, model.predict(seen)),
                error_rate(test.labels, model.predict(unseen)),
            )


def knn_trials(training: Examples, test: Examples, progress: Progress) -> Iterator[KnnTrial]:
    for kind in _KNN_TRANSFORMS:
        progress(f"kNN on {kind} features, for each distance")
        seen, unseen = _transformed(kind, training, test)
        for metric in METRICS:
            # One search serves every k, since neighbours come nearest first.
            model = KNearestNeighbors(max(NEIGHBOURS), metric).fit(seen, training.labels)
            votes = training.labels[model.kneighbors(unseen)[1]]
            for k in NEIGHBOURS:
                flagged = votes[:, :k].mean(axis=1) > 0.5
                yield KnnTrial(kind, metric, k, error_rate(test.labels, flagged))


def _transformed(kind: str, training: Examples, test: Examples) -> tuple[Floats, Floats]:
    transform = Transform(kind).fit(training.features)
    return transform.transform(training.features), transform.transform(test.features)


def _tree_trials(classics: Classics, training: Examples, test: Examples) -> Iterator[TreeTrial]:
    pruned = classics.pruned_tree
    judges = stratified_split(training.labels, pruned.validation_fraction, pruned.random_state)
    grown = DecisionTree().fit(training.features[~judges], training.labels[~judges])
    for name, tree in (("whole", classics.tree), ("before pruning", grown), ("pruned", pruned)):
        seen, unseen = (error_rate(e.labels, tree.predict(e.features)) for e in (training, test))
        yield TreeTrial(name, tree.node_count_, seen, unseen)


def _mistakes(
    classics: Classics, test: Examples, scores: Floats, tested: Bools
) -> Iterator[Mistake]:
    row_numbers = np.flatnonzero(tested) + 1
    for index in worst_mistakes(test.labels, scores):
        reading, score = Reading.of_row(classics, test.features[index]), float(scores[index])
        base, points = classic_points(reading, _EXPLAINED_MODEL)
        breakdown = summarise(score, SPAM_SCORE + base, points, SHOWN_CLUES)
        source = f"row {row_numbers[index]}"
        yield Mistake(bool(test.labels[index]), score, source, "", "", breakdown)


def _learning_curve(
    training: Examples, test: Examples, final: dict[str, Floats], progress: Progress
) -> dict[str, list[tuple[int, float]]]:
    curve, count = collections.defaultdict(list), len(training.labels)
    for size in halvings(count, _LEAST_TRAINING_ROWS):
        progress(f"learning curve: {size:,} rows")
        some = training.take(stratified_split(training.labels, size / count))
        if some.has_both_classes:
            for name, log_odds in log_odds_by_model(fit(some), test).items():
                curve[name].append((len(some.labels), error_rate(test.labels, log_odds > 0)))
    for name, scores in final.items():
        curve[name].append((count, error_rate(test.labels, scores >= SPAM_SCORE)))
    return dict(curve)
