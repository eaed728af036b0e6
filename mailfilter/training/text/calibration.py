"""Turns held-out margins into probabilities: a logistic curve that allows for wrong labels.

The most probable curve is found on a grid, near the usual one where mail is scarce. That cannot
fail to converge, and takes the same time for any amount of mail.
"""

from typing import NamedTuple

import numpy as np

from mailfilter.models.base import Bools, Floats, sigmoid
from mailfilter.scoring.text.tuning import USUAL_EVEN, USUAL_SLOPE

_EDGES = np.linspace(-2.5, 2.5, 101)
_SLOPES = USUAL_SLOPE * np.geomspace(1 / 4, 4, 25)
_EVENS = USUAL_EVEN + np.linspace(-1, 1, 51)
_WRONG_LABELS = np.array([0.0005, 0.002, 0.008, 0.03, 0.1])
_SLOPE_DOUBT, _EVEN_DOUBT = 0.4, 0.2  # standard deviations: of the logarithm, and in margins


class Calibration(NamedTuple):
    slope: float = USUAL_SLOPE
    even: float = USUAL_EVEN
    wrong_labels: float = float(_WRONG_LABELS[1])

    def really_ham(self, margins: Floats) -> Floats:
        """For mail that is labelled ham, the probability that the label is right."""
        odds_of_error = self.wrong_labels / (1 - self.wrong_labels)
        return sigmoid(-self.slope * (margins - self.even) - np.log(odds_of_error))


def calibrate(margins: Floats, labels: Bools, weights: Floats) -> Calibration:
    if labels.all() or not labels.any():
        return Calibration()
    margins = np.clip(margins, _EDGES[0], _EDGES[-1])
    ham, spam = (np.histogram(margins, _EDGES, weights=weights * c)[0] for c in (~labels, labels))
    centres = (_EDGES[1:] + _EDGES[:-1]) / 2
    curves = sigmoid(_SLOPES[:, None, None] * (centres - _EVENS[:, None]))
    wrong = _WRONG_LABELS[:, None, None, None]
    labelled_spam = wrong + (1 - 2 * wrong) * curves
    fit = np.log(labelled_spam) @ spam + np.log1p(-labelled_spam) @ ham
    fit -= (np.log(_SLOPES / USUAL_SLOPE)[:, None] / _SLOPE_DOUBT) ** 2 / 2
    fit -= ((_EVENS - USUAL_EVEN) / _EVEN_DOUBT) ** 2 / 2
    noise, slope, even = np.unravel_index(fit.argmax(), fit.shape)
    return Calibration(float(_SLOPES[slope]), float(_EVENS[even]), float(_WRONG_LABELS[noise]))
