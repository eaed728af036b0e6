"""Our DNS codec beside dnspython's, and the exchange with servers that misbehave."""

import asyncio
import contextlib
import socket

import dns.message
import dns.rrset
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.lookups.dns.wire import exchange, is_reply_to, query_for, read_answer
from tests.peers.dns import ScriptedDns

QUERY = query_for("a.example", "TXT")
SOA = "example. 500 SOA ns.example. admin.example. 1 2 3 4 70"


def reply_with(query, answers=(), authority=(), flags="QR RA"):
    reply = dns.message.make_response(dns.message.from_wire(query))
    reply.flags = dns.flags.from_text(flags)
    for section, lines in ((reply.answer, answers), (reply.authority, authority)):
        for name, ttl, kind, data in (line.split(" ", 3) for line in lines):
            section.append(dns.rrset.from_text(name, int(ttl), "IN", kind, data))
    return reply.to_wire()


@pytest.mark.parametrize(
    ("kind", "data", "text"),
    [
        ("A", "192.0.2.1", "192.0.2.1"),
        ("AAAA", "2001:db8::1", "2001:db8::1"),
        ("MX", "10 mx.b.example.", "mx.b.example"),
        ("MX", "0 .", ""),
        ("PTR", "a.example.", "a.example"),
        ("TXT", '"v=" "" "spf1\\255"', "v=spf1\xff"),
    ],
)
def test_records_are_read_through_an_alias_with_the_least_ttl(kind, data, text):
    query = query_for("a.example", kind)
    reply = reply_with(query, ["a.example. 60 CNAME b.example.", f"b.example. 90 {kind} {data}"])
    assert is_reply_to(query, reply)
    assert read_answer(reply, kind) == ((text,), 60)


def test_only_a_soa_record_dates_a_denial_and_a_referral_is_none():
    assert read_answer(reply_with(QUERY, authority=[SOA]), "TXT") == ((), 70)
    assert read_answer(reply_with(QUERY), "TXT") == ((), 0)
    with pytest.raises(ValueError, match="no answer"):
        read_answer(reply_with(QUERY, authority=["example. 5 NS ns.example."], flags="QR"), "TXT")


def test_a_reply_must_repeat_the_id_and_the_question():
    reply = reply_with(QUERY)
    assert not is_reply_to(QUERY, QUERY)
    assert not is_reply_to(QUERY, bytes([reply[0] ^ 1]) + reply[1:])
    assert not is_reply_to(QUERY, reply.replace(b"\1a", b"\1b"))


@given(st.lists(st.tuples(st.integers(0, 90), st.integers(0, 255))), st.integers(0, 120))
def test_a_damaged_reply_is_read_or_refused(changes, length):
    answers = [
        "a.example. 9 MX 1 mx.a.example.",
        'a.example. 9 TXT "abc"',
        "a.example. 9 A 1.2.3.4",
    ]
    reply = bytearray(reply_with(QUERY, answers, [SOA]))
    for place, value in changes:
        reply[place] = value
    for kind in ("MX", "TXT", "A"):
        with contextlib.suppress(ValueError):
            assert read_answer(bytes(reply[: length or None]), kind).ttl >= 0


@pytest.mark.parametrize("trouble", [ScriptedDns.SILENCE, ScriptedDns.FAILURE, "closed"])
def test_the_next_server_is_tried(dns_server, trouble):
    with ScriptedDns() as bad, socket.socket(type=socket.SOCK_DGRAM) as closed:
        dns_server.reset()
        dns_server.publish({"bank.example": "v=spf1"})
        bad.records["bank.example", "TXT"] = trouble
        closed.bind(("127.0.0.1", 0))
        closed.connect(closed.getsockname())  # so it refuses everyone else
        ports = [int(server.address.partition(":")[2]) for server in (bad, dns_server)]
        first = closed.getsockname() if trouble == "closed" else ("127.0.0.1", ports[0])
        asking = exchange(("bank.example", "TXT"), [first, ("127.0.0.1", ports[1])], 0.05)
        assert asyncio.run(asyncio.wait_for(asking, 20)).records[0].startswith("v=spf1")


@pytest.mark.parametrize("manner", ["echoing", "bare"])
def test_a_server_that_predates_edns_is_asked_again_without(manner):
    with ScriptedDns() as old:
        old.publish({"bank.example": "v=spf1"})
        old.edns_refusal = manner
        servers = [("127.0.0.1", int(old.address.partition(":")[2]))]
        asking = asyncio.wait_for(exchange(("bank.example", "TXT"), servers, 30), 20)
        assert (asyncio.run(asking).records, len(old.asked)) == (("v=spf1",), 2)
