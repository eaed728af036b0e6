"""Replays stream06 day by day beside bogofilter: 500 messages, some corrections, then `train`.

Each filter is told only of its own errors: every false positive, and all, a third or none of the
misses. Ours has the config that `init` writes, and bogofilter registers its sure verdicts, as its
-u does. The first day is not counted, nor is wanted mail that carries a program.
"""

import random
import tempfile
from pathlib import Path

from benchmarks.accuracy import (
    DAY,
    MEASURES,
    Scored,
    bogofilter,
    carries_program,
    figures,
    scored_of,
)
from benchmarks.corpora import Labelled, messages, parser_for, print_table, unpack
from benchmarks.site_days import Site
from mailfilter.verdict import Verdict

MODES = {"all": 1.0, "third": 1 / 3, "none": 0.0}
_BOGOFILTER_HAM = 0.45  # its default ham_cutoff


def corrected(day: Labelled, scored: Scored, share: float) -> Labelled:
    return [
        (path, is_spam)
        for (path, is_spam), (_, flagged) in zip(day, scored, strict=True)
        if flagged != is_spam and (flagged or random.Random(path.name).random() < share)
    ]


def ours(days: list[Labelled], share: float, site: Site) -> list[Verdict]:
    found = []
    for day in days:
        cases = [site.receive(path.read_bytes()) for path, _ in day]
        found += [case.verdict for case in cases]
        if day is not days[-1]:
            site.observe(cases)
            errors = corrected(day, scored_of(found[-len(day) :]), share)
            site.correct((path.read_bytes(), is_spam) for path, is_spam in errors)
            site.night()
    return found[DAY:]


def theirs(days: list[Labelled], share: float, folder: Path) -> Scored:
    """It cannot score with an empty list of words, so it gets the whole first day's labels."""
    scored, lessons = [], days[0]
    for day in days[1:]:
        today = bogofilter(folder, lessons, day)
        sure = {
            path: flagged
            for (path, _), (score, flagged) in zip(day, today, strict=True)
            if flagged or score < _BOGOFILTER_HAM
        }
        scored, lessons = scored + today, list((sure | dict(corrected(day, today, share))).items())
    return scored


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument(
        "--misses", choices=MODES, nargs="+", default=MODES, help="how many are corrected"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        mail = messages(unpack(arguments.corpora, "stream06", scratch), "")
        days, counted = (
            [mail[start : start + DAY] for start in range(0, len(mail), DAY)],
            mail[DAY:],
        )

        def row(mode: str) -> list[object]:
            site = Site(scratch / f"ours {mode}")
            found = ours(days, MODES[mode], site)
            kept = [n for n, one in enumerate(found) if counted[n][1] or not carries_program(one)]
            first, second = (
                figures([counted[n] for n in kept], [side[n] for n in kept])
                for side in (scored_of(found), theirs(days, MODES[mode], scratch / mode))
            )
            return [mode, *first, site.refusals, *second]

        header = ("Misses corrected", *MEASURES, "Nights refused", "bogofilter", "", "")
        print_table("stream06, days 2 to 12", header, map(row, arguments.misses))


if __name__ == "__main__":
    main()
