"""Picks the clues that a person is shown, of all that add up to a score.

Clue texts come from the message: they are printable, short, and otherwise not to be trusted.
"""

import collections
import unicodedata
from collections.abc import Mapping

import msgspec

from mailfilter.errors import one_line
from mailfilter.scoring.clues.names import UNLISTED, heading_of
from mailfilter.verdict import Clue, Verdict

SHOWN_CLUES = 10
_HEADER_CLUES = 4
_VISIBLE_IN_HEADER = 0.05  # it shows one decimal
_NEGLIGIBLE = 0.005
_MAX_TEXT = 70
_WEAKER_SIDE_SHARE = 0.2

Parts = tuple[float, dict[str, float]]  # a starting point, and each clue's points


class Group(msgspec.Struct, frozen=True):
    """All the clues under one heading: their sum, and those of them that are listed."""

    heading: str
    points: float
    clues: tuple[Clue, ...]


class Breakdown(msgspec.Struct, frozen=True):
    """base + clues + rest = score. `rest` stands for the `others`, which are not listed.

    The `groups` hold every clue, the most spam-like group first.
    """

    base: float
    clues: tuple[Clue, ...]
    rest: float
    others: int
    groups: tuple[Group, ...]


def header_clues(verdict: Verdict, base: float, points: Mapping[str, float]) -> tuple[Clue, ...]:
    """The few that go into X-Spam-Report, those behind the verdict first."""
    clues = summarise(verdict.score, base, points, _HEADER_CLUES).clues
    visible = tuple(clue for clue in clues if abs(clue.points) >= _VISIBLE_IN_HEADER)
    return visible[::-1] if verdict.verdict == "ham" else visible


def summarise(
    score: float, base: float, points: Mapping[str, float], count: int = SHOWN_CLUES
) -> Breakdown:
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
    totals: dict[str, float] = collections.defaultdict(float)
    for text, value in points.items():
        totals[heading_of(text)] += value
    groups = [
        Group(heading, total, tuple(clue for clue in clues if heading_of(clue.text) == heading))
        for heading, total in sorted(totals.items(), key=lambda item: -item[1])
    ]
    shown = tuple(group for group in groups if group.clues or abs(group.points) >= _NEGLIGIBLE)
    return Breakdown(base, clues, rest, sum(map(bool, points.values())) - len(clues), shown)


def _shows(text: str) -> bool:
    """Not if it is only spaces, marks and controls, in quotes or not. Blank braille pads mail."""
    inner = text.removeprefix('"').removesuffix('"')
    return any(unicodedata.category(c)[0] not in "CMZ" and c != "\u2800" for c in inner)
