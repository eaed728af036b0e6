"""ID3 decision trees with binary splits, whole or pruned.

Nothing recurses, so depth has no limit. Growing costs rows × features for each level that a row
passes. Nodes are one flat array in which a child always follows its parent.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mailfilter.models.base import Bools, Classifier, Floats, Indices, check_fitted
from mailfilter.models.splits import stratified_split

LEAF = -1
NODE_DTYPE = np.dtype(
    [("feature", "<i4"), ("threshold", "<f8"), ("left", "<i4"), ("ham", "<i4"), ("spam", "<i4")]
)


class Node(NamedTuple):
    """A row goes to node `left` if its `feature` is at most `threshold`, else to `left` + 1.

    `ham` and `spam` count the rows that the tree was grown from.
    """

    feature: int
    threshold: float
    left: int
    ham: int
    spam: int

    @property
    def is_leaf(self) -> bool:
        return self.feature == LEAF

    @property
    def log_odds(self) -> float:
        return math.log((self.spam + 1) / (self.ham + 1))

    def as_leaf(self) -> "Node":
        return Node(LEAF, 0.0, LEAF, self.ham, self.spam)


class DecisionTree(Classifier):
    """Splits at the feature and value of least entropy, until a leaf is pure or its rows alike."""

    nodes_: list[Node]

    @property
    def node_count_(self) -> int:
        return len(self.nodes_)

    def paths(self, X: ArrayLike) -> list[list[Node]]:
        """The nodes that each row passes, from the root to its leaf."""
        return [
            [self.nodes_[index] for index in _walk(self.nodes_, row.tolist())]
            for row in self._checked(X)
        ]

    def _fit(self, X: Floats, is_spam: Bools) -> None:
        self.nodes_ = _grow(X, is_spam)

    def _log_odds(self, X: Floats) -> Floats:
        return np.array([self.nodes_[_walk(self.nodes_, row.tolist())[-1]].log_odds for row in X])

    def node_array(self) -> NDArray[np.void]:
        check_fitted(self)
        return np.array(self.nodes_, dtype=NODE_DTYPE)

    def restore(self, nodes: NDArray[np.void], features: int) -> Self:
        """Become the fitted tree whose `node_array()` this is, if it is a sound one."""
        if nodes.dtype != NODE_DTYPE or nodes.ndim != 1 or len(nodes) == 0:
            raise ValueError("not a list of tree nodes")
        inner = np.flatnonzero(nodes["feature"] != LEAF)
        feature, left = nodes["feature"][inner], nodes["left"][inner]
        if ((feature < 0) | (feature >= features)).any():
            raise ValueError("a tree tests a feature that does not exist")
        if ((left <= inner) | (left >= len(nodes) - 1)).any():
            raise ValueError("a tree has a cycle or a missing node")
        counts = np.minimum(nodes["ham"], nodes["spam"])
        if (counts < 0).any() or not np.isfinite(nodes["threshold"]).all():
            raise ValueError("a tree has an impossible count or threshold")
        self.nodes_ = list(map(Node._make, nodes.tolist()))
        return self._restored(features)


class PrunedTree(DecisionTree):
    """Grown on some of the training rows, then cut back wherever the others show no loss.

    `validation_fraction` of each class judges the cuts, and `random_state` seeds that choice.
    """

    def __init__(self, validation_fraction: float = 1 / 3, random_state: int = 0) -> None:
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def _fit(self, X: Floats, is_spam: Bools) -> None:
        judges = stratified_split(is_spam, self.validation_fraction, self.random_state)
        grown = _grow(X[~judges], is_spam[~judges])
        self.nodes_ = _prune(grown, X[judges], is_spam[judges]) if judges.any() else grown


def _walk(nodes: list[Node], row: list[float]) -> list[int]:
    path = [0]
    feature, threshold, left, _, _ = nodes[0]
    while feature != LEAF:
        path.append(left + (row[feature] > threshold))
        feature, threshold, left, _, _ = nodes[path[-1]]
    return path


def _grow(X: Floats, is_spam: Bools) -> list[Node]:
    columns = np.ascontiguousarray(X.T)
    counts = np.arange(len(X) + 1)
    n_log_n = counts * np.log(counts.clip(min=1))
    goes_left = np.empty(len(X), dtype=bool)

    def leaf(rows: Indices) -> Node:
        spam = int(is_spam[rows].sum())
        return Node(LEAF, 0.0, LEAF, len(rows) - spam, spam)

    # Sorted once: a node holds its rows in the order of each feature that still varies in it.
    nodes = [leaf(counts[:-1])]
    waiting = [(0, np.arange(len(columns)), columns.argsort(axis=1, kind="stable"))]
    while waiting:
        index, features, order = waiting.pop()
        node = nodes[index]
        varies = columns[features, order[:, 0]] < columns[features, order[:, -1]]
        if not (node.ham and node.spam and varies.any()):
            continue
        features, order = features[varies], order[varies]
        values = columns[features[:, np.newaxis], order]
        best, size = _least_entropy(values, is_spam[order], n_log_n)
        threshold = _between(values[best, size - 1], values[best, size])
        nodes[index] = node._replace(
            feature=int(features[best]), threshold=threshold, left=len(nodes)
        )
        goes_left[order[best]] = values[best] <= threshold
        on_left = goes_left[order]
        for side in (on_left, ~on_left):
            side_order = order[side].reshape(len(features), -1)
            waiting.append((len(nodes), features, side_order))
            nodes.append(leaf(side_order[0]))
    return nodes


def _least_entropy(values: Floats, is_spam: Bools, n_log_n: Floats) -> tuple[int, int]:
    """Of features sorted along each row: the one to split, and how many values go left."""
    features, last_left = np.nonzero(values[:, :-1] < values[:, 1:])
    running_spam = is_spam.cumsum(axis=1)
    left, left_spam = last_left + 1, running_spam[features, last_left]
    right, right_spam = values.shape[1] - left, running_spam[0, -1] - left_spam
    entropy = n_log_n[left] - n_log_n[left_spam] - n_log_n[left - left_spam]
    entropy += n_log_n[right] - n_log_n[right_spam] - n_log_n[right - right_spam]
    # Rounding must not decide between equal splits, or machines would grow different trees.
    best = np.argmax(entropy <= entropy.min() + 1e-9)
    return int(features[best]), int(left[best])


def _between(low: float, high: float) -> float:
    middle = low / 2 + high / 2
    return float(middle if low <= middle < high else low)  # adjacent floats have no middle


def _prune(nodes: list[Node], X: Floats, is_spam: Bools) -> list[Node]:
    """Reduced-error pruning: from the bottom up, a leaf replaces any subtree that is no better."""
    errors = [0] * len(nodes)
    for row, label in zip(X, is_spam.tolist(), strict=True):
        for index in _walk(nodes, row.tolist()):
            errors[index] += (nodes[index].spam > nodes[index].ham) != label
    cut = list(nodes)
    for index in reversed(range(len(nodes))):
        node = nodes[index]
        if not node.is_leaf:
            below = errors[node.left] + errors[node.left + 1]
            if errors[index] <= below:
                cut[index] = node.as_leaf()
            errors[index] = min(errors[index], below)
    kept = [cut[0]]
    for index, node in enumerate(kept):  # grows as it goes
        if not node.is_leaf:
            kept[index] = node._replace(left=len(kept))
            kept += cut[node.left : node.left + 2]
    return kept
