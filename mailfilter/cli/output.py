"""What several commands print: tables, JSON, findings and clues, and progress on stderr."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

import msgspec

from mailfilter.checks.points import OF_MODEL, describe
from mailfilter.scoring.clues.breakdown import Breakdown
from mailfilter.verdict import Finding

T = TypeVar("T")

_LOGGED_EVERY = 5_000
_COLOURS = {"spam": "31", "unsure": "33", "ham": "32", "heading": "1"}  # ECMA-48 8.3.117


def print_json(value: object) -> None:
    """On one line, in ASCII."""
    print(json.dumps(msgspec.to_builtins(value)))


def aligned(rows: list[list[str]]) -> list[str]:
    """The first column to the left, and the others to the right."""
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, cells, others)]) for name, *cells in rows]


def painted(text: str, role: str) -> str:
    """In colour, on a terminal that wants it."""
    is_wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\x1b[{_COLOURS[role]}m{text}\x1b[0m" if is_wanted and sys.stdout.isatty() else text


def print_heading(text: str) -> None:
    print(f"\n{painted(text, 'heading')}")


def print_findings(findings: Iterable[Finding]) -> None:
    if strongest := sorted(findings, key=lambda finding: -abs(finding.points)):
        print_heading("Findings")
    width = max((len(finding.name) for finding in strongest), default=0)
    for one in strongest:
        about = describe(one.name)
        print(f"{_points(one.points)}  {one.name:<{width}}  {about or one.detail}".rstrip())
        if about and one.detail and not OF_MODEL.fullmatch(one.name):
            print(f"{'':{width + 12}}({one.detail})")


def print_clues(heading: str, breakdown: Breakdown) -> None:
    print_heading(heading)
    for group in breakdown.groups:
        print(f"{_points(group.points)}  {group.heading}")
        for clue in group.clues:
            print(f"{'':8}{_points(clue.points)}  {clue.text}")
    if breakdown.base:
        print(f"{breakdown.base:+8.2f}  (starting point)")


def _points(points: float) -> str:
    text = f"{points:+8.2f}"
    return painted(text, "spam" if points > 0 else "ham") if points else text


def stage(name: str) -> None:
    print(f"{name} ...", file=sys.stderr, flush=True)


def counted(items: Iterable[T], name: str) -> Iterator[T]:
    """Shows a live counter on a terminal, and a line now and then in a log."""
    if sys.stderr.isatty():
        from tqdm import tqdm  # slow to import, and a nightly job has no terminal

        tqdm.monitor_interval = 0  # its thread would be running when workers fork
        yield from tqdm(items, name, unit=" messages", leave=False)
        return
    stage(name)
    for number, item in enumerate(items, 1):
        if number % _LOGGED_EVERY == 0:
            stage(f"{name}: {number:,} messages")
        yield item
