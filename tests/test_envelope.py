import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter import Envelope
from mailfilter.config.site import SiteSettings
from mailfilter.envelope import as_delivered, completed, is_outgoing, is_outside, login_in_trace
from mailfilter.featurize import read_message
from mailfilter.featurize.tokens.groups import route_lines
from tests.support import letter

SITE = SiteSettings(domains=("example.org",), networks=("192.0.2.0/24",))
OUTSIDE = "from mail.example.net (mail.example.net [203.0.113.9]) by mx (Postfix) with ESMTP"
RELAY = "from mx.example.org (mx.example.org [192.0.2.1]) by store (Postfix) with ESMTP"
SUBMITTED = "from laptop (unknown [203.0.113.9]) by mx (Postfix) with ESMTPSA id 1"


def traced(*hops, sender="ada@example.com"):
    return letter(sender=sender, extra="".join(f"Received: {hop}\n" for hop in hops))


def arrival(*hops, given=Envelope(), sender="ada@example.com"):  # noqa: B008
    message = read_message(traced(*hops, sender=sender))
    envelope = completed(given, message, SITE)
    return envelope, is_outgoing(envelope, message, SITE)


@pytest.mark.parametrize(
    ("hop", "ip", "helo"),
    [
        (OUTSIDE, "203.0.113.9", "mail.example.net"),
        ("from [198.51.100.1] (unknown [203.0.113.9]) by mx", "203.0.113.9", "[198.51.100.1]"),
        ("from a (b [IPv6:2001:DB8::1]) by mx", "2001:db8::1", "a"),
        ("from a (root@b [203.0.113.9] (may be forged)) by mx", "203.0.113.9", "a"),
        ("from [203.0.113.9] (port=25 helo=[10.0.0.1]) by mx", "203.0.113.9", "[10.0.0.1]"),
        ("from b ([203.0.113.9]:4711 helo=a) by mx with esmtps", "203.0.113.9", "a"),
        ("from unknown (HELO a) (203.0.113.9) by mx with SMTP", "203.0.113.9", "a"),
        ("from a (2001:db8::1) by b (10.1.1.1) with Microsoft SMTP Server", "2001:db8::1", "a"),
        ("from 203.0.113.9 (EHLO a) by 10.1.1.1 with SMTPs", "203.0.113.9", "a"),
        ("from a [203.0.113.9] by mx", "203.0.113.9", "a"),
        ("from a (b [::ffff:203.0.113.9]) by mx", "203.0.113.9", "a"),
        ("from pop.example.net [203.0.113.9] by home with POP3 (fetchmail)", None, None),
        ("by mx (Postfix, from userid 0) id 1", None, None),
    ],
)
def test_the_client_as_each_mail_server_writes_it(hop, ip, helo):
    envelope, _ = arrival(hop)
    assert (envelope.ip, envelope.helo) == (ip, helo)


def test_our_relays_are_skipped_and_lower_fields_are_not_believed():
    private, forged = "from a (a [10.1.1.1]) by b", "from bank (bank [198.51.100.7]) by x"
    for known in (Envelope(), Envelope("127.0.0.1", "localhost"), Envelope("192.0.2.1", "mx")):
        envelope, _ = arrival(private, RELAY, OUTSIDE, forged, given=known)
        assert (envelope.ip, envelope.helo) == ("203.0.113.9", "mail.example.net")


@pytest.mark.parametrize(
    ("server", "client"),
    [("out.example.com", "172.18.0.1")]
    + [(ours, "203.0.113.9") for ours in ("gate.example.org", "gate.lan", "gate")],
)
def test_behind_a_private_gateway_the_senders_own_line_names_no_client(server, client):
    line = f"from pc (pc [203.0.113.9]) by {server} with ESMTP"
    assert arrival(line, given=Envelope("172.18.0.1"))[0].ip == client
    assert arrival("from a (a [172.18.0.1]) by mx.example.org", line)[0].ip == client


def test_a_providers_inner_servers_may_bear_any_name():
    inner = "from a (a [10.0.0.1]) by store.host.example"
    assert arrival(inner, "from b (b [203.0.113.9]) by mx.other.example")[0].ip == "203.0.113.9"


def test_a_client_that_the_protocol_names_outranks_every_field():
    known = Envelope("198.51.100.7", "there", "dana@example.org")
    assert arrival(SUBMITTED, given=known, sender="dana@example.org") == (known, False)


@pytest.mark.parametrize(
    ("hops", "known", "sender", "is_ours"),
    [
        ([], Envelope("203.0.113.9", auth_user="dana"), "ada@example.com", True),
        ([], Envelope("192.0.2.7", mail_from="dana@example.org"), "dana@example.org", True),
        ([], Envelope("192.0.2.7", mail_from="ada@example.com"), "dana@example.org", False),
        ([], Envelope("10.0.0.7", mail_from="dana@example.org"), "dana@example.org", False),
        ([OUTSIDE], Envelope("192.0.2.1", mail_from="dana@example.org"), "dana@example.org", False),
        ([SUBMITTED], Envelope(), "dana@example.org", True),
        ([SUBMITTED], Envelope(), "ada@example.com", False),
        ([RELAY, SUBMITTED], Envelope("127.0.0.1"), "dana@example.org", True),
        ([SUBMITTED], Envelope("172.17.0.1"), "dana@example.org", False),
        (["from a (a [172.17.0.1]) by mx", SUBMITTED], Envelope(), "dana@example.org", False),
        ([OUTSIDE, SUBMITTED], Envelope(), "dana@example.org", False),
        ([OUTSIDE, RELAY], Envelope(), "dana@example.org", False),
        ([f'{OUTSIDE} for <"a by b with ESMTPSA"@x>'], Envelope(), "dana@example.org", False),
    ],
)
def test_what_counts_as_outgoing(hops, known, sender, is_ours):
    assert arrival(*hops, given=known, sender=sender)[1] == is_ours


def test_xforward_takes_a_login_only_from_the_line_about_its_client():
    envelope = Envelope("203.0.113.9", mail_from="dana@example.org")
    assert login_in_trace(envelope, traced(SUBMITTED), SITE) == "dana@example.org"
    assert login_in_trace(envelope, traced(OUTSIDE, SUBMITTED), SITE) is None
    other = Envelope("203.0.113.10", mail_from="dana@example.org")
    assert login_in_trace(other, traced(SUBMITTED), SITE) is None


def test_mail_in_transit_gains_the_fields_that_it_lacks():
    envelope = Envelope("203.0.113.9", "mail.example.net", "ada@example.com")
    bare = as_delivered(read_message(letter()), envelope)
    assert bare.field("received") == "from mail.example.net ([203.0.113.9])"
    assert bare.field("return-path") == "<ada@example.com>"
    delivered = read_message(b"Return-Path: <ada@example.com>\n" + traced(OUTSIDE))
    assert as_delivered(delivered, envelope) == delivered


def test_a_bad_address_is_refused():
    with pytest.raises(ValueError, match="not an IP address"):
        Envelope("mail.example.net")
    with pytest.raises(TypeError):
        Envelope(recipients="a@b")
    assert Envelope(mail_from="<>", recipients=["<a@b>"]) == Envelope(None, None, "", ("a@b",))


PIECES = ["from ", " by ", " with ", "ESMTPSA", "(", ")", "[", "]", "1.2.3.4", "::", "helo=", "%"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=20).map("".join))
def test_any_received_field_gives_an_envelope_that_stays_as_it_is(hop):
    message = read_message(traced(f"from {hop}"))
    once = completed(Envelope(), message, SITE)
    assert completed(once, message, SITE) == once


@pytest.mark.parametrize(
    "client",
    [
        f"{'a' * 1000} (unknown [203.0.113.5])",
        "a by (unknown [203.0.113.5])",
        "[203.0.113.5] (helo=a ident=[10.0.0.1])",
        'a (a [203.0.113.5]) (Client CN "a by b with ESMTPSA", Issuer "c" (not verified))',
        'a (a [203.0.113.5]) (Client CN "a by b with POP3", Issuer "c" (not verified))',
    ],
    ids=["long HELO", "by in HELO", "ident", "login in a certificate", "fetch in a certificate"],
)
def test_a_clients_own_words_cannot_make_its_mail_outgoing(client):
    message = read_message(
        f"Received: from {client} by mx.example.org with ESMTP\n"
        "Received: from b (b [198.51.100.7]) by mx.example.org with ESMTPSA\n"
        "From: dana@example.org\n\n".encode()
    )
    envelope = completed(Envelope(), message, SiteSettings(domains=("example.org",)))
    assert (envelope.ip in (None, "203.0.113.5"), envelope.auth_user) == (True, None)


_OCTETS = st.sampled_from(["0", "00", "01", "10", "16", "100", "127", "168", "169", "172", "192"])


@given(st.lists(_OCTETS | st.integers(0, 300).map(str), min_size=3, max_size=5).map(".".join))
def test_the_short_cuts_for_ipv4_agree_with_the_library(text):
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        with pytest.raises(ValueError, match="not an IP address"):
            Envelope(ip=text)
    else:
        assert arrival(given=Envelope(ip=text))[0].ip == str(address)
        assert is_outside(text, SITE) == is_outside(f"::ffff:{text}", SITE)


@pytest.mark.parametrize("inner", ["100.64.3.9", "2603:10b6:208:23a::12", "2603:10a6:20b:4::7"])
def test_checks_and_features_name_the_same_client_behind_an_inner_hop(inner):
    message = read_message(traced(f"from relay ({inner}) by store", OUTSIDE))
    assert completed(Envelope(), message, SITE).ip == "203.0.113.9"
    assert route_lines(message) == ["received:from mail.example.net [203.0.113.9]"]


EXIM = "Received: from a ([203.0.113.9]) by mx with esmtp (Exim 4.96)\n"
FORGED = "X-Envelope-From: <bank@example.com>\n"


@pytest.mark.parametrize(
    ("header", "sender"),
    [
        (f"X-Envelope-From: <a@example.net>\nX-Envelope-To: b@x\n{EXIM}{FORGED}", "a@example.net"),
        (f"X-Envelope-From: <a@example.net>\n{EXIM}Return-Path: <b@x>\n", "a@example.net"),
        (f"X-Envelope-To: b@x\n{EXIM}{FORGED}Return-Path: <b@x>\n", ""),
        (f"Return-Path: <>\n{EXIM}{FORGED}", ""),
        (EXIM + FORGED, None),
        (FORGED, None),
    ],
)
def test_exims_envelope_counts_only_where_no_sender_can_write(header, sender):
    assert completed(Envelope(), read_message(header.encode() + letter()), SITE).mail_from == sender
