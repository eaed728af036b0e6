"""Bernoulli Naive Bayes, in log space. A feature is present where it is above 0.

Dense and scipy sparse input give the same model. Memory follows the input's own size.
"""

import math
from typing import Any

import numpy as np

from mailfilter.models.base import Bools, LinearClassifier, as_matrix, check_matrix


class NaiveBayes(LinearClassifier):
    """`smoothing` is added to every count: present, absent, and the classes' own.

    `coef_` is what each feature's presence adds to the log-odds, and `intercept_` is the log-odds
    of a row with none present.
    """

    def __init__(self, smoothing: float = 1.0) -> None:
        self.smoothing = smoothing

    def _as_input(self, X: Any) -> Any:
        if not hasattr(X, "tocsr"):
            return as_matrix(X) > 0
        sparse = X.tocsr(copy=True)  # comparing sorts a sparse matrix in place
        check_matrix(sparse.shape, sparse.data)
        return sparse > 0

    def _fit(self, X: Any, is_spam: Bools) -> None:
        if not 0 < self.smoothing < math.inf:
            raise ValueError(f"smoothing must be above 0, not {self.smoothing}")
        members = np.column_stack([~is_spam, is_spam]).astype(np.float64)
        rows, counts = members.sum(axis=0), X.T @ members
        log_rows = np.log(rows + 2 * self.smoothing)
        log_present = np.log(counts + self.smoothing) - log_rows
        log_absent = np.log(rows - counts + self.smoothing) - log_rows
        nothing_present = np.log(rows + self.smoothing) + log_absent.sum(axis=0)
        ham, spam = np.vstack([nothing_present, log_present - log_absent]).T
        self.restore(spam - ham)
