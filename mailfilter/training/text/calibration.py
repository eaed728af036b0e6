"""Turns margins into probabilities: the logistic curve that fits held-out mail best.

A grid cannot fail to converge, and takes the same time for any amount of mail.
"""

from typing import NamedTuple

import numpy as np

from mailfilter.models.base import Bools, Floats, sigmoid
from mailfilter.scoring.tuning import STARTER_EVIDENCE

_EDGES = np.linspace(-2.5, 2.5, 101)
_CENTRES = (_EDGES[1:] + _EDGES[:-1]) / 2
_SLOPES, _EVENS = np.geomspace(1, 16, 41), np.linspace(-1, 1.5, 126)
_WRONG_LABELS = 0.002  # so that one misfiled message does not flatten the curve


class Curve(NamedTuple):
    slope: float  # log-odds of spam for each margin
    even: float  # the margin at which spam is as likely as not


def calibrate(
    margins: Floats, is_spam: Bools, weights: Floats | None = None, usual: Curve | None = None
) -> Curve:
    """With little mail, it stays near the `usual` curve."""
    if usual and (is_spam.all() or not is_spam.any()):
        return usual
    margins = np.clip(margins, _EDGES[0], _EDGES[-1])
    weights = np.ones(len(margins)) if weights is None else weights
    ham, spam = (np.histogram(margins, _EDGES, weights=weights * c)[0] for c in (~is_spam, is_spam))
    if usual:
        shares, near = sigmoid(usual.slope * (_CENTRES - usual.even)), abs(_CENTRES) < 1
        spread = STARTER_EVIDENCE * near / near.sum()
        ham, spam = ham + spread * (1 - shares), spam + spread * shares
    curves = sigmoid(_SLOPES[:, None, None] * (_CENTRES - _EVENS[:, None]))
    labelled_spam = _WRONG_LABELS + (1 - 2 * _WRONG_LABELS) * curves
    fit = np.log(labelled_spam) @ spam + np.log1p(-labelled_spam) @ ham
    slope, even = np.unravel_index(fit.argmax(), fit.shape)
    return Curve(float(_SLOPES[slope]), float(_EVENS[even]))
