import calendar
import gzip
import io
import mailbox
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.featurize import read_message
from mailfilter.featurize.identity import message_identity
from mailfilter.ledger.intake import arrival_time, entry_of
from mailfilter.mailboxes.layout import sort_folders
from mailfilter.mailboxes.mbox import split_mbox
from mailfilter.mailboxes.paths import find_messages
from tests.mail import folder_of, invented, scored
from tests.mailboxes.stores import ENVELOPE, TAKEOUT, mbox_of, taken_in
from tests.support import letter, run

EXAMINE = Engine(Config()).examine


def read_all(path):
    return [item.read() for item in find_messages(str(path))]


@pytest.mark.parametrize(
    "envelope", [ENVELOPE, TAKEOUT, b"From - Tue Mar 03 10:00:00 2026\n", b"From \n"]
)
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_mboxes_split_at_envelopes_only(envelope, newline, pack, tmp_path):
    first = letter("a\n\nFrom now on, 10:30 it is.\n\nFrom me\n\n>From here\n>>From there")
    content = mbox_of(first, letter("b"), envelope=envelope).replace(b"\n", newline)
    (tmp_path / "box").write_bytes(pack(content))
    expected = [envelope + first.replace(b">From", b"From"), envelope + letter("b")]
    assert read_all(tmp_path / "box") == [raw.replace(b"\n", newline) for raw in expected]


@given(
    st.lists(st.lists(st.sampled_from([ENVELOPE, b"\n", b"To: a\n", b"From \n", b"x"])), min_size=1)
)
def test_what_the_standard_library_writes_is_read_back(tmp_path_factory, bodies):
    path = tmp_path_factory.mktemp("mbox") / "box"
    messages = [b"Subject: a\n\n" + b"".join(body) + b"end\n" for body in bodies]
    box = mailbox.mbox(path)
    for message in messages:
        box.add(message)
    box.close()
    assert [raw.partition(b"\n")[2] for raw in read_all(path)] == messages


def test_a_file_is_an_mbox_unless_it_is_eml_or_stdin(tmp_path):
    two = mbox_of(letter("a"), letter("b"))
    folder = folder_of(tmp_path / "folder", [two])
    (folder / "box").write_bytes(two)
    (folder / "single").write_bytes(mbox_of(letter("c\n\nFrom now on")))
    sources = [result["source"] for result in scored(folder / "box", folder / "0000.eml", folder)]
    names = ["box:1", "box:2", "0000.eml", "0000.eml", "box:1", "box:2", "single"]
    assert sources == [str(folder / name) for name in names]
    assert len(scored(stdin=two)) == 1


@pytest.mark.parametrize("block", [1, 7, 2047, 2049, 5000])
def test_an_mbox_splits_alike_wherever_its_blocks_end(block):
    messages = [letter("x" * size + "\n>From here") for size in range(0, 4000, 333)]
    file = io.BytesIO(mbox_of(*messages))
    found = [raw for raw, _ in split_mbox(lambda: file.read(block))]
    assert found == [ENVELOPE + raw.replace(b">From", b"From") for raw in messages]


def test_workers_keep_the_order(tmp_path):
    folder = folder_of(tmp_path / "mail", (invented(number, False) for number in range(600)))
    assert scored("--workers", 3, folder) == scored("--workers", 1, folder)


def test_unreadable_files_are_counted_and_the_rest_is_read(tmp_path):
    folder = folder_of(tmp_path / "mail", [letter("a"), b"", b"\x1f\x8b broken", b"\0\1\2"])
    os.mkfifo(folder / "pipe")
    (folder / "dangling").symlink_to("nowhere")
    (folder / os.fsdecode(b"caf\xe9")).write_bytes(letter("b"))
    (tmp_path / "cut.gz").write_bytes(gzip.compress(mbox_of(*[letter("c")] * 3))[:-9])
    result = run("train", "--ham", folder, "--ham", tmp_path / "cut.gz")
    assert b"5 unreadable" in result.stdout
    assert b"Skipped 1 file that is not mail: a binary file (1)." in result.stdout
    assert b"ham        2 " in result.stdout
    assert run("score", folder, check=False).returncode == 65


def test_thunderbirds_and_gmails_marks_are_followed(tmp_path):
    marks = ["X-Mozilla-Status: 0001", "X-Mozilla-Status: 0009"]
    marks += [f"X-Gmail-Labels: {labels}" for labels in ("Inbox,Opened", "Unread,Spam", "Trash")]
    (tmp_path / "all").write_bytes(mbox_of(*(letter(extra=f"{mark}\n") for mark in marks)))
    taken, _ = taken_in(ham=tmp_path / "all", spam=tmp_path / "all")
    assert [(e.source[-1], e.is_spam) for e in taken] == [("1", False), ("3", False), ("4", True)]


def test_a_takeout_of_all_mail_gives_only_its_spam_as_spam(tmp_path):
    labels = ("Inbox", "Spam", "Sent", "Archived", "Important")
    box = tmp_path / "all"
    box.write_bytes(mbox_of(*(letter(name, extra=f"X-Gmail-Labels: {name}\n") for name in labels)))
    assert [entry.source[-1] for entry in taken_in(spam=box)[0]] == ["2"]
    box.write_bytes(box.read_bytes() + mbox_of(letter("without labels")))
    both, _ = taken_in(ham=box, spam=f"{tmp_path}/./all")
    assert [entry.source[-1] for entry in both if entry.is_spam] == ["2"]
    assert b"Learned 6 messages" in run("learn", "--spam", box).stdout


def test_deleted_mail_can_still_be_forgotten(tmp_path):
    run("learn", "--spam", stdin=letter())
    (tmp_path / "box").write_bytes(mbox_of(letter(extra="X-Mozilla-Status: 0009\n")))
    assert run("learn", "--forget", tmp_path / "box").stdout == b"Forgot 1 message.\n"


def test_deleted_mail_and_bookkeeping_are_skipped_in_sent_mail_and_reports_too(tmp_path, command):
    marks = "X-IMAP: 1 2\n", "X-Mozilla-Status: 0009\n"
    (box := tmp_path / "box").write_bytes(mbox_of(*(letter(extra=mark) for mark in marks)))
    (tmp_path / "kept.eml").write_bytes(letter())
    for flags in (["learn", "--spam", "--attached"], ["train", "--sent", tmp_path / "kept.eml"]):
        status, said, _ = command(*flags, box)
        assert status == 0
        assert "1 message: mailbox bookkeeping" in said and "1 message: marked deleted" in said


def test_an_mbox_named_eml_is_pointed_out(tmp_path):
    folder = folder_of(tmp_path / "mail", [mbox_of(letter("a"), letter("b")), mbox_of(letter())])
    taken, tally = taken_in(ham=folder)
    assert (len(taken), tally.unreadable) == (2, [])
    [warning] = tally.doubts
    assert "0000.eml: read as one message" in warning


@pytest.mark.parametrize(("subject", "is_report"), [("[Bulk] (7.1) Lunch", True), ("Buy", False)])
def test_only_spamassassins_own_report_is_unwrapped(subject, is_report):
    wrapped = letter(
        "--b\n\nThis looks like spam.\n--b\n"
        f"Content-Type: message/rfc822; x-spam-type=original\n\n{letter().decode()}\n--b--",
        subject,
        extra="Content-Type: multipart/mixed; boundary=b\n",
    )
    expected = letter() if is_report else wrapped
    assert entry_of("a", ENVELOPE + wrapped, True, EXAMINE).identity == message_identity(expected)


def test_maildir_folders_are_sorted_by_name(tmp_path):
    names = ["", ".Lists.Garden", ".Junk", ".INBOX.spam", ".Trash", ".Trash.Junk", ".Drafts"]
    names += [".Junk.NotSpam.2024", ".Spam.Learn-Ham", ".Junk.2025", ".Gel&APY-schte Elemente"]
    for name in [
        *names,
        "Nested/Junk E-mail",
        ".Sent Items",
        ".Bulk",
        ".&BCEEPwQwBDw-",
    ]:
        (tmp_path / name / "cur").mkdir(parents=True)
    folders = sort_folders(tmp_path).items()
    ham, spam, sent, ignored = (
        [str(folder.relative_to(tmp_path)) for folder, kind in folders if kind == wanted]
        for wanted in ("ham", "spam", "sent", "ignored")
    )
    assert sent == [".Sent Items"]
    assert ham == [".", ".Junk.NotSpam.2024", ".Lists.Garden", ".Spam.Learn-Ham"]
    assert spam == [
        ".&BCEEPwQwBDw-",
        ".Bulk",
        ".INBOX.spam",
        ".Junk",
        ".Junk.2025",
        "Nested/Junk E-mail",
    ]
    assert ignored == [".Drafts", ".Gel&APY-schte Elemente", ".Trash", ".Trash.Junk"]


@pytest.mark.slow
def test_train_takes_a_whole_maildir_and_says_what_it_took(tmp_path):
    inbox = mailbox.Maildir(tmp_path / "Maildir")
    folders = [inbox, inbox, inbox.add_folder("Junk"), inbox.add_folder("Trash")]
    for number, folder in enumerate(folders):
        folder.add(invented(number, False))
    (tmp_path / "Maildir/cur/1700000000.a.b:2,ST").write_bytes(letter("deleted"))
    (tmp_path / "Maildir/tmp/partial").write_bytes(letter("partial"))
    output = run("train", "--maildir", "Maildir", cwd=tmp_path).stdout.decode()
    for line in ("ignored Maildir/.Trash", "ham        2  Maildir", "spam       1  Maildir/.Junk"):
        assert f"{line}\n" in output

    named = "--ham", "./Maildir/.Junk/new", "--spam", "Maildir/.Trash"
    output = run("train", "--maildir", "Maildir", *named, cwd=tmp_path).stdout.decode()
    assert "Messages: 1 new, 1 relabelled, 2 already known.\n" in output
    assert "ignored" not in output
    both = run("train", "--ham", "Maildir", "--spam", "Maildir/", cwd=tmp_path, check=False)
    assert both.returncode == 64


RECEIVED = (
    b"Received: by a; Mon, 2 Mar 2026 11:00:00 +0100\nReceived: by b; 1 Jan 2001 00:00 +0000\n"
)


@pytest.mark.parametrize(
    ("source", "raw", "day"),
    [
        ("Maildir/cur/1772359200.M1.host:2,S", RECEIVED, 1),
        ("a", ENVELOPE + RECEIVED, 3),
        ("a", TAKEOUT + RECEIVED, 3),
        ("a", b"From a Thu Jan  1 00:00:00 1970\n" + RECEIVED, 2),
        ("a", RECEIVED + b"Date: 4 Mar 2026 10:00 +0000\n", 2),
        ("a", b"Received: undated\nDate: 4 Mar 2026 10:00 +0000\n", 4),
    ],
)
def test_arrival_comes_from_the_best_source(source, raw, day):
    assert arrival_time(source, raw, read_message(raw)) == calendar.timegm((2026, 3, day, 10, 0, 0))
