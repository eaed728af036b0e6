"""The history's speed: searches among 1,000,000 scans, and what recording costs the proxy.

The scans are those of real mail, given varied senders, recipients and identifiers, and spread over
13 days. Only one in a thousand keeps its extract, which no search reads. Linux only.
"""

import contextlib
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from benchmarks import corpora
from benchmarks.corpora import MAILFILTER, Labelled, copies, messages
from benchmarks.processes import free_port, measure, program, serving
from benchmarks.servers import PROTOCOLS
from mailfilter.config.settings import Config, HistorySettings
from mailfilter.engine import Engine
from mailfilter.envelope import Envelope
from mailfilter.history.query import Query
from mailfilter.history.records import Kept, kept_of
from mailfilter.history.store import History, open_history
from mailfilter.serve.proxy.delivery import MAX_HOPS, count_hops

DAY, BATCH, REPEATS = 86_400, 1_000, 5
ROUNDS, MESSAGES_A_ROUND = 7, 256
ROOMY = HistorySettings(max_megabytes=100_000)


def fill(config: Config, mail: Labelled, count: int) -> None:
    engine, rng, start = Engine(config), random.Random(0), time.time() - 13 * DAY
    kinds = [kept_of(engine.scan(path.read_bytes()), config, "milter") for path, _ in mail]

    def varied(number: int) -> Kept:
        record, packed = rng.choice(kinds)
        user = f"user{int(rng.paretovariate(1)) % 1000}@example.org"
        sender = f"s{rng.randrange(100_000)}@d{rng.randrange(5_000)}.example"
        changed = msgspec.structs.replace(
            record,
            time=start + 13 * DAY * number / count,
            message_id=f"<{number}.{rng.getrandbits(64):x}@{sender.partition('@')[2]}>",
            queue_id=f"{rng.getrandbits(40):X}",
            sender=sender,
            envelope=Envelope("192.0.2.1", "mx.example.net", sender, (user,)),
            people=(user,),
            identity=rng.randbytes(16),
        )
        return Kept(changed, b"" if number % BATCH else packed)

    with open_history(config, create=True) as history:
        for first in range(0, count, BATCH):
            history.add([varied(number) for number in range(first, min(count, first + BATCH))])


def searches(config: Config) -> Iterator[list[str]]:
    """Each opens the history anew, as a command or a page does."""
    with open_history(config) as history:
        common, oldest = tuple(history.stats().findings)[:2], history.get(1).record
    week_ago = time.time() - 7 * DAY
    queries = {
        "the newest page": Query(),
        "the oldest Message-ID": Query(text=f"Message-ID: {oldest.message_id}"),
        "its subject, pasted": Query(text=oldest.subject),
        "its sender, pasted": Query(text=f"{oldest.sender_name} <{oldest.sender}>"),
        "a common word": Query(text="patch"),
        "two Japanese characters": Query(text="配送"),
        "all wanted mail of a week": Query(verdict="ham", direction="incoming", since=week_ago),
        "the site's domain as a sender": Query(sender="example.org"),
        "a rare sender": Query(sender="s7@d7.example"),
        "a rare recipient's spam": Query(recipient="user500@example.org", verdict="spam"),
        "an hour, a week ago": Query(since=week_ago, until=week_ago + 3600),
        "words that no subject has together": Query(text="re the for you xyzzy"),
        "four common conditions that never meet": Query(
            recipient="example.org", verdict="spam", action="deliver", findings=common, text="patch"
        ),
        "two that never meet": Query(verdict="ham", findings=("TEXT_99",)),
        "the review queue": Query(review=True),
    }
    steps: dict[str, Callable[[History], object]] = {
        name: lambda history, query=query: history.search(query) for name, query in queries.items()
    }
    steps["the last page"] = lambda history: history.search(before=40)
    steps["one scan"] = lambda history: history.get(1).extract()
    steps["`stats`"] = lambda history: (
        history.stats(),
        history.to_review(),
        history.unproven_senders(),
    )
    for name, step in steps.items():
        waits, before = [], time.process_time()
        for _ in range(REPEATS):
            started = time.perf_counter()
            with open_history(config) as history:
                step(history)
            waits.append(1000 * (time.perf_counter() - started))
        cpu = 1000 * (time.process_time() - before) / REPEATS
        yield [name, *(f"{ms:.0f}" for ms in (statistics.median(waits), max(waits), cpu))]


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def recording_cost(corpus: Path, scratch: Path, sink: int) -> list[str]:
    """One client sends the same mail, in turns, to a proxy with a history and to one without."""
    state, (client, encode) = scratch / f"state-{corpus.name}", PROTOCOLS["proxy"]
    sources = "--ham", corpus / "train/ham", "--spam", corpus / "train/spam"
    measure([MAILFILTER, "train", "--state", state, *sources])
    mail = [item for item in messages(corpus, "") if count_hops(item[0].read_bytes()) < MAX_HOPS]
    raws = copies(mail, ROUNDS * MESSAGES_A_ROUND)
    wires = [encode(b"\r\n".join([*raw.splitlines(), b""])) for raw, _ in raws]
    with contextlib.ExitStack() as stack:
        proxies = []
        for enabled in ("false", "true"):
            (config := scratch / f"{enabled}.toml").write_text(f"history.enabled = {enabled}")
            port = free_port()
            words = [MAILFILTER, "proxy", "--config", config, "--state", state]
            words += ["--listen", f"127.0.0.1:{port}", "--relay", f"smtp://127.0.0.1:{sink}"]
            pid = stack.enter_context(serving(words, port))
            proxies.append((pid, stack.enter_context(client(port)), cpu_seconds(pid), []))
        for first in range(0, len(wires), MESSAGES_A_ROUND):
            for _, send, _, rates in proxies:
                started = time.perf_counter()
                for wire in wires[first : first + MESSAGES_A_ROUND]:
                    send(wire)
                rates.append(MESSAGES_A_ROUND / (time.perf_counter() - started))
        time.sleep(1)  # for the last batch
        off, on = (len(wires) / (cpu_seconds(pid) - before) for pid, _, before, _ in proxies)
    with open_history(Config(state=str(state))) as history:
        assert history.stats().total.scans == len(wires)
    without, with_history = (rates for *_, rates in proxies)
    loss = 1 - statistics.median(b / a for a, b in zip(without, with_history, strict=True))
    shown = (f"{statistics.median(rates):,.0f}" for rates in (without, with_history))
    return [corpus.name, *shown, f"{loss:.1%}", f"{off:,.0f}", f"{on:,.0f}", f"{1 - on / off:.1%}"]


def main() -> None:
    parser = corpora.parser_for(__doc__)
    parser.add_argument("--only", choices=("search", "proxy"))
    parser.add_argument("--scans", type=int, default=1_000_000)
    parser.add_argument("--state", help="keep the scans in this folder, for another run")
    parser.add_argument("--ledger", metavar="URL", help="search an empty PostgreSQL database")
    arguments, sink = parser.parse_args(), free_port()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if arguments.only != "proxy":
            config = Config(state=arguments.state or folder, ledger=arguments.ledger, history=ROOMY)
            with open_history(config) as history:
                count = history.stats().total.scans
            if not count:
                mail = messages(corpora.unpack(arguments.corpora, "recent", scratch), "")
                fill(config, mail[::10], count := arguments.scans)
            header = "Search", "Median, ms", "Slowest, ms", "Our CPU, ms"
            corpora.print_table(f"{count:,} scans.", header, searches(config))
        if arguments.only != "search":
            as_user = ["-u", "nobody"] if os.geteuid() == 0 else []
            names = "spamassassin", "modern"
            folders = [corpora.unpack(arguments.corpora, name, scratch) for name in names]
            with serving([program("smtp-sink"), *as_user, f"127.0.0.1:{sink}", 256], sink):
                corpora.print_table(
                    "The proxy's messages a second, and a CPU-second, without and with a history.",
                    ("Corpus", "Without", "With", "Cost", "CPU without", "CPU with", "Cost"),
                    (recording_cost(corpus, scratch, sink) for corpus in folders),
                )


if __name__ == "__main__":
    main()
