"""The bundled data and our classifiers, against results published for one split of Spambase."""

import csv

import numpy as np
import pytest

from mailfilter.featurize.spambase import FEATURE_NAMES
from mailfilter.models import LogisticRegression, NaiveBayes, PrunedTree, Transform
from mailfilter.models.metrics import error_rate
from mailfilter.training.classics import fit as classics
from mailfilter.training.classics.table import bundled_table
from tests.support import shared


@pytest.fixture(scope="module")
def table():
    return bundled_table()


@pytest.fixture(scope="module")
def is_test():
    return np.isin(np.arange(1, 4602), np.loadtxt(shared("spambase/test-rows.txt")))


@pytest.fixture(scope="module")
def split(table, is_test):
    return [(table.features[rows], table.labels[rows]) for rows in (~is_test, is_test)]


def published(name):
    return list(csv.DictReader(shared(f"spambase/logistic-{name}.csv").read_text().splitlines()))


def test_bundled_data_has_the_documented_size(table):
    assert (table.features.shape, table.labels.sum()) == ((4601, 57), 1813)


def test_bundled_data_equals_ucis(table):
    reference = np.loadtxt(shared("spambase/reference.csv"), delimiter=",")
    assert np.array_equal(np.column_stack([table.features, table.labels]), reference)


def test_published_coefficients(split):
    model = LogisticRegression(regularization=1).fit(*split[0])
    rows = published("coefficients")
    assert [row["term"] for row in rows] == ["intercept", *FEATURE_NAMES]
    expected = [float(row["value"]) for row in rows]
    assert [*model.intercept_, *model.coef_[0]] == pytest.approx(expected, rel=0, abs=1e-6)


@pytest.mark.parametrize("kind", ["raw", "standard", "log", "binary"])
def test_published_error_rates(split, kind):
    # The published table standardises its test rows by their own mean: a leak, repeated only here.
    train, test = [(Transform(kind).fit_transform(X), y) for X, y in split]
    rows = published("errors")
    assert len(rows) == 41
    for row in rows:
        model = LogisticRegression(float(row["regularization"]) or 0.01).fit(*train)
        errors = [error_rate(y, model.predict(X)) for X, y in (train, test)]
        expected = [float(row[f"{kind}_train"]), float(row[f"{kind}_test"])]
        assert errors == pytest.approx(expected, abs=1e-6)


def test_default_models_meet_their_targets(table, is_test):
    examples = classics.Examples.of_table(table)
    fitted = classics.fit(examples.take(~is_test))
    results = classics.compare(fitted, examples.take(is_test))
    limits = [0.065, 0.065, 0.09, 0.10, 0.125, 0.07]
    for result, limit in zip(results, limits, strict=True):
        assert result.errors / result.rows <= limit, result
    assert fitted.pruned_tree.node_count_ <= fitted.tree.node_count_ / 2


@pytest.mark.parametrize("seed", range(1, 6))
def test_pruning_needs_no_lucky_seed(split, seed):
    train, (X, y) = split
    assert error_rate(y, PrunedTree(random_state=seed).fit(*train).predict(X)) <= 0.10


def test_bayes_on_the_48_words(split):
    (train, labels), (X, y) = split
    assert error_rate(y, NaiveBayes().fit(train[:, :48], labels).predict(X[:, :48])) <= 0.125
