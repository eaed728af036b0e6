"""What all the front ends must agree on, through one server of each kind that the tests share."""

import contextlib
import json
import re
import sqlite3
from types import SimpleNamespace

import pytest

from mailfilter import Filter
from mailfilter.cli import main
from mailfilter.config.settings import load_config
from mailfilter.history.query import Query
from mailfilter.history.store import HISTORY_FILE, open_history
from tests.peers.base import wait_for
from tests.peers.server import Server
from tests.peers.smtp import Client, NextHop, crlf, stuffed
from tests.serve.filters import MailServer, ask, packet, request
from tests.support import GTUBE, letter, run

CONFIG = """
state = "state"
site.domains = ["example.org"]
senders.block = ["blocked@example.com"]
aliases = { "Sales@example.org" = "ben@example.org", "@old.example" = "@example.org" }
actions = { subject_tag = "[Unwanted]", header_prefix = "X-Mailfilter", reject_score = 500 }
"""
BLOCKED = "blocked@example.com"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    path = tmp_path_factory.mktemp("site") / "config.toml"
    path.write_text(CONFIG)
    flags = "--config", path, "--state", path.parent / "state"
    with contextlib.ExitStack() as stack:
        hop = stack.enter_context(NextHop(lmtp=True))
        yield SimpleNamespace(
            path=path,
            hop=hop,
            proxy=stack.enter_context(
                Server("proxy", "--protocol", "lmtp", "--relay", hop.url, *flags)
            ),
            milter=stack.enter_context(Server("milter", *flags)),
            spamd=stack.enter_context(Server("spamd", *flags)),
        )


@pytest.fixture
def site(running, monkeypatch, enter):
    monkeypatch.setenv("MAILFILTER_CONFIG", str(running.path))
    monkeypatch.delenv("MAILFILTER_STATE")
    running.hop.mail, running.hop.script, running.hop.commands = [], {}, []
    running.client = enter(Client(running.proxy.port, "LHLO client.example"))
    running.mta = enter(MailServer(running.milter))
    return running


def mail(name, body="Shall we meet at noon?", extra="", **parts):
    return letter(body, extra=f"{extra}Message-ID: <{name}@example.com>\n", **parts)


def recorded(name, count=1):
    """The scans of that message, oldest first, once there are so many."""

    def found():
        with open_history(load_config()) as history:
            records = list(history.records(Query(message_id=f"{name}@example.com")))
        return len(records) >= count and records[::-1]

    return wait_for(found)


def connect_from(mta, ip, login=None):
    mta.tell(b"C", b"host\x004\x00\x19" + ip.encode() + b"\0")
    mta.tell(b"H", b"client.example\0")
    mta.socket.sendall(
        packet(b"D", b"Mi\0Q1\0" + (b"{auth_authen}\0%b\0" % login if login else b""))
    )


def learn(side, message, tmp_path, *flags):
    (path := tmp_path / "message").write_bytes(message)
    assert main(["learn", side, str(path), *flags]) == 0


@pytest.mark.parametrize("ip", ["127.0.0.1", "192.0.2.7"])
def test_the_same_message_and_envelope_get_the_same_findings(site, ip):
    message = mail(ip, "See http://example.net/prize", sender="Ben <ben@example.org>")
    if ip != "127.0.0.1":
        site.client.ask(f"XFORWARD ADDR={ip} HELO=client.example")
    assert site.client.send(message).startswith("250")
    connect_from(site.mta, ip)
    site.mta.begin(message)
    added = site.mta.end()[0]
    flags = "--ip", ip, "--helo", "client.example", "--mail-from", "ada@example.com"
    flags += "--rcpt", "ben@example.org"
    filtered = run("filter", *flags, stdin=message).stdout.decode()
    expected = json.loads(run("score", "--json", *flags, stdin=message).stdout)["findings"]

    first, second = recorded(ip, 2)
    assert first.envelope == second.envelope
    assert (first.envelope.ip, first.envelope.helo) == (ip, "client.example")
    assert first.findings == second.findings
    assert [(f.name, f.points) for f in first.findings] == [
        (f["name"], f["points"]) for f in expected
    ]
    statuses = site.hop.mail[0].content.decode(), added["X-Mailfilter-Status"], filtered
    assert (
        len({re.search(r"(score=\S+).*?(tests=\S+)", s, re.DOTALL).groups() for s in statuses}) == 1
    )


def test_outgoing_mail_is_not_tagged_and_its_recipient_becomes_known(site):
    connect_from(site.mta, "192.0.2.7", b"ben")
    site.mta.begin(mail("out", sender="ben@example.org"), "friend@example.net")
    assert site.mta.end() == ({}, [], b"c")
    trace = "Received: from client.example (host [192.0.2.7]) by mx.example.org with ESMTPSA\n"
    for command in ("XFORWARD ADDR=192.0.2.7", "MAIL FROM:<ben@example.org>"):
        site.client.ask(command)
    site.client.ask("RCPT TO:<pal@example.net>"), site.client.ask("DATA")
    site.client.ask(stuffed(trace.encode() + mail("out", sender="ben@example.org")) + b".")
    assert b"X-Mailfilter" not in site.hop.mail[0].content
    spam = mail("out", GTUBE)
    assert run("filter", "--auth-user", "ben", stdin=spam).stdout == spam
    assert [(r.action, r.outgoing) for r in recorded("out", 2)] == [("pass", True)] * 2
    for sender in ("friend@example.net", "pal@example.net"):
        wait_for(lambda s=sender: "KNOWN_CORRESPONDENT" in Filter().check(letter(sender=s)).tests)


def test_every_front_end_tags_the_subject_and_leaves_the_other_filters_fields(site):
    message = mail("tag", sender=BLOCKED, extra="X-Spam-Status: No\nX-Mailfilter-Flag: NO\n")
    site.client.send(message)
    for output in (
        site.hop.mail[0].content.replace(b"\r", b""),
        ask(site.spamd, request("PROCESS", message)),
        run("filter", stdin=message).stdout,
    ):
        assert b"\nSubject: [Unwanted] Lunch\n" in output
        assert re.findall(rb"X-Spam.*|.*Flag.*", output) == [
            b"X-Mailfilter-Flag: YES",
            b"X-Spam-Status: No",
        ]
    site.mta.begin(message)
    added, changed, _ = site.mta.end()
    assert changed == [("x-mailfilter-flag", 1), ("Subject", 1)]
    assert added["X-Mailfilter-Subject-Tag"] == " [Unwanted]"
    assert {(r.front_end, r.action, r.is_disputed) for r in recorded("tag", 3)} == {
        (name, "tag", True) for name in ("proxy", "spamd", "milter")
    }
    for server in (site.proxy, site.spamd, site.milter):
        assert " message_id=<tag@example.com> findings=BLOCKED:+100.0 " in server.log


@pytest.mark.parametrize("subject", [b"Subject: =?utf-8?q?Gr=C3=BC=C3=9Fe?=\n", b""])
def test_the_tagged_copy_is_the_same_message_to_learn(site, subject, tmp_path, capsys):
    message = mail(len(subject), sender="eve@example.net").replace(b"Subject: Lunch\n", subject)
    user = "--user", "dee@example.org"
    learn("--spam", message, tmp_path, *user)
    site.client.send(message, "dee@example.org")
    copy = site.hop.mail[0].content
    assert b"Subject: [Unwanted]" in copy
    assert "LEARNED" in Filter().check(copy, user=user[1]).tests
    learn("--ham", copy, tmp_path, *user)
    assert "Relabelled 1" in capsys.readouterr().out
    assert b"Unwanted" not in Filter().tag(copy, user=user[1])
    assert b"Unwanted" not in run("ledger", "export", *user).stdout


def test_the_milter_and_the_proxy_reject_from_the_shared_score(site):
    assert site.client.send(mail("reject", GTUBE)).startswith("550 5.7.1")
    site.mta.begin(mail("reject", GTUBE))
    assert site.mta.end() == ({}, [], b"y550 5.7.1 Refused as spam\0")
    assert ([r.action for r in recorded("reject", 2)], site.hop.mail) == (["reject"] * 2, [])


def test_lmtp_gives_each_user_their_own_verdict(site, tmp_path):
    message = mail("split", "Our newsletter", sender="news@example.net")
    learn("--spam", message, tmp_path, "--user", "sales@example.org")
    learn("--ham", message, tmp_path, "--user", "cy@example.org")
    recipients = "sales@example.org", "cy@example.org", "ben+x@old.example"

    def codes():
        replies = [site.client.send(message, *recipients), site.client.reply(), site.client.reply()]
        return [reply[:3] for reply in replies]

    assert codes() == ["250"] * 3
    assert [(len(m.recipients), b"Flag: YES" in m.content) for m in site.hop.mail] == [
        (2, True),
        (1, False),
    ]
    assert [(r.user, r.envelope.recipients) for r in recorded("split", 2)] == [
        ("ben@example.org", recipients[::2]),
        ("cy@example.org", recipients[1:2]),
    ]
    answers = iter(["250 OK", "550 Gone since"])
    site.hop.script = {"RCPT TO:<sales": lambda: next(answers)}
    assert codes() == ["550", "250", "250"]
    answers = iter(["250 OK", "451 Busy", "250 OK"])
    site.hop.script = {"MAIL": lambda: next(answers)}
    assert codes() == ["451", "250", "451"]
    assert recorded("split", 6)[4].action == "defer"

    site.mta.begin(message, *recipients[::2])  # one user, under two names
    assert site.mta.end()[0]["X-Mailfilter-Verdict"] == " spam"


def test_one_reply_rejects_nothing_that_a_recipient_has_learned_as_wanted(start, hop, tmp_path):
    learn("--spam", letter(), tmp_path)
    learn("--ham", letter(), tmp_path, "--user", "cy@example.org")
    with Client(start(hop.url, "--reject-score", 5).port) as client:
        assert client.send(letter(), "a@example.org", "b@example.org").startswith("550")
        assert client.send(letter(), "a@example.org", "cy@example.org").startswith("250")


def test_a_probe_is_scanned_but_neither_delivered_nor_recorded(site):
    message = mail("probe", sender=BLOCKED)
    assert site.client.ask("XPROBE").startswith("503")
    site.client.ask("MAIL FROM:<>"), site.client.ask("RCPT TO:<ben@example.org>")
    assert site.client.ask("XPROBE").startswith("354")
    reply = site.client.ask(stuffed(message) + b".")
    assert reply == "250 2.0.0 Not delivered: verdict=spam score=100.0 action=tag"
    assert b"DATA" not in site.hop.commands
    site.mta.socket.sendall(packet(b"D", b"M{mailfilter_probe}\0yes\0"))
    for fields in (["Probe: yes"], []):
        assert b"Spam: True" in ask(site.spamd, request("CHECK", message, *fields))
        site.mta.begin(message)
        assert "X-Mailfilter-Flag" in site.mta.end()[0]
    assert site.client.send(b"XPROBE\nProbe: yes\n" + message).startswith("250")
    assert b"XPROBE\r\nProbe: yes\r\n" + crlf(message)[:30] in site.hop.mail[0].content
    site.client.send(mail("after"))
    recorded("after")
    assert sorted(r.front_end for r in recorded("probe", 3)) == ["milter", "proxy", "spamd"]


def test_a_stranger_may_not_probe(start, hop):
    port = start(hop.url, "--accept-domains", "example.org").port
    with Client(port, source="127.0.0.9") as client:
        client.ask("MAIL FROM:<>")
        assert client.ask("XPROBE").startswith("550")


def test_mail_flows_while_the_history_is_locked(site):
    site.client.send(mail("locked"))
    recorded("locked")
    with contextlib.closing(sqlite3.connect(site.path.parent / "state" / HISTORY_FILE)) as lock:
        lock.execute("BEGIN IMMEDIATE")
        for size in (10, 300_000):
            assert site.client.send(mail("locked", "x" * size)).startswith("250")
        assert len(recorded("locked")) == 1
    assert [record.queue_id for record in recorded("locked", 3)] == ["42"] * 3


def test_stopping_writes_the_last_scans(start, hop):
    proxy = start(hop.url)
    with Client(proxy.port) as client:
        client.send(mail("last", "x" * 300_000)), client.send(mail("last"))
    assert proxy.stop() == 0
    assert len(recorded("last")) == 2
