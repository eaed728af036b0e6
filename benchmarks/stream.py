"""Replays a stream day by day beside bogofilter: 500 messages, their labels, then `train`.

The first day is not counted. With every label, both filters import the day's mail each night.
In the other modes each is told only of its own errors: every false positive, and all or a third
of the misses. Ours then has `learning.automatic` on, and bogofilter registers its sure verdicts,
as its -u does.
"""

import random
import tempfile
from pathlib import Path

from msgspec.structs import replace

from benchmarks.accuracy import MEASURES, Scored, bogofilter, figures, train_on
from benchmarks.corpora import Labelled, messages, parser_for, print_table, unpack
from benchmarks.left_out import train
from mailfilter.config.learning import LearningSettings
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.ledger.intake import entry_of
from mailfilter.training import automatic
from mailfilter.training.labels import teach

DAY = 500
MODES = {"every label": None, "all errors corrected": 1.0, "a third of misses corrected": 1 / 3}
_BOGOFILTER_HAM = 0.45  # its default ham_cutoff
_FIRST_DAY, _SECONDS = 1_800_000_000, 86_400


def corrected(day: Labelled, scored: Scored, share: float) -> Labelled:
    return [
        (path, is_spam)
        for (path, is_spam), (_, flagged) in zip(day, scored, strict=True)
        if flagged != is_spam and (flagged or random.Random(path.name).random() < share)
    ]


def ours(days: list[Labelled], share: float | None, state: Path) -> tuple[Scored, int]:
    """Also counts the nights on which `train` refused the new model."""
    config = Config(state=str(state), learning=LearningSettings(automatic=share is not None))
    engine, scored, refused = Engine(config), [], 0
    for number, day in enumerate(days):
        cases = [engine.assess(path.read_bytes()) for path, _ in day]
        scored += [(case.score, case.verdict.is_spam) for case in cases]
        if day is days[-1]:
            break
        if share is None:
            refused += not train_on(state, day)
            continue
        now = _FIRST_DAY + number * _SECONDS
        lessons = (automatic.lesson_of(case, now + n) for n, case in enumerate(cases))
        automatic.learn(config, [lesson for lesson in lessons if lesson])
        entries = [
            entry_of(path.name, path.read_bytes(), is_spam, engine.examine)
            for path, is_spam in corrected(day, scored[-len(day) :], share)
        ]
        teach(config, (replace(entry, arrived=now) for entry in entries))
        refused += not train(state)
    return scored[len(days[0]) :], refused


def theirs(days: list[Labelled], share: float | None, folder: Path) -> Scored:
    """It cannot score with an empty list of words, so it gets the whole first day's labels."""
    scored, lessons = [], days[0]
    for day in days[1:]:
        today = bogofilter(folder, lessons, day)
        scored, lessons = scored + today, day
        if share is not None:
            sure = {
                path: flagged
                for (path, _), (score, flagged) in zip(day, today, strict=True)
                if flagged or score < _BOGOFILTER_HAM
            }
            lessons = list((sure | dict(corrected(day, today, share))).items())
    return scored


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--mode", choices=MODES, action="append", help="only this; repeats")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        mail = messages(unpack(arguments.corpora, "stream06", scratch), "")
        days = [mail[start : start + DAY] for start in range(0, len(mail), DAY)]

        def row(mode: str) -> list[object]:
            scored, refused = ours(days, MODES[mode], scratch / f"ours {mode}")
            other = theirs(days, MODES[mode], scratch / f"bogofilter {mode}")
            return [mode, *figures(mail[DAY:], scored), refused, *figures(mail[DAY:], other)]

        header = ("Mode", *MEASURES, "Refused", "bogofilter", "", "")
        print_table("stream06, days 2 to 12", header, map(row, arguments.mode or MODES))


if __name__ == "__main__":
    main()
