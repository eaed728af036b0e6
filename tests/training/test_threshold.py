import numpy as np
import pytest

from mailfilter.models.base import sigmoid
from mailfilter.scoring.text.tuning import (
    LOWEST_THRESHOLD,
    MAX_BLIND_RISE,
    RISE_PER_COMPLAINT,
    SPAM_SPARED,
)
from mailfilter.training.text.calibration import Calibration, calibrate
from mailfilter.training.text.threshold import Evidence, choose_threshold, ham_needed, is_verified

USUAL = 0.4
EASY_SPAM = [2.0] * 100


def threshold(ham, budget=0.001, spam=(), complaints=(), automatic=0):
    ham, spam, complaints = (np.asarray(part, float) for part in (ham, spam, complaints))
    evidence = Evidence(ham, np.ones(len(ham)), complaints, spam, len(ham) + automatic)
    return choose_threshold(evidence, USUAL, budget)


def spread(count, middle=-1.0, deviation=0.2):
    return np.random.default_rng(count).normal(middle, deviation, count)


def test_without_ham_it_is_the_usual_one_and_follows_the_budget():
    assert threshold([]) == pytest.approx(USUAL)
    assert threshold([], 0.01) < threshold([]) < threshold([], 0.0001)


def test_it_falls_as_calm_ham_grows():
    found = [threshold([-0.6] * count, spam=EASY_SPAM) for count in (100_000, 2000, 500)]
    assert LOWEST_THRESHOLD == found[0] < found[1] < found[2] < USUAL


def test_ham_alone_never_lowers_it_and_raises_it_little():
    assert threshold([-1] * 5000) == pytest.approx(USUAL)
    assert threshold(spread(5000, 0, 1)) == pytest.approx(USUAL + MAX_BLIND_RISE)


@pytest.mark.parametrize("count", [300, 5000])
def test_a_few_odd_messages_cannot_move_it_far(count):
    ham = spread(count)
    assert threshold([*ham, 1.4, 1.4, 1.4], spam=EASY_SPAM) < threshold(ham, spam=EASY_SPAM) + 0.05


def test_a_little_ham_has_no_tail():
    assert threshold(spread(25, 0, 1)) == pytest.approx(USUAL)


def test_with_much_ham_it_meets_the_budget_on_more_of_the_same():
    known, later = np.random.default_rng(0).logistic(-0.9, 0.25, (2, 100_000))
    assert 0.0005 < np.mean(later >= threshold(known, spam=EASY_SPAM)) < 0.001


def test_wild_ham_costs_only_so_much_spam():
    spam = spread(1000, 1.0, 0.3)
    chosen = threshold(spread(1000, -0.5, 0.8), spam=spam)
    assert np.mean(spam < chosen) == pytest.approx(SPAM_SPARED, abs=0.002)


def test_it_keeps_a_distance_from_scarce_ham_only_where_that_costs_little_spam():
    assert threshold([-1] * 100, spam=EASY_SPAM) > USUAL + 0.1
    assert threshold([-1] * 100, spam=np.linspace(0, 1.5, 100)) <= USUAL
    assert threshold([-1] * 2000, spam=EASY_SPAM) < USUAL


def test_corrected_ham_raises_it_only_beyond_the_budget():
    calm = threshold([], spam=EASY_SPAM)
    raised = threshold([], spam=EASY_SPAM, complaints=[0.9, 0.9, -1])
    assert raised == pytest.approx(calm + 2 * RISE_PER_COMPLAINT)
    assert threshold([], spam=EASY_SPAM, complaints=[0.9, 0.9], automatic=2000) == calm


def test_verifying_a_budget_takes_enough_ham():
    needed = ham_needed(0.001)
    assert (is_verified(0, needed - 1, 0.001), is_verified(0, needed, 0.001)) == (False, True)


@pytest.mark.parametrize("wrong", [0, 0.03])
def test_calibration_finds_the_curve_despite_wrong_labels(wrong):
    generator = np.random.default_rng(0)
    margins = generator.normal(0, 1, 20_000)
    labels = generator.random(20_000) < sigmoid(8 * (margins - 0.2))
    found = calibrate(margins, labels ^ (generator.random(20_000) < wrong), np.ones(20_000))
    assert (found.slope, found.even) == (pytest.approx(8, rel=0.15), pytest.approx(0.2, abs=0.05))
    assert found.really_ham(np.array([-0.5, 1.6])).round(1).tolist() == [1, 0]


def test_one_class_keeps_the_usual_curve():
    assert calibrate(np.full(9, -1.0), np.zeros(9, bool), np.ones(9)) == Calibration()
