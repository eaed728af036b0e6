"""The classic classifiers' vote on the start of one text, several times faster than in general.

A fresh install asks for it on every message. It differs from `Classics.log_odds` only where
rounding orders two equally near neighbours the other way.
"""

import math

import numpy as np

from mailfilter.featurize.spambase import FEATURE_NAMES, spambase_features
from mailfilter.featurize.words import words
from mailfilter.models.knn import EXTRA_VOTES
from mailfilter.scoring.classics.ensemble import Classics

VOTED_CHARACTERS = 2_000


class QuickVote:
    def __init__(self, classics: Classics) -> None:
        self._classics = classics
        # Seen from the empty text, a query is mostly zeros, and only the rest need multiplying.
        self._empty = classics.transform.transform(np.zeros((1, len(FEATURE_NAMES))))[0]
        points, empty = classics.knn.points_, self._empty
        # Without temporary tables, whose memory would cost each `filter` run several ms.
        self._columns = np.empty(points.shape[::-1], np.float32)
        np.subtract(points, empty, out=self._columns.T)
        squares = np.einsum("ij,ij->i", points, points) - 2 * (points @ empty) + empty @ empty
        self._half_squares = (squares / 2).astype(np.float32)
        self._neighbours = min(classics.knn.n_neighbors, len(points))
        self._logistic, self._bayes = classics.logistic.weights(), classics.bayes.weights()

    def log_odds(self, text: str) -> float:
        classics, text = self._classics, text[:VOTED_CHARACTERS]
        its_words = words(text)
        features = spambase_features(text, its_words)
        transformed = classics.transform.transform(features[np.newaxis])[0]
        used = features.nonzero()[0]
        query = (transformed - self._empty)[used].astype(np.float32)
        ranks = self._half_squares - query @ self._columns[used]
        for_spam = 0
        for _ in range(self._neighbours):  # for so few, quicker than `argpartition`
            nearest = ranks.argmin()
            for_spam += classics.knn.is_spam_.item(nearest)
            ranks[nearest] = np.inf
        stems = classics.vocabulary.columns(text, its_words)
        others = (
            self._logistic[0] + self._logistic[1:] @ transformed,
            classics.pruned_tree.leaf_of(features.tolist()).log_odds,
            self._bayes[0] + self._bayes[1:].take(stems).sum(),
        )
        spam = (for_spam + EXTRA_VOTES) / (self._neighbours + 2 * EXTRA_VOTES)
        spam += sum(0.5 + 0.5 * math.tanh(log_odds / 2) for log_odds in others)
        return math.log(spam / (1 + len(others) - spam))
