"""The threshold: the lowest margin at which all the wanted mail that was left out holds the budget.

That is the site's own, and strangers' mail. So training makes the filter no harsher on kinds of
mail that the site has not seen.
"""

import numpy as np
from numpy.typing import NDArray

from mailfilter.models.base import Floats
from mailfilter.scoring.tuning import MAX_VOTE_POINTS, POINTS_PER_MARGIN


def choose_threshold(probes: NDArray[np.void], shifts: Floats, own: Floats, budget: float) -> float:
    """`shifts` is what the site added to each probe's margin; `own` are its wanted mail's."""
    before, strangers = probes["margin"].astype(float), probes["is_stranger"]
    allowed, after = round(budget * strangers.sum()), before + shifts
    # The other probes are harder. Of those, no more may be flagged than by the starter.
    usual = int((before > _passed_by(before[strangers], allowed)).sum())
    lowest = max(
        _passed_by(after[strangers], allowed),
        _passed_by(after, usual),
        _passed_by(own, round(budget * len(own)) + 1),  # one odd message decides nothing
    )
    return lowest + MAX_VOTE_POINTS / POINTS_PER_MARGIN + 1e-3


def _passed_by(margins: Floats, count: int) -> float:
    """The lowest margin that only `count` of them exceed."""
    return float(np.sort(margins)[-1 - count]) if count < len(margins) else -np.inf
