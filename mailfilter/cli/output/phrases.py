"""Wording that several commands print."""

from mailfilter.models.metrics import clopper_pearson
from mailfilter.scoring.text.model import Validation


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def expectation(validation: Validation) -> list[str]:
    from mailfilter.training.text.threshold import ham_needed

    budget = f"{100 * validation.budget:g}%"
    if validation.verified:
        state = "budget verified, with 95% confidence"
    elif (
        validation.ham
        and clopper_pearson(validation.false_positives, validation.ham)[0] > validation.budget
    ):
        state = "budget exceeded; check any mail that looks misfiled"
    elif validation.ham < (needed := ham_needed(validation.budget)):
        state = f"budget not yet verified; that takes {needed:,} held-out ham"
    else:
        state = "budget not yet verified; check any mail that looks misfiled"
    return [
        "Expect, from your latest mail, held out (95% intervals):",
        f"  wanted mail flagged: {_rate(validation.false_positives, validation.ham)}",
        f"  spam missed:         {_rate(validation.missed, validation.spam)}",
        f"False positives up to {budget}: {state}.",
    ]


def _rate(count: int, total: int) -> str:
    if not total:
        return "unknown; none could be held out"
    low, high = clopper_pearson(count, total)
    return f"{count / total:.2%} ({count:,} of {total:,}; {low:.2%} to {high:.2%})"
