"""DNS blocklists and allowlists."""

import re

import pytest

from mailfilter import Envelope, MailfilterError
from mailfilter.config.settings import load_config
from tests.featurize.documents.files import attached, carrying, pdf
from tests.lookups.conftest import FROM_BANK, FROM_STRANGER, names, points
from tests.support import ROOT, letter

CLIENT = Envelope("192.0.2.30")
CODES = '{ "127.0.0.2" = 2, "127.0.0.4-7" = 4, "127.0.*.9" = -3, "&64" = 3 }'


def listed_in(kind, scoring="points = 4"):
    return f'lists = [{{ name = "LIST_A", zone = "bl.example", kind = "{kind}", {scoring} }}]\n'


def hold(dns, name, *codes):
    dns.records[f"{name}.bl.example", "A"] = list(codes or ["127.0.0.2"])


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        (["127.0.0.2"], 2),
        (["127.0.0.2", "127.0.0.5"], 4),
        (["127.0.15.9"], -3),
        (["127.0.0.72"], 3),
        (["127.0.0.3"], None),
        (["127.255.255.254"], None),
        (["127.0.0.255"], None),
        (["198.51.100.64"], None),
    ],
)
def test_points_go_by_return_code(dns, checker, codes, expected):
    hold(dns, "30.2.0.192", *codes)
    verdict = checker(listed_in("ip", f"codes = {CODES}")).check(letter(), envelope=CLIENT)
    assert (points(verdict, "LIST_A") if names(verdict) else None) == expected


@pytest.mark.parametrize(
    ("ip", "name"),
    [("127.0.0.2", "2.0.0.127"), ("2001:db8::1", "1" + ".0" * 23 + ".8.b.d.0.1.0.0.2")],
)
def test_an_address_is_asked_about_backwards(dns, checker, ip, name):
    hold(dns, name)
    assert names(checker(listed_in("ip")).check(letter(), envelope=Envelope(ip))) == {"LIST_A"}


def test_a_link_in_a_document_is_asked_about(dns, checker):
    hold(dns, "lure.example")
    raw = carrying(attached("a.pdf", pdf(qr="https://lure.example/")))
    assert "LIST_A" in names(checker(listed_in("domain")).check(raw))


def test_the_sites_own_hosts_and_domains_are_not_asked_about(dns, checker):
    site = '[site]\ndomains = ["example.org"]\nnetworks = ["192.0.2.0/24"]'
    checker(listed_in("ip") + site).check(letter(), envelope=CLIENT)
    body = "https://www.example.org/secret http://192.0.2.7/"
    checker(listed_in("domain") + site).check(letter(body, sender="a@example.org"))
    assert not [name for name in dns.asked if name.endswith("bl.example")]


@pytest.mark.parametrize(
    ("message", "mail_from"),
    [
        (letter(sender="a@mail.pills.co.uk"), None),
        (letter(), "a@bounce.pills.co.uk"),
        (letter("https://a.pills.co.uk/x and http://b.PILLS.co.uk"), None),
        (
            letter(" ".join(f"http://d{n}.example" for n in range(150)) + " http://pills.co.uk"),
            None,
        ),
    ],
    ids=["From", "MAIL FROM", "links", "after padding"],
)
def test_registered_domains_are_asked_about_and_count_once(dns, checker, message, mail_from):
    hold(dns, "pills.co.uk")
    verdict = checker(listed_in("domain")).check(message, envelope=Envelope(mail_from=mail_from))
    assert (names(verdict), points(verdict, "LIST_A")) == ({"LIST_A"}, 4)
    assert len(dns.asked) <= 55


def test_only_a_proven_domain_earns_from_an_allowlist(dns, checker):
    hold(dns, "bank.example")
    check = checker(listed_in("domain", "points = -2")).check
    assert points(check(letter(sender="a@bank.example"), envelope=FROM_BANK), "LIST_A") == -2
    claim = letter("https://bank.example", sender="a@bank.example")
    assert "LIST_A" not in check(claim, envelope=FROM_STRANGER).tests


@pytest.mark.parametrize("kind", ["ip", "domain"])
def test_a_list_of_everything_is_switched_off_with_one_warning(dns, checker, caplog, kind):
    hold(dns, "*")
    check = checker(listed_in(kind)).check
    assert not names(check(letter(), envelope=CLIENT))
    dns.asked.clear()
    assert not names(check(letter(sender="b@new.example"), envelope=Envelope("192.0.2.31")))
    assert not [name for name in dns.asked if name.endswith("bl.example")]
    assert caplog.text.count("LIST_A answers for everything") == 1


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (listed_in("url"), "kind"),
        (listed_in("ip", "codes = {}"), "LIST_A needs `points` or `codes`"),
        (listed_in("ip", 'codes = { "127.0.2" = 1 }'), "'127.0.2' in the codes of LIST_A"),
        (listed_in("ip").replace("LIST_A", "a,b"), "letters, digits"),
        (listed_in("ip").replace("bl.example", "https://bl.example"), "zone of LIST_A"),
        ('results_name = "a; b"', "host name"),
    ],
)
def test_a_bad_setting_is_refused_by_name(checker, table, cause):
    with pytest.raises(MailfilterError, match=cause):
        checker(table)


def test_the_documented_settings_load(tmp_path):
    """They are only loaded, since they name real lists."""
    samples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/senders.md").read_text(), re.DOTALL)
    for sample in [*samples, (ROOT / "examples/dns-lists.toml").read_text()]:
        (tmp_path / "config.toml").write_text(sample)
        config = load_config(tmp_path / "config.toml")
    assert config.dns.resolver is None
    assert config.dns.lists[0].points_for("127.0.0.11") == [2]


@pytest.mark.parametrize(
    ("zone", "option", "takes_hosts"),
    [
        ("dbl.spamhaus.org", "", True),
        ("key.dbl.dq.spamhaus.net", "", True),
        ("multi.surbl.org", "", True),
        ("multi.uribl.com", "", False),
        ("bl.example", ", whole_hosts = true", True),
        ("multi.surbl.org", ", whole_hosts = false", False),
    ],
)
def test_a_list_that_takes_hosts_is_asked_for_the_whole_host(
    dns, checker, zone, option, takes_hosts
):
    checking = checker(listed_in("domain", f"points = 4{option}").replace("bl.example", zone))
    for name in ("bad.pages.example", "pills.example"):
        dns.records[f"{name}.{zone}", "A"] = ["127.0.0.2"]
    assert bool(names(checking.check(letter("https://BAD.pages.example/x")))) == takes_hosts
    assert not names(checking.check(letter("https://good.pages.example/x")))
    padding = " ".join(f"http://h{n}.pages.example" for n in range(60))
    assert names(checking.check(letter(f"{padding} http://www.pills.example {padding}")))
