"""What `learn` takes besides plain messages, and one bad message among many."""

import base64

import pytest

from mailfilter.cli.learn_queued import erase_queued
from mailfilter.config.settings import load_config
from mailfilter.engine import Engine
from mailfilter.errors import TryAgainError
from mailfilter.history.store import open_history
from mailfilter.ledger.messages import Ledger
from tests.history.scans import scanned
from tests.mailboxes.stores import OUTLOOK_MSG, about, folder_with, learned, mbox_of
from tests.support import letter

MESSAGE = "Content-Type: message/rfc822\n"
BASE64 = "Content-Transfer-Encoding: base64\n"


def report(*parts, subject="Look", kind="mixed"):
    """Each part is its header and its content."""
    mark = f"b{len(str(parts))}"
    body = f"--{mark}\n\nPlease block this.\n"
    for header, content in parts:
        text = base64.encodebytes(content) if BASE64 in header else content
        body += f"--{mark}\n{header}\n{text.decode()}\n"
    extra = f"Content-Type: multipart/{kind}; boundary={mark}\n"
    return letter(f"{body}--{mark}--", subject, "user@example.org", extra)


@pytest.fixture
def learn(command, tmp_path):
    def run(content, *flags):
        (tmp_path / "given").write_bytes(content)
        return command("learn", *flags, tmp_path / "given")

    return run


def test_attached_messages_are_learned_and_never_the_report(learn):
    as_file = f'Content-Type: application/octet-stream; name="Prize.EML"\n{BASE64}'
    inner = report((MESSAGE, about("bait")), subject="c")
    given = report((MESSAGE, about("a")), (as_file, about("b")), (MESSAGE + BASE64, inner))
    assert learn(given, "--spam", "--attached") == (0, "Learned 3 messages as spam.\n", "")
    assert learned() == dict.fromkeys("abc", True)
    assert "Already knew" in learn(about("a"), "--spam").out
    assert learn(given, "--forget", "--attached").out == "Forgot 3 messages.\n"


def test_a_deleted_report_teaches_nothing(command, tmp_path):
    maildir = folder_with(tmp_path / "reports", {"cur/1:2,ST": report((MESSAGE, about("a")))})
    assert "marked deleted" in command("learn", "--spam", "--attached", maildir).out
    assert learned() == {}


def test_a_report_that_gives_no_message_is_named_and_the_rest_are_learned(learn):
    outlook = (f'Content-Type: application/octet-stream; name="a.msg"\n{BASE64}', OUTLOOK_MSG)
    reports = mbox_of(about("bare"), report(outlook), report((MESSAGE, about("a"))))
    ended = learn(reports, "--spam", "--attached")
    assert (ended.status, learned()) == (65, {"a": True})
    assert "given:1: no message is attached" in ended.err
    assert "given:2#1: an Outlook .msg file" in ended.err


@pytest.mark.parametrize(
    ("given", "warns"),
    [
        (report((MESSAGE, about("a"))), True),
        (about("Fwd: Prize"), True),
        (report((MESSAGE, about("a")), kind="report; report-type=delivery-status"), False),
        (about("Prize"), False),
    ],
    ids=["attached", "inline", "bounce", "plain"],
)
def test_learning_what_looks_like_a_report_warns(given, warns, learn):
    ended = learn(given, "--spam")
    assert (ended.status, "--attached" in ended.err, len(learned())) == (0, warns, 1)


def test_a_message_is_learned_from_the_history(command, learn):
    config = load_config()
    first, second = (scanned(config, about(subject)) for subject in "ab")
    assert command("learn", "--spam", "--id", first, "--id", 999).status == 66
    assert learned() == {}
    assert command("learn", "--spam", "--id", first).out == "Learned 1 message as spam.\n"
    assert learned() == {"a": True}
    assert "Already knew" in learn(about("a"), "--spam").out
    assert command("learn", "--forget", "--id", first).out == "Forgot 1 message.\n"
    command("learn", "--ham", "--id", first, "--user", "ben")
    assert (learned(), learned("ben")) == ({}, {"a": False})
    learn(about("b"), "--spam")
    with open_history(config) as history:
        assert history.get(second).record.correction == "spam"
    assert learn(about("a"), "--spam", "--id", first).status == 64


def test_the_queue_keeps_its_lessons_until_they_are_learned(command, state, monkeypatch):
    lessons = {
        "1": b"1 --spam\nben\n" + about("a"),
        "2": b"3 --spam\nben\n" + about("later format"),
        "3": b"1 --spam\n\n" + about("b"),
        "4": b"1 --ham\nBen\n" + about("a"),
        ".5": b"1 --spam\nben\nSubject: still being writ",
    }
    queue = folder_with(state / "queue", lessons)

    def busy(*_):
        raise TryAgainError("the ledger is locked")

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "add", busy)
        ended = command("learn", "--queued")
    assert (ended.status, "2.failed: not a lesson" in ended.err) == (75, True)
    assert command("learn", "--queued").out == "Learned 3 queued messages.\n"
    assert (learned(), learned("ben")) == ({"b": True}, {"a": False})
    assert [path.name for path in queue.glob("[!.]*")] == ["2.failed"]


def test_erasing_a_user_takes_all_their_lessons_and_no_others(state):
    assert erase_queued(load_config(), "ben") == 0
    users = {"1": "Ben", "2.failed": "ben+lists", ".3": "ben", "4": "", "5": "benno"}
    lessons = {name: f"1 --spam\n{user}\n".encode() + about("a") for name, user in users.items()}
    queue = folder_with(state / "queue", lessons | {".lock": b""})
    assert erase_queued(load_config(), "ben") == 3
    assert sorted(path.name for path in queue.iterdir()) == [".lock", "4", "5"]


def raising_on_b(function):
    def wrapped(*arguments, **options):
        if "All about b" in str(arguments):
            raise RuntimeError("a fault of ours")
        return function(*arguments, **options)

    return wrapped


def test_a_message_that_raises_is_named_counted_and_skipped(tmp_path, command, train, monkeypatch):
    folder = folder_with(tmp_path / "mail", {f"{name}.eml": about(name) for name in "abc"})
    cause = "b.eml: RuntimeError: a fault of ours"
    for name in ("assess_all", "examine_all"):
        monkeypatch.setattr(Engine, name, raising_on_b(getattr(Engine, name)))
    scored = command("score", folder)
    assert (scored.status, [line[-5] for line in scored.out.splitlines()]) == (65, ["a", "c"])
    assert "not scored: 1." in scored.err
    trained, corrected = train("--ham", folder), command("learn", "--spam", folder)
    assert (trained.status, corrected.status) == (0, 65)
    assert "2 new, 1 unreadable" in trained.out
    assert set(learned()) == set(learned("ben")) == {"a", "c"}
    assert all(cause in ended.err for ended in (scored, trained, corrected))
