"""Sets the spam threshold, in margins, where the site's wanted mail would just meet the budget.

That place is estimated from the bulk of the ham, so a few odd or mislabelled messages hardly move
it. It is never so high as to give up much spam. And later mail holds kinds that this ham does not,
so the threshold leaves the usual one, which suits strangers' mail, only slowly.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from mailfilter.models.base import Floats
from mailfilter.scoring.text.tuning import (
    CALM_TAIL,
    CAUTION_FADES_FROM,
    HALF_FALL_AT,
    LOWEST_THRESHOLD,
    MAX_BLIND_RISE,
    MAX_CAUTION,
    OWN_FULL_FROM,
    PER_TENFOLD_BUDGET,
    RISE_PER_COMPLAINT,
    SPAM_SPARED,
    TAIL_SHARES,
)

CONFIDENCE = 0.95

_USUAL_BUDGET = 0.001


class Evidence(NamedTuple):
    """Held-out margins."""

    ham: Floats  # imported, and so a fair sample
    weights: Floats  # how much each of those counts
    complaints: Floats  # ham that someone corrected
    spam: Floats
    all_ham: int


def choose_threshold(evidence: Evidence, usual: float, budget: float) -> float:
    ham, weights, complaints, spam, all_ham = evidence
    usual -= PER_TENFOLD_BUDGET * math.log10(budget / _USUAL_BUDGET)
    tail = _tail(ham, weights, budget) if len(ham) >= OWN_FULL_FROM else 0.0
    wanted, affordable = usual, usual + MAX_BLIND_RISE
    if len(spam) >= OWN_FULL_FROM:
        affordable = max(float(np.quantile(spam, SPAM_SPARED)), usual)
        wanted += MAX_CAUTION * min(CAUTION_FADES_FROM / max(len(ham), 1), 1) ** 2
        wanted -= max(CALM_TAIL - tail, 0) * len(ham) / (len(ham) + HALF_FALL_AT)
    too_many = max(int((complaints > usual).sum()) - budget * all_ham, 0)
    wanted = max(wanted, tail) + RISE_PER_COMPLAINT * too_many
    return max(min(wanted, affordable), LOWEST_THRESHOLD)


def _tail(ham: Floats, weights: Floats, budget: float) -> float:
    """The margin that only `budget` of the ham passes, if its tail falls off exponentially."""
    wide, narrow = TAIL_SHARES
    low, high = np.quantile(ham, [1 - wide, 1 - narrow], weights=weights, method="inverted_cdf")
    return float(high + (high - low) * math.log(narrow / budget) / math.log(wide / narrow))


def is_verified(false_positives: int, ham: int, budget: float) -> bool:
    return ham > 0 and bool(bdtr(false_positives, ham, budget) <= 1 - CONFIDENCE)


def ham_needed(budget: float) -> int:
    """The fewest held-out ham that can verify the budget."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-budget))
