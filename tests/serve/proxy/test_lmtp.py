"""LMTP and Unix sockets on either side, and the Maildir."""

import mailbox
import os
import shutil
import stat

import pytest

from mailfilter.serve.proxy.maildir import Maildir
from tests.peers.base import open_folder
from tests.peers.smtp import HANG_UP, Client, NextHop, untagged
from tests.support import GTUBE, letter

THREE = ("a@example.org", "b@example.org", "c@example.org")


def codes(client, message):
    replies = [client.send(message, *THREE), client.reply(), client.reply()]
    assert client.ask("VRFY a").startswith("252")  # and no reply is left over
    return [reply[:3] for reply in replies]


def test_lmtp_on_both_sides_repeats_each_reply(start, enter):
    folder = enter(open_folder())
    hop = enter(NextHop(lmtp=True, address=str(folder / "out")))
    start(hop.url, "--protocol", "lmtp", listen=f"unix:{folder}/in")
    client = enter(Client(folder / "in", "LHLO client.example"))
    assert [client.ask(f"{verb} a")[:3] for verb in ("EHLO", "HELO")] == ["500", "500"]
    hop.script = {".": ["250 OK", "552 Full", "450 Busy"]}
    assert codes(client, letter()) == ["250", "552", "450"]
    assert b"with LMTP" in hop.mail[0].content
    hop.script = {".": ["250 OK", HANG_UP]}
    assert codes(client, letter()) == ["250", "451", "451"]
    hop.script = {"DATA": "452 No room"}
    assert codes(client, letter()) == ["452"] * 3


def test_lmtp_in_gives_every_recipient_the_one_answer(start, hop):
    proxy = start(hop.url, "--protocol", "lmtp", "--max-message-bytes", 1000)
    with Client(proxy.port, "LHLO client.example") as client:
        assert codes(client, letter()) == ["250"] * 3
        assert codes(client, letter("x" * 1000)) == ["552"] * 3
    assert len(hop.mail) == 1


def test_smtp_in_takes_one_recipient_for_an_lmtp_next_hop(start, enter):
    hop = enter(NextHop({"RCPT TO:<a@": "550 Unknown"}, lmtp=True))
    client = enter(Client(start(hop.url).port))
    client.ask("MAIL FROM:<>")
    assert [client.ask(f"RCPT TO:<{name}>")[:3] for name in THREE] == ["550", "250", "452"]
    client.ask("DATA")
    assert client.ask("Hi\r\n.").startswith("250")
    assert hop.mail[0].recipients == [b"RCPT TO:<b@example.org>"]


def test_a_maildir_gets_one_copy_and_spam_goes_to_junk(start, enter, tmp_path):
    folder = tmp_path / "mail" / "Maildir"
    client = enter(Client(start(f"maildir:{folder}").port))
    assert "DSN" not in client.offers
    assert client.send(letter(".dot"), *THREE).startswith("250")
    shutil.rmtree(folder / ".Junk")
    assert client.send(letter(GTUBE)).startswith("250")
    (wanted,) = (folder / "new").iterdir()
    assert untagged(wanted.read_bytes()) == letter(".dot")
    assert stat.S_IMODE(wanted.stat().st_mode) == 0o600
    junk = mailbox.Maildir(folder).get_folder("Junk")
    assert [message["X-Spam-Flag"] for message in junk] == ["YES"]


def test_a_trial_files_nothing_in_junk(start, enter, tmp_path):
    (tmp_path / "trial.toml").write_text('[actions]\nheader_prefix = "X-Mailfilter"\n')
    proxy = start(f"maildir:{tmp_path}/box", "--config", tmp_path / "trial.toml")
    assert enter(Client(proxy.port)).send(letter(GTUBE)).startswith("250")
    assert [one["X-Mailfilter-Flag"] for one in mailbox.Maildir(tmp_path / "box")] == ["YES"]


def test_an_unwritable_maildir_is_a_temporary_failure(start, enter, tmp_path):
    client = enter(Client(start(f"maildir:{tmp_path}").port))
    (tmp_path / "new").rmdir()
    (tmp_path / "new").touch()
    assert client.send(letter()).startswith("451")


def test_the_file_is_synced_before_it_shows_and_then_its_folder(tmp_path, monkeypatch):
    maildir = Maildir(tmp_path, "host")
    synced = []

    def note(descriptor):
        status = os.fstat(descriptor)
        synced.append((status.st_ino, status.st_size, len(list(tmp_path.glob("new/*")))))

    monkeypatch.setattr(os, "fsync", note)
    stored = tmp_path / "new" / maildir.store([b"Hi\r", b"\n"], is_spam=False)
    folder = stored.parent.stat()
    assert synced == [(stored.stat().st_ino, 3, 0), (folder.st_ino, folder.st_size, 1)]


def test_a_failed_sync_leaves_no_file(tmp_path, monkeypatch):
    maildir = Maildir(tmp_path, "host")
    monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))
    with pytest.raises(OSError, match="Bad file"):
        maildir.store([b"Hi\r\n"], is_spam=False)
    assert [*tmp_path.glob("tmp/*"), *tmp_path.glob("new/*")] == []
