"""Picks the clues that a person is shown, of all that add up to a score.

Clue texts come from the message: they are printable, short, and otherwise not to be trusted.
"""

import unicodedata
from collections.abc import Mapping

import msgspec

from mailfilter.errors import one_line
from mailfilter.verdict import Clue, Verdict

# Having a field that nearly all mail has carries weight, but tells a reader nothing.
UNLISTED = "the usual fields"

SHOWN_CLUES = 10
_HEADER_CLUES = 4
_VISIBLE_IN_HEADER = 0.05  # it shows one decimal
_NEGLIGIBLE = 0.005
_MAX_TEXT = 70
_WEAKER_SIDE_SHARE = 0.2

Parts = tuple[float, dict[str, float]]  # a starting point, and each clue's points


class Breakdown(msgspec.Struct, frozen=True):
    """base + clues + rest = score. `rest` stands for the `others`, which are not listed."""

    base: float
    clues: tuple[Clue, ...]
    rest: float
    others: int


def header_clues(verdict: Verdict, base: float, points: Mapping[str, float]) -> tuple[Clue, ...]:
    """The few that go into X-Spam-Report, those behind the verdict first."""
    clues = summarise(verdict.score, base, points, _HEADER_CLUES).clues
    visible = tuple(clue for clue in clues if abs(clue.points) >= _VISIBLE_IN_HEADER)
    return visible[::-1] if verdict.verdict == "ham" else visible


def summarise(score: float, base: float, points: Mapping[str, float], count: int) -> Breakdown:
    """Lists the strongest clues, from most spam-like to least. The weaker side gets a say too."""
    ranked = sorted(points.items(), key=lambda item: (-abs(item[1]), item[0]))
    ranked = [(text, value) for text, value in ranked if abs(value) >= _NEGLIGIBLE]
    ranked = [item for item in ranked if item[0] != UNLISTED and _shows(item[0])]
    reserved = int(_WEAKER_SIDE_SHARE * count)
    for_spam = [item for item in ranked if item[1] > 0][:reserved]
    against = [item for item in ranked if item[1] < 0][:reserved]
    chosen = list(dict(for_spam + against + ranked[:count]).items())[:count]
    chosen.sort(key=lambda item: -item[1])
    clues = tuple(Clue(one_line(text, _MAX_TEXT), value) for text, value in chosen)
    rest = score - base - sum(clue.points for clue in clues)
    return Breakdown(base, clues, rest, sum(map(bool, points.values())) - len(clues))


def _shows(text: str) -> bool:
    """Not if it is only spaces, marks and controls, in quotes or not. Blank braille pads mail."""
    inner = text.removeprefix('"').removesuffix('"')
    return any(unicodedata.category(c)[0] not in "CMZ" and c != "\u2800" for c in inner)
