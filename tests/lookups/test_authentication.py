"""SPF, DKIM, DMARC and ARC from our own look-ups."""

import base64
import hashlib
from unittest import mock

import dkim
import pytest
import spf
from dkim.canonicalization import Relaxed, Simple
from hypothesis import given
from hypothesis import strategies as st

from mailfilter import Envelope, MailfilterError
from mailfilter.config.settings import load_config
from mailfilter.engine import Engine
from mailfilter.lookups.auth import dmarc, signatures
from mailfilter.lookups.results import Result
from tests.lookups.conftest import (
    BANK,
    FROM_BANK,
    FROM_STRANGER,
    STRANGER,
    key,
    names,
    points,
    signed,
)
from tests.support import letter

MAIL = letter(sender="Ada <ada@bank.example>")
VIA_LIST = Envelope(STRANGER, "out.list.example", "bounces@list.example")
LIST_ID = b"List-Id: Talk <talk.list.example>\n"
HURRIED = "timeout_seconds = 0.3\n"


def is_forgery(verdict):
    return "DMARC_FAIL" in verdict.tests and points(verdict, "DMARC_FAIL") >= 5 and verdict.is_spam


@pytest.mark.parametrize(
    ("record", "ip", "expected"),
    [
        ("v=spf1 ip4:192.0.2.0/28 -all", BANK, {"SPF_PASS"}),
        ("v=spf1 ip4:192.0.2.0/28 -all", STRANGER, {"SPF_FAIL"}),
        ("v=spf1 ip6:2001:db8::/32 -all", "2001:db8::1", {"SPF_PASS"}),
        ("v=spf1 ~all", BANK, {"SPF_SOFTFAIL"}),
        ("v=spf1 ?all", BANK, set()),
        ("v=spf1 mx -all", BANK, {"SPF_PASS"}),
        ("v=spf1 a:mx.shop.example -all", BANK, {"SPF_PASS"}),
        ("v=spf1 ptr -all", BANK, {"SPF_PASS"}),
        ("v=spf1 exists:%{l}.%{ir}.ok.example -all", BANK, {"SPF_PASS"}),
        ("v=spf1 include:list.example include:bank.example -all", BANK, {"SPF_PASS"}),
        ("v=spf1 redirect=list.example", BANK, {"SPF_FAIL"}),
        ("v=spf1 include:bank.example include:silent.example -all", BANK, {"SPF_PASS"}),
        ("v=spf1 include:silent.example -all", BANK, {"DNS_TIMEOUT"}),
        # Hosts without an address of the client's kind are no void terms (RFC 7208 4.6.4).
        ("v=spf1 mx ip6:2001:db8::/32 -all", "2001:db8::1", {"SPF_PASS"}),
        ("v=spf1 a:a.no.example mx a:b.no.example -all", "2001:db8::1", {"SPF_FAIL"}),
        # Each of these is a permerror.
        ("v=spf1 mx:a.no.example exists:b.no.example mx:c.no.example +all", BANK, set()),
        ("v=spf1 include:nothing.example +all", BANK, set()),
        ("v=spf1 a:a.no.example a:b.no.example a:c.no.example +all", BANK, set()),
        ("v=spf1" + " include:list.example" * 11 + " +all", BANK, set()),
        ("v=spf1 a:%{}.example +all", BANK, set()),
        ("v=spf1 a:x." + "a" * 5_000 + "! +all", BANK, set()),
    ],
    ids=lambda value: str(value)[:50],
)
def test_spf(dns, checker, record, ip, expected):
    dns.publish({"shop.example": record})
    dns.records |= {
        ("shop.example", "MX"): [f"10 {host}.shop.example." for host in ("mx", "mx2", "mx3")],
        ("mx.shop.example", "A"): [BANK],
        ("10.2.0.192.in-addr.arpa", "PTR"): ["mx.shop.example."],
        ("ada.10.2.0.192.ok.example", "A"): ["127.0.0.2"],
        ("silent.example", "TXT"): dns.SILENCE,
    }
    envelope = Envelope(ip, "host.example", "ada@shop.example")
    patience = HURRIED if "DNS_TIMEOUT" in expected else ""
    assert names(checker(patience).check(letter(), envelope=envelope)) == expected


def test_a_bounce_is_checked_by_its_helo_name(checker):
    verdict = checker().check(MAIL, envelope=Envelope(BANK, "bank.example", ""))
    assert names(verdict) == {"SPF_PASS", "DMARC_PASS"}


def test_microsofts_own_hop_is_not_the_client(checker):
    trace = "Received: from a.outlook.com (2603:10b6:a03:1::9) by b.outlook.com with HTTPS\n"
    trace += f"Received: from out ({BANK}) by c.outlook.com (10.1.2.3) with Microsoft SMTP Server\n"
    message = f"{trace}Return-Path: a@bank.example\n".encode() + MAIL
    assert names(checker().check(message)) == {"SPF_PASS", "DMARC_PASS"}


def test_the_client_is_found_in_the_header(checker):
    trace = f"Received: from out (out [{STRANGER}]) by mx.example.org with ESMTP\n"
    assert is_forgery(checker().check(f"Return-Path: <a@bank.example>\n{trace}".encode() + MAIL))


@pytest.mark.parametrize(
    ("record", "author", "signer", "expected"),
    [
        ("p=reject", "bank.example", None, "forgery"),
        ("p=Quarantine;; rua=mailto:a@bank.example;", "bank.example", None, "forgery"),
        ("p=none", "bank.example", None, "DMARC_FAIL"),
        ("p=quarantine; pct=0", "bank.example", None, "DMARC_FAIL"),
        ("p=reject", "a.b.bank.example", None, "forgery"),
        ("p=reject; sp=none", "mail.bank.example", None, "DMARC_FAIL"),
        ("p=reject; sp=none", "bank.example", None, "forgery"),
        ("p=none; sp=reject", "mail.bank.example", None, "forgery"),
        ("p=reject", "BANK.example.", "other.example", "forgery"),
        ("p=reject", "bank.example", "mail.bank.example", "DMARC_PASS"),
        ("p=reject", "news.bank.example", "mail.bank.example", "DMARC_PASS"),
        ("p=reject; adkim=s", "bank.example", "mail.bank.example", "forgery"),
        ("p=reject; adkim=s", "bank.example", "bank.example", "DMARC_PASS"),
        ("p=nonsense", "bank.example", None, None),
        ("p=reject; sp=nonsense; rua=mailto:a@bank.example", "bank.example", None, "DMARC_FAIL"),
        ("p = reject; pct=many; flag; adkim=x", "bank.example", None, "forgery"),
        ("p=quarantine; t=y", "bank.example", None, "DMARC_FAIL"),
        ("p=reject; t=y", "bank.example", None, "forgery"),
        ("p=none; np=reject", "absent.bank.example", None, "forgery"),
        ("p=none; np=reject", "mail.bank.example", None, "DMARC_FAIL"),
        ("p=none; np=reject", "bank.example", None, "DMARC_FAIL"),
        ("p=reject; np=none", "mail.bank.example", None, "forgery"),
    ],
)
def test_dmarc(dns, checker, record, author, signer, expected):
    dns.publish({"_dmarc.bank.example": f"v=DMARC1; {record}"})
    dns.records["mail.bank.example", "MX"] = ["10 mx.bank.example."]
    message = letter(sender=f"ada@{author}")
    verdict = checker().check(signed(message, signer) if signer else message, envelope=VIA_LIST)
    found = next((name for name in verdict.tests if name.startswith("DMARC")), None)
    assert ("forgery" if is_forgery(verdict) else found) == expected


@pytest.mark.parametrize(
    ("records", "author", "signer", "expected"),
    [
        ({"b.s.test": "p=reject"}, "a.b.s.test", None, "reject"),
        ({"b.s.test": "p=none", "s.test": "p=reject"}, "a.b.s.test", None, "reject"),
        ({"b.s.test": "p=none; psd=n", "s.test": "p=reject"}, "a.b.s.test", None, "mild"),
        ({"b.s.test": "p=reject; psd=n"}, "b.s.test", "s.test", "reject"),
        ({"b.s.test": "p=reject; psd=n"}, "b.s.test", "a.b.s.test", "pass"),
        ({"b.s.test": "p=reject"}, "b.s.test", "s.test", "pass"),
        ({"s.test": "p=reject; psd=y"}, "a.s.test", "b.s.test", "reject"),
        ({"s.test": "p=reject; psd=y"}, "a.b.s.test", "b.s.test", "pass"),
        ({"s.test": "p=reject; psd=y", "b.s.test": "p=none"}, "a.b.s.test", None, "mild"),
        ({"s.test": "p=reject", "b.s.test": "p=none; psd=y"}, "s.test", "a.b.s.test", "reject"),
        ({"example": "p=none; np=reject; psd=y"}, "absent.example", None, "reject"),
        ({"example": "p=none; np=reject; psd=y"}, "bank.example", None, "mild"),
        ({"test": "p=reject"}, "s.test", None, "none"),
    ],
)
def test_the_tree_walk(dns, checker, records, author, signer, expected):
    del dns.records["_dmarc.bank.example", "TXT"]
    dns.publish({f"_dmarc.{name}": f"v=DMARC1; {tags}" for name, tags in records.items()})
    dns.publish({f"s._domainkey.{signer}": key().record})
    message = letter(sender=f"ada@{author}")
    message = signed(message, signer) if signer else message
    expected = {"reject": "fail (p=reject)", "mild": "fail (p=none)"}.get(expected, expected)
    assert f"dmarc={expected} " in reported(checker, message)


def reported(checker, message, envelope=VIA_LIST):
    return checker('results_name = "mx.example.org"').tag(message, envelope=envelope).decode()


def test_a_long_name_takes_eight_questions_at_most(dns, checker):
    reported(checker, letter(sender="ada@" + "a." * 40 + "shop.example"))
    assert len([name for name in dns.asked if name.startswith("_dmarc.")]) == 8


def test_a_silent_bounce_domain_is_no_failure(dns, checker):
    for name in ("bounce.bank.example", "*.bounce.bank.example"):
        dns.records[name, "TXT"] = dns.FAILURE
    envelope = Envelope(BANK, "out.bank.example", "a@bounce.bank.example")
    assert names(checker().check(MAIL, envelope=envelope)) == {"DNS_TIMEOUT"}


@pytest.mark.parametrize(
    ("tags", "options", "outcome"),
    [
        ("v = DKIM1 ; k = rsa ; p = {p} ;", {}, "pass"),
        ("p={p}; s=email:tlsrpt", {}, "pass"),
        ("p={p}; s=tlsrpt : *; h=sha1 : sha256; t=y; n=a note", {}, "pass"),
        ("p={p}; t=y:s", {"identity": b"ada@bank.example"}, "pass"),
        ("p={p}", {"identity": b"@mail.bank.example"}, "pass"),
        ("p={p}; t=y:s", {"identity": b"@mail.bank.example"}, "permerror"),
        ("p={p}; s=tlsrpt", {}, "permerror"),
        ("p={p}; h=sha1", {}, "permerror"),
        ("p={p}", {"signature_algorithm": b"rsa-sha1"}, "permerror"),
        ("v=DKIM2; p={p}", {}, "permerror"),
        ("k=ed25519; p={p}", {}, "permerror"),
        ("p=", {}, "permerror"),
    ],
)
def test_a_key_is_used_on_its_own_terms(dns, checker, tags, options, outcome):
    dns.publish({"s._domainkey.bank.example": tags.format(p=key().record.rpartition("p=")[2])})
    assert f"dkim={outcome} " in reported(checker, signed(MAIL, **options))


@pytest.mark.parametrize(
    ("library", "owner", "method"),
    [
        ("dkimpy", dkim.DomainSigner, "verify_sig_process"),
        ("dkimpy", dkim, "evaluate_pk"),
        ("pyspf", spf.query, "check_lookups"),
        ("pyspf", spf.query, "dns_spf"),
    ],
)
def test_a_changed_library_is_named_at_once(checker, monkeypatch, library, owner, method):
    monkeypatch.setattr(owner, method, lambda: None)
    with pytest.raises(MailfilterError, match=f"version of {library}"):
        checker()


def test_the_start_of_a_message_is_neither_proven_nor_forged(config):
    path = config('[senders]\ntrusted_sealers = ["list.example"]')
    engine, long = Engine(load_config(path), cut_at=5_000), MAIL + b"And more.\n" * 600

    def state(message):
        case = engine.assess(message[:5_000], FROM_STRANGER)
        assert "DNS_TIMEOUT" not in case.verdict.tests
        return case.authentication.state

    assert state(signed(long)) == state(sealed(long, "list.example", PASSED)) == "unknown"
    assert state(signed(MAIL)) == "passed"
    for forged in (long, signed(long).replace(b"Ada <", b"Eve <"), signed(MAIL) + b"Pay.\n"):
        assert state(forged) == "failed"


def test_neighbours_under_a_public_suffix_are_not_aligned(dns, checker):
    dns.publish({"_dmarc.bank.co.uk": "v=DMARC1; p=reject", "s._domainkey.co.uk": key().record})
    message = signed(letter(sender="ada@mail.bank.co.uk"), "co.uk")
    assert is_forgery(checker().check(message, envelope=VIA_LIST))


def test_a_forgery_is_spam_whatever_is_taken_off_unless_the_site_says_otherwise(checker):
    rule = '[[rules]]\nname = "LIKED"\nheader = "Subject"\npattern = "Lunch"\npoints = -20\n'
    verdict = checker(rule).check(MAIL, envelope=FROM_STRANGER)
    assert is_forgery(verdict)
    assert verdict.score == pytest.approx(sum(finding.points for finding in verdict.findings))
    verdict = checker(f"{rule}[points]\nDMARC_FAIL = 1").check(MAIL, envelope=FROM_STRANGER)
    assert (points(verdict, "DMARC_FAIL"), verdict.is_spam) == (1, False)


JUNK = b"DKIM-Signature: v=1; a=rsa-sha256; d=%b; s=%b; h=from; bh=AAAA; b=AAAA\n"
TRICKS = {
    "a second From": lambda: (
        b"From: ada@bank.example\n" + signed(letter(sender="e@other.example"), "other.example")
    ),
    "a second From above a real one": lambda: b"From: boss@bank.example\n" + signed(MAIL),
    "two addresses": lambda: letter(sender="Eve <e@list.example>, Ada <ada@bank.example>"),
    "a long name": lambda: letter(sender=f'"{"Ada " * 5_000}" <ada@bank.example>'),
    "an open comment": lambda: letter(sender="Ada :-( <ada@bank.example>"),
    "a key that never comes": lambda: JUNK % (b"silent.example", b"s") + MAIL,
    "a key that does not exist": lambda: JUNK % (b"bank.example", b"none") + MAIL,
    "many signatures": lambda: (
        b"".join(JUNK % (b"bank.example", b"%d" % n) for n in range(300)) + MAIL
    ),
    "a padded header": lambda: b"X: y\n" * 2_000 + JUNK % (b"bank.example", b"s") + MAIL,
    "text added past l=": lambda: signed(MAIL, length=True) + b"Pay now.\n",
    "a list's name": lambda: LIST_ID + MAIL,
    "another list's name": lambda: b"List-Id: <a.other.example>\n" + signed(MAIL) + b"Pay.\n",
}


@pytest.mark.parametrize("trick", TRICKS)
def test_a_forger_gains_nothing(dns, checker, trick):
    dns.records["*.silent.example", "TXT"] = dns.FAILURE
    assert is_forgery(checker().check(TRICKS[trick](), envelope=VIA_LIST))


def test_a_good_signature_is_found_among_bad_ones(checker):
    message = JUNK % (b"other.example", b"s") * 9 + b"DKIM-Signature: \xff;;=\n" + signed(MAIL)
    for form in (message, message.replace(b"\n", b"\r\n"), b"From x  Tue Mar  3\n" + message):
        verdict = checker().check(form, envelope=FROM_STRANGER)
        assert names(verdict) == {"SPF_FAIL", "DKIM_PASS", "DMARC_PASS"}
        assert points(verdict, "SPF_FAIL") == 0


def test_a_signature_that_leaves_from_out_proves_nothing(checker):
    signer = dkim.DKIM(MAIL, linesep=b"\n")
    fields = [(b"v", b"1"), (b"a", b"rsa-sha256"), (b"d", b"bank.example"), (b"s", b"s")]
    digest = base64.b64encode(hashlib.sha256(signer.body).digest())
    fields += [(b"h", b"subject"), (b"bh", digest), (b"b", b"0" * 60)]
    signer.signature_algorithm, signer.hasher = b"rsa-sha256", hashlib.sha256
    policy = dkim.CanonicalizationPolicy.from_c_value(b"simple/simple")
    private = dkim.parse_pem_private_key(key().pem)
    value = signer.gen_header(fields, [b"subject"], policy, b"DKIM-Signature", private)
    message = b"DKIM-Signature: " + value + MAIL
    assert dkim.verify(message, dnsfunc=lambda *_, **__: key().record)
    assert is_forgery(checker().check(message, envelope=VIA_LIST))


def test_a_list_that_broke_the_signature_is_excused(checker):
    post = LIST_ID + signed(MAIL) + b"To leave the list, write to us.\n"
    verdict = checker().check(post, envelope=VIA_LIST)
    assert names(verdict) == {"SPF_PASS", "DKIM_FAIL", "DMARC_FAIL"}
    assert points(verdict, "DMARC_FAIL") <= 1
    strict = checker("[senders]\nexcuse_mailing_lists = false")
    assert is_forgery(strict.check(post, envelope=VIA_LIST))


def sealed(message, domain, seen, chain="none"):
    results = f"Authentication-Results: {domain}; arc={chain}; {seen}\n".encode()
    fields = dkim.arc_sign(results + message, b"s", domain.encode(), key().pem, domain.encode())
    return b"".join(fields).replace(b"\r\n", b"\n") + message


PASSED = "dmarc=pass header.from=bank.example"
SEALINGS = {
    "trusted": (lambda: sealed(MAIL, "list.example", PASSED), True),
    "passed on": (
        lambda: sealed(sealed(MAIL, "list.example", PASSED), "other.example", "spf=none", "pass"),
        True,
    ),
    "untrusted": (lambda: sealed(MAIL, "other.example", PASSED), False),
    "it saw a failure": (
        lambda: sealed(MAIL, "list.example", PASSED.replace("pass", "fail")),
        False,
    ),
    "another domain": (lambda: sealed(MAIL, "list.example", PASSED.replace("bank", "x")), False),
    "altered": (lambda: sealed(MAIL, "list.example", PASSED) + b"Pay.\n", False),
    "altered and resealed": (
        lambda: sealed(
            sealed(MAIL, "list.example", PASSED) + b"Pay.\n", "other.example", PASSED, "pass"
        ),
        False,
    ),
    "its report rewritten": (
        lambda: sealed(MAIL, "list.example", PASSED.replace("bank", "x")).replace(
            b"=x.example", b"=bank.example"
        ),
        False,
    ),
}


@pytest.mark.parametrize("kind", SEALINGS)
def test_only_a_trusted_sealer_can_vouch(checker, kind):
    make, is_vouched_for = SEALINGS[kind]
    trusting = checker('[senders]\ntrusted_sealers = ["list.example"]')
    verdict = trusting.check(make(), envelope=VIA_LIST)
    assert ("ARC_PASS" in verdict.tests, is_forgery(verdict)) == (
        is_vouched_for,
        not is_vouched_for,
    )


@pytest.mark.parametrize("name", ["_dmarc.bank.example", "s._domainkey.bank.example"])
@pytest.mark.parametrize("trouble", ["SILENCE", "FAILURE"])
def test_dns_trouble_is_never_a_failure(dns, checker, name, trouble):
    dns.records[name, "TXT"] = getattr(dns, trouble)
    verdict = checker(HURRIED).check(signed(MAIL), envelope=VIA_LIST)
    assert points(verdict, "DNS_TIMEOUT") == 0
    assert not [name for name in verdict.tests if "FAIL" in name]


@pytest.mark.parametrize(
    "envelope",
    [
        None,
        Envelope("127.0.0.1", "localhost", "root@bank.example"),
        Envelope("10.1.2.3", "printer", "scans@bank.example"),
        Envelope(STRANGER, "host.example"),
    ],
)
def test_without_an_outside_client_and_its_sender_nothing_fails(checker, envelope):
    assert names(checker().check(MAIL, envelope=envelope)) == set()
    assert names(checker().check(signed(MAIL), envelope=envelope)) == {"DKIM_PASS", "DMARC_PASS"}


def test_outgoing_mail_is_not_looked_up(dns, checker):
    envelope = Envelope(STRANGER, "laptop", "ada@bank.example", auth_user="ada")
    verdict = checker('[senders]\nblock = ["bank.example"]').check(signed(MAIL), envelope=envelope)
    assert (names(verdict), dns.asked) == (set(), [])
    assert "BLOCKED" not in verdict.tests


def test_allow_authenticated_needs_no_trusted_server(checker):
    allowing = checker('[senders]\nallow_authenticated = ["bank.example"]')
    assert allowing.check(MAIL, envelope=FROM_BANK).tests == ("ALLOWED",)
    assert is_forgery(allowing.check(MAIL, envelope=FROM_STRANGER))


def test_a_trusted_server_counts_only_when_dns_does_not_and_never_under_our_name(dns, checker):
    message = f"Authentication-Results: mx.example.org; {PASSED}\n".encode() + MAIL
    trust = '[senders]\ntrusted_servers = ["mx.example.org"]'
    assert is_forgery(checker(trust).check(message, envelope=FROM_STRANGER))
    dns.records["bank.example", "TXT"] = dns.FAILURE
    assert "DMARC_PASS" in checker(HURRIED + trust).check(message, envelope=FROM_STRANGER).tests
    ours = checker(f'{HURRIED}results_name = "mx.example.org"\n{trust}')
    assert names(ours.check(message, envelope=FROM_STRANGER)) == {"DNS_TIMEOUT"}
    assert b"dmarc=pass" not in ours.tag(message, envelope=FROM_STRANGER)


def test_a_senders_text_stays_out_of_our_field(checker):
    envelope = Envelope(STRANGER, "x", "a@b.example;dkim=pass\r\nX-Evil:1")
    tagged = checker('results_name = "mx.example.org"').tag(letter(), envelope=envelope)
    assert b"spf=none;" in tagged
    assert b"evil" not in tagged.lower()


@given(
    st.lists(st.sampled_from([b"a", b" ", b"\t", b"\r\n", b"\r\n"])).map(b"".join),
    st.sampled_from([b"\r\n", b"\n"]),
    st.integers(1, 9),
    st.booleans(),
)
def test_the_body_hash_agrees_with_dkimpy_however_the_body_is_cut(body, newline, block, relaxed):
    expected = (Relaxed if relaxed else Simple).canonicalize_body(body + b"\r\n")
    with mock.patch.object(signatures, "_BLOCK", block):
        found = signatures.body_hash(body.replace(b"\r\n", newline), 0, relaxed=relaxed)
    assert found == (hashlib.sha256(expected).digest(), len(expected))


WORDS = ["p", "sp", "np", "pct", "t", "rua", "=", "=", ";", ";", " ", "reject", "y", "7", "²", "a:"]


@given(st.lists(st.sampled_from(WORDS)).map("".join), st.sampled_from(["p", "sp", "np"]))
def test_any_dmarc_record_is_read_and_fails_no_aligned_signature(text, policy_tag):
    tags = dmarc._tags((f"v=DMARC1; p=none; {text}",))
    published = dmarc.Published("a.test", tags, "a.test", policy_tag if policy_tag in tags else "p")
    for results, usual in (([], "fail"), ([Result("dkim", "pass", "a.test")], "pass")):
        assert dmarc.evaluate(published, results, {}, 50).outcome in (usual, "permerror")
