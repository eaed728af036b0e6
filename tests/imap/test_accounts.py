"""Several accounts in one process, presets at work, the history, and the release's journal."""

import re
import shutil
import threading
from pathlib import Path

import pytest

from mailfilter.config.providers import PRESETS
from mailfilter.config.settings import load_config
from mailfilter.history.query import Query
from mailfilter.history.store import open_history
from tests.imap.accounts import ham, sure_spam
from tests.mail import invented
from tests.peers.base import PATIENCE, wait_for
from tests.support import GTUBE


@pytest.fixture
def second(server, open_account):
    return open_account(server)


def join(sorter, *others):
    sorter.other_tables = "".join(f"[[imap.accounts]]\n{other.keys}" for other in others)
    sorter.set()


def scans(sorter):
    with open_history(load_config(state=sorter.state)) as history:
        return sorted(history.records(Query()), key=lambda record: record.id)


@pytest.mark.parametrize("fault", ["password", "settings", "journal"])
def test_a_failing_account_stops_no_other(user, sorter, second, fault):
    friend, other = second
    [journal] = sorter.state.glob("imap/*.journal")
    join(sorter, other)
    sorter.once()
    if fault == "password":
        sorter.password_file.write_text("wrong\n")
    elif fault == "settings":
        sorter.set(ca_file="/dev/null")
    else:
        journal.write_bytes(b"")
    junk = friend.receive(sure_spam())
    log = sorter.once(status=65 if fault == "journal" else 78)
    assert friend.holds("Junk") == [junk]
    assert re.search(rf"account stopped .* account={user.name}/127.0.0.1\n", log)
    assert re.search(rf"moved .* account={friend.name}/127.0.0.1\n", log)
    sorter.once("--account", friend.name)
    assert "there are: " in sorter.once("--account", "nobody", status=64)


def test_a_server_that_hangs_delays_no_other(sorter, relay, second):
    friend, other = second
    join(sorter, other)
    sorter.once()
    junk, sorted_meanwhile = friend.receive(sure_spam()), []

    def hang(command):
        if command.text.startswith("LIST"):
            sorted_meanwhile.append(wait_for(lambda: friend.server.messages(friend.name, "Junk")))

    relay.rule = hang
    sorter.once()
    assert sorted_meanwhile == [[junk]]


def test_a_reload_adds_mends_and_removes_accounts(user, sorter, second):
    friend, other = second
    other.password_file.write_text("wrong\n")
    with sorter.watching() as running:
        join(sorter, other)
        running.reload()
        running.wait_for_log("account stopped")
        other.password_file.write_text(sorter.password_file.read_text())
        running.reload()
        running.wait_for_log(f"watching .*account={friend.name}/")
        user.receive(sure_spam())
        friend.receive(sure_spam())
        running.wait_for_log(": moved", 2)
        sorter.config.write_text(f"[[imap.accounts]]\n{other.keys}")
        running.reload()
        join(sorter)
        sorter.once()  # its lock is free
        assert running.stop() == 0


@pytest.mark.slow
def test_a_reload_waits_for_a_pass_that_is_stuck(user, sorter, relay):
    stuck, freed = threading.Event(), threading.Event()

    def hang(command):
        if command.text.startswith("LIST"):
            stuck.set()
            freed.wait(PATIENCE)

    with sorter.watching() as running:
        relay.rule = hang
        assert stuck.wait(PATIENCE)
        running.reload()
        freed.set()
        user.receive(sure_spam())
        running.wait_for_log(": moved")
        assert (running.stop(), running.log.count(": connected")) == (0, 2)


def test_an_account_with_a_user_teaches_that_user_alone(user, unstarted, second):
    friend, other = second
    other.set(user="Cy@example.org")
    join(unstarted, other)
    theirs = friend.receive(ham())
    assert "trained user=cy@example.org" in unstarted.once()
    assert not (unstarted.state / "active.json").exists()
    missed = friend.receive(ham(sender="tips@lure.example.net"))
    unstarted.once()
    friend.move(missed, "INBOX", "Junk")
    unstarted.once()
    assert unstarted.rows() == []
    lessons = [unstarted.lesson(message, "cy@example.org") for message in (theirs, missed)]
    assert lessons == ["imported ham", "spam"]
    for person in (user, friend):
        person.receive(b"Received: by mx.example.org id 2\n" + missed)
    unstarted.once()
    learned = {s.user: "LEARNED" in [f.name for f in s.findings] for s in scans(unstarted)[-2:]}
    assert learned == {
        user.name: False,
        "cy@example.org": True,
    }


PASSED = "dmarc=pass header.from=bank.example"
RESULTS = {
    "gmail": f"mx.google.com; {PASSED}",
    "microsoft": f"spf=none smtp.mailfrom=bank.example; {PASSED};compauth=pass reason=100",
    "yahoo": f"atlas104.free.mail.ne1.yahoo.com; {PASSED}",
    "icloud": f"bimi.icloud.com; bimi=none\nAuthentication-Results: dmarc.icloud.com; {PASSED}",
    "fastmail": f"mx2.messagingengine.com; {PASSED}",
}


@pytest.mark.parametrize("provider", [preset.name for preset in PRESETS])
def test_an_account_believes_its_own_providers_results_and_no_others(user, sorter, provider):
    sorter.set(provider=provider, auth="xoauth2")
    for results in RESULTS.values():
        user.receive(ham(sender="a@bank.example", extra=f"Authentication-Results: {results}\n"))
    sorter.once()
    passed = ["DMARC_PASS" in [found.name for found in scan.findings] for scan in scans(sorter)]
    assert passed == [name == provider for name in RESULTS]


def test_exchanges_calendar_is_no_ham(server, open_account, untrained):
    user, sorter = open_account(server, ["Junk Email", "Calendar", "Calendar.Birthdays", "Bills"])
    for folder in ("Calendar", "Calendar.Birthdays", "Bills"):
        user.receive(ham(), folder=folder)
    sorter.set(provider="microsoft", auth="xoauth2")
    sorter.once()
    assert [row.source for row in sorter.rows()] == ["imap:Bills:1"]


def test_the_history_has_each_scan_once_and_nothing_of_a_dry_run(user, sorter, relay):
    user.receive(ham(), junk := sure_spam())
    sorter.once("--dry-run")
    assert scans(sorter) == []
    relay.refuse("MOVE", "NO Server Unavailable", 1)
    sorter.once()
    user.move(junk, "Junk", "INBOX")
    sorter.once()
    kept, moved = scans(sorter)
    assert (kept.front_end, kept.action, kept.correction) == ("imap", "deliver", None)
    assert (moved.verdict, moved.action, moved.correction) == ("spam", "junk", "ham")


def test_a_journal_of_the_first_release_is_carried_on(user, unstarted, untrained):
    """Release f1b2f89 wrote the file, having imported three messages and moved a fourth."""
    overlooked, ours = (invented(n, True) + f"{GTUBE}\n".encode() for n in (1, 2))
    user.receive(overlooked, junked := invented(4, False))
    user.receive(invented(5, True), folder="Junk")
    user.move(user.receive(ours), "INBOX", "Junk")
    archived = user.receive(invented(6, False), folder="Archive")
    user.set_uidvalidity(7, "INBOX", "Junk", "Trash", "Archive")
    unstarted.once()
    [journal] = unstarted.state.glob("imap/*.journal")
    unstarted.forget_everything()
    journal.parent.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("format-1.journal"), journal)

    user.move(ours, "Junk", "INBOX")
    user.move(junked, "INBOX", "Junk")
    user.receive(new := sure_spam())
    assert "renumbered" not in unstarted.once()
    assert user.holds("INBOX") == [overlooked, ours] and new in user.holds("Junk")
    lessons = [unstarted.lesson(message) for message in (ours, junked, archived)]
    assert lessons == ["ham", "spam", "imported ham"] and len(unstarted.rows()) == 3
