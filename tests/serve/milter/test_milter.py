"""The milter, in a real Postfix and on the wire."""

import base64
import re
import subprocess
from pathlib import Path

import dkim
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.featurize.identity import message_identity
from mailfilter.headers import without_subject_tag
from mailfilter.serve.milter.wire import Command, Decoder, ProtocolError
from mailfilter.state.folder import State
from tests.mail import without_spam_fields
from tests.peers.base import adapted, wait_for
from tests.peers.postfix import postfix
from tests.peers.server import Server
from tests.peers.smtp import Client, NextHop, crlf
from tests.serve.filters import MailServer, connect, offer, packet, rest_of
from tests.support import GTUBE, ROOT, letter, program, run, wanted

LIMIT = 400_000
FORGERIES = (
    "X-Spam-Flag: YES\nx-spam-flag: NO\nX-Spammer: stays\nX-SPAM-FLAG : yes\n"
    "X-Spam-Status: No,\n\tfolded\nX-Spam:\nX-Spam-Flag:NO\n"
)
TOP = re.compile(
    rb"(X-Spam-Checker-Version: .*\n(?:X-Spam-.*\n(?:\t.*\n)*)+)Received: .*\n(\t.*\n)+"
)


class Site:
    def __init__(self, milter, mta, hop, state):
        self.milter, self.mta, self.hop, self.state = milter, mta, hop, state

    def deliver(self, message, *recipients, client=None):
        self.hop.mail.clear()
        with Client(self.mta.port, source="127.0.0.9") as new:
            assert (client or new).send(message, *recipients).startswith("250"), self.mta.log
        return wait_for(lambda: self.hop.mail, lambda: self.mta.log)[0].content

    def tag(self, message, *recipients, **options):
        """Our fields. Below them and Postfix's own, the message must be as it was sent."""
        delivered = self.deliver(message, *recipients, **options)
        top = TOP.match(delivered)
        assert top, delivered[:1000]
        assert delivered[top.end() :] == crlf(without_spam_fields(message))
        return top[1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    state = tmp_path_factory.mktemp("state")
    flags = ["--state", state, "--max-message-bytes", LIMIT]
    with NextHop(extensions=("8BITMIME",)) as hop, Server("milter", *flags) as milter:
        main = adapted(ROOT / "examples/milter/main.cf", {"10027": milter.port})
        with postfix("smtp:[127.0.0.1]:" + hop.url.rpartition(":")[2], main=main) as mta:
            yield Site(milter, mta, hop, state)


@pytest.fixture(scope="module")
def milter():
    with Server("milter", "--report-header") as server:
        yield server


def test_postfix_adds_what_filter_would_and_drops_every_forgery(site):
    envelope = "--ip 127.0.0.9 --mail-from ada@example.com --rcpt ben@example.org"
    for message in (letter("Grüße\n.\n", extra=FORGERIES), FORGERIES.encode() + letter(GTUBE)):
        filtered = run("filter", *envelope.split(), stdin=crlf(message)).stdout
        assert filtered.startswith(site.tag(message))
    line = r"id=(\w+) client=127.0.0.1 origin=127.0.0.9 from=<ada@example.com> to=<ben@example.org>"
    assert f"{re.findall(line, site.milter.log)[-1]}: client=" in site.mta.log


def test_forgeries_may_be_the_whole_header(site):
    assert b"X-Spam-Forged" not in site.tag(b"X-Spam-Forged: YES\n" * 1000 + b"\nHello\n")


def test_a_flood_of_forgeries_is_refused(site):
    with Client(site.mta.port) as client:
        assert client.send(b"X-Spam-Flag: NO\n" * 1001 + letter()).startswith("552 5.3.4")
        assert b"X-Spam-Verdict: ham" in site.tag(wanted(), client=client)


def test_a_dkim_signature_still_verifies(site):
    openssl = program("openssl")
    key = subprocess.check_output([openssl, "genrsa", "-traditional", "2048"])
    public = subprocess.check_output([openssl, "rsa", "-pubout", "-outform", "DER"], input=key)
    record = b"v=DKIM1; p=" + base64.b64encode(public)
    message = crlf(letter(".dot  \n\n\tend ", subject=" A  folded\n\tsubject ", extra="Cc:x@y.z\n"))
    signature = dkim.sign(message, b"s", b"example.com", key, canonicalize=(b"simple", b"simple"))
    delivered = site.deliver(signature + crlf(FORGERIES.encode()) + message)
    assert TOP.match(delivered)
    assert dkim.verify(delivered, dnsfunc=lambda *_, **__: record)
    assert not dkim.verify(delivered.replace(b".dot", b"dot"), dnsfunc=lambda *_, **__: record)


@pytest.mark.parametrize(("lines", "verdict"), [(4000, b"spam"), (6000, b"unscanned")])
def test_large_mail_is_accepted_without_its_forgeries(site, lines, verdict):
    message = letter(GTUBE + "\n" + ("x" * 70 + "\n") * lines, extra=FORGERIES)
    assert b"X-Spam-Verdict: " + verdict in site.tag(message)


def test_one_recipient_gets_a_personal_verdict(site):
    message = wanted(extra="Cc: cy@example.net\n")
    run("learn", "--spam", "--user", "ada@example.org", "--state", site.state, stdin=message)
    assert b"X-Spam-Flag: YES" in site.tag(message, "Ada@example.org")
    assert b"X-Spam-Flag" not in site.tag(message, "ben@example.org")
    assert b"X-Spam-Flag" not in site.tag(message, "ada@example.org", "ben@example.org")
    with Client(site.mta.port) as client:
        assert client.begin("ben@example.org", "nobody@example.org").startswith("550")
        client.ask("RSET")
        assert b"X-Spam-Flag: YES" in site.tag(message, "ada@example.org", client=client)


def test_messages_on_one_connection_do_not_mix(site):
    with Client(site.mta.port) as client:
        for _ in range(2):
            assert b"X-Spam-Flag: YES" in site.tag(letter(GTUBE, extra=FORGERIES), client=client)
            assert b"X-Spam-Verdict: ham" in site.tag(wanted(), client=client)
    assert "warning" not in site.mta.log


def test_mail_flows_while_the_milter_is_down(enter):
    hop, milter = enter(NextHop()), enter(Server("milter"))
    main = adapted(ROOT / "examples/milter/main.cf", {"10027": milter.port})
    mta = enter(postfix("smtp:[127.0.0.1]:" + hop.url.rpartition(":")[2], main=main))
    with Client(mta.port) as client:
        assert milter.stop() == 0
        assert Site(milter, mta, hop, None).deliver(letter(), client=client).endswith(b"noon?\r\n")


def test_a_scoring_failure_accepts_the_mail(enter, state):
    server = enter(Server("milter"))
    state.mkdir(exist_ok=True)
    Path(State(state).active_file).write_text("broken")
    mta = enter(MailServer(server))
    mta.begin(letter(extra="X-Spam-Flag: YES\n"))
    added, removed, answer = mta.end()
    assert (added["X-Spam-Verdict"], removed, answer) == (" unscanned", [("x-spam-flag", 1)], b"c")
    assert "verdict=unscanned cause=" in server.log


def test_mail_that_cannot_be_spooled_is_accepted(enter, tmp_path):
    (folder := tmp_path / "spool").mkdir()
    server = enter(Server("milter", "--spool-folder", folder))
    folder.rmdir()
    assert enter(MailServer(server)).verdict(letter("words\n" * 50_000)) == "unscanned"


def test_an_abort_leaves_nothing_behind(milter, enter):
    mta = enter(MailServer(milter))
    for code in (b"A", b"K"):
        mta.begin(letter(GTUBE, extra="X-Spam-Flag: NO\n"))
        mta.socket.sendall(packet(code) * 2)
        mta.begin(wanted())
        added, removed, _ = mta.end()
        assert (added["X-Spam-Verdict"], removed) == (" ham", [])


def test_it_asks_to_answer_data_so_that_postfix_does_not_stall(milter, enter):
    no_data, no_reply_to_data = 0x200, 0x10000
    assert not enter(MailServer(milter)).options & (no_data | no_reply_to_data)


def test_a_mail_server_without_options_gets_the_same_fields(milter, enter):
    new, old = enter(MailServer(milter)), enter(MailServer(milter, version=2, options=0))
    assert (old.version, old.options) == (2, 0)
    for code in b"HTU":
        old.tell(bytes([code]), b"\0")
    for mta in (new, old):
        mta.begin(letter(subject="Free\n\tmoney"))
    old.tell(b"N")
    fields = old.end()[0]
    assert "X-Spam-Report" in fields
    assert {name: " " + value for name, value in fields.items()} == new.end()[0]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"EHLO client.example\r\n", "is the client a mail server"),
        (bytes(4), "a packet of 0 bytes"),
        (packet(b"O", b"short"), "cut short"),
        (offer(version=1), "too old"),
        (offer(actions=1), "add and remove headers"),
        (packet(b"M", b"<>\0"), "before the options"),
        (offer() + packet(b"E"), "outside a message"),
        (offer() + packet(b"\n"), "unknown command"),
    ],
)
def test_a_broken_conversation_is_logged_and_ended(milter, data, cause):
    with connect(milter) as connection:
        connection.sendall(data)
        assert rest_of(connection)[4:5] in (b"", b"O")
    assert cause in milter.log.splitlines()[-1]


def decoded(stream, size):
    decoder, packets = Decoder(), []
    try:
        for start in range(0, len(stream), size):
            for found in decoder.feed(stream[start : start + size]):
                packets.append(found)
    except ProtocolError as error:
        packets.append(str(error))
    return packets


@given(st.lists(st.tuples(st.sampled_from(Command), st.binary())), st.binary(), st.integers(1, 30))
def test_packets_survive_any_cut_and_any_tail(packets, tail, size):
    stream = b"".join(packet(command.value, data) for command, data in packets) + tail
    assert decoded(stream, size)[: len(packets)] == packets
    assert decoded(stream, size) == decoded(stream, len(stream) + 1)


def test_postfix_tags_subjects_and_rejects(enter, tmp_path):
    (config := tmp_path / "config.toml").write_text(
        'senders.block = ["ada@example.com"]\n[actions]\nsubject_tag = "[Müll]"\nreject_score = 500'
    )
    milter, hop = enter(Server("milter", "--config", config)), enter(NextHop())
    main = f"smtpd_milters = inet:127.0.0.1:{milter.port}\n"
    mta = enter(postfix("smtp:[127.0.0.1]:" + hop.url.rpartition(":")[2], main=main))
    site = Site(milter, mta, hop, None)
    for subject in (b"Subject: a\n\tb\n", b"subject:=?utf-8?q?=C3=BC?=\n", b"Subject:\n", b""):
        message = letter().replace(b"Subject: Lunch\n", subject)
        once = site.deliver(message)
        filtered = run("filter", "--config", config, stdin=crlf(message)).stdout
        field = re.compile(rb"^subject:.*\n(?:\t.*\n)*", re.IGNORECASE | re.MULTILINE)
        assert field.findall(once) == field.findall(filtered) == field.findall(site.deliver(once))
        assert b"=?utf-8?b?W03DvGxsX" in field.findall(once)[0]
        assert message_identity(without_subject_tag(once)) == message_identity(message)
    with Client(mta.port) as client:
        assert client.send(letter(GTUBE)).startswith("550 5.7.1 Refused as spam")
