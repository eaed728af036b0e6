"""Outgoing mail through the milter and the proxy, alone and behind a real Postfix."""

import contextlib
import re
import smtplib
import sqlite3
import urllib.request

import pytest

from mailfilter import Filter
from mailfilter.config.outgoing import SigningSettings
from mailfilter.outgoing.signing import Key, new_key_file
from tests.mail import command
from tests.peers.base import adapted, reserved_port, wait_for
from tests.peers.dovecot import PASSWORD, dovecot
from tests.peers.opendkim import verifies
from tests.peers.postfix import postfix
from tests.peers.server import Server
from tests.peers.smtp import Client, NextHop, crlf
from tests.serve.filters import MailServer, packet
from tests.support import GTUBE, ROOT, letter, run

KEYS = {"example.org": "rsa", "example.com": "ed25519"}
EIGHT_BIT = "MIME-Version: 1.0\nContent-Type: text/plain; charset=utf-8\n"
FOLDED = "cc:\n\t ben@example.org ,\n \t cy@example.net  \nREPLY-TO:ada@example.org\nReferences:\n"


@pytest.fixture
def config(tmp_path, monkeypatch):
    text = f"""
        site = {{ domains = ["example.org", "example.com"], networks = ["127.0.0.1"] }}
        actions.subject_tag = "[SPAM]"
        [outgoing]
        recipients_per_hour = 12
        alert_command = ["sh", "-c", "echo $MAILFILTER_NAME $MAILFILTER_REASON >>{tmp_path}/alerts"]
    """
    for domain, kind in KEYS.items():
        (tmp_path / domain).write_bytes(new_key_file(kind))
        text += f'[[signing]]\ndomain = "{domain}"\nselector = "s1"\nkey_file = "{domain}"\n'
    (tmp_path / "config.toml").write_text(text)
    monkeypatch.setenv("MAILFILTER_CONFIG", str(tmp_path / "config.toml"))
    return tmp_path / "config.toml"


def is_signed(message, domain, config):
    key = Key(SigningSettings(domain, "s1", str(config.with_name(domain))))
    return verifies(message, key.settings.record_name, key.record)


def postfix_with(front_end, enter, hop):
    """Postfix takes logins, which Dovecot checks, and gives all mail to `hop`."""
    logins, back = enter(reserved_port()), enter(reserved_port())
    enter(dovecot(config=f"service auth {{\n inet_listener {{\n port = {logins}\n }}\n}}\n"))
    transport = hop.url.replace("lmtp://", "lmtp:inet:")
    main = f"""\
default_transport = {transport}
smtpd_sasl_auth_enable = yes
smtpd_sasl_type = dovecot
smtpd_sasl_path = inet:127.0.0.1:{logins}
smtpd_sasl_authenticated_header = yes
"""
    flags = "--workers", 2, "--metrics", 0
    if front_end == "milter":
        server = enter(Server("milter", *flags))
        main += f"smtpd_milters = inet:127.0.0.1:{server.port}\n"
        return server, enter(postfix(transport, main=main))
    server = enter(Server("proxy", "--relay", f"smtp://127.0.0.1:{back}", *flags))
    ports = {"10025": server.port, "10026": back}
    master = adapted(ROOT / "examples/postfix/proxy-filter.cf", ports)
    return server, enter(postfix(transport, main=main, master=master))


@pytest.mark.parametrize("front_end", ["milter", "proxy"])
def test_a_stolen_login_is_stopped_and_released_and_mail_is_signed(front_end, config, enter):
    hop = enter(NextHop(lmtp=True))
    server, mta = postfix_with(front_end, enter, hop)

    def submit(login, message, recipients=("cy@example.net",), sender="ada@example.org"):
        """The message as it left Postfix, or the refusal."""
        before = len(hop.mail)
        with smtplib.SMTP("127.0.0.1", mta.port, "client.example", 60, ("127.0.0.9", 0)) as client:
            if login:
                client.login(login, PASSWORD)
            try:
                client.sendmail(sender, recipients, crlf(message))
            except smtplib.SMTPDataError as error:
                return b"%d %b" % error.args
        wait_for(lambda: len(hop.mail) > before, lambda: mta.log)
        return hop.mail[-1].content

    ours = letter(sender="ada@example.org")
    flood = [
        submit("ada", ours, [f"v{n}.{i}@example.net" for i in range(5)], f"x{n}@example.net")
        for n in range(4)
    ]
    assert [b"451 4.7.1 This account may send to 12" in o for o in flood] == [0, 0, 1, 1]
    assert is_signed(submit("ben", ours), "example.org", config)
    command("outgoing", "release", "ada")
    for domain in KEYS:
        sender = f"Ada <ada@{domain.upper()}>"
        for message in (
            letter("Grüße  \n.\n\tFrom here \n\n\n", "Grüße", sender, EIGHT_BIT),
            letter("A long line  of a long letter. \n" * 40_000, sender=sender),
            letter("", "\n  folded\n\tand   spaced ", sender, FOLDED + "X-Spam-Flag: NO\n"),
        ):
            assert is_signed(submit("ada", message), domain, config)
    assert b"DKIM" not in submit("ada", letter(sender="ada@sub.example.org"))
    assert b"DKIM" not in submit(None, ours, ["ben@example.org"], "eve@example.net")

    spam = letter(GTUBE, sender="ben@example.org")
    to_colleague = submit("ben", spam, ["ada@example.org"])
    assert b"X-Spam-Flag: YES" in to_colleague
    assert b"Subject: [SPAM] Lunch" in to_colleague
    assert is_signed(to_colleague, "example.org", config)
    assert not is_signed(to_colleague.replace(b"[SPAM] ", b""), "example.org", config)
    assert not any(b"X-Spam" in submit("ben", spam) for _ in range(3))
    for message in (spam, ours):
        assert submit("ben", message).startswith(b"451 4.7.1 Mail from this account is held")
    assert b"DKIM" in submit("ada", ours)
    command("outgoing", "release", "ben")
    assert b"DKIM" in submit("ben", ours)

    stops = re.findall(r"outgoing mail stopped name=(\w+) reason=(\w+)", server.log)
    assert stops == [("ada", "limit"), ("ben", "spam")]
    wait_for(lambda: config.with_name("alerts").read_text() == "ada limit\nben spam\n")
    (address,) = server.wait_for_log(r"metrics on (\S+)")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    metrics = opener.open(f"http://{address}/metrics").read().decode()
    for reason in ("limit", "spam"):
        assert f'mailfilter_outgoing_deferred_total{{reason="{reason}"}} 2.0' in metrics


@pytest.fixture
def hop(enter):
    return enter(NextHop())


@pytest.fixture
def proxy(config, hop, enter):
    return enter(Server("proxy", "--relay", hop.url))


def send(proxy, *recipients):
    with Client(proxy.port) as client:
        return client.send(letter(), *recipients)[:3]


def is_known(address):
    return "KNOWN_CORRESPONDENT" in Filter().check(letter(sender=address)).tests


def test_a_floods_recipients_are_not_correspondents_and_a_restart_keeps_the_count(proxy, config):
    config.with_name("sent").write_bytes(letter(extra="Cc: friend@example.net\n"))
    command("train", "--sent", config.with_name("sent"))
    assert send(proxy, "friend@example.net", *[f"v{n}@example.net" for n in range(11)]) == "250"
    wait_for(lambda: is_known("v1@example.net"))
    assert send(proxy, "late@example.net") == "451"
    assert proxy.stop() == 0
    assert [is_known(f"{name}@example.net") for name in ("friend", "v1", "late")] == [1, 0, 0]
    proxy.start()
    assert send(proxy, "late@example.net") == "451"


def test_retries_for_a_failing_next_hop_do_not_use_up_the_limit(proxy, hop):
    many = [f"r{n}@example.net" for n in range(12)]
    hop.script = {".": "452 Busy"}
    assert [send(proxy, *many), send(proxy, *many)] == ["452", "452"]
    hop.script = {}
    assert send(proxy, *many) == "250"


def test_with_a_broken_ledger_and_model_mail_flows_and_is_signed(proxy, hop, config, state):
    state.mkdir(exist_ok=True)
    (state / "ledger.sqlite").write_text("not a database" * 100)
    (state / "active.json").write_text("{")
    assert send(proxy, *[f"r{n}@example.net" for n in range(13)]) == "250"
    assert "cannot count outgoing mail" in proxy.log
    assert "verdict=unscanned" in proxy.log
    assert is_signed(hop.mail[0].content, "example.com", config)


def test_mail_does_not_wait_long_for_a_busy_ledger(proxy, state):
    assert send(proxy) == "250"
    with contextlib.closing(sqlite3.connect(state / "ledger.sqlite")) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert send(proxy) == "250"
    assert "the ledger is busy" in proxy.log


def test_one_colleagues_correction_holds_nobody(proxy):
    command("learn", "--spam", "--user", "ben@example.org", stdin=letter())
    assert [send(proxy, "ben@example.org") for _ in range(6)] == ["250"] * 6
    assert proxy.log.count("verdict=spam") == 6


def test_only_spam_that_reaches_hold_score_holds(proxy, config):
    def replies(points):
        config.write_text(settings.replace("[outgoing]", f"points.GTUBE = {points}\n[outgoing]"))
        proxy.reload()
        with Client(proxy.port) as client:
            return [client.send(letter(GTUBE))[:3] for _ in range(5)]

    settings = config.read_text()
    assert replies(5.9) == ["250"] * 5
    assert replies(6) == ["250"] * 4 + ["451"]


def test_a_bad_key_stops_a_start_and_a_reload(proxy, hop, config):
    config.with_name("example.com").write_text("not a key")
    proxy.reload()
    assert "reload failed" in proxy.log
    assert send(proxy) == "250"
    assert b"DKIM-Signature" in hop.mail[0].content
    refused = run("milter", "--listen", 0, check=False)
    assert (refused.returncode, b"example.com: not an RSA" in refused.stderr) == (78, True)


def test_the_milter_defers_what_it_cannot_sign_and_does_not_count_it(config, enter):
    mta = enter(MailServer(enter(Server("milter", "--max-message-bytes", 100))))

    def answer(sender):
        mta.socket.sendall(packet(b"D", b"M{auth_authen}\0ada\0"))
        mta.begin(letter(sender=sender))
        return mta.end()[2]

    for _ in range(13):
        assert answer("ada@example.org").startswith(b"y451 4.3.0 The message could not be signed")
    assert answer("ada@example.net") == b"c"  # From decides, and not the envelope
