"""No mail is lost or altered, whatever the server lacks and wherever we are interrupted."""

import itertools
import stat

import msgspec
import pytest
from imapclient import IMAPClient

from mailfilter.engine import Engine, Scan
from mailfilter.imap.client import account as account_module
from mailfilter.imap.client.account import Account
from mailfilter.imap.sync import retraining
from mailfilter.imap.sync.journal import Sync
from mailfilter.policy import DELIVER
from mailfilter.training.store import Store
from mailfilter.verdict import Unscanned, Verdict
from tests.imap.accounts import ham, imap_server, spam, sure_spam
from tests.peers.imap_relay import Relay

pytestmark = pytest.mark.usefixtures("untrained", "uncorrected")

STEPS = [
    (Sync, "save"),
    (Store, "refresh"),
    *((IMAPClient, name) for name in ("add_flags", "copy", "move", "uid_expunge")),
]


class Crash(BaseException):
    pass


@pytest.fixture(params=[(), ("MOVE", "CONDSTORE"), ("MOVE", "CONDSTORE", "UIDPLUS")], ids=" ".join)
def limited(request, server, open_account):
    """Opens an account on a server without those capabilities."""
    with Relay(server.imap_port) as relay:
        relay.hidden = set(request.param)

        def opened():
            user, sorter = open_account(server)
            sorter.go_through(relay)
            sorter.once()
            return user, sorter

        opened.lacks = request.param
        yield opened


def crashes(sorter, step):
    """Runs a pass that dies after its `step`th change. False if it made fewer."""
    made = itertools.count(1)

    def dying(original):
        def call(*arguments, **options):
            original(*arguments, **options)
            if next(made) == step:
                raise Crash

        return call

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in STEPS:
            patch.setattr(owner, name, dying(getattr(owner, name)))
        try:
            sorter.once()
        except Crash:
            return True
    return False


@pytest.fixture
def no_keyword(monkeypatch):
    """As on a server that stores no keywords, so that the journal alone must do."""
    original = IMAPClient.select_folder
    monkeypatch.setattr(
        IMAPClient,
        "select_folder",
        lambda *arguments, **options: original(*arguments, **options) | {b"PERMANENTFLAGS": ()},
    )


def test_a_crash_after_any_step_is_made_good(limited, no_keyword):
    for step in itertools.count(1):
        user, sorter = limited()
        missed, binned, letter, junk = spam(), ham(), ham(), sure_spam()
        user.receive(missed, flags="\\Seen", age=3600)
        user.move(missed, "INBOX", "Junk")
        user.receive(binned, flags="\\Deleted")
        user.receive(letter, junk)
        crashed = crashes(sorter, step)
        sorter.once()
        assert (user.holds("INBOX"), user.holds("Junk")) == ([letter], [missed, junk]), step
        assert user.flags(binned, "INBOX") == {"\\Deleted"}
        assert user.flags(junk, "Junk") == user.flags(letter, "INBOX") == set()
        left = [flags for _, flags, content in user.listing("INBOX") if content == junk]
        assert left == ([{"\\Deleted"}] if "UIDPLUS" in limited.lacks else []), step
        user.delete(junk, "Junk")
        sorter.once()
        assert (sorter.lesson(missed), sorter.lesson(junk)) == ("spam", None), step
        if not crashed:
            break
    assert step > 7


@pytest.mark.slow
@pytest.mark.parametrize("renumbered", [False, True])
def test_a_rescue_after_a_crash_is_never_undone(limited, no_keyword, renumbered):
    rescues = 0
    for step in itertools.count(1):
        user, sorter = limited()
        message = user.receive(sure_spam())
        if not crashes(sorter, step):
            break
        if not user.holds("Junk"):
            continue
        user.move(message, "Junk", "INBOX")
        if renumbered:
            user.renumber("INBOX", "Junk")
        sorter.once()
        sorter.once()
        assert message in user.holds("INBOX") and not user.holds("Junk"), step
        assert sorter.lesson(message) in (("ham", None) if renumbered else ("ham",)), step
        rescues += 1
    assert rescues >= 2


def test_a_crash_in_the_first_run_moves_no_old_mail(server, open_account, monkeypatch):
    trained = set()
    monkeypatch.setattr(retraining, "_train", lambda job, _: trained.add(job.settings.username))
    for step in itertools.count(1):
        user, sorter = open_account(server)
        old, junk = user.receive(sure_spam()), user.receive(spam(), folder="Junk")
        if not crashes(sorter, step):
            break
        sorter.once()
        assert user.holds("INBOX") == [old]
        assert (sorter.lesson(old), sorter.lesson(junk)) == ("imported ham", "imported spam")
        assert user.name in trained
    assert step > 3


def test_uids_are_not_used_after_a_renumbering_in_mid_pass(user, sorter, monkeypatch):
    user.receive(sure_spam())
    original = IMAPClient.select_folder

    def renumbered_for_writing(client, folder, readonly):
        return original(client, folder, readonly) | ({} if readonly else {b"UIDVALIDITY": 7})

    monkeypatch.setattr(IMAPClient, "select_folder", renumbered_for_writing)
    assert "renumbered" in sorter.once(status=75)
    assert user.holds("Junk") == []


def test_a_refused_move_leaves_the_mail_and_is_tried_again(open_account):
    quota = "mail_plugins = quota\nplugin {\n quota = maildir\n quota_rule = *:messages=2\n}\n"
    with imap_server(f"imap_capability = IMAP4rev1 UIDPLUS\n{quota}") as server:
        user, sorter = open_account(server)
        sorter.once()
        letter, junk = user.receive(ham()), user.receive(sure_spam())
        assert "OVERQUOTA" in sorter.once(status=75)
        assert user.holds("INBOX") == [letter, junk]
        with sorter.watching() as running:
            running.wait_for_log("not moved.*OVERQUOTA")
            user.delete(letter, "INBOX")
            running.wait_for_log(": moved")
        assert (user.holds("INBOX"), user.holds("Junk")) == ([], [junk])


@pytest.mark.parametrize("outcome", [Verdict(4.99, 0.9), Unscanned("out of memory")])
def test_unsure_and_unscanned_mail_stays(user, sorter, monkeypatch, outcome):
    monkeypatch.setattr(Engine, "scan", lambda *_, **__: Scan(outcome, DELIVER))
    message = user.receive(sure_spam())
    assert "verdict=uns" in sorter.once()
    assert user.holds("INBOX") == [message]


@pytest.mark.parametrize("flag", ["\\Flagged", "\\Answered"])
def test_mail_that_the_user_has_valued_stays(user, sorter, flag):
    message = user.receive(sure_spam(), flags=flag)
    sorter.once()
    assert user.holds("INBOX") == [message]


def test_twins_move_together_and_only_if_both_are_spam(user, sorter):
    twin, start = sure_spam(), ham() + b"padding\n" * 100
    lookalikes = [start + sure_spam(), start]
    user.receive(twin, twin, *lookalikes)
    sorter.once()
    assert (user.holds("INBOX"), user.holds("Junk")) == (lookalikes, [twin, twin])


def test_odd_messages_stop_nothing(user, unstarted):
    odd = [
        b"\n",
        b"no header at all\n",
        b"Subject: no body\n",
        b"Message-ID: \xff\x1b[2J\n\n\xfe\n",
    ]
    user.receive(*odd)
    unstarted.once()
    user.receive(*(b"Cc: ada\n" + message for message in odd), flags="42")
    junk = user.receive(sure_spam())
    log = unstarted.once()
    assert "\x1b" not in log
    assert junk in user.holds("Junk")
    assert len(user.holds("INBOX") + user.holds("Junk")) == 9


def test_fetches_are_bounded_and_batched(user, sorter, monkeypatch):
    limits = {"MAX_MESSAGE_BYTES": 2000, "_BATCH_BYTES": 5000, "_SEARCH_WINDOW": 3}
    for name, value in limits.items():
        monkeypatch.setattr(account_module, name, value)
    original, batches = Account.download, []

    def recording(*arguments):
        for batch in original(*arguments):
            batches.append([len(download.raw) for download in batch])
            yield batch

    monkeypatch.setattr(Account, "download", recording)
    messages = [sure_spam() + b"padding\n" * 1000 for _ in range(7)]
    user.receive(*messages)
    sorter.once()
    assert batches == [[2000, 2000]] * 3 + [[2000]]
    assert user.holds("Junk") == messages


@pytest.mark.parametrize("reaction", ["disconnect-immediately", "no-after"])
def test_a_message_that_the_server_cannot_read_holds_up_no_other(open_account, reaction):
    with imap_server(f"imap_fetch_failure = {reaction}\n") as server:
        user, sorter = open_account(server)
        sorter.once()
        spoil(user, user.receive(ham()))
        junk = user.receive(sure_spam())
        assert "unreadable folder=INBOX uid=1" in sorter.once()
        assert server.messages(user.name, "Junk") == [junk]


def spoil(user, message):
    maildir = user.server.folder / "home" / user.name / "Maildir"
    [path] = [path for path in maildir.glob("[nc]*/*") if path.read_bytes() == message]
    path.chmod(0)


def snapshot(user, folder):
    mail = [user.listing(name) for name in ("INBOX", "Junk", "Trash", "Archive")]
    paths = [folder, *folder.rglob("*")]
    return mail, {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in paths}


def test_a_dry_run_changes_nothing(user, unstarted):
    missed, rescued = user.receive(ham()), user.receive(spam(), folder="Junk")
    assert "would import folder=Junk label=spam messages=1" in unstarted.once("--dry-run")
    assert not unstarted.state.exists()
    unstarted.once()
    user.move(missed, "INBOX", "Junk")
    user.move(rescued, "Junk", "Archive")
    user.receive(sure_spam())
    before = snapshot(user, unstarted.state)
    dry = unstarted.once("--dry-run")
    assert snapshot(user, unstarted.state) == before
    real = unstarted.once()
    for would, did in [
        ("would learn label=spam", "learned label=spam"),
        ("would learn label=ham", "learned label=ham"),
        ("would move folder=INBOX", "moved folder=INBOX"),
    ]:
        assert dry.count(would) == real.count(did) == 1


def test_the_journal_is_private_versioned_and_per_account(user, sorter, open_account):
    user.receive(ham(sender="ada@example.com"))
    sorter.once()
    [journal] = sorter.state.glob("imap/*.journal")
    assert stat.S_IMODE(journal.stat().st_mode) == 0o600
    assert b"example" not in journal.read_bytes()

    _, second = open_account(user.server)
    second.state = sorter.state
    second.once()
    assert len(list(sorter.state.glob("imap/*.journal"))) == 2

    journal.write_bytes(msgspec.msgpack.encode({"format": 2}))
    assert "has format 2" in sorter.once(status=65)
    journal.write_bytes(b"")
    assert "is damaged; remove it" in sorter.once(status=65)
