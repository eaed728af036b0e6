"""Replays two weeks at a site of seven users, with `init`'s config and `train` each night.

Each user gets a share of one corpus's mail, and corrects every false positive and two misses in
three. Everyone gets each newsletter: one user junks them all, one junks every third, and the rest
want them. After each night it scores mail that the site never saw. All that runs once for each
starter that left a fold of `strangers` out, and each run scores its own part of the probes.
"""

import collections
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.corpora import Labelled, messages, parser_for, print_table, unpack
from benchmarks.left_out import build_starters, folds_of, in_use
from benchmarks.site_days import Site

USERS = [f"user{number}@small-site.example" for number in range(7)]
DAYS, DAILY = 14, 100
COLUMNS = ("honeypot", "strangers", "own spam", "own wanted", "newsletters")

Probes = dict[str, list[Path]]


def live_a_day(site: Site, mail: Labelled, newsletters: list[Path], chance: random.Random) -> None:
    copies = [(chance.choice(USERS), path, is_spam) for path, is_spam in mail]
    for number, path in enumerate(newsletters):
        dislikers = USERS[: 1 if number % 3 else 2]
        copies += [(user, path, user in dislikers) for user in USERS]
    cases, mistakes = [], collections.defaultdict(list)
    for user, path, is_spam in copies:
        cases.append(site.receive(raw := path.read_bytes(), user))
        if cases[-1].verdict.is_spam != is_spam and (not is_spam or chance.random() < 2 / 3):
            mistakes[user].append((raw, is_spam))
    site.observe(cases)
    for user, corrections in mistakes.items():
        site.correct(corrections, user)


def replay(
    site: Site, mail: Labelled, newsletters: list[Path], probes: Probes
) -> Iterator[list[int]]:
    """How many of each kind of probe are flagged for the last user: at first, and each morning."""
    chance = random.Random(0)
    for day in range(DAYS + 1):
        yield [
            sum(site.receive(path.read_bytes(), USERS[-1]).verdict.is_spam for path in paths)
            for paths in probes.values()
        ]
        if day < DAYS:
            live_a_day(site, mail[day * DAILY : (day + 1) * DAILY], newsletters[day::DAYS], chance)
            site.night()


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse starters")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = arguments.keep or Path(folder)
        build_starters(arguments.corpora, scratch)
        honeypot, newsletters, mail = (
            messages(unpack(arguments.corpora, name, scratch), part)
            for name, part in (("honeypot", ""), ("newsletters2", ""), ("lists", "test/"))
        )
        read, later = [path for path, _ in newsletters[::2]], mail[DAYS * DAILY :]
        others = [path for path, _ in newsletters[1::2]]
        folds, runs, sizes = list(folds_of(scratch, "strangers")), [], [0] * len(COLUMNS)
        for number, (starter, strangers) in enumerate(folds):
            part = slice(number, None, len(folds))
            own = ([path for path, label in later if label == side][part] for side in (True, False))
            kinds = [path for path, _ in honeypot[part]], strangers, *own, others[part]
            sizes = [size + len(paths) for size, paths in zip(sizes, kinds, strict=True)]
            with in_use(starter):
                site = Site(Path(folder, f"site {number}"))
                runs.append(list(replay(site, mail, read, dict(zip(COLUMNS, kinds, strict=True)))))
        header = ["Night", *(f"{name}, of {n:,}" for name, n in zip(COLUMNS, sizes, strict=True))]
        nights = enumerate(zip(*runs, strict=True))
        rows = ([night, *map(sum, zip(*counts, strict=True))] for night, counts in nights)
        print_table("Flagged", header, rows)


if __name__ == "__main__":
    main()
