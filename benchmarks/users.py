"""A site of 1,000 users with 100,000 ledger rows, beside one user. Linux only.

Each user has labelled 100 messages drawn from spamassassin's train/, and is scored on test/. The
site's model is trained before those labels arrive, and again after. Every twentieth user labels
everything wrongly, and is not scored.
"""

import multiprocessing
import os
import random
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import msgspec

from benchmarks.accuracy import Scored, figures
from benchmarks.corpora import MAILFILTER, Labelled, messages, parser_for, print_table, unpack
from benchmarks.processes import measure, resident_mb
from mailfilter import Filter
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.ledger.intake import entry_of
from mailfilter.ledger.opening import LEDGER_FILE, ledger_at

USERS, ROWS_EACH = 1_000, 100
HONEST = [user for user in range(USERS) if user % 20]
ROUNDS = 9


def add_users(state: Path, training: Labelled) -> None:
    entries = [
        entry_of("", path.read_bytes(), is_spam, Engine(Config()).examine)
        for path, is_spam in training
    ]
    generator = random.Random(0)
    with ledger_at(str(state / LEDGER_FILE)) as ledger:
        for user in range(USERS):
            drawn = generator.sample(entries, ROWS_EACH)
            if user not in HONEST:
                drawn = [msgspec.structs.replace(e, is_spam=not e.is_spam) for e in drawn]
            ledger.add(f"user{user}", drawn, "correction")
    measure([MAILFILTER, "ledger", "sync", "--state", state])


def score_all(state: Path, test: Labelled, seed: int | None) -> tuple[Scored, float, float]:
    """Scores, messages a CPU-second and MB. With a seed, each message goes to a random user."""
    checker, generator = Filter(state=state), random.Random(seed)
    checker.check(b"")
    users = [None if seed is None else f"user{generator.choice(HONEST)}" for _ in test]
    started = time.process_time()
    verdicts = [
        checker.check(path.read_bytes(), user=u) for (path, _), u in zip(test, users, strict=True)
    ]
    rate = len(test) / (time.process_time() - started)
    return [(v.score, v.is_spam) for v in verdicts], rate, resident_mb(os.getpid())


def rows(corpus: Path, scratch: Path) -> Iterator[list[str]]:
    training, test = messages(corpus, "train"), messages(corpus, "test")
    sources = ["--ham", corpus / "train/ham", "--spam", corpus / "train/spam"]
    cases = ("one user", "1,000 users, before `train`", "the same, after", "no mail but the users'")
    one, before, after, alone = (scratch / name for name in cases)

    def train(state: Path, *flags: str | Path) -> str:
        return str(measure([MAILFILTER, "train", "--state", state, *flags]))

    costs = [train(one, *sources), ""]
    add_users(shutil.copytree(one, before), training)
    add_users(alone, training)
    costs += [train(shutil.copytree(before, after)), train(alone)]
    results: dict[str, list[tuple[Scored, float, float]]] = {name: [] for name in cases}
    # A new process each time, so that its memory is that of scoring alone.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for number in range(ROUNDS):
            for name in cases:
                seed = None if name == "one user" else number
                results[name].append(pool.submit(score_all, scratch / name, test, seed).result())
    medians = [sorted(runs, key=lambda run: run[1])[ROUNDS // 2] for runs in results.values()]
    for name, (_, rate, memory), cost in zip(cases, medians, costs, strict=True):
        speed = f"{rate:,.0f} ({rate / medians[0][1]:.0%})"
        yield [name, speed, f"{memory:.0f} MB", *figures(test, results[name][0][0]), cost]


def main() -> None:
    packed = parser_for(__doc__).parse_args().corpora
    header = (
        "Ledger",
        "Messages a CPU-second",
        "Memory",
        "1−AUC",
        "False positives",
        "Missed spam",
    )
    with tempfile.TemporaryDirectory() as folder:
        corpus = unpack(packed, "spamassassin", Path(folder))
        print_table("A site", (*header, "`train`"), rows(corpus, Path(folder)))


if __name__ == "__main__":
    main()
