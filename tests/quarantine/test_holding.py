"""The proxy and the milter, with quarantine on."""

import asyncio
import json
import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.cli.diagnoses import diagnose
from mailfilter.config.actions import ActionSettings
from mailfilter.engine import Engine, Scan
from mailfilter.errors import ConfigError
from mailfilter.ledger.opening import open_ledger
from mailfilter.outgoing.signing import new_key_file
from mailfilter.policy import decide
from mailfilter.quarantine.store import open_quarantine
from mailfilter.serve import copies
from mailfilter.verdict import Verdict
from tests.peers.server import Server
from tests.peers.smtp import Client, NextHop, crlf
from tests.quarantine.site import ADA, BEN, CY, SELLER, spam, unsealed
from tests.serve.filters import MailServer, packet
from tests.support import letter, run

FLAG = b"X-Spam-Flag: YES"
AWKWARD = spam(body="Grüße\n.\n..dots\nFrom here\n" + "x" * 200_000)


def without_received(message):
    return re.sub(rb"\AReceived: .*\n(?:\t.*\n)+", b"", message)


def proxy_of(site, enter, *flags):
    return enter(Server("proxy", "--config", site.file, "--relay", site.relay.url, *flags))


def test_the_proxy_holds_for_each_recipient_by_their_own_verdict(site, enter, location):
    site.configure(top='[site]\ndomains = ["example.org"]', actions='subject_tag = "[SPAM]"')
    proxy = proxy_of(site, enter)
    client = enter(Client(proxy.port))
    assert "Quarantined" in client.send(FLAG + b"\r\n" + AWKWARD, ADA, BEN)
    assert site.delivered() == {}
    [held] = site.held()
    assert held["recipients"] == [ADA, BEN] and held["from"] == SELLER
    site.run("quarantine", "release", held["id"], "--user", BEN)
    [(recipient, released)] = site.delivered().items()
    assert recipient == BEN and without_received(unsealed(released)) == AWKWARD

    site.run("allow", "--user", ADA, SELLER)
    assert client.send(spam("Two"), ADA, CY, "far@example.net").startswith("250")
    got = site.delivered()
    assert got.keys() == {ADA, "far@example.net"}  # nobody here would tell a stranger of it
    assert FLAG not in got[ADA] and FLAG in got["far@example.net"]
    assert site.held()[0]["recipients"] == [CY]

    site.run("block", "--user", CY, "ada@example.com")
    assert client.send(letter(), ADA, CY).startswith("250")
    [(recipient, wanted)] = site.delivered().items()
    assert recipient == ADA and b"BLOCKED" not in wanted

    # One reply stands for all, so nothing may be held unless the other copies got through.
    before, site.relay.script["."] = site.held(), "451 4.3.0 Later"
    assert client.send(spam("Three"), CY, ADA).startswith("451")
    assert site.held() == before
    proxy.stop()
    scans = map(json.loads, run("history", "--json").stdout.splitlines())
    assert [s["recipients"] for s in scans if s["action"] == "quarantine"] == [
        [CY],
        [CY],
        [ADA, BEN],
    ]


def test_what_cannot_be_held_is_delivered_with_its_tags(site, enter):
    site.configure(quarantine="max_megabytes = 0.3")
    proxy = proxy_of(site, enter)
    client = enter(Client(proxy.port))
    for _ in range(2):
        assert client.send(AWKWARD, ADA).startswith("250")
    assert FLAG in site.delivered()[ADA] and len(site.held()) == 1
    assert "max_megabytes" in proxy.log
    site.run("quarantine", "delete", site.held()[0]["id"])
    assert "Quarantined" in client.send(AWKWARD, ADA)

    with open_ledger(site.config) as ledger:  # it fails midway, after the message is written
        ledger.database.query("ALTER TABLE mailfilter_held ADD COLUMN surplus TEXT")
    assert client.send(spam(), ADA).startswith("250")
    assert FLAG in site.delivered()[ADA] and len(site.held()) == 1

    site.configure(actions='header_prefix = "X-Trial"')
    proxy.reload()
    with Client(proxy.port) as client:
        client.send(spam(), ADA)
    assert b"X-Trial-Flag: YES" in site.delivered()[ADA] and proxy.log.count("cannot hold") == 2


def test_a_ledger_that_hangs_does_not_hold_up_the_mail(site, monkeypatch):
    monkeypatch.setattr(copies, "_HOLD_SECONDS", 0.05)
    scan = Engine(site.config).scan(spam())
    with open_quarantine(site.config) as quarantine, quarantine.ledger.writing():
        assert asyncio.run(copies.hold(scan, spam(), b"", [ADA])) is None


@given(st.lists(st.sampled_from([-100, 0, 6, 12, 13, 100]), min_size=2), st.booleans())
def test_each_recipient_has_one_copy_and_loses_none_by_anothers_verdict(scores, answers_each):
    settings = ActionSettings(quarantine_score=10, reject_score=50)
    verdicts = [Verdict(score, 0.5) for score in scores]
    shared, *each = (Scan(verdict, decide(verdict, settings)) for verdict in verdicts)
    scans = copies.Scans(shared, each)
    made = (scans if answers_each else scans.with_one_reply()).copies(lambda _: answers_each)
    assert sorted(place for places, _ in made for place in places) == list(range(len(each)))
    for places, scan in made:
        lowest = min(each[place].outcome.score for place in places)
        assert scan.action.holds == (lowest >= 10 and scan.action.name != "reject")
        assert scan.action.name != "reject" or (lowest >= 50 and (answers_each or len(made) == 1))


def test_lmtp_rejects_holds_and_delivers_in_one_transaction(site, enter):
    site.configure(actions="reject_score = 90")
    site.run("block", "--user", ADA, SELLER)
    site.run("allow", "--user", CY, SELLER)
    store = enter(NextHop(lmtp=True))
    proxy = enter(
        Server("proxy", "--config", site.file, "--relay", store.url, "--protocol", "lmtp")
    )
    client = enter(Client(proxy.port, "LHLO client.example"))
    replies = [client.send(spam(), ADA, BEN, CY), client.reply(), client.reply()]
    assert [reply[:3] for reply in replies] == ["550", "250", "250"]
    assert [held["recipients"] for held in site.held()] == [[BEN]]
    assert [mail.recipients for mail in store.mail] == [[f"RCPT TO:<{CY}>".encode()]]


def test_the_milter_discards_only_what_it_holds_for_everyone(site, enter):
    site.configure(actions="reject_score = 90")
    site.run("allow", "--user", CY, SELLER)
    site.run("block", "--user", BEN, SELLER)
    milter = enter(Server("milter", "--config", site.file))
    plain = AWKWARD.replace(b"\r\n", b"\n")

    def answers(server, *recipients):
        server.begin(plain, *recipients)
        server.socket.sendall(packet(b"E"))
        replies = [server.reply()]
        while replies[-1][0] in b"im-":
            replies.append(server.reply())
        removed = [data[1:-2].decode() for code, data in replies if code == b"-"]
        return replies[-1][0], removed, any(b"X-Spam-Flag" in data for _, data in replies)

    server = enter(MailServer(milter))
    assert answers(server, ADA, BEN) == (b"d", [], False)  # Ben's refusal would be Ada's too
    site.run("quarantine", "release", site.held()[0]["id"], "--user", ADA)
    released = unsealed(site.delivered()[ADA])
    assert released.startswith(b"Received: ") and without_received(released) == AWKWARD
    assert answers(server, BEN)[0] == b"y"
    assert answers(server, ADA.upper() + "x", CY) == (b"c", [ADA.upper() + "x"], False)
    before = site.held()

    crowd = [f"user{number}@example.org" for number in range(1001)]
    assert answers(server, *crowd) == (b"c", [], True)
    without_removal = enter(MailServer(milter, actions=0x11))
    assert answers(without_removal, crowd[0], CY) == (b"c", [], True)
    server.socket.sendall(packet(b"D", b"M{auth_authen}\0ben\0"))
    assert answers(server, crowd[0])[:2] == (b"c", [])  # outgoing mail
    assert site.held() == before


def test_the_site_signs_its_digest_but_never_a_released_forgery(site, enter, tmp_path):
    (tmp_path / "key").write_bytes(new_key_file("ed25519"))
    top = """site = { domains = ["example.org"], networks = ["127.0.0.1"] }
        signing = [{ domain = "example.org", selector = "s1", key_file = "key" }]"""
    site.configure(top=top)
    site.configure(top=top, relay=f"smtp://127.0.0.1:{proxy_of(site, enter).port}")
    held = site.hold(spam(sender=BEN), ADA, mail_from=BEN)
    site.run("quarantine", "digest")
    assert b"DKIM-Signature" in site.delivered()[ADA]
    site.run("quarantine", "release", held)
    released = site.delivered()[ADA]
    assert b"DKIM-Signature" not in released and FLAG not in released


def test_doctor_finds_a_full_or_unannounced_quarantine_and_a_dead_relay(site, monkeypatch, state):
    def levels(subject):
        results = diagnose(site.config, str(site.file), {})
        return [one.level for one in results if one.subject == subject]

    assert levels("relay") == ["ok"] and not (state / "ledger.sqlite").exists()
    with monkeypatch.context() as earlier:
        then = time.time() - 9 * 86_400
        earlier.setattr("time.time", lambda: then)
        site.hold(spam(), ADA)
    assert levels("quarantine") == ["ok", "warning"] and site.delivered() == {}
    site.run("quarantine", "digest")
    assert levels("quarantine") == ["ok"]
    site.configure(quarantine="max_megabytes = 0.001", relay=f"smtp+unix:{state}/absent")
    assert levels("quarantine") + levels("relay") == ["warning", "failed"]


def test_held_mail_expires_after_its_days_and_no_sooner(site, location, monkeypatch):
    site.configure(quarantine="days = 2")
    now = 1_800_000_000
    for age, subject in ((2.01, "Old"), (1.99, "Young")):
        monkeypatch.setattr("time.time", lambda age=age: now - age * 86_400)
        site.hold(crlf(spam(subject)), ADA)
    monkeypatch.setattr("time.time", lambda: now)
    assert [held["subject"] for held in site.held()] == ["Young"]
    with open_quarantine(site.config) as quarantine:
        [(size,)] = quarantine.query("SELECT size FROM mailfilter_held_mail")
        assert quarantine.size() == size


def test_the_longest_texts_fit(site, location):
    site.configure()
    wide = "".join(chr(0x20000 + 97 * number) for number in range(400))
    site.hold(spam(wide, f"{wide} <{wide}@example.net>", wide), ADA, mail_from=f"{wide}@x.example")
    assert len(site.held("--text", ADA)) == 1


@pytest.mark.parametrize("relay", ["maildir:/tmp/x", "smtp://a:b@127.0.0.1", "smtp://[::1]:99999"])
def test_a_relay_that_cannot_work_is_refused(site, relay):
    with pytest.raises(ConfigError, match="`relay` must be"):
        site.configure(relay=relay)
