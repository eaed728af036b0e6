"""Logistic regression by Newton's method, with an L2 penalty that spares the intercept.

A step costs rows × features², so this suits tens of features, not thousands. Where no finite
optimum exists (separable rows and no penalty), it stops at large, finite weights.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mailfilter.models.base import Bools, Floats, LinearClassifier, sigmoid
from mailfilter.models.splits import stratified_folds
from mailfilter.models.transforms import Transform

DEFAULT_REGULARIZATION = 1.0
CANDIDATES = (100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1)
FOLDS = 5

_MAX_STEPS = 100
_MAX_HALVINGS = 50
_NEGLIGIBLE_GAIN = 1e-16
_ROUNDING = 1e-12


class LogisticRegression(LinearClassifier):
    """Minimises the summed log loss plus `regularization` / 2 · w·w."""

    def __init__(self, regularization: float = DEFAULT_REGULARIZATION) -> None:
        self.regularization = regularization

    def _fit(self, X: Floats, is_spam: Bools) -> None:
        if not 0 <= self.regularization < math.inf:
            raise ValueError(f"regularization must be 0 or more, not {self.regularization}")
        self.restore(next(_solutions(X, is_spam, [self.regularization])))


def choose_regularization(X: Floats, is_spam: Bools, transform: str = "raw") -> float:
    """The candidate of least cross-validated log loss. Each fold fits the transform afresh."""
    folds = min(FOLDS, int(is_spam.sum()), int((~is_spam).sum()))
    if folds < 2:
        return DEFAULT_REGULARIZATION
    losses = np.zeros(len(CANDIDATES))
    for held_out in stratified_folds(is_spam, folds):
        change = Transform(transform).fit(X[~held_out])
        train, test = change.transform(X[~held_out]), change.transform(X[held_out])
        signs = np.where(is_spam[held_out], 1.0, -1.0)
        for index, weights in enumerate(_solutions(train, is_spam[~held_out], CANDIDATES)):
            losses[index] += _log_loss(signs * (test @ weights[1:] + weights[0]))
    return CANDIDATES[int(losses.argmin())]


def _log_loss(margins: Floats) -> float:
    return float(np.logaddexp(0.0, -margins).sum())


def _solutions(X: Floats, is_spam: Bools, regularizations: Sequence[float]) -> Iterator[Floats]:
    """The intercept and coefficients for each penalty, each search starting from the last."""
    # Shrinking and centring the columns moves no optimum, and keeps extreme values solvable.
    unit = np.abs(X).max(axis=0).clip(min=1.0)
    shrunk = X / unit
    centre = np.median(shrunk, axis=0)
    signed = np.column_stack([np.ones(len(X)), shrunk - centre])
    signed[~is_spam] *= -1
    weights = np.zeros(signed.shape[1])
    for regularization in regularizations:
        weights = _newton(signed, np.append(0.0, regularization / unit / unit), weights)
        yield np.append(weights[0] - weights[1:] @ centre, weights[1:] / unit)


def _newton(signed: Floats, penalties: Floats, weights: Floats) -> Floats:
    """`signed` holds the rows with ham's negated, so that a positive margin is a right answer."""
    from scipy.linalg import lstsq

    def objective(candidate: Floats) -> float:
        return _log_loss(signed @ candidate) + float((penalties * candidate) @ candidate) / 2

    loss = objective(weights)
    for _ in range(_MAX_STEPS):
        wrong = sigmoid(-(signed @ weights))
        gradient = penalties * weights - wrong @ signed
        weighted = signed * np.sqrt(wrong * (1 - wrong))[:, np.newaxis]
        hessian = weighted.T @ weighted + np.diag(penalties)
        # Least squares on a unit diagonal copes with constant and repeated columns.
        size = np.sqrt(hessian.diagonal())
        size[size == 0] = 1.0
        balanced = hessian / size / size[:, np.newaxis]
        step = lstsq(balanced, gradient / size, cond=1e-14, lapack_driver="gelsy")[0] / size
        if gradient @ step < _NEGLIGIBLE_GAIN:
            break
        for _ in range(_MAX_HALVINGS):
            if (new_loss := objective(weights - step)) <= loss * (1 + _ROUNDING):
                break
            step /= 2
        else:
            break
        weights, loss = weights - step, new_loss
    return weights
