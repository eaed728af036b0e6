"""mailfilter's speed beside another release of it, bogofilter, rspamd and SpamAssassin. Linux only.

All read the same real mail, and none uses the network. Times are CPU, children included. A ratio is
our figure over the other's, so it should be high for a rate and low for a time.
"""

import functools
import random
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks import corpora, servers
from benchmarks.corpora import MAILFILTER, Labelled, copies, messages, write_folders
from benchmarks.processes import (
    Cost,
    Row,
    compared,
    measure,
    program,
    serving,
    side_by_side,
    together,
)
from benchmarks.rspamd import rspamd

USUAL_PARTS = ("train", "score", "servers", "filter")
PARTS = (*USUAL_PARTS, "hostile", "scale", "forget")
SCORED = ("modern", "strangers", "honeypot")
CORRECTIONS = 10_000
_UNSURE = 2  # bogofilter's highest exit code that is a verdict


def seconds(path: str, costs: list[Cost], peer: str, beside: Cost) -> Row:
    ratio = f"{peer} {beside.cpu:.2f}: {costs[0].cpu / beside.cpu:.3f}"
    times = [cost.cpu for cost in costs]
    return compared(f"{path}, CPU seconds", times, "{:.3f}", f"{costs[0].peak:.0f} MB", ratio)


class Bench:
    def __init__(self, packed: Path, scratch: Path, rounds: int, baseline: str | None) -> None:
        self.packed, self.scratch, self.rounds = packed, scratch, rounds
        self.rspamd: Callable[[list[Path]], float] | None = None
        commands = filter(None, (MAILFILTER, baseline))
        self._states = {command: scratch / f"state-{at}" for at, command in enumerate(commands)}
        self._bogofilter = [program("bogofilter"), "-C", "-d", scratch, "-b"]
        modern = sorted((path for path, _ in self.mail("modern")), key=lambda p: p.stat().st_size)
        self.median = modern[len(modern) // 2]

    def mail(self, name: str, part: str = "") -> Labelled:
        return messages(corpora.unpack(self.packed, name, self.scratch), part)

    def listing(self, paths: list[Path]) -> Path:
        (self.scratch / "paths").write_text("".join(f"{path}\n" for path in paths))
        return self.scratch / "paths"

    @functools.cached_property
    def training(self) -> list[Cost]:
        """Each installation's and then bogofilter's, on recent, which "trained" always means."""
        mail, folder = self.mail("recent", "train"), self.scratch / "recent/train"
        train = ["train", "--workers", 1, "--ham", folder / "ham", "--spam", folder / "spam"]
        costs = self._each(1, lambda command, state: measure([command, *train, "--state", state]))
        ham, spam = (
            measure([*self._bogofilter, flag], self.listing([p for p, s in mail if s == is_spam]))
            for flag, is_spam in (("-n", False), ("-s", True))
        )
        return [*costs, Cost(ham.cpu + spam.cpu, ham.wall + spam.wall, max(ham.peak, spam.peak))]

    def trained(self) -> dict[str, Path]:
        assert self.training
        return self._states

    def _each(self, rounds: int, run: Callable[[str, Path], Cost]) -> list[Cost]:
        runs = (lambda _, pair=pair: run(*pair) for pair in self._states.items())
        return together(rounds, *runs)

    def train(self) -> Iterator[Row]:
        *costs, peer = self.training
        yield seconds("`train`, recent", costs, "bogofilter", peer)

    def score(self) -> Iterator[Row]:
        self.trained()
        for name in SCORED:
            yield from self._score(name)

    def _score(self, name: str) -> Iterator[Row]:
        """Each message is scored once, since repeats would flatter a cache. Start-up counts."""
        assert self.rspamd
        mail = [path for path, _ in self.mail(name)]
        bogofilter = measure([*self._bogofilter, "-T"], self.listing(mail), _UNSURE)
        peers = {"bogofilter": bogofilter.cpu, "rspamd": self.rspamd(mail)}
        score = ["score", "--workers", 1, *sorted({path.parent for path in mail}), "--state"]
        for kind, run in {
            "fresh": lambda command, _: measure([command, *score, self.scratch / "none"]),
            "trained": lambda command, state: measure([command, *score, state]),
        }.items():
            costs = self._each(self.rounds, run)
            ratios = [
                f"{peer} {len(mail) / cpu:,.0f}: {cpu / costs[0].cpu:.2f}"
                for peer, cpu in peers.items()
            ]
            rates, memory = [len(mail) / cost.cpu for cost in costs], f"{costs[0].peak:.0f} MB"
            path = f"`score`, {name}, {kind}, a CPU-second"
            yield compared(path, rates, "{:,.0f}", memory, "; ".join(ratios))

    def servers(self) -> Iterator[Row]:
        return servers.rows(self.trained(), self.mail("modern"), self.rounds)

    def filter(self) -> Iterator[Row]:
        assassin = ["env", f"HOME={self.scratch}", program("spamassassin"), "-L", "-x"]
        states, socket = self.trained(), self.scratch / "spamd"
        alone = [[command, "filter", "--state", state] for command, state in states.items()]
        # This config cannot be read, so only the server can have given the verdict.
        client = [MAILFILTER, "filter", "--server", f"unix:{socket}", "--config", self.scratch]
        spamd = [MAILFILTER, "spamd", "--state", states[MAILFILTER], "--listen", f"unix:{socket}"]
        runs = [lambda _, run=run: measure(run, self.median, tags=True) for run in (client, *alone)]
        with serving(spamd, socket):
            served, *costs, peer = side_by_side(
                2 * self.rounds + 1, *runs, lambda _: measure(assassin, self.median)
            )
        yield seconds("`filter` with a server", [served], "SpamAssassin", peer)
        yield seconds("`filter` alone, trained", costs, "SpamAssassin", peer)

    def hostile(self) -> Iterator[Row]:
        (folder := self.scratch / "hostile").mkdir()
        measure([sys.executable, "-m", "tests.hostile", folder])
        command = [MAILFILTER, "filter", "--state", self.scratch / "none"]
        paths = [Path("examples/messages/1-lunch.eml"), *folder.iterdir()]
        runs = (lambda _, path=path: measure(command, path, tags=True) for path in paths)
        small, *costs = side_by_side(1, *runs)
        worst = Cost(*map(max, zip(*costs, strict=True)))
        yield seconds(f"`filter`, worst of {len(costs)} hostile", [worst], "a small message", small)

    def scale(self) -> Iterator[Row]:
        costs = []
        for count in (5_000, 50_000):
            sources = write_folders(self.scratch / "scale", copies(self._shuffled(), count))
            state = self.scratch / f"state-{count}"
            costs.append(measure([MAILFILTER, "train", "--state", state, "--workers", 1, *sources]))
            shutil.rmtree(self.scratch / "scale")
        yield seconds("`train`, recent repeated to 50,000", costs[1:], "5,000", costs[0])

    def forget(self) -> Iterator[Row]:
        """The message that is forgotten is drawn from all of the corrections."""
        state = shutil.copytree(self.trained()[MAILFILTER], self.scratch / "state-forget")
        learn, folder = [MAILFILTER, "learn", "--state", state], self.scratch / "corrections"
        sources = write_folders(folder, copies(self._shuffled(), CORRECTIONS))
        measure([*learn, *sources[:2]])
        measure([*learn, *sources[2:]])
        known = random.Random(0).sample(sorted(folder.glob("*/*")), 2 * self.rounds + 1)
        forgetting, learning = side_by_side(
            len(known),
            lambda number: measure([*learn, "--forget", known[number]]),
            lambda number: measure([*learn, "--spam", self.mail("modern", "test")[number][0]]),
        )
        yield seconds(
            f"`learn --forget`, {CORRECTIONS:,} corrections", [forgetting], "`learn`", learning
        )

    def _shuffled(self) -> Labelled:
        mail = self.mail("recent")
        return random.Random(0).sample(mail, len(mail))


def main() -> None:
    parser = corpora.parser_for(__doc__)
    parser.add_argument("--baseline", metavar="COMMAND", help="another release's `mailfilter`")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=USUAL_PARTS)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as running:
        bench = Bench(arguments.corpora, Path(scratch), arguments.rounds, arguments.baseline)
        if "score" in arguments.only:  # now, so that it compiles its patterns meanwhile
            bench.rspamd = running.enter_context(rspamd(Path(scratch, "rspamd")))
        corpora.print_table(
            f"`filter` is given modern's median message, of {bench.median.stat().st_size:,} bytes.",
            ("Path", "mailfilter", "Baseline", "Ratio", "Memory", "Peer, its figure: ratio"),
            (result for part in arguments.only for result in getattr(bench, part)()),
        )


if __name__ == "__main__":
    main()
