"""Why one message got its verdict, as JSON fields and as text for a terminal.

Everything that comes from the message has been through `one_line`, so the only control
characters in the text are our own line ends and colours.
"""

import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from mailfilter.checks.case import Case
from mailfilter.checks.points import OF_MODEL, describe
from mailfilter.errors import one_line
from mailfilter.featurize.message import Message
from mailfilter.history.summary import WORDS, clues_of_models, summary_of_case
from mailfilter.scoring.clues.breakdown import Breakdown
from mailfilter.scoring.clues.opinions import HEADINGS, Opinion, opinions
from mailfilter.verdict import SPAM_SCORE, UNSURE_SCORE, Finding, rounded_down

_WIDTH, _MAX_LINE = 79, 200
_INDENT = " " * 4
_COLOURS = {"spam": "31", "unsure": "33", "ham": "32", "heading": "1"}  # ECMA-48 8.3.117


def as_fields(case: Case) -> dict[str, Any]:
    verdict, breakdown = case.verdict, case.break_down()
    clues = clues_of_models(case)[1]
    return {
        "summary": summary_of_case(case, clues),
        "verdict": verdict.verdict,
        "score": verdict.score,
        "probability": verdict.probability,
        "findings": msgspec.to_builtins(verdict.findings),
        "base": breakdown.base,
        "clues": msgspec.to_builtins(breakdown.clues),
        "rest": breakdown.rest,
        "groups": msgspec.to_builtins(clues.groups),
        "documents": [msgspec.structs.asdict(one) for one in case.message.documents],
        "opinions": msgspec.to_builtins(_opinions(case)),
    }


def as_lines(case: Case, *, colour: bool, with_opinions: bool) -> Iterator[str]:
    verdict, (names, breakdown) = case.verdict, clues_of_models(case)
    yield from (*textwrap.wrap(summary_of_case(case, breakdown), _WIDTH), "")
    yield (
        f"{_verdict(verdict.verdict, colour)}, score {rounded_down(verdict.score)} "
        f"(unsure from {UNSURE_SCORE}, spam from {SPAM_SCORE}; model {case.config.model})"
    )
    yield from ("", _painted("Findings", "heading", colour))
    yield from finding_lines(verdict.findings, colour)
    if breakdown.groups:
        yield from ("", _painted(f"Clues behind {' and '.join(names)}", "heading", colour))
        yield from clue_lines(breakdown, colour)
    if case.message.documents:
        yield from ("", _painted("Read in attached files", "heading", colour))
        yield from _document_lines(case.message)
    if with_opinions and (asked := _opinions(case)):
        yield from ("", _painted("The classic classifiers, each on its own", "heading", colour))
        for opinion in asked:
            said = f"{_verdict(opinion.verdict, colour)}, score {rounded_down(opinion.score)}"
            yield f"  {opinion.model}: {said}; {HEADINGS[opinion.model]}:"
            reasons = "; ".join(opinion.reasons) or "none in this message"
            yield textwrap.indent(textwrap.fill(reasons, _WIDTH - len(_INDENT)), _INDENT)


def finding_lines(findings: Iterable[Finding], colour: bool = False) -> Iterator[str]:
    strongest = sorted(findings, key=lambda finding: -abs(finding.points))
    width = max((len(finding.name) for finding in strongest), default=0)
    for one in strongest:
        about = describe(one.name)
        yield f"{_points(one.points, colour)}  {one.name:<{width}}  {about or one.detail}".rstrip()
        if about and one.detail and not OF_MODEL.fullmatch(one.name):
            yield f"{'':{width + 12}}({one.detail})"


def clue_lines(breakdown: Breakdown, colour: bool = False) -> Iterator[str]:
    for group in breakdown.groups:
        yield f"{_points(group.points, colour)}  {group.heading}"
        yield from (f"{_INDENT * 2}{_points(c.points, colour)}  {c.text}" for c in group.clues)
    if breakdown.base:
        yield f"{breakdown.base:+8.2f}  (starting point)"


def _document_lines(message: Message) -> Iterator[str]:
    for document in message.documents:
        said = document.note or f"{len(document.text):,} characters"
        yield "  " + one_line(f"{document.name}: {said}", _MAX_LINE)
        if document.text.strip():
            yield _INDENT + one_line(document.text, _WIDTH - len(_INDENT))
        hosts = (link.host for link in message.links if link.source == document.name)
        if listed := ", ".join(dict.fromkeys(filter(None, hosts))):
            yield _INDENT + one_line(f"links to {listed}", _MAX_LINE)


def _opinions(case: Case) -> list[Opinion]:
    """After a ruling, such as GTUBE, no classifier was asked, so none has an opinion."""
    return [] if case.is_ruled else opinions(case.models.classics, case.message.text)


def _verdict(verdict: str, colour: bool) -> str:
    return _painted(WORDS.get(verdict, verdict), verdict, colour)


def _points(points: float, colour: bool) -> str:
    text = f"{points:+8.2f}"
    return _painted(text, "spam" if points > 0 else "ham", colour and points != 0)


def _painted(text: str, role: str, colour: bool) -> str:
    return f"\x1b[{_COLOURS[role]}m{text}\x1b[0m" if colour else text
