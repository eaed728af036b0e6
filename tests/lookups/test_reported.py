"""Authentication-Results as servers write it, and as senders forge it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter import Envelope
from mailfilter.config.senders import SenderSettings
from mailfilter.config.settings import Config
from mailfilter.config.site import SiteSettings
from mailfilter.engine import Engine
from mailfilter.lookups.auth.field import read_results, server_of
from tests.support import letter

TRUSTED = ("mx.example.org", "mx.microsoft.com", "*.provider.example")
TRUSTED += ("mx.google.com", "*.icloud.com")
ARRIVAL = "Received: from out (out [192.0.2.25]) by mx.example.org with ESMTP"
INSIDE = "Received: from localhost (localhost [127.0.0.1]) by mx.example.org with ESMTP"
DKIM = "dkim=pass header.d=bank.example"
OURS = "mx.example.org;"
MICROSOFT = (
    "spf=fail (sender IP is 192.0.2.2)\n smtp.mailfrom=x.example; example.org; dkim={0} (note)\n"
    " header.d=bank.example;dmarc={0} action={1}\n header.from=bank.example;compauth={0} reason=000"
)


def assess(*fields, sender="ada@bank.example", trusted=TRUSTED, envelope=None):
    named = [
        f if f.startswith(("Received", "X-", "Subject")) else f"Authentication-Results: {f}"
        for f in fields
    ]
    raw = "".join(f"{field}\n" for field in named).encode() + letter(sender=sender)
    engine = Engine(Config(senders=SenderSettings(trusted_servers=trusted)))
    return engine.assess(raw, envelope or Envelope())


@pytest.mark.parametrize(
    ("fields", "state"),
    [
        ([f"(a; b) MX.example.org (c) 1;\n\tspf=fail; {DKIM}"], "passed"),
        (['"mx.example.org"; dkim/1 = pass (a (b)) header.d = "bank.example"'], "passed"),
        ([f"mx.example.org/4X0004; {DKIM}"], "passed"),
        ([f"{OURS} spf=pass smtp.mailfrom=a=b@bounce.bank.example"], "passed"),
        (
            [f"{OURS} dmarc=none header.from=bank.example", "X-A: b", f"{OURS} {DKIM}", ARRIVAL],
            "passed",
        ),
        (
            ["a.provider.example; x-csa=none", INSIDE, f"b.provider.example; {DKIM}", ARRIVAL],
            "passed",
        ),
        ([ARRIVAL, f"{OURS} {DKIM}"], "passed"),
        ([MICROSOFT.format("pass", "none")], "passed"),
        ([MICROSOFT.format("fail", "none"), MICROSOFT.format("pass", "none")], "failed"),
        (["spf=none smtp.mailfrom=bank.example", f"mx.microsoft.com 1; {DKIM}"], "unproven"),
        ([f"{OURS} spf=none", ARRIVAL, f"{OURS} {DKIM}"], "unproven"),
        ([ARRIVAL, f"{OURS} spf=none", f"{OURS} {DKIM}", ARRIVAL], "unproven"),
        ([f"{OURS} spf=none", "Subject: x", f"{OURS} {DKIM}"], "unproven"),
        ([f"{OURS} spf=none", DKIM], "unproven"),
        ([f"{OURS} dkim=none", f"{OURS} {DKIM}"], "unproven"),
        ([f"{OURS} dmarc=fail header.from=bank.example", f"{OURS} {DKIM}"], "failed"),
        ([f"{OURS} dkim=pass header.d=example"], "unproven"),
        ([f"{OURS} dkim=pass header.i=bank.example@evil.example"], "unproven"),
        ([f"{OURS} spf=pass smtp.helo=bank.example smtp.mailfrom=evil.example"], "unproven"),
        ([f"{OURS} spf=softfail smtp.mailfrom=bank.example"], "failed"),
        (
            [f"{OURS} spf=fail smtp.mailfrom=bank.example; dkim=temperror header.d=bank.example"],
            "unknown",
        ),
        ([f"{OURS} arc=pass header.d=bank.example"], "unknown"),
        ([f"provider.example; {DKIM}", f"evilprovider.example; {DKIM}"], "unknown"),
        ([ARRIVAL, "Subject: x", f"{OURS} {DKIM}"], "unknown"),
        ([ARRIVAL, "Received: by evil.example", f"{OURS} {DKIM}"], "unknown"),
        ([ARRIVAL.replace("mx.", "store."), INSIDE, f"{OURS} {DKIM}", ARRIVAL], "passed"),
        ([ARRIVAL, f"{OURS} dmarc=none", f"{OURS} spf=none", f"{OURS} {DKIM}"], "passed"),
        ([f"{OURS} dmarc=none", ARRIVAL, f"{OURS} {DKIM}"], "unproven"),
        (["ARC: i=1"], "unknown"),
    ],
)
def test_what_is_believed(fields, state):
    assert assess(*fields).authentication.state == state


def test_a_nameless_field_counts_only_where_microsoft_is_trusted():
    assert not assess(MICROSOFT.format("pass", "none"), trusted=TRUSTED[:1]).authentication.known


def test_the_fields_of_earlier_milters_count():
    case = assess(f"{OURS} dmarc=none", f"{OURS} {DKIM}", envelope=Envelope("192.0.2.25"))
    assert case.authentication.passed
    assert case.authentication.domains == {"bank.example"}


def test_international_domains_match_in_either_form():
    for stated in ("glück.example", "xn--glck-1ra.example"):
        case = assess(f"{OURS} dkim=pass header.d={stated}", sender="a@GLÜCK.example")
        assert case.authentication.passed


@pytest.mark.parametrize(
    ("field", "is_forgery"),
    [
        (f"{OURS} dmarc=fail (p=reject dis=none) header.from=mail.bank.example", True),
        (f"{OURS} dmarc=fail(p=QUARANTINE) header.from=mail.bank.example", True),
        (f"{OURS} dmarc=fail (p=NONE sp=REJECT dis=REJECT) header.from=bank.example", True),
        (f"{OURS} dmarc=fail (p=REJECT sp=NONE dis=NONE) header.from=bank.example", False),
        (
            f"{OURS} dmarc=fail (p=REJECT sp=REJECT dis=NONE arc=pass) header.from=bank.example",
            False,
        ),
        (f'{OURS} dmarc=fail reason="No valid SPF" header.from=bank.example (policy=reject)', True),
        (f"{OURS} dmarc=fail policy.published-domain-policy=reject header.from=bank.example", True),
        (f"{OURS} dmarc=fail header.from=bank.example", False),
        (MICROSOFT.format("fail", "oreject"), True),
        (MICROSOFT.format("fail", "none"), False),
    ],
)
def test_the_policy_decides_what_a_failure_costs(field, is_forgery):
    verdict = assess(field, sender="ada@mail.bank.example").verdict
    [points] = [finding.points for finding in verdict.findings if finding.name == "DMARC_FAIL"]
    assert points >= 5 if is_forgery else points <= 1


@given(st.text('ab=;() "\\@.\xfc', max_size=30))
def test_quoted_text_and_comments_add_no_result(text):
    escaped = "".join(f"\\{letter}" if letter in '()"\\' else letter for letter in text)
    escaped += f"; {DKIM} {escaped}"
    value = f'({escaped}) mx; spf=fail ({escaped}) reason="{escaped}" smtp.mailfrom=a.example'
    assert server_of(value) == "mx"
    assert [(r.method, r.outcome, r.domain) for r in read_results(value, "")] == [
        ("spf", "fail", "a.example")
    ]


FAILED = "spf=fail smtp.mailfrom=bank.example; dmarc=fail (p=reject) header.from=bank.example"
FASTMAIL = "a.provider.example; dmarc=fail policy.published-domain-policy="


def dispositions(applied, evaluated, override=""):
    words = f"policy.applied-disposition={applied} policy.evaluated-disposition={evaluated}"
    return f"{words} policy.override-reason={override}" if override else words


@pytest.mark.parametrize(
    ("field", "policy"),
    [
        ("mx.google.com; dmarc=fail (p=REJECT sp=REJECT dis=NONE)", "none"),
        ("mx.google.com; dmarc=fail (p=REJECT sp=REJECT dis=QUARANTINE)", "quarantine"),
        ("mx.google.com; dmarc=fail (p=NONE sp=REJECT dis=REJECT)", "reject"),
        (f"{OURS} dmarc=fail (p=reject dis=none)", "reject"),
        (f"{FASTMAIL}reject {dispositions('none', 'none')}", "none"),
        (f"{FASTMAIL}none {dispositions('reject', 'reject')}", "reject"),
        (f"{FASTMAIL}reject {dispositions('none', 'reject', 'trusted_forwarder')}", "none"),
        (f"{FASTMAIL}reject {dispositions('quarantine', 'reject', 'local_policy')}", "reject"),
        (f"{FASTMAIL}none policy.published-subdomain-policy=reject policy.policy-from=p", "none"),
        (
            f"{FASTMAIL}none policy.published-subdomain-policy=reject policy.policy-from=sp",
            "reject",
        ),
        ("dmarc=fail action=pct.quarantine", "none"),
        ("dmarc=fail action=pct.reject", "none"),
        ("dmarc=fail action=o.reject", "reject"),
        ("dmarc=fail action=quarantine;compauth=fail reason=000", "quarantine"),
        ("dmarc=fail action=oreject;compauth=pass reason=130", "none"),
    ],
)
def test_a_failure_bears_the_policy_that_applied(field, policy):
    found = assess(field, sender="ada@news.bank.example").authentication
    assert (found.state, found.policy) == ("failed", policy)


def hop(ip, receiver="mx.example.org", protocol="ESMTPS"):
    return f"Received: from out (unknown [{ip}]) by {receiver} with {protocol}"


SENDERS_OWN = hop("198.51.100.7", "out.bank.example")


@pytest.mark.parametrize(
    ("fields", "state"),
    [
        ([f"{OURS} {FAILED}", hop("172.18.0.1")], "unknown"),
        ([f"{OURS} {FAILED}", hop("172.18.0.1"), SENDERS_OWN], "unknown"),
        ([f"{OURS} {FAILED}", hop("fd00::1", "smtp.example.org"), SENDERS_OWN], "unknown"),
        ([hop("10.0.0.1"), f"{OURS} {FAILED}", SENDERS_OWN], "unknown"),
        ([f"{OURS} {FAILED}", hop("10.0.0.1"), hop("192.0.2.9", "gate.example.org")], "unknown"),
        ([f"{OURS} spf=fail smtp.mailfrom=bank.example; dkim=none", hop("10.0.0.1")], "unknown"),
        ([f"{OURS} spf=fail smtp.mailfrom=bank.example; {DKIM}", hop("10.0.0.1")], "passed"),
        ([f"{OURS} iprev=fail smtp.remote-ip=10.0.0.1; {FAILED}"], "unknown"),
        ([MICROSOFT.format("fail", "oreject").replace("192.0.2.2", "10.0.0.1")], "unknown"),
        (["dmarc=fail action=oreject;compauth=none reason=452"], "unknown"),
        (["spf=pass smtp.mailfrom=gateway.example;compauth=none reason=905"], "unknown"),
        ([f"{DKIM};compauth=none reason=451"], "passed"),
        # The real client was checked, whatever private hops lie before or after it.
        ([f"{OURS} {FAILED}", ARRIVAL, hop("10.0.0.1")], "failed"),
        ([ARRIVAL, f"{OURS} {FAILED}", hop("10.0.0.1")], "failed"),
        ([f"{OURS} {FAILED}", INSIDE, ARRIVAL], "failed"),
        ([hop("10.0.0.1", protocol="LMTP"), f"{OURS} {FAILED}", hop("192.0.2.9", "mx")], "failed"),
        ([FAILED, hop("2603:10b6:a03::1", "a.outlook.com"), SENDERS_OWN], "failed"),
        ([f"{OURS} spf=fail (domain of sender IP is 10.0.0.1); {FAILED}", ARRIVAL], "failed"),
    ],
)
def test_a_failure_counts_only_if_the_real_client_was_checked(fields, state):
    assert assess(*fields).authentication.state == state


def test_a_milters_private_client_is_no_real_one():
    for ip, state in (("172.18.0.1", "unknown"), ("192.0.2.25", "failed")):
        assert assess(f"{OURS} {FAILED}", envelope=Envelope(ip)).authentication.state == state


def test_a_milters_gateway_is_not_overlooked_for_a_line_that_came_with_the_mail():
    gateway = Envelope("172.18.0.1")
    for line in (SENDERS_OWN, hop("192.0.2.9", "gate.example.org")):
        assert not assess(f"{OURS} {FAILED}", line, envelope=gateway).authentication.known
    assert assess(f"{OURS} {FAILED}", ARRIVAL, envelope=gateway).authentication.failed


def test_the_sites_own_mail_is_no_spoof_for_having_passed_a_gateway():
    senders, site = SenderSettings(trusted_servers=TRUSTED), SiteSettings(domains=("bank.example",))
    field = "Authentication-Results: dmarc=fail action=oreject;compauth={} reason={}"
    for verdict, is_spoof in ((("none", 451), False), (("fail", "000"), True)):
        raw = f"{field.format(*verdict)}\n{ARRIVAL}\n".encode() + letter(sender="a@bank.example")
        case = Engine(Config(senders=senders, site=site)).assess(raw)
        assert ("OWN_DOMAIN_SPOOF" in case.verdict.tests) == is_spoof


def icloud(dmarc, *signers):
    return [
        hop("192.0.2.25", "p00-icloudmta-smtpin-7"),
        "bimi.icloud.com; bimi=none",
        "X-ARC-Info: policy=fail; arc=none",
        "arc.icloud.com; arc=none",
        f"dmarc.icloud.com; dmarc={dmarc} header.from=bank.example",
        f"X-DMARC-Info: pass={dmarc}; dmarc-policy=reject; s=r0; d=r0; pdomain=bank.example",
        *(f"dkim-verifier.icloud.com; dkim=pass header.d={signer}" for signer in signers),
        "spf.icloud.com; spf=pass smtp.mailfrom=a@service.example",
    ]


def test_icloud_writes_a_field_for_each_method_below_its_received():
    assert assess(*icloud("pass")).authentication.passed
    assert assess(*icloud("none", "service.example", "bank.example")).authentication.passed
    assert assess(*icloud("fail")).authentication.policy == "reject"
    forged = f"dkim-verifier.icloud.com; {DKIM}"
    assert assess(*icloud("none"), forged).authentication.state == "unproven"
