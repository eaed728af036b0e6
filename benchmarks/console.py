"""Times the console's pages, over HTTP, on a history that benchmarks.history has filled.

The history is only read. Each page is asked for ten times, starting with a fresh server.
Linux only.
"""

import argparse
import datetime
import statistics
import tempfile
import time
import urllib.parse
import urllib.request
from pathlib import Path

from benchmarks.history import cpu_seconds
from mailfilter.config.settings import Config
from mailfilter.history.store import HISTORY_FILE, open_history
from mailfilter.web.logins import Password
from tests.peers.server import Server

_PASSWORD = "only for a benchmark"
_REPEATS = 10


def pages(config: Config) -> dict[str, str]:
    with open_history(config) as history:
        print(f"{history.stats().total.scans:,} scans, {history.to_review():,} to review")
        newest = next(history.records())
        old = next(history.records(before=newest.id // 100 + 2))
    day = datetime.date.fromtimestamp(old.time)

    def search(**arguments: object) -> str:
        return f"/history?{urllib.parse.urlencode(arguments)}"

    return {
        "overview": "/",
        "history": "/history",
        "history, near its end": search(before=old.id),
        "an old Message-ID": search(q=old.message_id),
        "an old subject": search(q=old.subject),
        "a word that is nowhere": search(q="xyzzy"),
        "that subject and that word": search(q=f"{old.subject} xyzzy"),
        "a sender on one day": search(sender=old.sender, since=day, until=day),
        "common conditions, rarely together": search(
            verdict="ham", finding=old.findings[0].name, only="rejected"
        ),
        "one scan": f"/history/{old.id}",
        "review": "/review",
        "review, disputed": "/review?only=disputed",
        "model": "/model",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("state", type=Path, help="the state folder that holds the history")
    history = parser.parse_args().state.resolve() / HISTORY_FILE
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / HISTORY_FILE).symlink_to(history)
        (folder / "config.toml").touch()
        Password(folder).set(_PASSWORD)
        paths = pages(Config(state=name))
        flags = "--state", folder, "--config", folder / "config.toml"
        with Server("web", *flags, "--ledger", folder / "ledger.sqlite") as server:
            url = f"http://127.0.0.1:{server.port}"
            browser = urllib.request.build_opener(
                urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
            )
            login = urllib.parse.urlencode({"password": _PASSWORD, "next": "/check"})
            browser.open(f"{url}/login", login.encode()).close()
            print(f"{'ms':36}{'median':>8}{'slowest':>8}{'CPU':>8}{'most CPU':>9}")
            for title, path in paths.items():
                times, costs = [], []
                for _ in range(_REPEATS):
                    start, used = time.perf_counter(), cpu_seconds(server.process.pid)
                    with browser.open(url + path) as response:
                        assert b"Log out" in response.read()
                    times.append(1000 * (time.perf_counter() - start))
                    costs.append(1000 * (cpu_seconds(server.process.pid) - used))
                row = statistics.median(times), max(times), statistics.median(costs), max(costs)
                print("{:36}{:8.0f}{:8.0f}{:8.0f}{:9.0f}".format(title, *row))


if __name__ == "__main__":
    main()
