"""Turns a message's features into points: a weighted sum, Naive Bayes, and the worst passage.

Naive Bayes asks of each group what share of its telling features lean to spam, less the share
that lean to ham. So it is high only where nothing speaks for the message, and no group can shout
down the others. A long text counts for no less than its worst passage, within limits, and the less
so the less the rest leans to spam. So padding seldom saves a message.
"""

from collections.abc import Iterable

import msgspec
import numpy as np
from numpy.typing import NDArray

from mailfilter.featurize.tokens.groups import GROUP_SHARES, GROUPS
from mailfilter.featurize.tokens.hashing import Features, passages
from mailfilter.models.base import Floats
from mailfilter.scoring.text.tuning import (
    BAYES_DOUBT,
    MAX_PASSAGE,
    PASSAGE_HANDICAP,
    PASSAGE_WEIGHT,
    PER_MISSING_SUPPORT,
    POINTS_PER_MARGIN,
)

Ratios = NDArray[np.int8]
Keys = NDArray[np.integer]
RATIO_STEPS = 12  # for each unit of a log-ratio

_DOUBT = BAYES_DOUBT * RATIO_STEPS
_NO_REACHES = (0.0,) * len(GROUPS)
_BODY, _WORDS = GROUPS.index("body"), GROUPS.index("words")


class Bayes(msgspec.Struct, frozen=True):
    ratios: Ratios
    reaches: tuple[float, ...]  # for each group, the most points that it gives or takes


class Weighing(msgspec.Struct, frozen=True):
    """All in points."""

    weights: NDArray[np.floating]
    bias: float = 0.0
    bayes: Bayes | None = None
    support: float | None = None  # that a passage needs from the rest; None: passages are not read

    def total(self, features: Features) -> float:
        rest, text = self.rest_and_text(features)
        if not features.long_text or self.support is None:
            return rest + text
        missing = max(self.support - rest, 0.0) * PER_MISSING_SUPPORT
        most = MAX_PASSAGE * POINTS_PER_MARGIN
        if text >= most - missing:  # true of most mail, whose passages then need not be read
            return rest + text
        worst = float(self.passage_points(features).max()) - PASSAGE_HANDICAP * POINTS_PER_MARGIN
        return rest + max(text, min(worst, most) - missing)

    def margins(self, rows: Iterable[Features]) -> Floats:
        return np.array([self.total(row) for row in rows], np.float64) / POINTS_PER_MARGIN

    def rest_and_text(self, features: Features) -> tuple[float, float]:
        """The points of all but the wording, with the bias, and those of the wording."""
        points = [
            weight * scale + lean * step
            for weight, scale, lean, step in zip(*self._by_group(features), strict=True)
        ]
        text = points[_BODY] + points[_WORDS]
        return self.bias + sum(points) - text, text

    def points_of(self, features: Features, groups: Keys, buckets: Keys) -> Floats:
        """What each of these features of the message gives."""
        _, scales, _, steps = self._by_group(features)
        points: Floats = self.weights.take(buckets) * np.take(scales, groups)
        if self.bayes:
            points += self.bayes.ratios.take(buckets) * np.take(steps, groups)
        return points

    def passage_points(self, features: Features) -> Floats:
        """What each passage of a long text would give as the whole wording."""
        buckets, held = passages(features)
        scales = np.sqrt(GROUP_SHARES[_BODY] / held.sum(axis=1))
        points: Floats = np.vecdot(self.weights.take(buckets), held) * scales
        if self.bayes:
            ratios = self.bayes.ratios.take(buckets) * held
            lean = ratios.sum(axis=1) / (np.abs(ratios).sum(axis=1) + _DOUBT)
            points += self.bayes.reaches[_BODY] * lean
        return PASSAGE_WEIGHT * points

    def _by_group(self, features: Features) -> tuple[list[float], ...]:
        """For each group: its sum of weights, their scale, its sum of ratios, and theirs."""
        buckets, sizes = features.buckets.astype(np.intp), features.sizes
        terms = np.zeros((3, len(buckets) + 1), np.float32)  # the last group may be empty
        terms[0, :-1] = self.weights.take(buckets)
        if self.bayes:
            terms[1, :-1] = self.bayes.ratios.take(buckets)
            np.abs(terms[1], out=terms[2])
        sums = np.add.reduceat(terms, sizes.cumsum() - sizes, axis=1)
        sums *= sizes > 0
        weights, leans, masses = sums.tolist()
        reaches = self.bayes.reaches if self.bayes else _NO_REACHES
        steps = [reach / (mass + _DOUBT) for reach, mass in zip(reaches, masses, strict=True)]
        return weights, features.scales.tolist(), leans, steps
