import random
import sqlite3
import time

import msgspec
import pytest

from mailfilter.config.actions import ActionSettings
from mailfilter.config.settings import HistorySettings, load_config
from mailfilter.engine import Engine
from mailfilter.envelope import Envelope
from mailfilter.errors import DataError, MissingInputError
from mailfilter.history.query import Query
from mailfilter.history.records import Kept, Record, kept_of
from mailfilter.history.store import HISTORY_FILE, open_history
from mailfilter.history.summary import clues_of
from mailfilter.ledger.intake import entry_of
from mailfilter.training.labels import teach
from mailfilter.verdict import Finding
from tests.history.scans import correct, found, scanned, undo
from tests.peers.pgbouncer import pooled
from tests.support import GTUBE, letter

DAY = 86_400


@pytest.fixture
def config(location):
    return load_config()


def stats(config):
    with open_history(config) as history:
        return history.stats()


def test_a_history_that_does_not_exist_is_empty_and_is_not_created(config, state):
    with open_history(config) as history:
        assert history.search() == ([], None, 0)
        assert (history.to_review(), history.stats().total.scans, history.erase("a")) == (0, 0, 0)
        with pytest.raises(MissingInputError):
            history.get(1)
    assert not state.exists()


def test_a_scan_is_found_by_each_thing_that_it_has(config):
    raw = letter(GTUBE, "=?utf-8?q?Gr=C3=BC=C3=9Fe?= aus Bonn", extra="Message-ID: <Ab@c>\n")
    wanted = scanned(config, raw, "Ben+x@Example.org", queue_id="4F2A")
    scanned(config, letter(sender="eve@elsewhere.example"), "cy@other.example", verdict="ham")
    for query in (
        *({"message_id": text} for text in ("<Ab@c>", "ab@c")),
        *({"sender": text} for text in ("ADA@example.com", "@example.com", "example.com", "ada")),
        *({"recipient": text} for text in ("ben@example.org", "ben+x@example.org", "example.org")),
        *({"text": text} for text in ("grüße, Bonn", "4f2a", "<Ab@c>", "ada@example.com bonn")),
        {"queue_id": "4F2A"},
        {"verdict": "spam", "findings": ("gtube",)},
    ):
        assert found(config, **query) == [wanted], query
    for text in ("%", "' OR 1=1 --", "\0", "\udcff", "bonn lunch"):
        assert found(config, text=text) == found(config, sender=text) == []


def test_paged_searches_agree_with_a_plain_filter(config):
    rng, now = random.Random(1), time.time()
    records = [
        Record(
            now - 3000 + n + rng.uniform(-50, 50),
            rng.choice(["ham", "unsure", "spam"]),
            "deliver",
            sender=f"s{rng.randrange(9)}@x",
            findings=(Finding(rng.choice("AB"), 1),),
            identity=b"%d" % n,
            id=n,
        )
        for n in range(1, 2501)
    ]
    with open_history(config, create=True) as history:
        for start in range(0, len(records), 700):
            history.add([Kept(record) for record in records[start : start + 700]])
        since, until = now - 2800, now - 700
        query = Query(sender="s3@x", findings=("A",), since=since, until=until)
        pages = [history.search(query, limit=20)]
        while pages[-1].older:
            pages.append(history.search(query, pages[-1].older, 20))
        assert [record for page in pages for record in page.records] == [
            r
            for r in reversed(records)
            if r.sender == "s3@x" and r.findings[0].name == "A" and since <= r.time < until
        ]
        assert history.to_review() == sum(r.verdict == "unsure" for r in records)
        assert history.stats().total.spam == sum(r.verdict == "spam" for r in records)


def test_a_kept_scan_gives_the_entry_that_the_message_would(config):
    raw, engine = letter("Cheap pills, see http://pills.example/"), Engine(config)
    number = scanned(config, raw)
    with open_history(config) as history:
        kept = history.get(number)
    ours, direct = kept.entry(True), entry_of("file", raw, True, engine.examine)
    assert (ours.identity, ours.extract) == (direct.identity, direct.extract)
    assert any(clue.text.startswith('"') for clue in clues_of(kept, engine).clues)


def test_a_correction_teaches_shows_and_can_be_undone(config):
    raw = letter()
    number = scanned(config, raw, "ben@example.org", verdict="unsure")
    others = scanned(config, raw, "cy@example.org", verdict="unsure")

    def is_learned():
        return Engine(config).assess(raw, Envelope(), "ben@example.org").has("LEARNED")

    assert correct(config, number, "spam", "Ben@example.org") == {"new": 1}
    assert is_learned()
    assert (found(config, corrected=True), found(config, review=True)) == ([number], [others])
    assert stats(config).total.corrected_to_spam == 1
    assert undo(config, number) == {"forgotten": 1}
    assert not is_learned()
    assert (found(config, corrected=True), found(config, review=True)) == (
        [],
        [others],
    )  # one for both
    assert stats(config).total.corrected_to_spam == 0
    teach(config, [entry_of("file", raw, False, Engine(config).examine)])
    assert found(config, corrected=True) == [others, number]


def test_another_filters_verdict_counts_only_when_running_beside_it(config):
    beside = msgspec.structs.replace(config, actions=ActionSettings(header_prefix="X-Mailfilter"))
    scanned(config, letter(GTUBE, extra="X-Spam-Status: No, score=1\n"))
    ours = scanned(beside, letter(GTUBE, extra="X-Spam-Status: No, score=1\n"))
    summary = "X-Spamd-Result: default: False [7.00 / 15.00];\n"
    theirs = scanned(beside, letter(extra=f"{summary}X-Spam: Yes\n"), verdict="ham")
    scanned(beside, letter(GTUBE, extra="X-Spamd-Result: default: True [16.00 / 15.00];\n"))
    scanned(beside, letter(GTUBE))
    total = stats(config).total
    assert (total.only_ours, total.only_theirs, total.agreed) == (1, 1, 1)
    assert found(config, disputed=True) == found(config, review=True) == [theirs, ours]
    with open_history(config) as history:
        history.dismiss(history.get(ours).record)
        assert history.to_review() == 1


def test_erasing_leaves_no_trace_of_a_user(config, state):
    config = msgspec.structs.replace(config, aliases={"sales@example.org": "zed@example.org"})
    for recipients in (["Zed+a@example.org"], ["sales@example.org", "cy@example.org"]):
        scanned(config, letter(subject="xyzzy"), *recipients)
    kept = scanned(config, letter(), "cy@example.org")
    with open_history(config) as history:
        assert history.erase("example.org") == 0
        assert history.erase("zed@example.org") == 2
        content = b"".join(path.read_bytes() for path in state.glob("history*"))
    assert b"zed@" not in content
    assert not [part for part in (b"xyzzy", b"xyz", b"yzz", b"ZED") if part in content]
    assert (found(config), stats(config).total.scans) == ([kept], 1)


def test_old_scans_expire(config):
    now = time.time()
    with open_history(config, create=True) as history:
        history.add([Kept(Record(now - 20 * DAY, "unsure", "deliver"))] * 5100)
        fresh, _ = history.add([Kept(Record(now - n * DAY, "unsure", "deliver")) for n in (13, 16)])
        history.expire()
        assert (found(config), history.to_review(), history.stats().total.scans) == ([fresh], 1, 1)


@pytest.mark.parametrize(("megabytes", "size"), [(1, 3000), (4, 400)])
def test_the_oldest_scans_make_room(state, megabytes, size):
    settings = HistorySettings(max_megabytes=megabytes)
    config = msgspec.structs.replace(load_config(), history=settings)
    with open_history(config, create=True) as history:
        for _ in range(12 * megabytes):
            ids = history.add([Kept(Record(time.time(), "ham", "deliver"), bytes(size))] * 200)
    left = found(config)
    assert left == list(range(ids[-1], ids[-1] - len(left), -1))
    assert 200 <= len(left) < ids[-1] / 2
    assert (state / HISTORY_FILE).stat().st_size < (megabytes + 1) << 20


def test_a_later_format_is_refused(state):
    scanned(load_config(), letter())
    with sqlite3.connect(state / HISTORY_FILE) as connection:
        connection.execute("UPDATE mailfilter_history SET format = 3")
    with pytest.raises(DataError, match="format 3"):
        found(load_config())


def test_hosts_share_one_history_through_pgbouncer(postgresql, tmp_path):
    with pooled(postgresql) as url:
        hosts = [load_config(state=tmp_path / name, ledger=url) for name in "ab"]
        ids = [scanned(host, letter(), "ben@example.org") for host in hosts * 4]
        correct(hosts[0], ids[0], "ham")
        assert found(hosts[1], corrected=True) == ids[::-1]


@pytest.mark.parametrize("body", ["Shall we meet at noon?", GTUBE])
def test_the_text_of_outgoing_mail_is_kept_only_if_it_is_spam(body):
    config = load_config()
    scan = Engine(config).scan(letter(body), Envelope(auth_user="ada"))
    kept = kept_of(scan, config, "milter")
    assert (kept.record.outgoing, kept.record.subject) == (True, "Lunch")
    assert bool(kept.extract()) == (body == GTUBE)
