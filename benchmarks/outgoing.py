"""Whom a run of spam holds, when real mail is replayed as outgoing; and what a message costs.

Each message is scored by a starter that left its fold out, with nothing else learned. Each wanted
sender sends all of its messages in order. Mail that has lost its From counts as its group's.
"""

import collections
import random
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import corpora, left_out
from mailfilter.config.outgoing import SigningSettings
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.envelope import Envelope
from mailfilter.featurize.mime.structure import header_end, header_start
from mailfilter.headers import splice
from mailfilter.outgoing.limits import Sending, count, is_clear_spam
from mailfilter.outgoing.signing import Key, new_key_file, signatures
from mailfilter.verdict import Unscanned

WANTED = ("strangers", "wanted", "newsletters", "modern", "recent")
PACE_SECONDS, SHUFFLES = 300, 100
LOGGED_IN = Envelope("192.0.2.1", recipients=("pat@example.net",), auth_user="user")
_AUTHORS_FIELD = re.compile(
    rb"(?im)^(?:from|to|cc|reply-to|subject|date|message-id|in-reply-to|references|mime-version"
    rb"|content-[\w-]+|user-agent|x-mailer):.*\n(?:[ \t].*\n)*"
)

Run = list[str | None]  # for each message, its digest if it counts towards a hold


def as_submitted(raw: bytes) -> bytes:
    """With only the fields that its author's program wrote."""
    start = header_start(raw)
    end = header_end(raw, start)
    return b"".join(_AUTHORS_FIELD.findall(raw, start, end)) + raw[end:]


def runs_of(scratch: Path, corpus: str, label: str) -> dict[str, Run]:
    """By sender; or for spam, by the mailbox that got it."""
    index = (line.split("\t") for line in (scratch / corpus / "index.tsv").read_text().splitlines())
    groups = {scratch / corpus / row[1]: "".join(row[2:3]) for row in index if row[0] == label}
    judged = {}
    for starter, paths in left_out.folds_of(scratch, corpus):
        with left_out.in_use(starter), tempfile.TemporaryDirectory() as fresh:
            engine = Engine(Config(state=fresh))
            for path in groups.keys() & paths:
                case = engine.assess(as_submitted(path.read_bytes()), LOGGED_IN)
                sender = case.message.origin.address if label == "ham" else ""
                judged[path] = sender, case.identity.hex() if is_clear_spam(case) else None
    runs = collections.defaultdict[str, Run](list)
    for path, group in groups.items():
        sender, spam = judged[path]
        runs[sender or group].append(spam)
    return runs


def held_at(run: Run) -> int | None:
    """The number of the first message that is deferred."""
    with tempfile.TemporaryDirectory() as state:
        config = Config(state=state)
        for number, spam in enumerate(run if any(run) else (), 1):
            if count(config, Sending("user", "user", number * PACE_SECONDS, 1, spam)):
                return number
    return None


def wanted_row(scratch: Path, corpus: str) -> list[object]:
    runs = runs_of(scratch, corpus, "ham").values()
    flagged = [sum(map(bool, run)) for run in runs]
    held = sum(held_at(run) is not None for run in runs)
    return [corpus, len(runs), sum(map(len, runs)), sum(flagged), max(flagged), held]


def junk_row(mailbox: str, run: Run) -> list[object]:
    orders = [random.Random(seed).sample(run, len(run)) for seed in range(SHUFFLES)]
    held = sorted(held_at(order) or len(run) for order in orders)
    shuffled = f"{held[len(held) // 2]}, {held[-1]}"
    return [mailbox, len(run), sum(map(bool, run)), held_at(run), shuffled]


def cost_rows(mail: list[bytes], scratch: Path) -> list[list[object]]:
    def row(name: str, step: Callable[[bytes], object]) -> list[object]:
        costs = []
        for raw in mail:
            started = time.process_time()
            step(raw)
            costs.append(1000 * (time.process_time() - started))
        deciles = statistics.quantiles(costs, n=10)
        return [name, f"{deciles[4]:.2f}", f"{deciles[8]:.2f}"]

    def signer(kind: str) -> Callable[[bytes], object]:
        (scratch / kind).write_bytes(new_key_file(kind))
        key = Key(SigningSettings("example.org", "s1", str(scratch / kind)))
        return lambda raw: signatures([key], splice(raw, Unscanned(""))[0], raw)

    config = Config(state=str(scratch))
    return [
        row("Signing, RSA", signer("rsa")),
        row("Signing, Ed25519", signer("ed25519")),
        row("Counting, SQLite", lambda _: count(config, Sending("a", "a", time.time(), 1, None))),
    ]


def main() -> None:
    parser = corpora.parser_for(__doc__)
    parser.add_argument("--keep", type=Path, help="keeps the left-out starters between runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = arguments.keep or Path(temporary)
        left_out.build_starters(arguments.corpora, scratch)
        corpora.print_table(
            f"Wanted mail, one message every {PACE_SECONDS} s.",
            ("Corpus", "Senders", "Messages", "Clear spam", "Most of one sender", "Senders held"),
            (wanted_row(scratch, corpus) for corpus in WANTED),
        )
        corpora.print_table(
            "junk, sent by one login.",
            ("Mailbox", "Messages", "Clear spam", "Held at", "Shuffled: median, worst"),
            (junk_row(*item) for item in runs_of(scratch, "junk", "spam").items()),
        )
        modern = corpora.messages(scratch / "modern", "")
        mail = [path.read_bytes() for path, is_spam in modern if not is_spam]
        corpora.print_table(
            "Milliseconds of CPU for a wanted message of modern.",
            ("Step", "Median", "Ninth decile"),
            cost_rows(mail, Path(temporary)),
        )


if __name__ == "__main__":
    main()
