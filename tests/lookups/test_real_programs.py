"""Mail signed by OpenDKIM, through Postfix to the milter and the proxy, with real DNS servers."""

import contextlib
import email
import re
import smtplib

import pytest

from mailfilter.config.settings import load_config
from mailfilter.lookups.dns.lists import probe
from tests.peers.base import PATIENCE, adapted, reserved_port, wait_for
from tests.peers.dns import SILENT_ZONE, real_dns
from tests.peers.opendkim import Key, opendkim
from tests.peers.postfix import postfix
from tests.peers.server import Server
from tests.peers.smtp import NextHop, crlf
from tests.support import ROOT, letter

BANK, FORWARDER, STRANGER, LISTED = "192.0.2.10", "192.0.2.20", "192.0.2.30", "192.0.2.66"
CONFIG = """
[dns]
resolver = "{resolver}"
timeout_seconds = {seconds}
results_name = "mx.example.org"
lists = [
  {{ name = "BAD_HOST", zone = "ip.example", kind = "ip", points = 50 }},
  {{ name = "BAD_DOMAIN", zone = "dom.example", kind = "domain", points = 50 }},
  {{ name = "GREEDY", zone = "all.example", kind = "ip", points = 50 }},
  {{ name = "REFUSING", zone = "no.example", kind = "ip", points = 50 }},
]
"""
LISTS = [
    ("ip.example", "ip4set", f"127.0.0.2\n{LISTED}\n"),
    ("ip.example", "ip6trie", "2001:db8:bad::/48\n"),
    ("dom.example", "dnset", "test\npills.example\n"),
    ("all.example", "ip4trie", "0.0.0.0/1\n128.0.0.0/1\n"),
    ("no.example", "ip4trie", ":127.255.255.254:\n0.0.0.0/1\n128.0.0.0/1\n"),
]
# All that a copy put together from a milter's pieces could get wrong.
AWKWARD = {
    "body": "Minutes  of\tthe meeting \n.\n..Grüße\n"
    + "A long line of the minutes.\n" * 3000
    + "\n",
    "extra": "Cc:no-space@example.org,\n \t folded@example.org \nReply-To:   ada@bank.example\n",
}


def from_bank(**parts):
    return letter(sender="Ada <ada@bank.example>", **parts)


@pytest.fixture(scope="module")
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(scope="module")
def keys():
    return {"rsa": Key("rsa"), "ed25519": Key("ed25519")}


@pytest.fixture(scope="module")
def signers(stack, keys):
    forms = {"rsa": "simple/simple", "ed25519": "relaxed/relaxed"}
    return {
        kind: stack.enter_context(opendkim(key, "bank.example", kind, forms[kind]))
        for kind, key in keys.items()
    }


@pytest.fixture(scope="module")
def config(stack, keys, tmp_path_factory):
    texts = {
        "bank.example": "v=spf1 include:_spf.bank.example -all",
        # Too long for one datagram, so that it comes over TCP.
        "_spf.bank.example": "v=spf1 "
        + " ".join(f"ip4:198.51.100.{last}" for last in range(100))
        + f" ip4:{BANK} -all",
        "_dmarc.bank.example": "v=DMARC1; p=reject",
        "forwarder.example": f"v=spf1 ip4:{FORWARDER} -all",
        **{f"{kind}._domainkey.bank.example": key.record for kind, key in keys.items()},
    }
    path = tmp_path_factory.mktemp("dns") / "config.toml"
    path.write_text(
        CONFIG.format(resolver=stack.enter_context(real_dns(texts, LISTS)), seconds=1.5)
    )
    return path


class Site:
    def __init__(self, server, mta, hop):
        self.server, self.mta, self.hop = server, mta, hop

    def send(self, message, ip, sender):
        with smtplib.SMTP("127.0.0.1", self.mta.port, "client.example", PATIENCE) as client:
            client.ehlo()
            address = f"IPV6:{ip}" if ":" in ip else ip
            assert client.docmd("XCLIENT", f"ADDR={address} NAME=client.example")[0] == 220
            client.ehlo()
            client.sendmail(sender, "ben@example.org", crlf(message), ["BODY=8BITMIME"])

    def deliver(self, message, ip, sender="ada@bank.example"):
        """The delivered message, and the names of its findings."""
        self.hop.mail.clear()
        self.send(message, ip, sender)
        [mail] = wait_for(lambda: self.hop.mail, lambda: self.mta.log)
        delivered = email.message_from_bytes(mail.content)
        return delivered, set(re.findall(r"[A-Z_]{4,}", delivered["X-Spam-Status"]))


@pytest.fixture(scope="module", params=["milter", "proxy"])
def site(request, config):
    flags = ["--config", config, "--state", config.parent / "state"]
    main = "smtpd_authorized_xclient_hosts = 127.0.0.1\ninet_protocols = all\n"
    with NextHop(extensions=("8BITMIME",)) as hop, contextlib.ExitStack() as stack:
        if request.param == "milter":
            server = stack.enter_context(Server("milter", *flags))
            main += adapted(ROOT / "examples/milter/main.cf", {"10027": server.port})
            files = {"main": main}
        else:
            back = stack.enter_context(reserved_port())
            server = stack.enter_context(
                Server("proxy", "--relay", f"smtp://127.0.0.1:{back}", *flags)
            )
            ports = {"10025": server.port, "10026": back}
            files = {
                "main": main,
                "master": adapted(ROOT / "examples/postfix/proxy-filter.cf", ports),
            }
        transport = "smtp:[127.0.0.1]:" + hop.url.rpartition(":")[2]
        yield Site(server, stack.enter_context(postfix(transport, **files)), hop)


@pytest.mark.parametrize("kind", ["rsa", "ed25519"])
def test_genuine_mail_passes(site, signers, kind):
    delivered, names = site.deliver(signers[kind](from_bank(**AWKWARD)), BANK)
    assert {"SPF_PASS", "DKIM_PASS", "DMARC_PASS"} <= names
    assert not names & {"DNS_TIMEOUT", "BAD_HOST", "BAD_DOMAIN", "GREEDY", "REFUSING"}
    assert " ".join(delivered["Authentication-Results"].split()) == (
        "mx.example.org; spf=pass smtp.mailfrom=bank.example; dkim=pass header.d=bank.example; "
        "dmarc=pass header.from=bank.example"
    )
    site.server.wait_for_log("GREEDY answers for everything")
    site.server.wait_for_log("REFUSING refuses")


def test_forwarded_mail_passes_by_its_signature(site, signers):
    _, names = site.deliver(signers["rsa"](from_bank()), FORWARDER)
    assert {"SPF_FAIL", "DKIM_PASS", "DMARC_PASS"} <= names


def test_altered_mail_is_spam(site, signers):
    altered = signers["rsa"](from_bank()).replace(b"noon", b"nine")
    delivered, names = site.deliver(altered, FORWARDER, "bounces@forwarder.example")
    assert {"SPF_PASS", "DKIM_FAIL", "DMARC_FAIL"} <= names
    assert delivered["X-Spam-Flag"] == "YES"


def test_forged_mail_is_spam_and_loses_its_claim_to_our_name(site):
    claims = "".join(
        f"Authentication-Results: {name}; dmarc=pass header.from=bank.example\n"
        for name in ("(x) MX.example.org", "other.example", "\n mx.example.org 1")
    )
    delivered, names = site.deliver(claims.encode() + from_bank(), STRANGER)
    assert {"SPF_FAIL", "DMARC_FAIL"} <= names
    assert delivered["X-Spam-Flag"] == "YES"
    ours, others = delivered.get_all("Authentication-Results")
    assert "dmarc=fail (p=reject)" in ours
    assert others.startswith("other.example")


@pytest.mark.parametrize(
    ("ip", "body", "name"),
    [
        (LISTED, "Hello", "BAD_HOST"),
        ("2001:db8:bad::25", "Hello", "BAD_HOST"),
        (STRANGER, "See https://shop.pills.example/now", "BAD_DOMAIN"),
    ],
)
def test_listed_mail_is_spam(site, ip, body, name):
    delivered, names = site.deliver(letter(body, sender="a@new.example"), ip, "a@new.example")
    assert names & {"BAD_HOST", "BAD_DOMAIN"} == {name}
    assert delivered["X-Spam-Flag"] == "YES"


def test_silent_dns_is_no_failure(site):
    sender = f"ada@{SILENT_ZONE}"
    delivered, names = site.deliver(letter(sender=sender), STRANGER, sender)
    assert "DNS_TIMEOUT" in names
    assert not [name for name in names if "FAIL" in name]
    assert "dmarc=temperror" in delivered["Authentication-Results"]


def test_the_probe_tells_good_lists_from_bad(config):
    resolver, *lists = probe(load_config(config).dns)
    assert resolver.works
    assert [one.works for one in lists] == [True, True, False, False]
    assert "everything" in lists[2].detail
    assert "127.255.255.254" in lists[3].detail
