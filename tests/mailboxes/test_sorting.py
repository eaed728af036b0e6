"""Which of a PATH's messages become ham, spam and sent mail."""

import re
import unicodedata

import pytest

from mailfilter import Filter
from mailfilter.config.imap import AccountSettings
from mailfilter.imap.client.folders import sort_folders
from mailfilter.mailboxes.layout import users_of
from mailfilter.mailboxes.names import kind_of_folder
from mailfilter.mailboxes.sorting import labels_of
from tests.mailboxes.stores import about, emlx_of, folder_with, learned, mbox_of, takeout_of

SORTED = {"wanted": False, "junk": True}
UNKNOWN = {"wanted": "Blwch,Agorwyd", "junk": "Sothach,Agorwyd", "binned": "Sbwriel"}
SENT = (
    b"From: ben@example.org\nTo: cy@example.net\nMessage-ID: <q1@example.org>\nSubject: own\n\nHi\n"
)


def takeout(tmp_path, labels):
    (tmp_path / "all.mbox").write_bytes(takeout_of(labels))
    return tmp_path / "all.mbox"


def is_known(address, user="ben"):
    verdict = Filter().check(about("again", sender=address), user=user)
    return "KNOWN_CORRESPONDENT" in verdict.tests


@pytest.mark.parametrize(
    ("labels", "encode"),
    [
        (("Inbox", "Spam", "Trash", "Sent"), False),
        (("Posteingang", "Spam", "Papierkorb", "Gesendet"), True),
        (("Boîte de réception", "Spam", "Corbeille", "Envoyé"), False),
        (("Входящие", "Спам", "Корзина", "Отправленные"), True),
        (("受信トレイ", "迷惑メール", "ゴミ箱", "送信済み"), True),
    ],
)
def test_a_takeout_is_sorted_in_its_language(labels, encode, stored, train):
    subjects = ("wanted", "junk", "binned", "own")
    box = takeout_of({s: f"Été,{one}" for s, one in zip(subjects, labels, strict=True)}, encode)
    path = stored({"Takeout/archive_browser.html": b"<html>", "Takeout/Mail/All mail.mbox": box})
    ended = train("--ham", path, "--spam", path)
    assert (ended.status, learned("ben")) == (0, SORTED)
    assert "Skipped 1 message: in Gmail's Trash" in ended.out
    assert "Skipped 1 file that is not mail" in ended.out


def test_labels_may_be_folded_quoted_and_encoded_in_pieces():
    raw = b'From 1@xxx\r\nX-Gmail-Labels: "No,Spam",=?UTF-8?Q?Caf=C3?=\r\n =?UTF-8?Q?=A9,Sent?=\r\n'
    assert labels_of(raw) == ["No,Spam", "Café", "Sent"]
    assert labels_of(b"From 1@xxx\nTo: a\n\nX-Gmail-Labels: Spam\n") == []


def test_a_users_own_label_is_not_gmails_spam(tmp_path, train):
    path = takeout(tmp_path, {"wanted": "Inbox,Bulk,Templates", "junk": "Sent,Spam"})
    train("--ham", path, "--spam", path)
    assert learned("ben") == SORTED


def test_unknown_labels_stop_everything_until_one_is_named(tmp_path, train, command):
    path, other = takeout(tmp_path, UNKNOWN), folder_with(tmp_path / "other", {"a": about("a")})
    for ended in (
        train("--ham", other, path),
        train("--ham", path, "--spam", path),
        command("evaluate", "--ham", path, "--spam", path),
    ):
        assert ended.status == 65
        assert all(words in ended.err for words in ("Agorwyd (2)", "Sothach (1)", "--spam-label"))
    assert learned("ben") == {}
    train("--ham", path, "--spam", path, "--spam-label", "sothach", "--trash-label", "Sbwriel")
    assert learned("ben") == SORTED


def test_a_users_own_junk_label_does_not_make_a_language_known(tmp_path, train):
    path = takeout(tmp_path, {"own": "Blwch,Junk", **UNKNOWN})
    assert (train("--maildir", path).status, learned("ben")) == (65, {})


def test_a_takeout_with_no_known_spam_lists_its_labels(tmp_path, train):
    path = takeout(tmp_path, {"wanted": "Inbox", "junk": "Sothach"})
    assert "Sothach (1)" in train("--ham", path, "--spam", path).err
    assert "Sothach (1)" in train("--ham", path).err
    assert train("--ham", takeout(tmp_path, {"wanted": "Inbox,Work"})).err.count("label") == 0


@pytest.mark.parametrize("mark", ["X-Gmail-Labels: Sent", "X-Mozilla-Status: 0008", "X-IMAP: 1"])
def test_a_sender_cannot_keep_spam_from_being_learned(mark, tmp_path, train):
    received = b"Received: from a ([203.0.113.5]) by mx.example.org\n"
    (tmp_path / "box").write_bytes(mbox_of(received + about("junk", extra=f"{mark}\n")))
    train("--spam", tmp_path / "box")
    assert learned("ben") == {"junk": True}


def test_a_label_that_a_sender_wrote_stops_nothing_and_sorts_nothing(tmp_path, train):
    def forged(subject, label):
        return about(subject, extra=f"X-Gmail-Labels: {label}\n")

    files = {
        "list": mbox_of(about("a"), forged("b", "Odd")),
        "p/Junk": mbox_of(forged("c", "Inbox")),
    }
    folder_with(tmp_path, files)
    assert train("--ham", tmp_path / "list", "--maildir", tmp_path / "p").status == 0
    assert learned("ben") == {"a": False, "b": False, "c": True}


WANTED, JUNK, BINNED = map(about, ("wanted", "junk", "binned"))
TREES = {
    "thunderbird": {
        "p/Mail/mail.spam.example/Inbox.sbd/Work": mbox_of(WANTED),
        "p/Mail/mail.spam.example/Bulk": mbox_of(JUNK),
        "p/Mail/mail.spam.example/Trash.sbd/Work": mbox_of(BINNED),
        "p/Mail/mail.spam.example/Sent-1": mbox_of(SENT),
    },
    "apple": {
        "A/INBOX.mbox/1/Data/Messages/1.emlx": emlx_of(WANTED),
        unicodedata.normalize("NFD", "A/Indésirables.mbox/1/Data/Messages/2.emlx"): emlx_of(JUNK),
        "A/Deleted Messages.mbox/1/Data/Messages/3.emlx": emlx_of(BINNED),
        "A/Sent Messages.mbox/1/Data/Messages/4.emlx": emlx_of(SENT),
    },
    "maildir": {
        "cur/1": WANTED,
        ".INBOX.Junk/new/2": JUNK,
        ".Trash/cur/3": BINNED,
        ".Sent/cur/4": SENT,
    },
    "users with dots in their names": {
        "li.bin/Maildir/cur/1": WANTED,
        "jo.ham/Maildir/.Junk/cur/2": JUNK,
        "jo.ham/Maildir/.Sent/cur/4": SENT,
    },
    "offlineimap": {"INBOX/cur/1": WANTED, "[Gmail].Spam/cur/2": JUNK, "[Gmail].Sent/cur/4": SENT},
    "thunderbird with both stores": {
        "ImapMail/mail.spam.example/INBOX/cur/1.eml": WANTED,
        "Mail/Local Folders/Junk": mbox_of(JUNK),
        "Mail/Local Folders/Junk.msf": b"// <!-- <mdb:mork",
        "Mail/Local Folders/Sent": mbox_of(SENT),
        "Mail/Local Folders/Sent.msf": b"// <!-- <mdb:mork",
    },
    "apple's exports": {
        "INBOX.mbox/mbox": mbox_of(WANTED),
        "Junk 2.mbox/mbox": mbox_of(JUNK),
        "Trash.partial.mbox/mbox": mbox_of(BINNED),
        "Sent.mbox/mbox": mbox_of(SENT),
        "Signatures/1.mailsignature": b"Content-Type: text/html\nMime-Version: 1.0\n\nBen",
    },
    "alpine": {
        "saved-messages": mbox_of(WANTED),
        "spam": mbox_of(JUNK),
        "postponed-msgs": mbox_of(BINNED),
        "sent-mail-jan-2026": mbox_of(SENT),
    },
}


@pytest.mark.parametrize("name", TREES)
def test_maildir_sorts_any_tree_by_its_names(name, stored, train):
    assert train("--maildir", stored(TREES[name])).status == 0
    assert learned("ben") == SORTED
    assert is_known("cy@example.net")
    assert not is_known("ada@example.com")


def test_wanted_mail_loses_a_junk_folder_unless_that_is_all_of_it(tmp_path, train):
    folder = folder_with(tmp_path / "p", {"Inbox": mbox_of(WANTED), "Junk": mbox_of(JUNK, BINNED)})
    assert "Skipped 2 messages: in a Junk folder" in train("--ham", folder).out
    assert learned("ben") == {"wanted": False}
    (folder / "Inbox").unlink()
    assert train("--ham", folder).err.count("Junk: taken as ham, despite its name") == 1
    assert learned("ben") == {"wanted": False, "junk": False, "binned": False}


@pytest.mark.parametrize("name", ["Scams", "Phishing", "LearnSpam", "Spam-2025", "Betrug"])
def test_a_doubtful_folder_is_skipped_and_named(name, stored, train):
    files = {"cur/1": WANTED, f".{name}/cur/2": JUNK, ".Sent 2024/cur/3": SENT}
    output = train("--maildir", stored(files)).out
    assert re.search(f"(?im)^skipped .*{name}", output)
    assert (learned("ben"), is_known("cy@example.net")) == ({"wanted": False}, True)


def test_a_doubtful_gmail_label_is_skipped_and_named(tmp_path, train):
    labels = {"wanted": "Inbox,IMAP_$NotJunk", "scam": "Archived,Work/Scams", "junk": "Spam"}
    (tmp_path / "all.mbox").write_bytes(takeout_of(labels))
    assert "(Work/Scams)" in train("--maildir", tmp_path / "all.mbox").out
    assert learned("ben") == SORTED


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        *((name, "sent") for name in ("Sent 2024", "2023-Sent Items", "Gesendet (old)")),
        *((name, "ham") for name in ("Presentations", "Coronavirus", "2024", "Old", "Not spam")),
        *((name, "doubtful") for name in ("Scams/2024", "Junk 2023", "Sent by Ann")),
        ("Junk/Phishing", "spam"),
        ("Trash 2024", "ignored"),
    ],
)
def test_a_folder_means_the_same_on_disk_and_over_imap(path, kind):
    assert kind_of_folder(path.split("/")) == kind
    found = sort_folders([((), b"/", "Junk"), ((), b"/", path)], AccountSettings())
    assert (path in found.ham, path in found.sent) == (kind == "ham", kind == "sent")
    assert (path in found.doubtful) == (kind in ("doubtful", "spam"))


@pytest.mark.parametrize(
    ("folders", "users"),
    [
        ("/v/a@x.org/Maildir /v/b@x.org/Maildir/.Junk", "a@x.org b@x.org"),
        ("/v/x.org/a/Maildir /v/y.org/b/Maildir", "a@x.org b@y.org"),
        ("/home/a/Maildir /home/b/.maildir", "a b"),
        ("/v/example.org/a/.Junk /v/example.org/b", "a@example.org b@example.org"),
        ("/home/a/Maildir /home/a/Maildir/.Junk /home/a/old/Maildir", ""),
        ("/home/a/Mail/me@x.org/INBOX /home/a/Mail/me@y.org/INBOX", ""),
    ],
)
def test_mailboxes_side_by_side_are_users_own(folders, users):
    assert list(users_of(folders.split(), ["example.org"]).values()) == users.split()


def test_a_folder_with_no_names_to_go_by_is_not_split(tmp_path, train):
    folder = folder_with(tmp_path / "p", {"1.eml": WANTED})
    assert train("--ham", folder, "--spam", folder).status == 64
    assert train("--ham", folder, "--sent", folder).status == 64
    assert train("--maildir", folder).status == 65
    assert learned("ben") == {}


def test_maildir_takes_many(tmp_path, train):
    folder_with(tmp_path / "vmail", {"a/Maildir/cur/1": WANTED, "b/Maildir/.Junk/new/2": JUNK})
    (tmp_path / "vmail/c/Maildir").mkdir(parents=True)
    ended = train("--maildir", *sorted(tmp_path.glob("vmail/*/Maildir")))
    assert (ended.status, learned("ben")) == (0, SORTED)
    assert "no Junk" not in ended.out


def test_sent_alone_teaches_correspondents_and_nothing_else(tmp_path, command):
    folder = folder_with(tmp_path / "own", {"1.eml": SENT})
    assert not is_known("cy@example.net", None)
    assert command("train", "--sent", folder) == (0, f"sent       1  {folder}\n", "")
    assert is_known("cy@example.net", None)
    assert learned() == {}


def test_sent_mail_within_ham_is_not_ham(tmp_path, train):
    folder = folder_with(tmp_path / "p", {"in": mbox_of(WANTED), "out": mbox_of(SENT, SENT)})
    train("--ham", folder, "--sent", folder / "out")
    assert learned("ben") == {"wanted": False}


@pytest.mark.parametrize("is_takeout", [True, False])
def test_sent_takes_only_the_sent_part_of_a_whole_account(is_takeout, tmp_path, train):
    to_a_stranger = SENT.replace(b"cy@", b"stranger@")
    files = {"Sent": mbox_of(SENT), "Junk": mbox_of(to_a_stranger)}
    if is_takeout:
        labelled = b"X-Gmail-Labels: Sent\n" + SENT, b"X-Gmail-Labels: Spam,Sent\n" + to_a_stranger
        files = {"all.mbox": mbox_of(*labelled)}
    assert train("--sent", folder_with(tmp_path / "p", files)).status == 0
    assert (is_known("cy@example.net"), is_known("stranger@example.net")) == (True, False)


@pytest.mark.parametrize("names", [("Sent", "Archive"), (".Sent/cur/1", "cur/2")])
def test_received_mail_beside_a_sent_folder_is_not_sent(names, stored, train):
    boxes = mbox_of(SENT), mbox_of(SENT.replace(b"cy@", b"stranger@"))
    assert train("--sent", stored(dict(zip(names, boxes, strict=True)))).status == 0
    assert (is_known("cy@example.net"), is_known("stranger@example.net")) == (True, False)


def test_reset_discards_nothing_when_only_sent_mail_is_found(tmp_path, train):
    train("--ham", folder_with(tmp_path / "ham", {"1.eml": WANTED}))
    maildir = folder_with(tmp_path / "Maildir", {"cur/.keep": b"", ".Sent/cur/1": SENT})
    assert train("--reset", "--maildir", maildir).status == 65
    assert learned("ben") == {"wanted": False}
