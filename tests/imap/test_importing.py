"""The first import: which mail it takes, how much a day, and how it resumes."""

import re
import time

import pytest

from mailfilter.api import Filter as Checker
from mailfilter.imap import job
from mailfilter.imap.client import account as account_module
from mailfilter.imap.sync import importer, lessons
from tests.imap.accounts import SPECIAL_USE, ham, imap_server, spam, sure_spam
from tests.peers.imap_relay import Relay

pytestmark = pytest.mark.usefixtures("untrained")

BODIES = r"BODY.PEEK\[\]"


def downloads(relay):
    return sum(command.text.split()[2].count(",") + 1 for command in relay.sent(BODIES))


def letter_to(address):
    return ham(sender="ben@example.org").replace(b"To: ben@example.org", f"To: {address}".encode())


def test_labels_and_all_mail_give_each_wanted_message_once(open_account):
    with imap_server(SPECIAL_USE) as server, Relay(server.imap_port) as relay:
        user, sorter = open_account(server, ["Unwanted", "Gone", "Everything", "Sent", "A", "B"])
        sorter.go_through(relay)
        current, labelled, archived, sent, trashed, junk = *(ham() for _ in range(5)), spam()
        user.receive(current, labelled, archived, sent, trashed, junk, folder="Everything")
        user.receive(ham(), folder="Everything", flags="\\Draft")
        user.receive(current)
        user.receive(current, labelled, sent, folder="A")
        user.receive(labelled, labelled, folder="B")
        for message, folder in [(sent, "Sent"), (trashed, "Gone"), (junk, "Unwanted")]:
            user.receive(message, folder=folder)
        sorter.once()
        sorter.once()
        assert {sorter.lesson(m) for m in (current, labelled, archived)} == {"imported ham"}
        assert (sorter.lesson(junk), len(sorter.rows())) == ("imported spam", 4)
        assert downloads(relay) == 4


@pytest.mark.parametrize("refusals", [0, 1])
def test_spam_that_comes_as_the_import_begins_is_no_ham(user, unstarted, relay, refusals):
    old, junk = user.receive(ham(), folder="Archive"), sure_spam()

    def deliver_with_a_label(command):
        if command.text == 'EXAMINE "Archive"':
            if (earlier := len(relay.sent(command.text)) - 1) < refusals:
                return "NO Unheard of"
            if earlier == refusals:
                user.receive(junk)
                user.receive(junk, folder="Archive")
        return None

    relay.rule = deliver_with_a_label
    unstarted.once()
    unstarted.once()
    assert (unstarted.lesson(old), unstarted.lesson(junk)) == ("imported ham", None)
    assert user.holds("Junk") == [junk]


def test_doubtful_mail_in_an_archive_is_left_out(user, unstarted):
    user.receive(spam(extra="X-Spam-Flag: YES\n"), folder="Archive")
    user.receive(spam(), folder="Archive", flags="($Junk)")
    cleared = user.receive(ham(extra="X-Spam-Flag: YES\n"), folder="Archive", flags="($NotJunk)")
    user.receive(ham(sender=f"{user.name}@example.org"), folder="Archive")
    unstarted.set(username=f"{user.name}@example.org")
    unstarted.once()
    user.receive(ham(), folder="Archive")  # a rule on the server may have put it there
    unstarted.once()
    assert (unstarted.lesson(cleared), len(unstarted.rows())) == ("imported ham", 1)


def test_ham_folders_and_train_messages_choose_what_is_imported(server, open_account):
    user, sorter = open_account(server, ["Junk", "Archive", "Samples"])
    archive = [user.receive(ham(), folder="Archive") for _ in range(3)]
    user.receive(spam(), folder="Samples")
    sorter.set(ham_folders=["Archive"], train_messages=2)
    assert "would import folder=Archive label=ham messages=2" in sorter.once("--dry-run")
    sorter.once()
    assert [sorter.lesson(message) for message in archive] == [None, *["imported ham"] * 2]
    assert len(sorter.rows()) == 2


def test_the_import_keeps_to_the_days_allowance_and_goes_on_the_next(
    user, unstarted, relay, monkeypatch
):
    monkeypatch.setattr(account_module, "BATCH_MESSAGES", 2)
    for folder in ("INBOX", "Junk", "Archive"):
        user.receive(*(ham() + b"padding\n" * 1200 for _ in range(6)), folder=folder)
    unstarted.set(import_megabytes_per_day=0.1)
    log = unstarted.once()
    assert re.search(r"importing left=\d+", log) and re.search(r"import paused .* left=\d+", log)
    assert 70_000 < relay.bytes_out < 100_000
    assert {row.source.split(":")[1] for row in unstarted.rows()} == {"INBOX", "Junk", "Archive"}

    first_day, junk = len(unstarted.rows()), user.receive(sure_spam())
    unstarted.once()
    assert junk in user.holds("Junk") and len(unstarted.rows()) == first_day

    for _ in range(2):
        monkeypatch.setattr(job, "time", Later(job.time, 25 * 3600))
        relay.bytes_out = 0
        unstarted.once()
        assert relay.bytes_out < 100_000
    assert (len(unstarted.rows()), downloads(relay)) == (18, 19)


class Later:
    def __init__(self, clock, seconds):
        self.time = lambda: clock.time() + seconds


def test_a_message_larger_than_a_days_allowance_is_skipped(user, unstarted):
    small = user.receive(ham(), ham() + b"padding\n" * 10_000)
    unstarted.set(import_megabytes_per_day=0.05)
    assert "messages=1 skipped=1" in unstarted.once()
    assert unstarted.lesson(small) == "imported ham"


@pytest.mark.parametrize("what", ["HEADER.FIELDS", BODIES])
def test_a_restart_resumes_and_what_came_meanwhile_is_new(
    user, unstarted, relay, monkeypatch, what
):
    monkeypatch.setattr(account_module, "BATCH_MESSAGES", 2)
    monkeypatch.setattr(account_module, "BATCH_SUMMARIES", 2)
    old = [user.receive(ham()) for _ in range(6)]
    relay.refuse(what, "BYE [UNAVAILABLE] Going down", 1000, after=2)
    unstarted.once(status=75)
    junk = user.receive(sure_spam())
    relay.rule = lambda _: None
    relay.commands.clear()
    unstarted.once()
    assert sum(command.fetches(uid) for command in relay.sent(what) for uid in range(1, 7)) == 2
    assert [unstarted.lesson(message) for message in old] == ["imported ham"] * 6
    assert (user.holds("Junk"), unstarted.lesson(junk)) == ([junk], None)


def test_new_spam_does_not_wait_for_a_long_import(user, unstarted, relay, monkeypatch):
    monkeypatch.setattr(account_module, "BATCH_MESSAGES", 1)
    monkeypatch.setattr(importer, "_TURN_SECONDS", 0.1)
    user.receive(*(ham() for _ in range(4)))

    def slow(command):
        if re.search(BODIES, command.text):
            time.sleep(0.1)
            if downloads(relay) == 1:
                user.receive(sure_spam())

    relay.rule = slow
    log = unstarted.once()
    assert log.index(": moved") < log.index("imported folder=INBOX label=ham messages=4")


def test_a_message_that_raises_is_named_counted_and_skipped(user, unstarted, monkeypatch):
    original = lessons.entry_of

    def failing(source, *arguments):
        return 1 / 0 if source.endswith(":1") else original(source, *arguments)

    monkeypatch.setattr(lessons, "entry_of", failing)
    user.receive(ham(), good := ham(), folder="Archive")
    log = unstarted.once()
    assert 'not learned folder=Archive uid=1 cause="ZeroDivisionError' in log
    assert "imported folder=Archive label=ham messages=1 skipped=1" in log
    assert unstarted.lesson(good) == "imported ham"


def test_correspondents_come_from_sent_and_only_headers_are_read(server, open_account):
    user, sorter = open_account(server, ["Junk", "Sent Items"])

    def is_known(address):
        return "KNOWN_CORRESPONDENT" in Checker(state=sorter.state).check(ham(sender=address)).tests

    with Relay(server.imap_port) as relay:
        sorter.go_through(relay)
        user.receive(letter_to("cy@one.example"), folder="Sent Items")
        sorter.once("--dry-run")
        assert not sorter.state.exists()
        sorter.once()
        assert is_known("cy@one.example") and not is_known("di@two.example")
        user.receive(letter_to("di@two.example"), folder="Sent Items")
        assert "messages=1" in sorter.once()
        assert is_known("di@two.example")
        assert "correspondents" not in sorter.once()
        assert sorter.rows() == [] and not relay.sent(BODIES)
