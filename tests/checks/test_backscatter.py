"""Invented bounces, model-written."""

import quopri

import pytest

from tests.checks.impersonation.forged import OWN
from tests.checks.impersonation.mail import SITE, TRUST, engine_for

BOT = "Received: from pc7.dsl.example (unknown [203.0.113.80]) by mx.far.example; 3 Mar 2026\n"
REST = f"From: Offers <info@{OWN}>\nTo: kim@far.example\nSubject: Hello\n"
FOREIGN = f"{REST}Message-ID: <1@pc7.dsl.example>\n"
REPORT = 'Content-Type: multipart/report; report-type=delivery-status; boundary="b"\n'


def bounce(returned, kind="message/rfc822", top=REPORT, to=f"info@{OWN}", by=f"mx.{OWN}"):
    body = f"--b\n\nNo such user.\n\n--b\nContent-Type: {kind}\n\n{returned}\nHi.\n--b--\n"
    return (
        f"Return-Path: <>\nReceived: from mx.far.example ([198.51.100.4]) by {by}\n"
        f"From: postmaster@far.example\nTo: {to}\nSubject: Undeliverable\n{top}\n"
        + (body if top else f"No such user.\n\n--- Below is a copy.\n\n{returned}\nHi.\n")
    ).encode()


def via(trace):
    return bounce(f"{BOT}Received: {trace}\n{FOREIGN}")


NEVER_SENT = {
    "attached": bounce(BOT + FOREIGN),
    "header only": bounce(BOT + FOREIGN, "text/rfc822-headers"),
    "quoted in the text": bounce(f"Return-Path: <info@{OWN}>\n{BOT}{FOREIGN}", top=""),
    "CRLF": bounce(BOT + FOREIGN).replace(b"\n", b"\r\n"),
    "no Message-ID": bounce(BOT + REST),
    "envelope in a remark": via(f"from a ([203.0.113.3]) by b (envelope-from <info@{OWN}>)"),
}
GENUINE = {
    "our server": via(f"from pc ([10.0.0.3]) by mail.{OWN} with ESMTP"),
    "our network": via("from a ([192.0.2.9]) by b.example"),
    "our Message-ID": bounce(f"{BOT}{REST}Message-ID: <1@{OWN}>\n"),
    "our signature": bounce(f"{BOT}DKIM-Signature: v=1; d={OWN}; b=AA==\n{FOREIGN}"),
    "a mailing service": bounce(f"{BOT}DKIM-Signature: v=1; d=amazonses.com; b=AA==\n{FOREIGN}"),
    "our provider": bounce(BOT.replace("pc7.dsl", "out.hoster") + FOREIGN, by="in.hoster.example"),
    "a login at a smarthost": via("from pc ([203.0.113.3]) by smtp.isp.example with ESMTPSA"),
    "a job on a rented server": via("by vps7.hoster.example (Postfix, from userid 0)"),
    "passed SPF there": bounce(f"Received-SPF: Pass (mailfrom)\n{BOT}{FOREIGN}"),
    "no route returned": bounce(FOREIGN),
    "another mailbox": bounce(BOT + FOREIGN, to="me@home.example"),
    "report of abuse": bounce(
        BOT + FOREIGN, top=REPORT.replace("delivery-status", "feedback-report")
    ),
    "our name broken by encoding": bounce(
        quopri.encodestring(
            f"{BOT}Received: from {'a' * 50} by {OWN}\n{FOREIGN}".encode()
        ).decode(),
        top="",
    ),
}


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    site = SITE.replace("[site]\n", '[site]\nnetworks = ["192.0.2.0/24"]\n')
    return engine_for(tmp_path_factory.mktemp("site"), site + TRUST)


@pytest.mark.parametrize("kind", NEVER_SENT)
def test_a_bounce_of_mail_that_the_site_never_sent_is_spam(engine, kind):
    verdict = engine.assess(NEVER_SENT[kind]).verdict
    assert "BACKSCATTER" in verdict.tests
    assert verdict.is_spam


@pytest.mark.parametrize("kind", GENUINE)
def test_any_trace_of_the_site_clears_a_bounce(engine, kind):
    assert not engine.assess(GENUINE[kind]).has("BACKSCATTER")
