"""spamd, behind the real spamc and on the wire."""

import contextlib
import mailbox
import os
import re
import socket
import sqlite3
import subprocess
import zlib
from pathlib import Path

import pytest

from mailfilter.scoring.clues.breakdown import Breakdown
from mailfilter.serve.spamd.protocol import report
from mailfilter.state.folder import State
from mailfilter.verdict import Clue, Verdict
from tests.mail import scored, without_spam_fields
from tests.peers.base import adapted, open_folder
from tests.peers.server import Server
from tests.serve.filters import ask, connect, request, rest_of, spamc
from tests.support import GTUBE, ROOT, letter, program, run

HAM, SPAM = letter(), letter(GTUBE)
FORGED = letter("Grüße\n.\nFrom here", extra="X-Spam-Flag: YES\nx-spam-status: Yes,\n\tfolded\n")
LARGE = letter("A long line of a long letter.\n" * 40_000, extra="X-Spam-Flag: YES\n")
OK = b"SPAMD/1.1 0 EX_OK\r\n"
IS_SPAM = b"Spam: True ; 1000.0 / 5.0\r\n"
LEARNED, KNOWN = b"Message successfully un/learned\n", b"Message was already un/learned\n"


@pytest.fixture(scope="module")
def spamd():
    with Server("spamd") as server:
        yield server


def is_spam(server, message, user):
    return spamc(server, message, "-x", "-c", "-u", user).returncode == 1


@pytest.mark.parametrize(
    "message",
    [FORGED, FORGED.replace(b"\n", b"\r\n"), b"From ada Tue Mar  3 10:00:00 2026\n" + SPAM, LARGE],
    ids=["forged", "crlf", "mbox", "large"],
)
def test_spamc_gets_what_filter_writes(spamd, message):
    expected = run("filter", stdin=message).stdout
    assert spamc(spamd, message, "-x").stdout == expected
    assert spamc(spamd, message, "-x", "--headers").stdout == expected


@pytest.mark.parametrize("flags", [[], ["--headers"]])
@pytest.mark.parametrize(
    "message",
    [
        b"Subject: mixed line ends\n\r\nOne\n\nTwo\n",
        b"Subject: no body\n",
        b"Subject: no last line end\n\nBye",
        b"\nNo header\n\nat all\n",
        b"Subject: a NUL\n\nbefore\0after\n",
        b"X-Filler: %b\n\nBody\n" % (b"x" * (1 << 20)),
    ],
    ids=lambda message: repr(message[:24]),
)
def test_odd_mail_loses_nothing(spamd, message, flags):
    result = spamc(spamd, message, *flags)
    assert (result.returncode, without_spam_fields(result.stdout)) == (0, message)


def test_check_symbols_exit_code_and_ping(spamd):
    def outcome(message, flag):
        result = spamc(spamd, message, "-x", flag)
        return result.returncode, result.stdout

    assert outcome(SPAM, "-c") == (1, b"1000.0/5.0\n")
    status, line = outcome(HAM, "-c")
    score = scored(stdin=HAM)[0]["score"]
    assert status == 0
    assert score - 0.1 < float(line.removesuffix(b"/5.0\n")) <= score
    assert outcome(SPAM, "-y") == (0, b"GTUBE")
    assert re.fullmatch(rb"TEXT_\d\d(,\w+)*", outcome(HAM, "-y")[1])
    assert [outcome(message, "-E")[0] for message in (HAM, SPAM)] == [0, 1]
    assert outcome(b"", "-K") == (0, b"SPAMD/1.5 0\n")


def test_reports(spamd):
    scam = (ROOT / "examples/messages/3-prize-scam.eml").read_bytes()
    first, _, _, *rows = spamc(spamd, scam, "-x", "-R").stdout.decode().splitlines()
    assert any(re.search(r'[+-]\d+\.\d\d  ".+"', row) for row in rows)
    total = sum(float(row.split()[0]) for row in rows)
    assert total == pytest.approx(float(first.removesuffix("/5.0")) + 0.05, abs=0.12)
    assert spamc(spamd, HAM, "-x", "-r").stdout == b""
    full = spamc(spamd, SPAM, "-x", "-R").stdout
    assert re.fullmatch(rb"1000.0/5.0\nmailfilter: spam .*GTUBE test string\n", full, re.DOTALL)
    assert spamc(spamd, SPAM, "-x", "-r").stdout == full


def test_a_report_is_plain_text():
    clues = (Clue("=?utf-8?q?=0A?=", 1.0), Clue("скидка", 2.0))
    text = report(Verdict(3.0, 0.5), Breakdown(0.0, clues, 0.0, 0, ()))
    assert re.fullmatch(r"([ -~]+\n){4}", text)
    assert "=?" not in text


def test_batched_smtp(spamd):
    envelope = b"MAIL FROM:<ada@example.com>\nRCPT TO:<ben@example.org>\nDATA\n"
    output = spamc(spamd, envelope + SPAM + b".\nQUIT\n", "-x", "-B").stdout.replace(b"\r", b"")
    assert output.startswith(envelope + b"X-Spam-")
    assert output.endswith(SPAM + b".\nQUIT\n")


def test_a_unix_socket(enter):
    path = enter(open_folder()) / "spamd"
    enter(Server("spamd", listen=f"unix:{path}"))
    assert spamc(path, SPAM, "-x", "-y").stdout == b"GTUBE"


def test_the_procmail_recipe(spamd, tmp_path):
    inbox = mailbox.Maildir(tmp_path / "Maildir")
    junk = inbox.add_folder("Junk")
    recipe = adapted(ROOT / "examples/spamc/procmailrc", {"783": spamd.port, "$HOME": tmp_path})
    (tmp_path / "recipe").write_text(recipe)
    for message in (LARGE.replace(b"A long line", b"The minutes"), SPAM):
        command = [program("procmail"), "-m", tmp_path / "recipe"]
        subprocess.run(command, input=message, check=True, env={"PATH": os.defpath})
    assert [mail["X-Spam-Flag"] for mail in inbox] == [None]
    assert [mail["X-Spam-Score"] for mail in junk] == ["1000.0"]


@pytest.mark.parametrize(
    ("data", "reply"),
    [
        (request("CHECK", SPAM), OK + IS_SPAM + b"\r\n"),
        (request("CHECK", SPAM, has_length=False), OK + IS_SPAM + b"\r\n"),
        (request("CHECK", zlib.compress(SPAM), "Compress: zlib"), OK + IS_SPAM + b"\r\n"),
        (request("SYMBOLS", SPAM), OK + b"Content-length: 5\r\n" + IS_SPAM + b"\r\nGTUBE"),
        (request("SYMBOLS", SPAM, version="1.2"), OK + IS_SPAM + b"\r\nGTUBE\r\n"),
        (b"CHECK SPAMC/1.0\r\n" + SPAM, OK + IS_SPAM + b"\r\n"),
        (b"PING SPAMC/1.2\r\n", b"SPAMD/1.5 0 PONG\r\n"),
        (b"SKIP SPAMC/1.5\r\n\r\n", b""),
        (b"", b""),
    ],
    ids=range(9),
)
def test_replies_on_the_wire(spamd, data, reply):
    assert ask(spamd, data) == reply


def test_older_versions_get_fewer_fields(spamd):
    tagged = run("filter", stdin=SPAM).stdout
    length = b"Content-length: %d\r\n" % len(tagged)
    assert ask(spamd, request("PROCESS", SPAM)) == OK + length + IS_SPAM + b"\r\n" + tagged
    assert ask(spamd, request("PROCESS", SPAM, version="1.2")) == OK + length + b"\r\n" + tagged
    assert ask(spamd, request("PROCESS", SPAM, version="1.1")) == b"SPAMD/1.0 0 EX_OK\r\n" + tagged


@pytest.mark.parametrize("message", [SPAM, SPAM.rstrip()], ids=["line end", "no line end"])
def test_a_client_that_gives_a_length_need_not_close(spamd, message):
    with connect(spamd) as connection:
        connection.sendall(request("CHECK", message))
        assert IS_SPAM in rest_of(connection)


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"EHLO client.example\r\n", 76),
        (b"CHECK SPAMC/1.5\r\nUser: ada", 76),
        (request("CHECK", HAM, "no colon"), 76),
        (request("CHECK", HAM, "User: a\x1bb"), 76),
        (request("CHECK", HAM, "User: " + "a" * 321), 76),
        (request("CHECK", HAM, "Content-length: -1", has_length=False), 76),
        (request("CHECK", HAM, "Content-length: 1"), 76),
        (request("PROCESS", HAM)[:-1], 76),
        (request("PROCESS", HAM[:-5]) + HAM[-5:], 76),
        (request("CHECK", HAM, "Compress: gzip"), 76),
        (request("CHECK", HAM, "Compress: zlib"), 65),
        (request("CHECK", zlib.compress(HAM) + b"more", "Compress: zlib"), 65),
        (request("CHECK", b"", "Content-length: 99999999999", has_length=False), 65),
        (request("PROCESS", b"A: b\n" * 300_000), 65),
        (request("TELL", HAM, "User: ada", "Set: local", "Message-class: spam"), 69),
    ],
    ids=range(15),
)
def test_a_bad_request_gets_one_error_line(spamd, data, code):
    assert re.fullmatch(rb"SPAMD/1.0 %d [ -~]+\r\n" % code, ask(spamd, data))


def test_mail_over_the_limit_passes_untouched(enter):
    server = enter(Server("spamd", "--max-message-bytes", 1000))
    result = spamc(server, LARGE)
    assert (result.returncode, result.stdout) == (0, LARGE)
    assert 'reply="65 The message is too large"' in server.log


def test_mail_that_cannot_be_spooled_passes_untouched(enter, tmp_path):
    (folder := tmp_path / "spool").mkdir()
    server = enter(Server("spamd", "--spool-folder", folder))
    folder.rmdir()
    assert spamc(server, LARGE).stdout == LARGE
    assert re.search('reply="75 .*problem=.*No such file', server.log)


def test_a_scoring_failure_passes_the_mail_as_unscanned(enter, state):
    server = enter(Server("spamd"))
    state.mkdir(exist_ok=True)
    Path(State(state).active_file).write_text("broken")
    result = spamc(server, FORGED, "-x", "-E")
    assert result.returncode == 0
    assert b"X-Spam-Verdict: unscanned\n" in result.stdout
    assert b"X-Spam-Flag" not in result.stdout
    assert without_spam_fields(result.stdout) == without_spam_fields(FORGED)
    assert spamc(server, HAM, "-x", "-y").stdout == b"UNSCANNED"
    assert spamc(server, HAM, "-x", "-R").stdout.startswith(b"0.0/5.0\nmailfilter could not")
    assert server.log.count("verdict=unscanned cause=") == 3


def test_learning_is_off_unless_allowed(spamd):
    assert spamc(spamd, HAM, "-L", "spam", "-u", "ada").returncode != 0
    assert not is_spam(spamd, HAM, "ada")


def test_a_user_teaches_only_their_own_verdicts(enter):
    server = enter(Server("spamd", "--allow-tell"))

    def teach(lesson):
        return spamc(server, HAM, "-L", lesson, "-u", "Ada").stdout

    assert [teach("spam"), teach("spam")] == [LEARNED, KNOWN]
    assert [is_spam(server, HAM, user) for user in ("ada", "ben")] == [True, False]
    assert b"learned as spam" in spamc(server, HAM, "-R", "-u", "ada").stdout
    assert scored(stdin=HAM)[0]["verdict"] != "spam"
    assert [teach("forget"), teach("forget")] == [LEARNED, KNOWN]
    assert not is_spam(server, HAM, "ada")
    assert [teach("spam"), teach("ham")] == [LEARNED, LEARNED]
    assert not is_spam(server, HAM, "ada")
    assert server.log.count("command=TELL user=Ada") == 6

    for fields, message, code in [
        (["Set: local", "Message-class: spam"], HAM, 67),
        (["User: ada", "Set: local"], HAM, 76),
        (["User: ada", "Set: local", "Remove: local", "Message-class: ham"], HAM, 76),
        (["User: ada", "Set: local", "Message-class: ham"], b"\n", 65),
    ]:
        assert ask(server, request("TELL", message, *fields)).startswith(b"SPAMD/1.0 %d " % code)
    assert ask(server, request("TELL", HAM, "User: ada", "Set: remote")) == OK + b"\r\n"


def test_any_user_teaches_the_site_if_so_set(enter):
    server = enter(Server("spamd", "--allow-tell", "site"))
    assert spamc(server, HAM, "-L", "spam").stdout == LEARNED
    assert is_spam(server, HAM, "ben")
    assert scored(stdin=HAM)[0]["verdict"] == "spam"
    assert b"Unable to report" in spamc(server, HAM, "-C", "revoke").stdout
    assert not is_spam(server, HAM, "ben")


def test_a_busy_ledger_holds_up_no_scan(enter, state):
    run("learn", "--ham", stdin=FORGED)
    server = enter(Server("spamd", "--allow-tell"))
    ledger = enter(contextlib.closing(sqlite3.connect(state / "ledger.sqlite")))
    ledger.execute("BEGIN IMMEDIATE")
    teacher = enter(connect(server))
    teacher.sendall(request("TELL", HAM, "User: ada", "Set: local", "Message-class: spam"))
    teacher.shutdown(socket.SHUT_WR)
    assert is_spam(server, SPAM, "ada")
    assert b"GTUBE" in spamc(server, SPAM, "-R").stdout
    assert "command=TELL" not in server.log
    ledger.rollback()
    assert rest_of(teacher) == OK + b"DidSet: local\r\n\r\n"
