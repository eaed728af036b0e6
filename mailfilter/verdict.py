"""What the filter concluded about one message."""

import math
from typing import Literal

import msgspec

SPAM_SCORE = 5.0
UNSURE_SCORE = 3.0

Label = Literal["ham", "unsure", "spam"]


class Clue(msgspec.Struct, frozen=True):
    """A readable piece of a message and the points that it added to the score."""

    text: str
    points: float


class Finding(msgspec.Struct, frozen=True):
    """Something that a check found, and the points that it adds to the score."""

    name: str
    points: float
    detail: str = ""
    sign: str = ""  # which of the ways in which this finding can arise, if it has several


class Verdict(msgspec.Struct, frozen=True):
    """`score` is the sum of the `findings`, which `tests` name. Spam starts at 5."""

    score: float
    probability: float
    tests: tuple[str, ...] = ()
    clues: tuple[Clue, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def is_spam(self) -> bool:
        return self.score >= SPAM_SCORE

    @property
    def verdict(self) -> Label:
        if self.is_spam:
            return "spam"
        return "unsure" if self.score >= UNSURE_SCORE else "ham"


class Unscanned(msgspec.Struct, frozen=True):
    """Scoring failed. The message is delivered all the same; `cause` is for the log."""

    cause: str


Outcome = Verdict | Unscanned


def rounded_down(score: float) -> str:
    """One decimal, so that a message below the threshold never shows as 5.0."""
    tenths = math.floor(score * 10)
    if tenths / 10 > score:  # the product itself was rounded up
        tenths -= 1
    return f"{tenths / 10:.1f}"
