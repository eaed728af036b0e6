"""Seeded, stratified ways to set rows aside. A bad share raises ValueError."""

import numpy as np
from numpy.typing import ArrayLike

from mailfilter.models.base import Bools, Indices


def stratified_split(labels: ArrayLike, share: float, seed: int = 0) -> Bools:
    """A mask of about `share` of each class's rows. It never takes a class's last row."""
    if not 0 < share < 1:
        raise ValueError(f"the share to hold out must be between 0 and 1, not {share}")
    held_out = np.zeros(np.shape(labels), dtype=bool)
    for rows in _shuffled_classes(labels, seed):
        held_out[rows[: min(round(share * len(rows)), len(rows) - 1)]] = True
    return held_out


def stratified_folds(labels: ArrayLike, folds: int) -> list[Bools]:
    """One mask a fold. Each row is in one fold, and each class is dealt out evenly."""
    rows = np.size(labels)
    fold_of_row = np.empty(rows, dtype=np.intp)
    fold_of_row[np.concatenate(_shuffled_classes(labels, 0))] = np.arange(rows) % folds
    return [fold_of_row == fold for fold in range(folds)]


def _shuffled_classes(labels: ArrayLike, seed: int) -> list[Indices]:
    random, values = np.random.default_rng(seed), np.asarray(labels)
    return [random.permutation(np.flatnonzero(values == label)) for label in np.unique(values)]
