"""One suite for both kinds of ledger."""

import json
import subprocess
import threading

import pytest

from mailfilter import Filter
from mailfilter.ledger.messages import Entry
from mailfilter.ledger.opening import ledger_at
from tests.mail import folder_of, invented, mailboxes
from tests.peers.base import wait_for
from tests.support import MAILFILTER, run


@pytest.fixture
def ledger(location):
    with ledger_at(location) as opened:
        yield opened


def entry(number, is_spam=False):
    return Entry(number.to_bytes(16), is_spam, 1000.0 + number, f"{number}.eml", b"\0%d" % number)


def labels(ledger, owner=""):
    return [(int.from_bytes(row.identity), row.is_spam) for row in ledger.rows(owner)]


def test_imports_add_and_relabel(ledger):
    assert ledger.add("", [entry(2), entry(1), entry(1)], "import") == {"new": 2, "known": 1}
    assert ledger.add("", [entry(2, True)], "import") == {"relabelled": 1}
    assert labels(ledger) == [(1, False), (2, True)]
    assert [extract for _, extract in ledger.extracts(ledger.rows(""))] == [b"\x001", b"\x002"]


def test_an_explicit_label_or_forgetting_outranks_a_rescan(ledger):
    ledger.add("", [entry(1), entry(2), entry(3)], "import")
    changes = ledger.add("", [entry(1, True), entry(2)], "correction")
    assert changes == {"relabelled": 1, "confirmed": 1}
    assert ledger.forget("", entry(3).identity) == 3
    assert ledger.forget("", entry(3).identity) is None
    assert ledger.add("", [entry(1), entry(2, True), entry(3)], "import") == {"overruled": 3}
    assert labels(ledger) == [(1, True), (2, False)]
    assert ledger.add("", [entry(3)], "correction") == {"new": 1}


def test_learning_twice_changes_nothing(ledger):
    ledger.add("", [entry(1)], "correction")
    revision = ledger.revision()
    assert ledger.add("", [entry(1)], "correction") == {"known": 1}
    assert ledger.revision() == revision


def test_owners_are_apart_and_their_names_are_only_text(ledger):
    name = "x'); DROP TABLE mailfilter_messages; -- ? %s"
    ledger.add(name, [entry(1, True)], "correction")
    ledger.add("", [entry(1)], "correction")
    assert (ledger.counts(name), ledger.counts("")) == ((0, 1), (1, 0))
    assert ledger.erase(name) == 1
    assert (list(ledger.owners()), labels(ledger)) == ([""], [(1, False)])


def test_retention_drops_the_oldest_imports_of_the_larger_class(ledger):
    ledger.add("", [entry(0, True), *map(entry, range(2, 10))], "import")
    ledger.add("", [entry(1)], "correction")
    assert ledger.trim("", 10) == 0
    assert ledger.trim("", 4) == 6
    assert labels(ledger) == [(0, True), (8, False), (9, False), (1, False)]


def test_a_late_commit_cannot_be_overtaken(ledger, location):
    """A reader that has seen revision N has seen everything before it."""
    started, seen_inside = threading.Event(), []

    def second_writer():
        with ledger_at(location) as other:
            started.set()
            other.add("quick", [entry(2)], "correction")

    thread = threading.Thread(target=second_writer)
    with ledger.database.writing():
        thread.start()
        started.wait()
        thread.join(0.5)
        seen_inside = [thread.is_alive(), ledger.revision()]
        ledger._add_batch("slow", [entry(1)], 1)
    thread.join()
    assert seen_inside == [True, 0]
    assert ledger.owners() == {"slow": 1, "quick": 2}


def test_parallel_learns_all_take_effect(location, tmp_path):
    messages = [invented(number, False) for number in range(6)]
    paths = sorted(folder_of(tmp_path / "mail", messages).iterdir())
    runs = [subprocess.Popen([MAILFILTER, "learn", "--spam", path]) for path in paths]
    assert [process.wait() for process in runs] == [0] * 6
    assert all("LEARNED" in Filter().check(message).tests for message in messages)


@pytest.mark.slow
def test_a_killed_import_leaves_the_last_good_state(ledger, tmp_path):
    run("learn", "--spam", stdin=invented(0, False))
    before = Filter().check(invented(1, False))
    with subprocess.Popen([MAILFILTER, "train", *mailboxes(tmp_path, 1500, 10)]) as process:
        wait_for(lambda: ledger.revision() > 1)
        process.kill()
    assert Filter().check(invented(1, False)) == before
    assert len(list(ledger.extracts(ledger.rows("")))) == sum(ledger.counts("")) > 1
    run("learn", "--ham", stdin=invented(2, False))
    assert b"in use" in run("train", "--reset").stdout  # no lock outlived the process


def test_backup_and_restore(ledger, tmp_path):
    ledger.add("", [entry(1), entry(2, True), entry(3)], "import")
    ledger.add("ann", [entry(4, True)], "correction")
    ledger.forget("", entry(3).identity)
    everything = "SELECT * FROM mailfilter_messages ORDER BY revision"
    before, backup = ledger.database.query(everything), tmp_path / "backup.sqlite"
    assert b"Copied 3 messages" in run("ledger", "copy", "--to", backup).stdout
    assert backup.stat().st_mode & 0o077 == 0

    ledger.erase("ann")
    assert run("ledger", "copy", "--from", backup, check=False).returncode == 65
    missing = run("ledger", "copy", "--from", tmp_path / "typo", "--replace", check=False)
    assert (missing.returncode, len(labels(ledger))) == (66, 2)
    run("ledger", "copy", "--from", backup, "--replace")
    assert ledger.database.query(everything) == before
    assert ledger.add("ann", [entry(5)], "correction") == {"new": 1}


def test_a_users_data_can_be_exported_and_erased(location, state):
    message, user = invented(1, False), "../../Ann+lists@Example.org"
    run("learn", "--spam", "--user", user, stdin=message)
    run("learn", "--spam", "--user", "bob", stdin=invented(2, False))
    [record] = map(json.loads, run("ledger", "export", "--user", user).stdout.splitlines())
    assert (record["user"], record["label"]) == ("../../ann@example.org", "spam")
    assert record["extract"]["body"].encode() in message
    assert Filter().check(message, user=user).is_spam

    assert b"Erased 1 message" in run("ledger", "erase", "--user", user).stdout
    assert run("ledger", "export", "--user", user).stdout == b""
    assert Filter().check(message, user=user) == Filter().check(message)
    assert len(list(state.glob("corrections/*/*"))) == 1
    assert not any(b"ann@" in path.read_bytes() for path in state.rglob("*") if path.is_file())
