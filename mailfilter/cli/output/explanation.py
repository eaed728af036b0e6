"""Why one message got its verdict, as JSON fields and as text for a terminal.

Everything that comes from the message has been through `one_line`, so the only control
characters in the text are our own line ends and colours.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from mailfilter.checks.case import Case
from mailfilter.evaluate.opinions import HEADINGS, Opinion, opinions
from mailfilter.scoring.clues.breakdown import SHOWN_CLUES, Breakdown, summarise
from mailfilter.verdict import SPAM_SCORE, UNSURE_SCORE, Finding, rounded_down

_WIDTH = 79
_INDENT = " " * 4
_COLOURS = {"spam": "31", "unsure": "33", "ham": "32", "heading": "1"}  # ECMA-48 8.3.117


def as_fields(case: Case) -> dict[str, Any]:
    verdict, breakdown = case.verdict, case.break_down()
    return {
        "verdict": verdict.verdict,
        "score": verdict.score,
        "probability": verdict.probability,
        "findings": msgspec.to_builtins(verdict.findings),
        "base": breakdown.base,
        "clues": msgspec.to_builtins(breakdown.clues),
        "rest": breakdown.rest,
        "opinions": msgspec.to_builtins(_opinions(case)),
    }


def as_lines(case: Case, *, colour: bool, with_opinions: bool) -> Iterator[str]:
    verdict = case.verdict
    label = _painted(verdict.verdict, verdict.verdict, colour)
    yield (
        f"{label}, score {rounded_down(verdict.score)} "
        f"(unsure from {UNSURE_SCORE}, spam from {SPAM_SCORE}; model {case.config.model})"
    )
    if "LEARNED" in verdict.tests:
        yield f"This very message was learned as {verdict.verdict}."
    yield from ("", _painted("Findings", "heading", colour))
    yield from finding_lines(verdict.findings, colour)
    names, breakdown = _clues_of_models(case)
    if breakdown.clues:
        yield from ("", _painted(f"Clues behind {' and '.join(names)}", "heading", colour))
        yield from clue_lines(breakdown, colour)
    if with_opinions and (asked := _opinions(case)):
        yield from ("", _painted("The classic classifiers, each on its own", "heading", colour))
        for opinion in asked:
            said = _painted(opinion.verdict, opinion.verdict, colour)
            said += f", score {rounded_down(opinion.score)}"
            yield f"  {opinion.model}: {said}; {HEADINGS[opinion.model]}:"
            yield from _filled(opinion.reasons or ["none in this message"])


def finding_lines(findings: Iterable[Finding], colour: bool = False) -> Iterator[str]:
    strongest = sorted(findings, key=lambda finding: -abs(finding.points))
    width = max((len(finding.name) for finding in strongest), default=0)
    for one in strongest:
        yield f"{_points(one.points, colour)}  {one.name:<{width}}  {one.detail}".rstrip()


def clue_lines(breakdown: Breakdown, colour: bool = False) -> Iterator[str]:
    for clue in breakdown.clues:
        yield f"{_points(clue.points, colour)}  {clue.text}"
    if breakdown.others:
        noun = "clue" if breakdown.others == 1 else "clues"
        yield f"{breakdown.rest:+8.2f}  ({breakdown.others:,} other {noun})"
    if breakdown.base:
        yield f"{breakdown.base:+8.2f}  (starting point)"


def _opinions(case: Case) -> list[Opinion]:
    """After a ruling, such as GTUBE, no classifier was asked, so none has an opinion."""
    return [] if case.is_ruled else opinions(case.models.classics, case.message.text)


def _clues_of_models(case: Case) -> tuple[list[str], Breakdown]:
    """Without the findings that are their own only clue, which have been shown already."""
    base, points = case.all_points()
    split = [finding for finding in case.findings if (finding.detail or finding.name) not in points]
    for finding in case.findings:
        points.pop(finding.detail or finding.name, None)
    total = sum(finding.points for finding in split)
    return [finding.name for finding in split], summarise(total, base, points, SHOWN_CLUES)


def _points(points: float, colour: bool) -> str:
    text = f"{points:+8.2f}"
    return _painted(text, "spam" if points > 0 else "ham", colour and points != 0)


def _painted(text: str, role: str, colour: bool) -> str:
    return f"\x1b[{_COLOURS[role]}m{text}\x1b[0m" if colour else text


def _filled(reasons: list[str]) -> Iterator[str]:
    """As many to a line as fit. textwrap would break inside them."""
    line = _INDENT + reasons[0]
    for reason in reasons[1:]:
        if len(f"{line}; {reason};") > _WIDTH:
            yield f"{line};"
            line = _INDENT + reason
        else:
            line += f"; {reason}"
    yield line
