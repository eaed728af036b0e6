"""Fits the Naive Bayes part of the text model, from how often each class holds each feature."""

import numpy as np

from mailfilter.featurize.tokens.groups import GROUP_SHARES, PORTABLE_GROUPS
from mailfilter.featurize.tokens.hashing import group_mask
from mailfilter.models.linear import Weights, log_ratios
from mailfilter.scoring.text.tuning import BAYES_REACH, POINTS_PER_MARGIN, TELLING_RATIO
from mailfilter.scoring.text.weighing import RATIO_STEPS, Bayes, Ratios

PORTABLE = group_mask(*PORTABLE_GROUPS)
_MOST_STEPS = np.iinfo(np.int8).max


def telling_ratios(spam_rates: Weights, ham_rates: Weights, seen: Weights) -> Ratios:
    """Most features say little, and would only thin out those that tell: they get 0."""
    held = np.flatnonzero(seen)
    found = log_ratios(spam_rates[held], ham_rates[held], seen[held])
    found[np.abs(found) < TELLING_RATIO] = 0
    ratios = np.zeros(len(seen), np.int8)
    ratios[held] = np.rint(found * RATIO_STEPS).clip(-_MOST_STEPS, _MOST_STEPS)
    return ratios


def bayes_of(ratios: Ratios, header_share: float = 0.0) -> Bayes:
    """`header_share` says how far the groups that are not portable count."""
    shares = np.array(GROUP_SHARES) * np.where(PORTABLE, 1, header_share)
    return Bayes(ratios, tuple((POINTS_PER_MARGIN * BAYES_REACH * shares / shares.sum()).tolist()))
