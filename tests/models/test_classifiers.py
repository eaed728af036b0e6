"""One contract for every classifier, then what is particular to each."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model, naive_bayes, neighbors, preprocessing
from sklearn.tree import DecisionTreeClassifier

from mailfilter.models import (
    DecisionTree,
    KNearestNeighbors,
    LogisticRegression,
    NaiveBayes,
    PrunedTree,
    Transform,
)
from mailfilter.models.logistic import choose_regularization

CLASSIFIERS = {
    "logistic": LogisticRegression,
    "unpenalised": lambda: LogisticRegression(regularization=0),
    "knn": KNearestNeighbors,
    "scaled": lambda: KNearestNeighbors(metric="scaled"),
    "weighted-l1": lambda: KNearestNeighbors(metric="l1", weights="distance"),
    "tree": DecisionTree,
    "pruned": PrunedTree,
    "bayes": NaiveBayes,
}


def blobs(rows=300, gap=2.0, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(rows) % 2
    return random.normal(size=(rows, 4)) + gap * (y[:, None] - 0.5), y


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", CLASSIFIERS.values(), ids=CLASSIFIERS)
class TestContract:
    def test_learns_and_its_three_answers_agree(self, make):
        model, (X, y) = make(), blobs(seed=1)
        assert model.fit(*blobs()) is model
        probabilities = model.predict_proba(X)
        assert probabilities.shape == (300, 2)
        assert np.allclose(probabilities.sum(axis=1), 1)
        assert np.allclose(np.log(probabilities[:, 1] / probabilities[:, 0]), model.log_odds(X))
        assert (model.predict(X) == probabilities.argmax(axis=1)).all()
        assert (model.predict(X) == y).mean() > 0.88

    def test_refitting_forgets_and_batches_change_nothing(self, make):
        X, y = blobs()
        refitted = make().fit(X[:, :2], 1 - y).fit(X.tolist(), y.tolist())
        one_by_one = [refitted.log_odds([row])[0] for row in X[:20]]
        assert np.allclose(one_by_one, make().fit(X, y).log_odds(X)[:20])
        assert refitted.predict_proba(X[:0]).shape == (0, 2)

    def test_neither_alters_nor_keeps_its_input(self, make):
        X, y = blobs()
        model = make().fit(X, y)
        before = model.log_odds(X)
        assert (blobs()[0] == X).all()
        X[:], y[:] = 0, 0
        assert (model.log_odds(blobs()[0]) == before).all()

    @pytest.mark.parametrize("names", [(False, True), (-1, 1), ("ham", "spam")])
    def test_answers_in_the_labels_it_was_given(self, make, names):
        X, y = blobs()
        expected = np.array(names)[make().fit(X, y).predict(X)]
        assert (make().fit(X, np.array(names)[y]).predict(X) == expected).all()

    @pytest.mark.parametrize("scale", [1, 1e12, 1e300])
    def test_separable_and_extreme_rows(self, make, scale):
        X, y = blobs(gap=20)
        model = make().fit(X * scale, y)
        assert (model.predict(X * scale) == y).all()
        assert np.isfinite(model.log_odds([[1e308, -1e308, 1e308, 0], *X * scale])).all()

    def test_tiny_and_contradictory_training_sets(self, make):
        assert make().fit([[1], [2]], [0, 0]).predict([[3]]) == [0]
        assert make().fit([[1]], [1]).predict([[1]]) == [1]
        tied = make().fit([[1, 1], [1, 1]], [1, 0])
        assert tied.predict_proba([[1, 1]]).tolist() == [[0.5, 0.5]]
        assert tied.predict([[1, 1]]) == [0]

    @pytest.mark.parametrize(
        ("X", "y", "cause"),
        [
            ([[np.nan], [1]], [0, 1], "NaN"),
            ([[0], [1]], [0, np.nan], "NaN"),
            ([0, 1], [0, 1], "shape"),
            ([[0], [1]], [0], "shape"),
            ([[0], [1, 2]], [0, 1], "numbers"),
            (np.empty((0, 2)), [], "no rows"),
            ([[0], [1], [2]], [0, 1, 2], "two classes"),
        ],
    )
    def test_refuses_bad_training_input(self, make, X, y, cause):
        with pytest.raises(ValueError, match=cause):
            make().fit(X, y)

    def test_refuses_bad_questions(self, make):
        with pytest.raises(ValueError, match="not fitted"):
            make().predict([[1]])
        with pytest.raises(ValueError, match="1 features"):
            make().fit(*blobs()).predict([[1]])
        with pytest.raises(ValueError, match="infinity"):
            make().fit(*blobs()).predict([[np.inf, 0, 0, 0]])


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (LogisticRegression(-1), "regularization"),
        (KNearestNeighbors(0), "n_neighbors"),
        (KNearestNeighbors(metric="cosine"), "metric"),
        (KNearestNeighbors(weights="rank"), "weights"),
        (PrunedTree(validation_fraction=1), "between 0 and 1"),
        (NaiveBayes(0), "smoothing"),
        (Transform("cube"), "kind"),
    ],
)
def test_bad_settings_are_named(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(*blobs())


def test_predicting_imports_no_scipy():
    script = (
        "import sys; from mailfilter import models as m\n"
        "for c in m.KNearestNeighbors, m.DecisionTree, m.PrunedTree, m.NaiveBayes:\n"
        "    c().fit([[0], [1]], [0, 1]).predict([[1]])\n"
        "assert not {'scipy', 'nltk', 'sklearn'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_logistic_equals_scikit_learn():
    X, y = blobs(gap=1)
    ours = LogisticRegression(4).fit(X, y)
    theirs = linear_model.LogisticRegression(C=1 / 4, solver="newton-cg", tol=1e-12).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-8, strict=True)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-8, strict=True)


def test_logistic_is_unmoved_by_offsets_and_by_an_outlier_on_the_right_side():
    X, y = blobs(gap=1)
    expected = LogisticRegression().fit(X, y).coef_
    assert np.allclose(LogisticRegression().fit(X + 1e8, y).coef_, expected)
    assert np.allclose(LogisticRegression().fit([*X, [1e12, 0, 0, 0]], [*y, 1]).coef_, expected)


def test_cross_validation_penalises_noise_more_than_signal():
    (noise, y), (signal, _) = blobs(gap=0), blobs(gap=4)
    assert choose_regularization(noise, y == 1) >= 30
    assert choose_regularization(signal, y == 1) <= 0.3


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("metric", ["euclidean", "scaled", "l1"])
def test_knn_equals_scikit_learn(metric, weights):
    (X, y), (queries, _) = blobs(gap=0.5), blobs(seed=1, gap=0.5)
    X, queries = X * [1, 2, 5, 9], queries * [1, 2, 5, 9]
    options = {"metric": "seuclidean", "metric_params": {"V": X.var(axis=0)}}
    options = options if metric == "scaled" else {"metric": metric}
    theirs = neighbors.KNeighborsClassifier(7, weights=weights, **options).fit(X, y)
    ours = KNearestNeighbors(7, metric, weights).fit(X, y)
    assert np.allclose(ours.kneighbors(queries), theirs.kneighbors(queries))
    assert (ours.predict(queries) == theirs.predict(queries)).all()


def test_knn_is_exact_far_from_the_origin_and_prefers_earlier_rows():
    model = KNearestNeighbors(3).fit(1e12 + np.array([[9], [2], [0], [2], [1]]), [0, 0, 1, 1, 0])
    distances, rows = model.kneighbors([[1e12 + 1]])
    assert (distances.tolist(), rows.tolist()) == ([[0, 1, 1]], [[4, 1, 2]])


@pytest.mark.parametrize("unit", [1e-30, 1e-21, 1, 1e14, 1e19, 1e100])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_knn_finds_what_a_plain_search_does_at_any_scale(unit, offset):
    random = np.random.default_rng(0)
    rows = (random.integers(0, 4, (2060, 6)) + random.choice([0, 1e-6], (2060, 6)) + offset) * unit
    points, queries = rows[:1960], rows[1960:]
    found = KNearestNeighbors().fit(points, np.arange(1960) % 2).kneighbors(queries)[1]
    for query, neighbours in zip(queries, found, strict=True):
        lengths = np.sqrt(((points - query) ** 2).sum(axis=1))
        assert neighbours.tolist() == lengths.argsort(kind="stable")[:5].tolist()


def test_tree_splits_where_scikit_learn_does():
    X, y = blobs(gap=1)
    theirs = DecisionTreeClassifier(criterion="entropy", max_depth=2).fit(X, y).tree_
    nodes = DecisionTree().fit(X, y).nodes_
    for ours, index in zip(nodes[:3], (0, 1, theirs.children_right[0]), strict=True):
        assert ours.feature == theirs.feature[index]
        assert ours.threshold == pytest.approx(theirs.threshold[index], abs=1e-6)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]),
        ([[np.nextafter(1, 0)], [1.0]], [0, 1]),
    ],
    ids=["xor", "adjacent floats"],
)
def test_tree_grows_until_pure(X, y):
    assert DecisionTree().fit(X, y).predict(X).tolist() == y


def test_tree_may_be_deeper_than_the_recursion_limit():
    X, y = np.arange(1500.0)[:, None], np.arange(1500) % 2
    tree = DecisionTree().fit(X, y)
    assert max(map(len, tree.paths(X))) > 1000
    assert (tree.predict(X) == y).all()


def test_pruning_removes_what_label_noise_grew():
    X = np.random.default_rng(0).random((900, 3))
    y = (X[:, 0] > 0.5) ^ (np.arange(900) % 10 == 0)
    pruned = PrunedTree().fit(X, y)
    assert pruned.node_count_ < DecisionTree().fit(X, y).node_count_ / 5
    assert (pruned.predict(X) == (X[:, 0] > 0.5)).mean() > 0.97


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_matrix])
def test_bayes_equals_scikit_learn(form):
    X, y = blobs(rows=301)
    prior = (np.bincount(y) + 0.5) / (len(y) + 1)
    theirs = naive_bayes.BernoulliNB(alpha=0.5, class_prior=prior).fit(X, y)
    ours = NaiveBayes(0.5).fit(form(X), y)
    assert np.allclose(ours.predict_proba(form(X)), theirs.predict_proba(X))


def test_transforms():
    X = np.array([[0, 0.1, 0], [2, 0.1, 0], [7, 0.1, 0]])
    scaler = preprocessing.StandardScaler().fit(X)
    assert np.allclose(Transform("standard").fit(X).transform(X + 1), scaler.transform(X + 1))
    assert (Transform().fit_transform(X) == X).all()
    assert np.allclose(Transform("log").fit_transform([[0, 0.9]]), [[np.log(0.1), 0]])
    assert Transform("binary").fit_transform([[0, 0.2, -1]]).tolist() == [[0, 1, 0]]
    with pytest.raises(ValueError, match="above"):
        Transform("log").fit_transform([[-1]])
    with pytest.raises(ValueError, match="not fitted"):
        Transform("standard").transform(X)
