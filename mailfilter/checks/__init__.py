"""One file for each family of findings, and the order in which they run."""

from mailfilter.checks import (
    acquaintance,
    authentication,
    backscatter,
    combinations,
    content,
    corrections,
    impersonation,
    lures,
    models,
    seal,
    senders,
)
from mailfilter.checks.case import Check

# The first of these to find something decides alone.
RULINGS: tuple[Check, ...] = (seal.check, content.gtube, senders.check)

# What can be said of a message without a model. The ledger keeps these findings.
FACTS: tuple[Check, ...] = (
    authentication.check,
    impersonation.check,
    seal.imitation,
    backscatter.check,
    authentication.dns_lists,
    acquaintance.check,  # after the checks whose findings cancel it
    lures.check,  # which leaves alone the senders whom those checks know
    content.reading,
    content.rules,
    combinations.of_signs,
)

MODELS: tuple[Check, ...] = (models.text, models.vote)
# Last, since a learned message is held on its side of the threshold whatever else was found.
CORRECTIONS: tuple[Check, ...] = (
    corrections.resemblance,
    combinations.of_discounts,
    corrections.learned,
)


def checks_of(model: str) -> tuple[Check, ...]:
    if model == "auto":
        return (*MODELS, *FACTS, *CORRECTIONS)
    return (models.text, *CORRECTIONS) if model == "text" else (models.classic,)
