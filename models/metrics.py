"""How well scores tell spam (label 1) from ham (label 0), and how sure we can be of that.

A higher score means spam. Unequal lengths, NaN, and a missing class where a measure needs both
raise ValueError. Only the intervals import scipy.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mailfilter.models.base import Bools, Floats, sigmoid

_TAIL = (1 - 0.95) / 2  # every interval has 95% confidence


class Roc(NamedTuple):
    """The rates from flagging every score at or above each threshold. The first is infinite."""

    false_positive_rates: Floats
    true_positive_rates: Floats
    thresholds: Floats


def mistakes(labels: ArrayLike, predictions: ArrayLike) -> tuple[int, int]:
    """The numbers of false positives and of missed spam."""
    is_spam, values = _paired(labels, predictions)
    flagged = _as_bools(values, "predictions")
    return int((flagged & ~is_spam).sum()), int((~flagged & is_spam).sum())


def error_rate(labels: ArrayLike, predictions: ArrayLike) -> float:
    return sum(mistakes(labels, predictions)) / np.size(labels)


def auc(labels: ArrayLike, scores: ArrayLike) -> float:
    """The chance that a spam outscores a ham. A tie counts as half."""
    ham, spam = _sorted_by_class(labels, scores)
    return float(_share_below(spam, ham).mean())


def roc_points(labels: ArrayLike, scores: ArrayLike) -> Roc:
    ham, spam = _sorted_by_class(labels, scores)
    thresholds = np.append(np.inf, np.union1d(ham, spam)[::-1])
    false, true = ((len(side) - side.searchsorted(thresholds)) / len(side) for side in (ham, spam))
    return Roc(false, true, thresholds)


def missed_spam_at(labels: ArrayLike, scores: ArrayLike, false_positive_rate: float) -> float:
    """The least share of spam missed by a threshold that flags at most that share of ham."""
    if not 0 <= false_positive_rate <= 1:
        raise ValueError(f"a rate must be from 0 to 1, not {false_positive_rate}")
    roc = roc_points(labels, scores)
    return 1 - float(roc.true_positive_rates[roc.false_positive_rates <= false_positive_rate][-1])


def clopper_pearson(count: int, trials: int) -> tuple[float, float]:
    """The exact two-sided interval for a rate seen `count` times in `trials`."""
    from scipy.special import betaincinv

    if not 0 <= count <= trials:
        raise ValueError(f"cannot have {count} of {trials}")
    low = betaincinv(count, trials - count + 1, _TAIL) if count > 0 else 0.0
    high = betaincinv(count + 1, trials - count, 1 - _TAIL) if count < trials else 1.0
    return float(low), float(high)


def auc_interval(labels: ArrayLike, scores: ArrayLike) -> tuple[float, float]:
    """DeLong's interval, taken on the logit scale so that it stays between 0 and 1.

    Where the sample shows no variance, as when it is ranked perfectly, this is instead the exact
    interval for as many independent ham and spam pairs as the smaller class allows.
    """
    from scipy.special import ndtri

    ham, spam = _sorted_by_class(labels, scores)
    placements = _share_below(spam, ham), _share_below(ham, spam)
    area, pairs = float(placements[0].mean()), min(len(ham), len(spam))
    variance = sum(side.var(ddof=1) / len(side) for side in placements) if pairs > 1 else 0.0
    if variance == 0:
        low, _ = clopper_pearson(int(np.floor(area * pairs)), pairs)
        _, high = clopper_pearson(int(np.ceil(area * pairs)), pairs)
        return low, high
    reach = -ndtri(_TAIL) * np.sqrt(variance) / (area * (1 - area))
    low, high = sigmoid(np.log(area / (1 - area)) + np.array([-reach, reach])).tolist()
    return low, high


def _as_bools(values: Floats, name: str) -> Bools:
    if not np.isin(values, (0, 1)).all():
        raise ValueError(f"{name} must be 0 or 1")
    return values.astype(bool)


def _paired(labels: ArrayLike, others: ArrayLike) -> tuple[Bools, Floats]:
    truth, values = np.asarray(labels, dtype=np.float64), np.asarray(others, dtype=np.float64)
    if truth.ndim != 1 or truth.shape != values.shape or len(truth) == 0:
        raise ValueError(f"need one value a label, not the shapes {truth.shape} and {values.shape}")
    if not np.isfinite(values).all():
        raise ValueError("the values hold NaN or infinity")
    return _as_bools(truth, "labels"), values


def _sorted_by_class(labels: ArrayLike, scores: ArrayLike) -> tuple[Floats, Floats]:
    is_spam, values = _paired(labels, scores)
    if is_spam.all() or not is_spam.any():
        raise ValueError("this measure needs both ham and spam")
    return np.sort(values[~is_spam]), np.sort(values[is_spam])


def _share_below(scores: Floats, ranked: Floats) -> Floats:
    """For each score, the share of `ranked` under it, with half of those equal to it."""
    twice = ranked.searchsorted(scores, "left") + ranked.searchsorted(scores, "right")
    return twice / (2.0 * len(ranked))
