"""A server that rations us, or cuts its answers short, loses us nothing."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from imapclient.exceptions import IMAPClientError

from mailfilter.imap import job
from mailfilter.imap.client import account as account_module
from mailfilter.imap.client import connection
from mailfilter.imap.sync import importer
from tests.imap.accounts import ham, sure_spam
from tests.peers.imap_relay import DROP, DROP_AFTER, THROTTLED

pytestmark = pytest.mark.usefixtures("untrained", "uncorrected")

REFUSALS = [
    THROTTLED.format(5),
    "BAD Request is throttled. Suggested Backoff Time: 5 milliseconds",
    "NO Server Unavailable. 15",
    "NO [UNAVAILABLE] UID FETCH Server error while fetching messages",
    "NO [OVERQUOTA] Account exceeded command or bandwidth limits.",
    "NO [LIMIT] Rate limit hit.",
    "NO Words that nobody has reported",
    "BYE [OVERQUOTA] Account exceeded command or bandwidth limits.",
    DROP,
]
SUMMARIES, BODIES = "HEADER.FIELDS", r"BODY.PEEK\[\]"


@pytest.mark.parametrize("reply", REFUSALS)
def test_three_refusals_leave_no_spam_behind(user, sorter, relay, reply):
    for what in (SUMMARIES, BODIES):
        user.receive(sure_spam(), sure_spam(), sure_spam())
        relay.refuse(what, reply, 3)
        assert "unreadable" not in sorter.once()
        assert user.holds("INBOX") == []
    assert len(user.holds("Junk")) == 6


@pytest.mark.parametrize("count", [1, 6])
@pytest.mark.parametrize("reply", [THROTTLED.format(1), "NO Unheard of", DROP])
def test_a_server_that_gives_out_nothing_gets_no_message_skipped(user, sorter, relay, reply, count):
    messages = [user.receive(sure_spam()) for _ in range(count)]
    relay.refuse("FETCH", reply, 1000)
    assert "unreadable" not in sorter.once(status=75)
    assert len(relay.sent("FETCH")) < 15
    relay.rule = lambda _: None
    sorter.once()
    assert user.holds("Junk") == messages


@pytest.mark.parametrize("what", [SUMMARIES, BODIES])
@pytest.mark.parametrize("reply", ["NO [UNAVAILABLE] Server error", "NO Unheard of", DROP])
def test_only_a_message_that_fails_while_others_succeed_is_skipped_and_not_for_good(
    user, sorter, relay, reply, what
):
    first, stuck, last = (user.receive(sure_spam()) for _ in range(3))
    relay.rule = lambda c: reply if c.fetches(2) and re.search(what, c.text) else None
    assert re.findall(r"unreadable folder=INBOX uid=(\d+)", sorter.once()) == ["2"]
    assert user.holds("Junk") == [first, last]
    relay.rule = lambda _: None
    sorter.once()
    assert user.holds("Junk") == [first, last, stuck]


def test_a_message_that_is_set_aside_rests_longer_each_time(monkeypatch):
    kept, place, now = job.FetchFailures(), ("INBOX", 1, 1), 0
    monkeypatch.setattr(job.time, "monotonic", lambda: now)
    for rest, is_news in [(60, True), (120, False)]:
        assert kept.set_aside(place, is_to_blame=True) == is_news
        now += rest - 1
        assert kept.is_resting(place)
        now += 1
        assert not kept.is_resting(place)


def test_a_suggested_delay_is_kept_to(user, sorter, relay):
    message = user.receive(sure_spam())
    relay.refuse(BODIES, THROTTLED.format(300), 1)
    sorter.once()
    refused = relay.commands.index(relay.sent(BODIES)[0])
    assert relay.commands[refused + 1].time - relay.commands[refused].time >= 0.3
    assert user.holds("Junk") == [message]


@pytest.mark.parametrize("command", ["FETCH", "AUTHENTICATE"])
def test_a_long_delay_is_kept_to_by_the_next_run_too(user, sorter, relay, command):
    user.receive(sure_spam())
    relay.refuse(command, THROTTLED.format(299_000), 1)
    sorter.once(status=75)
    relay.commands.clear()
    assert "has asked us to wait" in sorter.once(status=75)
    assert relay.commands == []


@pytest.mark.parametrize("reply", [THROTTLED.format(1), DROP_AFTER])
@pytest.mark.parametrize("lacking", [(), ("MOVE",)], ids=["MOVE", "COPY"])
def test_a_fault_at_each_kind_of_command(user, sorter, relay, reply, lacking):
    relay.hidden = set(lacking)
    rescued = user.receive(sure_spam())
    sorter.once()
    user.move(rescued, "Junk", "Archive")
    letter, junk, met = user.receive(ham()), user.receive(sure_spam()), set()

    def once_each(command):
        kind = re.match(r"(UID \w+ )?\D{0,24}", command.text)[0], command.text.endswith("Deleted)")
        if kind not in met and re.match("LIST|STATUS|EXAMINE|SELECT|UID", command.text):
            return met.add(kind) or reply
        return None

    relay.rule = once_each
    for _ in range(4):  # --once gives up after a few drops in a row
        sorter.once(status=(0, 75))
    assert [content for *_, content in user.listing("INBOX")] == [letter]
    assert (user.holds("Junk"), sorter.lesson(rescued), len(sorter.rows())) == ([junk], "ham", 1)


def test_a_folder_that_is_never_available_holds_up_no_other(user, relay, unstarted):
    old = user.receive(ham())
    relay.refuse("Archive", "NO Server Unavailable. 15", 1000)
    unstarted.once()
    junk = user.receive(sure_spam())
    unstarted.once()
    assert (user.holds("Junk"), unstarted.lesson(old)) == ([junk], "imported ham")


@pytest.mark.parametrize("folders", [["Archive"], ["INBOX", "Junk", "Archive"]])
def test_an_import_outlasts_any_length_of_throttling(user, relay, unstarted, folders, monkeypatch):
    monkeypatch.setattr(importer, "_MAX_REFUSALS", 1)
    for folder in folders:
        user.receive(*(ham() for _ in range(5)), folder=folder)
    relay.refuse(BODIES, "NO [OVERQUOTA] Account exceeded command or bandwidth limits.", 1000)
    assert unstarted.once(status=75).count("import postponed") == 1
    relay.rule = lambda _: None
    unstarted.once()
    assert len(unstarted.rows()) == 5 * len(folders)


def test_a_folder_that_fails_while_others_work_is_given_up(user, relay, unstarted, monkeypatch):
    monkeypatch.setattr(importer, "_MAX_REFUSALS", 2)
    user.receive(ham())
    user.receive(*(ham() for _ in range(5)), folder="Archive")
    relay.rule = lambda c: "NO Unheard of" if c.folder == "Archive" and "FETCH" in c.text else None
    assert "imported folder=Archive" not in unstarted.once()
    assert "imported folder=Archive label=ham messages=0 skipped=5" in unstarted.once()


@pytest.mark.parametrize("manner", ["stated", "unstated", "silent", "COPY"])
def test_a_message_limit_hides_nothing(user, unstarted, relay, manner):
    relay.message_limit, relay.admits_cutting = 3, manner != "silent"
    relay.added = {"MESSAGELIMIT=3"} if manner in ("stated", "silent") else set()
    relay.hidden = {"MOVE"} if manner == "COPY" else set()
    old = [user.receive(ham(), folder=name) for name in ("INBOX", "Archive") for _ in range(8)]
    unstarted.once()
    junk = [user.receive(sure_spam()) for _ in range(8)]
    unstarted.once()
    assert sorted(user.holds("Junk")) == sorted(junk)
    user.copy(junk[0], "Junk", "Archive")  # a rescue, if the oldest in Junk seemed to have gone
    user.receive(ham())
    unstarted.once()
    assert [unstarted.lesson(message) for message in old] == ["imported ham"] * 16
    assert len(unstarted.rows()) == 16
    assert bool(relay.cuts) == (not relay.added)


@pytest.mark.parametrize("admits_cutting", [True, False])
def test_all_of_a_large_folder_is_seen_at_yahoo(user, unstarted, relay, admits_cutting):
    relay.window, relay.message_limit, relay.admits_cutting = 3, 3, admits_cutting
    relay.added = {"MESSAGELIMIT=3", "UIDONLY"}
    old = [user.receive(ham(), folder=name) for name in ("INBOX", "Archive") for _ in range(8)]
    unstarted.once()
    assert [unstarted.lesson(message) for message in old] == ["imported ham"] * 16
    junk = [user.receive(sure_spam()) for _ in range(5)]
    user.move(old[0], "INBOX", "Junk")
    relay.refuse(r"UID FETCH .*PEEK\[\]", "NO Cannot read it", times=3)
    unstarted.once()
    assert sorted(user.holds("Junk")) == sorted([old[0], *junk])
    assert unstarted.lesson(old[0]) == "spam"


def test_old_mail_that_comes_into_view_is_not_new(user, unstarted, relay):
    relay.window = 3
    hidden = user.receive(sure_spam())
    user.receive(ham(), folder="Junk", flags="\\Seen", age=86_400)
    user.receive(*(ham() for _ in range(3)))
    user.receive(*(sure_spam() for _ in range(3)), folder="Junk")
    unstarted.once()
    learned = len(unstarted.rows())
    relay.message_limit, relay.added = 3, {"MESSAGELIMIT=3", "UIDONLY"}
    unstarted.once()
    assert hidden in user.holds("INBOX")
    assert len(unstarted.rows()) == learned == 6


def test_a_listing_cut_short_without_a_word_is_no_deletion(user, sorter, relay):
    junk = [user.receive(sure_spam()) for _ in range(9)]
    sorter.once()
    sorter.once()
    relay.message_limit, relay.admits_cutting = 3, False
    user.copy(junk[0], "Junk", "Archive")
    user.receive(ham(), folder="Junk")
    sorter.once()
    assert relay.cuts and sorter.rows() == []


def test_an_unchanged_account_costs_the_same_whatever_it_holds(user, sorter, relay, monkeypatch):
    monkeypatch.setattr(account_module, "_SEARCH_WINDOW", 2)
    costs = []
    for count in (1, 12):
        for folder in ("INBOX", "Junk", "Archive"):
            user.receive(*(ham() for _ in range(count)), folder=folder)
        sorter.once()
        relay.commands.clear()
        sorter.once()
        costs.append(len(relay.commands))
        assert not relay.sent("SEARCH|FETCH")
    assert costs[0] == costs[1] < 10


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("Suggested Backoff Time: 299961 milliseconds", 299.961),
        ("Too many requests, try again in 5 minutes", 300),
        ("Retry-After: 30", 30),
        ("Suggested Backoff Time: 999999999999 milliseconds", 86_400),
        ("Server Unavailable. 15", 0),
    ],
)
def test_the_delay_that_a_server_suggests(words, seconds):
    assert connection.suggested_delay(words) == pytest.approx(seconds)


@given(st.sampled_from(["", "Backoff Time: ", "retry after "]), st.text(), st.text())
def test_any_words_give_a_failure_and_a_bounded_delay(start, words, folder):
    assert connection.failure_of(IMAPClientError(start + words), folder).exit_code == 75
    assert 0 <= connection.suggested_delay(start + words) <= 86_400


def test_a_folders_name_is_not_taken_for_the_servers_words():
    error = IMAPClientError("select failed: Mailbox doesn't exist: Temporary")
    assert isinstance(connection.failure_of(error, "Temporary"), connection.RefusedError)
