"""Real mail through the proxy while things around it break. Linux only, as root.

History, automatic learning, DNS checks and the quarantine are on, and held mail is released all the
while. Half of the mail meets a SQLite ledger, and half PostgreSQL. It fails unless every
acknowledged message is, for each of its recipients, delivered or held, unaltered.
"""

import collections
import contextlib
import functools
import json
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import corpora
from benchmarks.corpora import MAILFILTER
from mailfilter.config.settings import Config, load_config
from mailfilter.errors import TryAgainError
from mailfilter.ledger.opening import ledger_at
from mailfilter.ledger.senders import change_list
from mailfilter.quarantine.release import release
from mailfilter.quarantine.store import open_quarantine
from mailfilter.serve.proxy.delivery import MAX_HOPS, count_hops
from tests.mail import without_spam_fields
from tests.peers.base import reserved_port, wait_for
from tests.peers.dns import ScriptedDns
from tests.peers.postgresql import Postgresql
from tests.peers.server import Server
from tests.peers.smtp import Client, NextHop, crlf, untagged

CLIENTS, EACH_FAULT, FAULT_SECONDS, RELEASE_SECONDS = 10, 4, 1.5, 0.3
LARGE_EVERY, PADDING = 500, (b"x" * 76 + b"\r\n") * 15_000  # these wait on disk
_NUMBER = re.compile(rb"^X-Number: (\d+)", re.MULTILINE)
# Some mail also goes to a user whose lists differ, so that one transaction has several fates.
USER, CHOOSY_USER, SHARED_EVERY = "ben@example.org", "cy@example.org", 4
_OURS = re.compile(rb"\A(?:X-Mailfilter-Seal: .*\n)?Received: .*\n(?:\t.*\n)+")
_CONFIG = """state = {state}
ledger = {ledger}
[server]
spool_folder = {state}
[learning]
automatic = true
spam_traps = ["trap@example.org"]
[actions]
quarantine_score = 5
[quarantine]
relay = "{relay}"
[history]
max_megabytes = 100
[dns]
resolver = "{resolver}"
timeout_seconds = 0.3
lists = [{{ name = "LISTED", zone = "bl.example", points = 2 }}]
"""

Fault = tuple[Callable[[], object], Callable[[], object]]  # breaks, and mends


@contextlib.contextmanager
def small_disk() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=600m", "none", folder], check=True)
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


def fill(path: Path) -> None:
    with contextlib.suppress(OSError), path.open("wb", buffering=0) as file:
        while file.write(bytes(1 << 20)):
            pass


class Run:
    def __init__(self, mail: list[bytes], count: int) -> None:
        self.mail, self.count = mail, count
        self.acknowledged: list[int] = []
        self.retries: list[int] = []
        self.arrived: collections.Counter[tuple[int, str]] = collections.Counter()
        self.altered = self.unscanned = self.released = self.held = self.not_held = 0
        self.giving_up = threading.Event()

    def message(self, number: int) -> bytes:
        padding = PADDING if number % LARGE_EVERY == 0 else b""
        top = b"X-Number: %d\r\nMessage-ID: <%d@example.org>\r\n" % (number, number)
        return top + self.mail[number % len(self.mail)] + padding

    def recipients(self, number: int) -> list[str]:
        if number % 50 == 1:  # gives automatic learning its evidence
            return ["trap@example.org"]
        return [USER, CHOOSY_USER] if number % SHARED_EVERY == 0 else [USER]

    def send_like_a_mail_server(self, port: int, numbers: list[int]) -> None:
        while numbers and not self.giving_up.is_set():
            with contextlib.suppress(OSError), Client(port) as client:
                while numbers:
                    client.ask(f"XFORWARD ADDR=203.0.113.{numbers[-1] % 250} HELO=out.example")
                    reply = client.send(self.message(numbers[-1]), *self.recipients(numbers[-1]))
                    assert not reply.startswith("5"), reply
                    if not reply.startswith("250"):
                        break
                    self.acknowledged.append(numbers.pop())
            if numbers:
                self.retries.append(numbers[-1])
                time.sleep(0.1)

    def check(self, hop: NextHop) -> None:
        while hop.mail:
            mail = hop.mail.pop()
            is_released, top = mail.content.startswith(b"X-Mailfilter-Seal"), mail.content[:2000]
            original = _OURS.sub(b"", mail.content) if is_released else untagged(mail.content)
            self.found(original, re.findall("<(.*?)>", b"".join(mail.recipients).decode()))
            self.released += is_released
            self.not_held += b"X-Spam-Flag: YES" in top
            self.unscanned += b"X-Spam-Verdict: unscanned" in top

    def check_held(self, config: Config) -> None:
        with open_quarantine(config) as quarantine:
            for held in quarantine.select("state <> 'released'"):
                self.found(_OURS.sub(b"", quarantine.content(held)), [held.recipient])
                self.held += 1

    def found(self, original: bytes, recipients: list[str]) -> None:
        number = int(_NUMBER.findall(original)[0])
        self.arrived.update((number, recipient) for recipient in recipients)
        self.altered += original != self.message(number)

    def release_like_a_user(self, config: Config) -> None:
        while not self.giving_up.wait(RELEASE_SECONDS):
            with contextlib.suppress(TryAgainError, OSError), open_quarantine(config) as quarantine:
                for copies in quarantine.search(limit=1):
                    release(quarantine, copies[0].id)

    def through(self, config: Config, port: int, hop: NextHop, faults: list[Fault]) -> None:
        chance = random.Random(0)
        faults = chance.sample(faults * EACH_FAULT, len(faults) * EACH_FAULT)
        moments = sorted(chance.sample(range(self.count * 9 // 10), len(faults)))

        def reached(count: int) -> bool:
            time.sleep(0.1)
            self.check(hop)
            return len(self.acknowledged) >= count or any(s.done() and s.result() for s in senders)

        with ThreadPoolExecutor(CLIENTS + 1) as pool:
            releaser = pool.submit(self.release_like_a_user, config)
            shares = (list(range(first, self.count, CLIENTS)) for first in range(CLIENTS))
            senders = [pool.submit(self.send_like_a_mail_server, port, part) for part in shares]
            try:
                for moment, (damage, mend) in zip(moments, faults, strict=True):
                    wait_for(functools.partial(reached, moment), seconds=600)
                    damage()
                    time.sleep(FAULT_SECONDS)
                    mend()
                wait_for(functools.partial(reached, self.count), seconds=600)
            finally:
                self.giving_up.set()
        releaser.result()
        self.check(hop)
        self.check_held(config)


def row(mail: list[bytes], count: int, *, shared: bool) -> list[object]:
    with contextlib.ExitStack() as stack:
        enter, run = stack.enter_context, Run(mail, count)
        disk, dns, port = enter(small_disk()), enter(ScriptedDns()), enter(reserved_port())
        hop = enter(NextHop(address=("127.0.0.1", enter(reserved_port()))))
        silence = {("*", kind): dns.SILENCE for kind in ("A", "AAAA", "MX", "TXT")}
        faults: list[Fault] = [
            (hop.stop, hop.start),
            (lambda: dns.records.update(silence), dns.reset),
            (lambda: fill(disk / "filler"), (disk / "filler").unlink),
        ]
        ledger = str(disk / "ledger.sqlite")
        if shared:
            database = enter(Postgresql())
            ledger = database.new_database()
            faults.append((database.stop, database.start))
        paths = {"state": json.dumps(str(disk)), "ledger": json.dumps(ledger)}
        (disk / "config.toml").write_text(
            _CONFIG.format(resolver=dns.address, relay=hop.url, **paths)
        )
        config = load_config(disk / "config.toml")
        change_list(config, CHOOSY_USER, "allow", [".com"])
        change_list(config, CHOOSY_USER, "block", [".org"])
        flags = ["--config", str(disk / "config.toml")]
        proxy = enter(Server("proxy", *flags, "--relay", hop.url, listen=f"127.0.0.1:{port}"))
        faults.append((proxy.kill, proxy.start))
        run.through(config, port, hop, faults)
        proxy.stop()
        with ledger_at(ledger) as learned:
            labels = sum(learned.counts("", automatic_only=True))
        history = subprocess.check_output([MAILFILTER, "history", "--json", "--limit", "1", *flags])
    owed = {(number, to) for number in run.acknowledged for to in run.recipients(number)}
    lost, twice = len(owed - run.arrived.keys()), run.arrived.total() - len(owed)
    if lost or run.altered or not (labels and history and run.held and run.released):
        counts = f"{labels} labels, {run.held} held, {run.released} released"
        sys.exit(f"{lost} lost, {run.altered} altered; {counts}; history: {history!r}")
    return [
        "PostgreSQL" if shared else "SQLite",
        *(f"{number:,}" for number in (len(run.acknowledged), len(faults) * EACH_FAULT)),
        *(len(run.retries), lost, run.altered, twice, run.unscanned, labels),
        *(run.held, run.released, run.not_held),
    ]


def main() -> None:
    parser = corpora.parser_for(__doc__)
    parser.add_argument("--messages", type=int, default=100_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        listed = corpora.messages(corpora.unpack(arguments.corpora, "recent", Path(scratch)), "")
        raws = (raw.partition(b"\n")[2] for raw, _ in corpora.copies(listed, len(listed)))
        mail = [crlf(without_spam_fields(raw)) for raw in raws if count_hops(raw) < MAX_HOPS]
    header = "Ledger,Acknowledged,Faults,Retries,Lost,Altered,Duplicates,Unscanned,Automatic labels"
    header += ",Held,Released,Tagged instead"
    rows = (row(mail, arguments.messages // 2, shared=shared) for shared in (False, True))
    corpora.print_table("Faults", header.split(","), rows)


if __name__ == "__main__":
    main()
