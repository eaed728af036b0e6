"""The threshold: the lowest margin at which all the wanted mail that was left out holds the budget.

That is the site's own, and strangers' mail. So training makes the filter no harsher on kinds of
mail that the site has not seen.
"""

import numpy as np
from numpy.typing import NDArray

from mailfilter.models.base import Floats
from mailfilter.scoring.tuning import HARD_MAIL_BUDGETS, MAX_VOTE_POINTS, POINTS_PER_MARGIN


def choose_threshold(probes: NDArray[np.void], shifts: Floats, own: Floats, budget: float) -> float:
    """`shifts` is what the site added to each probe's margin; `own` are its wanted mail's."""
    margins, strangers = probes["margin"] + shifts, probes["is_stranger"]
    # The other probes are receipts, notices and another filter's mistakes, with whole headers.
    hard = margins[~strangers]
    lowest = max(
        _passed_by(margins[strangers], round(budget * strangers.sum())),
        _passed_by(hard, round(min(HARD_MAIL_BUDGETS * budget, 0.5) * len(hard))),
        _passed_by(own, round(budget * len(own)) + 1),  # one odd message decides nothing
    )
    return lowest + MAX_VOTE_POINTS / POINTS_PER_MARGIN + 1e-3


def _passed_by(margins: Floats, count: int) -> float:
    """The lowest margin that only `count` of them exceed."""
    return float(np.sort(margins)[-1 - count]) if count < len(margins) else -np.inf
