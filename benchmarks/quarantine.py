"""Times holding a message, and the pages over HTTP, with 100,000 held on each kind of ledger.

The messages are invented, of 4 KB, for 200 users. Each page is asked for ten times.
"""

import argparse
import contextlib
import json
import random
import statistics
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import corpora
from mailfilter.config.settings import load_config
from mailfilter.engine import Engine
from mailfilter.history.query import fold
from mailfilter.quarantine.store import Quarantine, open_quarantine
from mailfilter.web.logins import Password
from tests.peers.postgresql import Postgresql
from tests.peers.server import Server
from tests.support import letter

_PASSWORD, _USERS, _REPEATS = "only for a benchmark", 200, 10


def fill(quarantine: Quarantine, count: int) -> None:
    """In bulk, since `hold` waits for the disk each time."""
    chance, start = random.Random(0), int(1000 * (time.time() - 20 * 86_400))
    words = ["".join(chance.choices("abcdefghiklmnoprstuw", k=6)) for _ in range(5_000)]
    ids, rows = [f"{start + 10_000 * number}0000000" for number in range(count)], []
    for held in ids:
        to, sender = (
            f"user{chance.randrange(_USERS)}@example.org",
            f"{chance.choice(words)}@a.example",
        )
        subject, opening = (" ".join(chance.choices(words, k=k)) for k in (9, 45))
        searched = fold(f"{sender} {sender} A Name {subject} <{held}@a.example> {to} {to}")
        rows.append(
            (held, to, to, "new", 12.0, 0, sender, sender, "A Name", subject, opening, searched)
        )
    database = quarantine.ledger.database
    for first in range(0, count, 5_000):
        with database.writing():
            sql = f"INSERT INTO mailfilter_held VALUES ({', '.join('?' * 12)})"
            database.query_many(sql, rows[first : first + 5_000])
            mail = ((held, 4_000, b"x" * 4_000) for held in ids[first : first + 5_000])
            database.query_many("INSERT INTO mailfilter_held_mail VALUES (?, ?, ?)", mail)
    if database.is_shared:
        database.query("ANALYZE")  # as autovacuum does within a minute


def milliseconds(step: Callable[[], object]) -> list[str]:
    times = []
    for _ in range(_REPEATS):
        started = time.perf_counter()
        step()
        times.append(1000 * (time.perf_counter() - started))
    return [f"{statistics.median(times):.0f}", f"{max(times):.0f}"]


def rows(count: int, kind: str) -> Iterator[list[object]]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ledger = "ledger.sqlite"
        if kind == "PostgreSQL":
            ledger = stack.enter_context(Postgresql()).new_database()
        (file := folder / "config.toml").write_text(f'state = "."\nledger = {json.dumps(ledger)}')
        config, raw = load_config(file), letter("word " * 800)
        Password(folder).set(_PASSWORD)
        with open_quarantine(config) as quarantine:
            fill(quarantine, count)
            [(oldest,)] = quarantine.query("SELECT MIN(id) FROM mailfilter_held")
            link = urllib.parse.urlsplit(quarantine.new_link("user7@example.org")).path
        case = Engine(config).assess(raw)

        def hold() -> None:
            with open_quarantine(config) as quarantine:
                quarantine.expire()
                quarantine.hold(raw, case, ["user7@example.org"])

        yield [kind, "holding a message", *milliseconds(hold)]
        url = f"http://127.0.0.1:{stack.enter_context(Server('web', '--config', file)).port}"
        browser = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        )
        browser.open(f"{url}/login", urllib.parse.urlencode({"password": _PASSWORD}).encode())
        for name, path, shown in (
            ("the newest", "/quarantine", 50),
            ("the oldest", f"/quarantine?before={int(oldest) + 1}", 1),
            ("one recipient's", "/quarantine?q=user7@example.org", 50),
            ("a word that is nowhere", "/quarantine?q=xyzzy", 0),
            ("a user's own page", link, 50),
            ("that page, searched in vain", f"{link}?q=xyzzy", 0),
        ):
            times = milliseconds(lambda path=path: browser.open(url + path).read())
            assert browser.open(url + path).read().count(b"<li data-row>") == shown, name
            yield [kind, name, *times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=100_000)
    count = parser.parse_args().messages
    table = (row for kind in ("SQLite", "PostgreSQL") for row in rows(count, kind))
    corpora.print_table("Quarantine", ["Ledger", "What", "Median ms", "Slowest ms"], table)


if __name__ == "__main__":
    main()
