import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as oracle

from mailfilter.models import metrics, splits


def tied_scores(seed, rows=200):
    random = np.random.default_rng(seed)
    labels = random.random(rows) < 0.3
    return labels, (random.normal(size=rows) + labels).round(1)


@pytest.mark.parametrize("seed", range(5))
def test_measures_equal_scikit_learn(seed):
    labels, scores = tied_scores(seed)
    _, flagged, missed, _ = oracle.confusion_matrix(labels, scores > 0).ravel()
    assert metrics.mistakes(labels, scores > 0) == (flagged, missed)
    assert np.isclose(
        metrics.error_rate(labels, scores > 0), oracle.zero_one_loss(labels, scores > 0)
    )
    assert np.isclose(metrics.auc(labels, scores), oracle.roc_auc_score(labels, scores))
    roc = oracle.roc_curve(labels, scores, drop_intermediate=False)
    assert np.allclose(metrics.roc_points(labels, scores), roc)


@pytest.mark.parametrize(("rate", "missed"), [(0, 0.75), (0.24, 0.75), (0.25, 0.25), (1, 0)])
def test_missed_spam_never_splits_a_tie(rate, missed):
    assert metrics.missed_spam_at([0] * 4 + [1] * 4, [1, 2, 3, 5, 0, 4, 5, 6], rate) == missed


@pytest.mark.parametrize(("count", "trials"), [(0, 3000), (3, 1000), (7, 7)])
def test_clopper_pearson_equals_scipy(count, trials):
    expected = stats.binomtest(count, trials).proportion_ci(0.95)
    assert metrics.clopper_pearson(count, trials) == pytest.approx(tuple(expected))


def test_auc_interval_covers_the_truth_as_often_as_it_claims():
    truth = stats.norm.cdf(1 / np.sqrt(2))
    intervals = [metrics.auc_interval(*tied_scores(seed)) for seed in range(500)]
    assert 0.92 < np.mean([low < truth < high for low, high in intervals]) < 0.98


def test_a_perfect_ranking_still_leaves_doubt():
    low, high = metrics.auc_interval([0] * 20 + [1] * 10, range(30))
    assert (low, high) == (pytest.approx(0.025**0.1), 1)


@pytest.mark.parametrize(
    ("labels", "scores", "cause"),
    [
        ([1, 1], [1, 2], "both"),
        ([0, 1], [1], "shapes"),
        ([0, 1], [1, np.nan], "NaN"),
        ([0, 2], [1, 2], "0 or 1"),
    ],
)
def test_bad_input_is_named(labels, scores, cause):
    with pytest.raises(ValueError, match=cause):
        metrics.auc(labels, scores)


def test_splits_are_stratified_and_seeded():
    labels = np.arange(100) < 20
    mask = splits.stratified_split(labels, 0.25, seed=1)
    assert (mask.sum(), labels[mask].sum()) == (25, 5)
    assert (mask == splits.stratified_split(labels, 0.25, seed=1)).all()
    assert (mask != splits.stratified_split(labels, 0.25, seed=2)).any()
    assert not splits.stratified_split([0, 1], 0.9).any()
    folds = splits.stratified_folds(labels, 5)
    assert (np.sum(folds, axis=0) == 1).all()
    assert [(fold.sum(), labels[fold].sum()) for fold in folds] == [(20, 4)] * 5
