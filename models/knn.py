"""k-nearest neighbours, by exhaustive search.

A query costs training rows × features. Of rows at the same distance the earlier wins, so an
answer does not depend on the machine's BLAS or on the other rows asked with it.
"""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mailfilter.models.base import Bools, Classifier, Floats, Indices
from mailfilter.models.transforms import Transform

METRICS = ("euclidean", "scaled", "l1")
WEIGHTS = ("uniform", "distance")

EXTRA_VOTES = 0.5  # for each class, so that unanimous neighbours give finite log-odds
_LARGEST = 1e150  # its square is still finite
_BLOCK_CELLS = 1 << 17
# float32's error for each feature, with a margin, and the squares for which that bound holds.
_ROUNDING, _SMALLEST_SQUARE, _LARGEST_SQUARE = 2e-6, 1e-30, 1e30


class KNearestNeighbors(Classifier):
    """A vote of the `n_neighbors` nearest training rows, or of all where there are fewer.

    `metric` is "euclidean", "scaled" (Euclidean, in each feature's standard deviations) or "l1".
    `weights` is "uniform", or "distance" for votes in inverse proportion to distance.
    """

    points_: Floats
    is_spam_: Bools

    def __init__(
        self, n_neighbors: int = 5, metric: str = "euclidean", weights: str = "uniform"
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.weights = weights

    def kneighbors(self, X: ArrayLike) -> tuple[Floats, Indices]:
        """The distances and training row numbers of each row's neighbours, nearest first."""
        return self._nearest(self._checked(X))

    def _fit(self, X: Floats, is_spam: Bools) -> None:
        if not isinstance(self.n_neighbors, Integral | int) or self.n_neighbors < 1:
            raise ValueError(f"n_neighbors must be a whole number from 1, not {self.n_neighbors!r}")
        if self.metric not in METRICS:
            raise ValueError(f"metric must be one of {', '.join(METRICS)}, not {self.metric!r}")
        if self.weights not in WEIGHTS:
            raise ValueError(f"weights must be one of {', '.join(WEIGHTS)}, not {self.weights!r}")
        self._scale = Transform("standard").fit(X).scale_ if self.metric == "scaled" else None
        self.points_, self.is_spam_ = self._placed(X), is_spam
        with np.errstate(over="ignore"):
            self._columns = self.points_.T.astype(np.float32, order="C")
            self._squares = np.einsum("ij,ij->j", self._columns, self._columns)

    def _placed(self, X: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.clip(X if self._scale is None else X / self._scale, -_LARGEST, _LARGEST)

    def _log_odds(self, X: Floats) -> Floats:
        distances, rows = self._nearest(X)
        votes = np.ones_like(distances)
        if self.weights == "distance":
            # Relative to the nearest, so that exact matches share the whole vote.
            np.divide(distances[:, :1], distances, out=votes, where=distances > 0)
            votes *= rows.shape[1] / votes.sum(axis=1, keepdims=True)
        for_spam = self.is_spam_[rows]
        spam, ham = (votes * for_spam).sum(axis=1), (votes * ~for_spam).sum(axis=1)
        log_odds: Floats = np.log((spam + EXTRA_VOTES) / (ham + EXTRA_VOTES))
        return log_odds

    def _nearest(self, X: Floats) -> tuple[Floats, Indices]:
        count = min(self.n_neighbors, len(self.points_))
        distances, rows = np.empty((len(X), count)), np.empty((len(X), count), dtype=np.intp)
        step = max(1, _BLOCK_CELLS // len(self.points_))
        for start in range(0, len(X), step):
            queries = self._placed(X[start : start + step])
            asked, found = np.divmod(self._candidates(queries, count), len(self.points_))
            gaps = np.abs(self.points_[found] - queries[asked])
            lengths = gaps.sum(axis=1) if self.metric == "l1" else np.sqrt((gaps**2).sum(axis=1))
            firsts = asked.searchsorted(np.arange(len(queries)))[:, np.newaxis]
            best = np.lexsort((lengths, asked))[firsts + np.arange(count)]
            distances[start : start + step], rows[start : start + step] = lengths[best], found[best]
        return distances, rows

    def _candidates(self, queries: Floats, count: int) -> Indices:
        """The cells of a table of queries by training rows that are worth measuring exactly."""
        if self.metric == "l1":
            ranks = np.array([np.abs(self.points_ - query).sum(axis=1) for query in queries])
            return np.flatnonzero(ranks <= _cutoffs(ranks, count))
        with np.errstate(over="ignore", invalid="ignore"):
            ranks = (-2 * queries).astype(np.float32) @ self._columns
            ranks += self._squares
            cutoffs, squares = _cutoffs(ranks, count), (queries**2).sum(axis=1, keepdims=True)
            squares[squares > _LARGEST_SQUARE] = np.inf
            slack = _ROUNDING * (queries.shape[1] + 3) * (abs(cutoffs) + squares) + _SMALLEST_SQUARE
            # Negated, so that what overflowed to NaN is measured too.
            return np.flatnonzero(~(ranks > (cutoffs + slack).astype(np.float32)))


def _cutoffs(ranks: NDArray[np.floating], count: int) -> Floats:
    return np.partition(ranks, count - 1, axis=1)[:, count - 1 : count]
