"""The files in examples/, in a real Postfix and Dovecot."""

import smtplib

import pytest

from tests.peers.base import adapted, reserved_port
from tests.peers.dovecot import dovecot
from tests.peers.postfix import postfix
from tests.peers.smtp import Client, crlf
from tests.support import GTUBE, ROOT, letter

EXAMPLES = ROOT / "examples"
QUOTA = "mail_plugins = quota\nplugin {\n  quota = maildir\n  quota_grace = 0\n}\n"
BODY = "Grüße\n.\n..dots\nFrom here on"
MIME = (
    "MIME-Version: 1.0\nContent-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: 8bit\n"
)


@pytest.fixture
def store(enter):
    config = adapted(EXAMPLES / "dovecot/junk.conf", {"/etc/dovecot/sieve": "@FILES@"})
    return enter(
        dovecot(
            users=("ada", "ben", "full"),
            config=QUOTA + config,
            files={"junk.sieve": (EXAMPLES / "dovecot/junk.sieve").read_text()},
            user_fields={"full": "userdb_quota_rule=*:bytes=10"},
        )
    )


@pytest.fixture
def site(enter, start, store):
    """Starts Postfix with one of the examples, and the proxy that it calls."""

    def start_site(example, *flags, main=""):
        port, back = enter(reserved_port()), enter(reserved_port())
        master = adapted(EXAMPLES / "postfix" / example, {"10025": port, "10026": back})
        mta = enter(postfix(f"lmtp:inet:127.0.0.1:{store.lmtp_port}", master=master, main=main))
        return mta, start(f"smtp://127.0.0.1:{back}", *flags, listen=f"127.0.0.1:{port}")

    return start_site


def send(mta, message, *recipients, **options):
    with smtplib.SMTP("127.0.0.1", mta.port, "client.example", 60, ("127.0.0.9", 0)) as client:
        return client.sendmail("ada@example.org", recipients, crlf(message), **options)


@pytest.mark.parametrize("example", ["content-filter.cf", "proxy-filter.cf"])
def test_wanted_mail_reaches_the_inbox_and_spam_junk(site, store, example):
    mta, proxy = site(example)
    wanted = letter(BODY, extra=MIME + "X-Spam-Flag: YES\n")
    recipients = ("ada@example.org", "nobody@example.org", "ben@example.org")
    refused = send(mta, wanted, *recipients, mail_options=["body=8bitmime", "Ret=hdrs", "auth=<>"])
    assert list(refused) == ["nobody@example.org"]
    send(mta, letter(GTUBE), "ben@example.org")

    (spam,) = store.wait_for_messages("ben", "Junk")
    assert b"\nX-Spam-Flag: YES\n" in spam
    for user in ("ada", "ben"):
        (delivered,) = store.wait_for_messages(user)
        assert delivered.endswith(f"\n\n{BODY}\n".encode())
        assert delivered.count(b"X-Spam-Status: No") == 1
    assert proxy.log.count("origin=127.0.0.9") == 2
    assert mta.log.count("orig_client=unknown[127.0.0.9]") == 2


def test_after_the_queue_mail_waits_for_the_proxy(site, store):
    mta, proxy = site("content-filter.cf")
    proxy.kill()
    send(mta, letter(), "ben@example.org")
    mta.wait_for_log("status=deferred")
    proxy.start()
    mta.command("postqueue", "-f")
    assert b"X-Spam-Status" in store.wait_for_messages("ben")[0]


def test_after_the_queue_our_headers_do_not_take_mail_over_the_size_limit(site, store):
    mta, _ = site("content-filter.cf", main="message_size_limit=20000\n")
    send(mta, letter("eighteen letters..\n" * 945), "ben@example.org")
    assert b"X-Spam-Status" in store.wait_for_messages("ben")[0]


def test_a_notice_of_success_comes_from_the_last_hop_only(site, store):
    mta, _ = site("content-filter.cf")
    send(mta, letter(), "ben@example.org", rcpt_options=["NOTIFY=SUCCESS"])
    (notice,) = store.wait_for_messages("ada")
    assert b"Saved" in notice  # Dovecot's word, where an early notice would quote Postfix
    assert mta.log.count("sender delivery status notification") == 1


def test_before_the_queue_the_sender_hears_of_spam_and_outages(site, store):
    mta, proxy = site("proxy-filter.cf", "--reject-score", 20)
    with Client(mta.port) as client:
        assert client.send(letter(GTUBE)).startswith("550 5.7.1")
        proxy.kill()
        assert client.send(letter()).startswith("451")
    assert store.messages("ben", "Junk") == []


def test_straight_into_dovecot(start, store, enter):
    client = enter(Client(start(f"lmtp+unix:{store.lmtp_socket}").port))
    assert "8BITMIME" in client.offers
    assert "SMTPUTF8" not in client.offers
    assert client.send(letter(), "nobody@example.org").startswith("550")
    client.ask("RSET")
    assert client.send(letter(), "full@example.org").startswith("552")
    assert client.send(letter(GTUBE)).startswith("250")
    assert len(store.messages("ben", "Junk")) == 1


def test_between_postfix_and_dovecot_a_split_answer_loses_nobody(start, store, enter):
    proxy = start(f"lmtp://127.0.0.1:{store.lmtp_port}", "--protocol", "lmtp")
    mta = enter(postfix(f"lmtp:inet:127.0.0.1:{proxy.port}", users=("ada", "ben", "full")))
    send(mta, letter(), "ben@example.org", "full@example.org")
    (bounce,) = store.wait_for_messages("ada")
    assert b"Final-Recipient: rfc822; full@example.org" in bounce
    assert b"Final-Recipient: rfc822; ben@example.org" not in bounce
    assert len(store.messages("ben")) == 1


def test_a_users_own_sieve_rule_comes_before_the_example(site, store):
    mta, _ = site("content-filter.cf")
    (home := store.folder / "home/ada").mkdir()
    home.chmod(0o777)
    rule = 'require ["fileinto", "mailbox"]; fileinto :create "Mine";'
    (home / ".dovecot.sieve").write_text(rule)
    send(mta, letter(GTUBE), "ada@example.org", "ben@example.org")
    assert store.wait_for_messages("ada", "Mine") and store.wait_for_messages("ben", "Junk")
    assert store.messages("ada", "Junk") == []
