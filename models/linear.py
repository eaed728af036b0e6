"""Learners of a linear model over sparse rows: a support vector machine and Naive Bayes.

Rows are visited one at a time and never gathered into a matrix, so fitting needs little memory
beyond the rows themselves. Results are the same on every run.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Weights = NDArray[np.float32]

_BIAS_FEATURE = 0.3  # the intercept is learned as the weight of this constant
_TOLERANCE = 0.05
_SETTLED = 0.15  # a row this far outside the margin is skipped until the others converge
_MAX_PASSES = 40


class SparseRow(Protocol):
    @property
    def buckets(self) -> NDArray[np.int32]: ...

    @property
    def values(self) -> Weights: ...


def dot(weights: NDArray[np.floating], row: SparseRow) -> float:
    return float(weights.take(row.buckets) @ row.values)


def fit_svm(
    rows: Sequence[SparseRow], labels: NDArray[np.bool_], costs: NDArray[np.float64], size: int
) -> tuple[Weights, float]:
    """Minimises |w|²/2 + Σ cost · hinge loss, by dual coordinate descent. Returns (w, intercept).

    A row's cost is also the most that it can move any score, for rows of unit length.
    """
    weights, bias = np.zeros(size, np.float32), 0.0
    signs, limits = np.where(labels, 1.0, -1.0).tolist(), costs.tolist()
    duals = [0.0] * len(rows)
    random = np.random.default_rng(0)
    everything = active = np.flatnonzero(costs).tolist()
    for _ in range(_MAX_PASSES):
        worst, unsettled = 0.0, []
        for index in random.permutation(active).tolist():
            buckets, values = rows[index].buckets.astype(np.intp), rows[index].values
            current, sign, dual = weights.take(buckets), signs[index], duals[index]
            shortfall = 1.0 - sign * (float(current @ values) + bias)
            if dual or shortfall > -_SETTLED:
                unsettled.append(index)
            if (shortfall <= 0 and not dual) or (shortfall >= 0 and dual == limits[index]):
                continue
            worst = max(worst, abs(shortfall))
            step = shortfall / (float(values @ values) + _BIAS_FEATURE**2)
            duals[index] = min(max(dual + step, 0.0), limits[index])
            change = sign * (duals[index] - dual)
            weights[buckets] = current + change * values
            bias += change * _BIAS_FEATURE**2
        if worst < _TOLERANCE and len(active) == len(everything):
            break
        active = everything if worst < _TOLERANCE else unsettled
    return weights, bias


def row_counts(rows: Sequence[SparseRow], chosen: NDArray[np.bool_], size: int) -> Weights:
    """For each bucket, how many of the chosen rows hold it."""
    counts = np.zeros(size, np.float32)
    for index in np.flatnonzero(chosen).tolist():
        np.add.at(counts, rows[index].buckets, np.float32(1))
    return counts


def log_ratios(
    positive: Weights, positive_total: float, negative: Weights, negative_total: float
) -> Weights:
    """Naive Bayes log-ratios from each class's bucket counts, shrunk to 0 for rare buckets."""
    smoothing = 0.3
    seen = positive + negative
    positive_rate, negative_rate = positive / positive_total, negative / negative_total
    share = positive_rate / np.maximum(positive_rate + negative_rate, 1e-12)
    evidence_for = smoothing / 2 + seen * share
    evidence_against = smoothing / 2 + seen * (1 - share)
    ratios: Weights = np.log(evidence_for / evidence_against, dtype=np.float32)
    return ratios
