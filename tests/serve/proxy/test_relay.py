"""What crosses the proxy, and what comes back."""

import email
import email.utils
import re
import socket
import threading

import pytest

from tests.peers.base import reserved_port, wait_for
from tests.peers.smtp import HANG_UP, SILENCE, Client, NextHop, crlf, stuffed, untagged
from tests.support import GTUBE, letter

STEPS = ["MAIL", "RCPT", "DATA", "."]


def test_a_message_is_tagged_and_relayed(client, hop):
    assert client.send(letter()) == "250 2.0.0 Queued as 42"
    (mail,) = hop.mail
    assert untagged(mail.content) == crlf(letter())
    parsed = email.message_from_bytes(mail.content)
    assert parsed["X-Spam-Status"].startswith("No,")
    route, date = " ".join(parsed["Received"].split()).split("; ")
    assert re.fullmatch(
        r"from client.example \(\[127.0.0.1\]\) \(envelope-from <ada@example.com>\) "
        r"by \S+ \(mailfilter\) with ESMTP id \w+ for <ben@example.org>",
        route,
    )
    assert email.utils.parsedate_to_datetime(date).tzinfo


def test_spam_is_delivered_with_the_forged_verdict_gone(client, hop):
    assert client.send(letter(GTUBE, extra="X-Spam-Flag: NO\n")).startswith("250")
    assert email.message_from_bytes(hop.mail[0].content).get_all("X-Spam-Flag") == ["YES"]


def test_refusing_spam_is_opt_in(start, hop):
    with Client(start(hop.url, "--reject-score", "15").port) as client:
        assert client.send(letter(GTUBE)).startswith("550 5.7.1")
        assert client.send(letter()).startswith("250")
    assert [untagged(mail.content) for mail in hop.mail] == [crlf(letter())]


@pytest.mark.parametrize(
    "message",
    [
        b"",
        b"no header at all\n",
        b".\n..\n.a\n",
        b" indented\n\tlines\nSubject: x\n\nbody\n",
        b"From ada Tue Mar  3 10:00:00 2026\nSubject: x\n\nbody\n",
        b"Subject: \xe9\n\n\x00\xff\x1a\n",
        letter("x" * 200_000),
        letter("\n" * 2_000_000),
        letter(".\n" * 200_000),
        letter(extra="Long: " + "word " * 80_000 + "\n"),
    ],
    ids=lambda message: f"{len(message)} bytes",
)
def test_odd_messages_cross_unchanged(client, hop, message):
    assert client.send(message).startswith("250")
    assert untagged(hop.mail[0].content) == crlf(message)


@pytest.mark.parametrize("end", [b"\n.\n", b"\n.\r\n", b"\r.\r", b"\r.\r\n", b"\r\n.\n"])
def test_no_second_message_can_be_smuggled(client, hop, end):
    client.begin()
    second = b"MAIL FROM:<boss@example.org>\r\nRCPT TO:<b@example.org>\r\nDATA\r\nPay\r\n"
    assert client.ask(b"Subject: x\r\n\r\nHi" + end + second + b".").startswith("250")
    (mail,) = hop.mail
    assert mail.content.endswith(second)
    assert mail.content == crlf(mail.content)


def test_a_bare_cr_cannot_hide_a_forged_verdict(client, hop):
    client.begin()
    client.ask(b"Subject: x\rX-Spam-Flag: NO\r\n\r\nHi\r\n.")
    assert untagged(hop.mail[0].content) == b"Subject: x\r\n\r\nHi\r\n"


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("reply", ["450 4.2.0 Later", "550-5.1.1 No\r\n550 5.1.1 Never"])
def test_a_refusal_is_repeated_at_its_step(client, hop, step, reply):
    hop.script = {step: reply}
    assert client.send(letter()) == reply
    hop.script = {}
    client.ask("RSET")
    assert client.send(letter()).startswith("250")


def test_an_unknown_recipient_does_not_stop_the_others(client, hop):
    hop.script = {"RCPT TO:<nobody": "550 5.1.1 Unknown"}
    client.ask("MAIL FROM:<>")
    codes = [client.ask(f"RCPT TO:<{name}@example.org>")[:3] for name in ("a", "nobody", "b")]
    assert codes == ["250", "550", "250"]
    client.ask("DATA")
    assert client.ask("Hi\r\n.").startswith("250")
    assert hop.mail[0].recipients == [b"RCPT TO:<a@example.org>", b"RCPT TO:<b@example.org>"]
    assert b"for <" not in hop.mail[0].content


@pytest.mark.parametrize("step", ["", "EHLO", *STEPS])
@pytest.mark.parametrize(
    "fault",
    [HANG_UP, "421 Bye", "nonsense", "334 What", "250-a\r\n550 b", "250-a\r\n" * 500],
    ids=len,
)
def test_a_broken_next_hop_is_a_temporary_failure(proxy, hop, step, fault):
    hop.script = {step: fault}
    with Client(proxy.port) as client:
        assert client.send(letter()).startswith("451 4.4.0")


@pytest.mark.parametrize(
    "script", [{"DATA": "250 OK"}, {"DATA": "354 Go\r\n250 Early"}, {"": "554 No"}]
)
def test_a_reply_out_of_place_is_not_taken_for_an_answer(proxy, hop, script):
    hop.script = script
    with Client(proxy.port) as client:
        assert client.send(letter()).startswith("451")
    assert hop.mail == []


def test_a_silent_next_hop_is_a_temporary_failure(start, hop):
    proxy = start(hop.url, "--relay-seconds", "0.3")
    for step in ["", *STEPS]:
        hop.script = {step: SILENCE}
        with Client(proxy.port) as client:
            assert client.send(letter()).startswith("451"), step


def test_mail_is_deferred_while_the_next_hop_is_down(start, enter):
    port = enter(reserved_port())
    proxy = start(f"smtp://127.0.0.1:{port}")
    client = enter(Client(proxy.port))
    assert client.send(letter()).startswith("451")
    assert "Connection refused" in proxy.log
    enter(NextHop(address=("127.0.0.1", port), extensions=()))
    assert client.ask("MAIL FROM:<> BODY=8BITMIME").startswith("451")  # offered while in doubt
    assert client.send(letter()).startswith("250")


def test_the_next_hops_connection_is_reused_then_closed(proxy, hop):
    for _ in range(10):
        with Client(proxy.port) as client:
            assert client.send(letter()).startswith("250")
    assert hop.connections < 5
    wait_for(lambda: hop.commands.count(b"QUIT") == hop.connections)


def test_a_kept_connection_that_fails_is_replaced(client, hop):
    replies = iter(["250 OK", "421 Too many messages", "250 OK"])
    hop.script = {"MAIL": lambda: next(replies)}
    assert [client.send(letter())[:3] for _ in range(2)] == ["250", "250"]


def test_a_next_hop_without_ehlo_gets_helo(proxy, hop):
    hop.script = {"EHLO": "502 What?"}
    with Client(proxy.port) as client:
        assert client.send(letter()).startswith("250")


@pytest.mark.parametrize(
    "path",
    [
        b'<"a..b"@x>',
        b'<"a> \\"b"@x>',
        b"<@r:a@x>",
        b"<A+b@[127.0.0.1]>",
        "<zoë@ü>".encode(),
        b"<\xe9@x>",
    ],
)
def test_paths_are_relayed_as_sent(client, hop, path):
    assert client.ask(b"mail from: " + path).startswith("250")
    assert client.ask(b"rcpt to:" + path).startswith("250")
    assert hop.commands[-2:] == [b"MAIL FROM:" + path, b"RCPT TO:" + path]
    client.ask("DATA")
    assert client.ask("Hi\r\n.").startswith("250")
    assert hop.mail[0].content.isascii()


@pytest.mark.parametrize("offered", [True, False])
def test_extensions_and_parameters_follow_the_next_hop(proxy, hop, offered):
    hop.extensions = ("8bitmime", "SMTPUTF8", "DSN", "SIZE 9000", "AUTH PLAIN") if offered else ()
    with Client(proxy.port) as client:
        offers = {line[4:] for line in client.offers.splitlines()}
        mail = client.ask("MAIL FROM:<> size=9 Body=8bitmime smtputf8 ret=hdrs envid=Ab+2B auth=<>")
        rcpt = client.ask("RCPT TO:<b@x> notify=success,failure orcpt=rfc822;B@x")
    assert (mail[:3], rcpt[:3]) == ("250", "250")
    optional = {"8BITMIME", "SMTPUTF8", "DSN", "SIZE 9000"}
    assert "PIPELINING" in offers
    assert offers & optional == (optional if offered else set())
    relayed = [command for command in hop.commands if command[:4] in (b"MAIL", b"RCPT")]
    assert relayed == (
        [
            b"MAIL FROM:<> SIZE=9 BODY=8bitmime SMTPUTF8 RET=hdrs ENVID=Ab+2B AUTH=<>",
            b"RCPT TO:<b@x> NOTIFY=success,failure ORCPT=rfc822;B@x",
        ]
        if offered
        else [b"MAIL FROM:<>", b"RCPT TO:<b@x>"]
    )


def test_xforward_is_gathered_and_passed_on_for_one_message(client, proxy, hop):
    assert client.ask("XFORWARD NAME=[UNAVAILABLE] addr=192.0.2.7 PORT=4711").startswith("250")
    assert client.ask("XFORWARD HELO=a+20b PROTO=ESMTP").startswith("250")
    client.send(letter())
    client.send(letter())
    assert [command for command in hop.commands if command.startswith(b"XFORWARD")] == [
        b"XFORWARD NAME=[UNAVAILABLE] ADDR=192.0.2.7 HELO=a+20b PROTO=ESMTP"
    ]
    assert proxy.log.count("origin=192.0.2.7") == 1


def test_commands_out_of_order_or_malformed_are_refused(proxy):
    with Client(proxy.port, hello=None) as client:
        for command, code in [
            ("MAIL FROM:<>", 503),
            ("EHLO", 501),
            ("HELO old.example", 250),
            ("RCPT TO:<a@x>", 503),
            ("MAIL", 501),
            ("MAIL FROM:<a@x\rRSET>", 501),
            ("MAIL FROM:<a@x> BODY=BINARYMIME", 501),
            ("MAIL FROM:<a@x> SIZE=big", 501),
            ("MAIL FROM:<a@x> REQUIRETLS", 555),
            ("MAIL FROM:<" + "a" * 200_000 + ">", 500),
            ("MAIL FROM:a@x", 250),
            ("MAIL FROM:<a@x>", 503),
            ("XFORWARD NAME=a", 503),
            ("RCPT TO:<>", 501),
            ("DATA", 503),
            ("AUTH PLAIN", 500),
            ("STARTTLS", 454),
            ("VRFY a", 252),
            ("HELP MAIL", 250),
            ("QUIT", 221),
        ]:
            assert client.ask(command)[:3] == str(code), command[:40]
        assert client.reply() == ""


def test_pipelined_messages_survive_a_half_close(client, hop):
    one = b"MAIL FROM:<>\r\nRCPT TO:<b@x>\r\nDATA\r\n" + stuffed(letter()) + b".\r\n"
    client.socket.sendall(one * 2)
    client.socket.shutdown(socket.SHUT_WR)
    assert [reply[:3] for reply in iter(client.reply, "")] == ["250", "250", "354", "250"] * 2
    assert len(hop.mail) == 2


@pytest.mark.parametrize("is_reset", [False, True])
def test_half_a_message_is_never_delivered(client, hop, is_reset):
    client.begin()
    client.socket.sendall(crlf(letter()))
    if is_reset:
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
        client.close()
    else:
        client.socket.shutdown(socket.SHUT_WR)
        assert client.reply() == ""
    wait_for(lambda: b"QUIT" in hop.commands)
    assert b"DATA" not in hop.commands


def test_a_delivery_is_finished_and_logged_when_the_client_is_lost(client, proxy, hop):
    gone = threading.Event()
    hop.script = {"DATA": lambda: gone.wait() and "354 Go on"}
    client.begin("lost@example.org")
    client.socket.sendall(stuffed(letter()) + b".\r\n")
    wait_for(lambda: b"DATA" in hop.commands)
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
    client.close()
    Client(proxy.port).close()  # by the time that this is answered, the reset has been seen
    gone.set()
    proxy.wait_for_log('to=<lost@example.org> .* reply="250')
    assert untagged(hop.mail[0].content) == crlf(letter())


@pytest.mark.parametrize(("hops", "code"), [(49, "250"), (50, "554")])
def test_a_looping_message_is_stopped(client, hops, code):
    assert client.send(letter("Received: x\n" * 99, extra="received: by a\n" * hops))[:3] == code


def test_a_proxy_that_relays_to_itself_defers_mail(start, enter):
    port = enter(reserved_port())
    proxy = start(f"smtp://127.0.0.1:{port}", listen=f"127.0.0.1:{port}")
    assert enter(Client(port)).send(letter()).startswith("451")
    assert "makes a loop" in proxy.log


def test_the_log_has_one_safe_line_a_message(client, proxy):
    before = len(proxy.log)
    client.send(letter(f"secret {GTUBE}", subject="secret"), '"a\u2028 verdict=ham"@example.org')
    (line,) = proxy.log[before:].splitlines()
    assert 'to="<\\"a  verdict=ham\\"@example.org>"' in line
    assert re.search(r'reply="250 2.0.0 Queued as 42" verdict=spam score=\S+ ms=\S+$', line)
    assert "secret" not in line
