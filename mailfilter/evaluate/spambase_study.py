"""The Spambase study: the classic classifiers side by side, and what their settings do.

Every seed is fixed, so only the times differ between runs. The sweeps show test error for each
setting, to compare them; the models in the main table chose theirs from training rows alone.
"""

import functools
import itertools
import re
from pathlib import Path

import msgspec
import numpy as np
import webencodings

from mailfilter.errors import DataError, one_line
from mailfilter.evaluate.results import Evaluation, Mistake, Run, Table, halvings
from mailfilter.featurize.spambase import WORDS
from mailfilter.models import DecisionTree, KNearestNeighbors, LogisticRegression, Transform
from mailfilter.models.base import Bools, Floats
from mailfilter.models.knn import METRICS
from mailfilter.models.metrics import error_rate
from mailfilter.models.splits import stratified_split
from mailfilter.models.transforms import TRANSFORMS
from mailfilter.scoring.clues.breakdown import Breakdown, summarise
from mailfilter.scoring.clues.classics import Reading, classic_points
from mailfilter.training.classics.fit import HELD_OUT_SHARE, Examples, Progress
from mailfilter.training.classics.table import bundled_table
from mailfilter.verdict import SPAM_SCORE

REGULARIZATIONS = tuple(step / 2 for step in range(41))
NEIGHBOURS = (1, 3, 5, 9, 15, 25)  # odd, so that no vote is tied

_LEAST_TRAINING_ROWS = 50
_MAX_FILE_BYTES = 1 << 20
_LEAST_SPLIT_ROWS = 10  # of each kind, on each side

_CELL = re.compile(r'[^\s,;"]+')
_GROUPED = re.compile(r'"\d,\d{3}"|^\s*\d,\d{3}\s*$')
_ROW_NUMBER = re.compile(r"([0-9]{1,9})(?:\.0{1,2})?")


class LogisticTrial(msgspec.Struct, frozen=True):
    transform: str
    regularization: float
    training_error: float
    test_error: float


def study_spambase(test_rows: Path | None, progress: Progress, *, curve: bool) -> Evaluation:
    run = Run(Examples.of_table(bundled_table()))
    if test_rows is None:
        tested, split = stratified_split(run.labels, HELD_OUT_SHARE), "a seeded, stratified third"
    else:
        tested, split = read_test_rows(test_rows, run.labels), "the rows given"
    progress("fitting the classifiers")
    run.train(~tested)
    run.score(tested)
    votes = run.scores["vote"]
    for row in np.flatnonzero(tested & ((votes >= SPAM_SCORE) != run.labels)).tolist():
        clues = functools.partial(_clues_of_vote, run, row)
        run.note(Mistake(bool(run.labels[row]), votes[row], clues, f"row {row + 1}"))
    summary = f"Spambase: trained on {sum(~tested):,} rows and tested on {sum(tested):,}, {split}."
    study = Evaluation(run, tested, summary)
    if curve:
        _add_curve(study, tested, progress)
    training, test = run.examples.take(~tested), run.examples.take(tested)
    _add_logistic(study, training, test, progress)
    _add_knn(study, training, test, progress)
    _add_trees(study, training, test)
    return study


def best_trial(trials: list[LogisticTrial]) -> LogisticTrial:
    """Of least test error. A tie goes to the stronger penalty, which is the simpler model."""
    return min(trials, key=lambda trial: (trial.test_error, -trial.regularization))


def _clues_of_vote(run: Run, row: int) -> Breakdown:
    features = run.examples.features[row]
    text = " ".join(itertools.compress(WORDS, features))
    base, points = classic_points(Reading(run.classics, features, text), "vote")
    return summarise(run.scores["vote"][row], SPAM_SCORE + base, points)


def _add_curve(study: Evaluation, tested: Bools, progress: Progress) -> None:
    run, count = Run(study.run.examples), int((~tested).sum())
    for size in halvings(count, _LEAST_TRAINING_ROWS):
        progress(f"learning curve: {size:,} rows")
        known = ~tested
        known[~tested] = stratified_split(run.labels[~tested], size / count)
        if run.examples.take(known).has_both_classes:
            run.train(known)
            run.score(tested)
            study.curve[int(known.sum())] = run.error_rates(tested)
    study.curve[count] = study.run.error_rates(tested)


def _add_logistic(study: Evaluation, training: Examples, test: Examples, say: Progress) -> None:
    trials, bests = [], []
    for kind in TRANSFORMS:
        say(f"logistic regression on {kind} features, for each penalty")
        seen, unseen = _transformed(kind, training, test)
        for penalty in REGULARIZATIONS:
            model = LogisticRegression(penalty).fit(seen, training.labels)
            on_seen = error_rate(training.labels, model.predict(seen))
            on_unseen = error_rate(test.labels, model.predict(unseen))
            trials.append(LogisticTrial(kind, penalty, on_seen, on_unseen))
        bests.append(best_trial(trials[-len(REGULARIZATIONS) :]))
    rows = []
    for penalty in sorted({0, 1, 2, 4, 8, 12, 16, 20} | {best.regularization for best in bests}):
        across = (trial for trial in trials if trial.regularization == penalty)
        cells = [f"{trial.training_error:.2%} / {trial.test_error:.2%}" for trial in across]
        rows.append([f"{penalty:g}", *cells])
    best = best_trial(bests)
    remark = (
        f"Best: the {best.transform} transform, with {best.test_error:.1%} test error at "
        f"λ = {best.regularization:g}. Picking by test error flatters it a little."
    )
    title = "Logistic regression: training / test error"
    study.tables.append(Table(title, ["λ", *TRANSFORMS], rows, remark))
    study.fields["logistic"] = trials


def _add_knn(study: Evaluation, training: Examples, test: Examples, say: Progress) -> None:
    trials, rows = [], []
    for kind in ("raw", "log"):
        say(f"kNN on {kind} features, for each distance")
        seen, unseen = _transformed(kind, training, test)
        for metric in METRICS:
            # One search serves every k, since neighbours come nearest first.
            model = KNearestNeighbors(max(NEIGHBOURS), metric).fit(seen, training.labels)
            votes = training.labels[model.kneighbors(unseen)[1]]
            rows.append([f"{kind}, {metric}"])
            for k in NEIGHBOURS:
                error = error_rate(test.labels, votes[:, :k].mean(axis=1) > 0.5)
                trials.append({"transform": kind, "metric": metric, "k": k, "test_error": error})
                rows[-1].append(f"{error:.2%}")
    header = ["features, distance", *(f"k = {k}" for k in NEIGHBOURS)]
    study.tables.append(Table("kNN: test error", header, rows))
    study.fields["knn"] = trials


def _add_trees(study: Evaluation, training: Examples, test: Examples) -> None:
    whole, pruned = study.run.classics.tree, study.run.classics.pruned_tree
    judges = stratified_split(training.labels, pruned.validation_fraction, pruned.random_state)
    grown = DecisionTree().fit(training.features[~judges], training.labels[~judges])
    trials, rows = [], []
    for name, tree in (("whole", whole), ("before pruning", grown), ("pruned", pruned)):
        seen, unseen = (error_rate(e.labels, tree.predict(e.features)) for e in (training, test))
        nodes = tree.node_count_
        trials.append({"tree": name, "nodes": nodes, "training_error": seen, "test_error": unseen})
        rows.append([name, f"{nodes:,}", f"{seen:.2%}", f"{unseen:.2%}"])
    header = ["tree", "nodes", "training error", "test error"]
    remark = "The pruned tree grows on two thirds of the training rows; the rest judge its cuts."
    study.tables.append(Table("Decision tree", header, rows, remark))
    study.fields["trees"] = trials


def _transformed(kind: str, training: Examples, test: Examples) -> tuple[Floats, Floats]:
    transform = Transform(kind).fit(training.features)
    return transform.transform(training.features), transform.transform(test.features)


def read_test_rows(path: Path, labels: Bools) -> Bools:
    """A mask over the table's rows, from a file that numbers them from 1.

    Numbers are set apart by white space, commas or semicolons, and `#` starts a comment.
    """
    with path.open("rb") as file:
        content = file.read(_MAX_FILE_BYTES + 1)
    if len(content) > _MAX_FILE_BYTES:
        raise DataError(f"{path}: larger than the limit of {_MAX_FILE_BYTES >> 20} MB")
    tested = np.zeros(len(labels), np.bool_)
    for number, line in enumerate(webencodings.decode(content, "utf-8")[0].splitlines(), 1):
        line = line.partition("#")[0]
        if grouped := _GROUPED.search(line):
            cause = "could be one row or two; save the numbers without a thousands separator"
            raise DataError(f"{path}: line {number}: {grouped[0].strip()} {cause}")
        for cell in _CELL.findall(line):
            row = _ROW_NUMBER.fullmatch(cell)
            if not row or not 1 <= int(row[1]) <= len(labels):
                cause = f"is not a row number from 1 to {len(labels)}"
                raise DataError(f"{path}: line {number}: {one_line(cell, 40)!r} {cause}")
            tested[int(row[1]) - 1] = True
    for side, rows in (("test", tested), ("training", ~tested)):
        spam = int(labels[rows].sum())
        if min(spam, ham := int(rows.sum()) - spam) < _LEAST_SPLIT_ROWS:
            raise DataError(
                f"{path}: leaves {ham:,} wanted and {spam:,} spam as {side} rows; "
                f"each side needs at least {_LEAST_SPLIT_ROWS} of each"
            )
    return tested
