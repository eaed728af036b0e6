"""A linear support vector machine over sparse rows. Results are the same on every run."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mailfilter.models.base import Bools, Floats

Weights = NDArray[np.float32]

_TOLERANCE = 0.1  # solved, once no row is further than this from where it should be
_NEGLIGIBLE = 0.02  # a row this near is left alone
_MAX_ROUNDS, _PASSES_A_ROUND = 20, 3
_ROWS_AT_ONCE = 256


class Row(NamedTuple):
    columns: NDArray[np.int32]
    values: NDArray[np.floating]


class Rows(NamedTuple):
    """Rows laid end to end, at six bytes a value."""

    columns: NDArray[np.int32]
    values: NDArray[np.float16]
    starts: NDArray[np.intp]  # and then where the last one ends

    @classmethod
    def of(cls, rows: Iterable[Row]) -> Self:
        columns, values, starts = bytearray(), bytearray(), [0]  # these grow without a second copy
        for row in rows:
            columns += row.columns.tobytes()
            values += row.values.astype(np.float16).tobytes()
            starts.append(starts[-1] + len(row.columns))
        return cls(
            np.frombuffer(columns, np.int32), np.frombuffer(values, np.float16), np.array(starts)
        )

    def row(self, index: int) -> Row:
        span = slice(self.starts[index], self.starts[index + 1])
        return Row(self.columns[span], self.values[span])

    def times(self, weights: Weights) -> Floats:
        sums = np.zeros(len(self.starts) - 1)
        for first in range(0, len(sums), _ROWS_AT_ONCE):
            starts = self.starts[first : first + _ROWS_AT_ONCE + 1]
            span = slice(starts[0], starts[-1])
            terms = weights.take(self.columns[span]) * self.values[span]
            filled = np.flatnonzero(np.diff(starts))
            sums[first + filled] = np.add.reduceat(terms, starts[filled] - starts[0])
        return sums


class Machine(NamedTuple):
    """A row's dual is how much of it has been added to `weights`."""

    weights: Weights
    duals: Floats


def untrained(rows: int, columns: int) -> Machine:
    return Machine(np.zeros(columns, np.float32), np.zeros(rows))


def fit_svm(rows: Rows, is_above: Bools, targets: Floats, costs: Floats, start: Machine) -> Machine:
    """Minimises |w|²/2 + Σ cost · shortfall, by dual coordinate descent from `start`.

    A row should lie at or above its target, or else at or below it. A cost of 0 takes it out.
    """
    weights, duals = start.weights.copy(), start.duals.copy()
    signs, random = np.where(is_above, 1.0, -1.0), np.random.default_rng(0)
    for _ in range(_MAX_ROUNDS):
        short = signs * (targets - rows.times(weights))
        errors = np.abs(short) * np.where(short > 0, duals < costs, duals > 0)
        errors[duals > costs] = np.inf
        if errors.max(initial=0) < _TOLERANCE:
            break
        unsettled = np.flatnonzero(errors > _NEGLIGIBLE)
        for index in itertools.chain(*[random.permutation(unsettled).tolist()] * _PASSES_A_ROUND):
            columns, stored = rows.row(index)
            places, values = columns.astype(np.intp), stored.astype(np.float32)
            current, sign, dual = weights.take(places), signs.item(index), duals.item(index)
            shortfall = sign * (targets.item(index) - float(current @ values))
            if shortfall <= 0 and not dual:
                continue
            step = shortfall / (float(values @ values) + 1e-9)
            duals[index] = new = min(max(dual + step, 0.0), costs.item(index))
            if new != dual:
                weights[places] = current + sign * (new - dual) * values
    return Machine(weights, duals)
