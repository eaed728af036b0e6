import json

import msgspec
import pytest

from mailfilter.engine import Engine
from mailfilter.errors import UsageError
from mailfilter.ledger import senders
from mailfilter.ledger.opening import open_ledger
from mailfilter.state.folder import State
from mailfilter.training.follower import Follower
from mailfilter.training.store import Store
from tests.quarantine.site import ADA, BEN, SELLER, spam
from tests.support import letter, run


def test_a_users_list_decides_only_their_own_mail(site, location):
    site.configure(top='[aliases]\n"sales@example.org" = "ada@example.org"')
    site.run("allow", "--user", "Ada+x@example.org", "Shop.Example")
    site.run("block", "--user", BEN, "ada@example.com")
    assert site.tests(spam(), ADA) == site.tests(spam(), "sales@example.org") == ("ALLOWED",)
    assert "MARKED" in site.tests(spam(), BEN) and "MARKED" in site.tests(spam())
    assert site.tests(letter(), BEN) == ("BLOCKED",)
    assert "BLOCKED" not in site.tests(letter(), ADA) + site.tests(letter())

    assert site.run("allow", "--user", ADA) == "shop.example\n"
    assert site.run("allow") == site.run("allow", "--user", BEN) == ""
    assert "nothing" in site.run("block", "--user", ADA, "--remove", "shop.example")
    site.run("allow", "--user", ADA, "--remove", "@shop.example")
    assert "MARKED" in site.tests(spam(), ADA)


def test_the_user_outranks_the_site_whose_two_lists_are_one(site):
    site.configure(top='[senders]\nblock = ["shop.example"]\nallow = ["example.com"]')
    site.run("allow", SELLER)
    site.run("block", "ada@example.com")
    assert site.tests(spam(), BEN) == ("ALLOWED",)
    assert site.tests(spam(sender="other@shop.example")) == site.tests(letter()) == ("BLOCKED",)
    site.run("block", "--user", BEN, ".example")
    assert site.tests(spam(), BEN) == ("BLOCKED",)
    site.run("allow", "--user", BEN, ".example")  # which takes it off the other list
    assert site.run("block", "--user", BEN) == ""
    listed = [json.loads(line) for line in site.run("block", "--json").splitlines()]
    assert [(one["entry"], one["source"]) for one in listed] == [
        ("ada@example.com", "ledger"),
        ("shop.example", "config"),
    ]


@pytest.mark.parametrize("user", [[], ["--user", ADA]])
@pytest.mark.parametrize(
    ("results", "is_allowed"),
    [
        ("dmarc=pass header.from=shop.example", True),
        ("spf=none smtp.mailfrom=shop.example", True),
        ("dmarc=fail header.from=shop.example", False),
        ("spf=softfail smtp.mailfrom=shop.example", False),
        ("dkim=fail header.d=shop.example", False),
    ],
)
def test_allowing_admits_no_forgery(site, user, results, is_allowed):
    site.configure(top='[senders]\ntrusted_servers = ["mx.example.org"]')
    site.run("allow", *user, SELLER)
    raw = f"Authentication-Results: mx.example.org; {results}\r\n".encode() + spam()
    assert ("ALLOWED" in site.tests(raw, ADA)) == is_allowed


def test_allowing_admits_neither_a_posing_colleague_nor_a_second_author(site):
    site.configure(top='[site]\ndomains = ["example.org"]')
    site.run("allow", "--user", ADA, BEN, SELLER)
    assert "ALLOWED" not in site.tests(spam(sender=BEN), ADA, ip="203.0.113.9")
    assert "ALLOWED" not in site.tests(spam(sender=f"{SELLER}, x@evil.example"), ADA)
    assert "ALLOWED" not in site.tests(spam(sender=f'"{SELLER}" <x@evil.example>'), ADA)


@pytest.mark.parametrize("entry", ["", "a b@example.com", "Ada <a@b.example>", "*", "a\0@b", "@."])
def test_a_bad_entry_adds_none(site, entry):
    with pytest.raises(UsageError, match="not an address or a domain"):
        site.run("block", "good.example", entry)
    assert site.run("block") == ""


def test_a_users_lists_have_a_limit(site, monkeypatch):
    monkeypatch.setattr(senders, "MAX_ENTRIES", 1)
    with pytest.raises(UsageError, match="up to 1 entries"):
        site.run("block", "--user", ADA, "a.example", "b.example")
    assert site.run("block", "--user", ADA) == ""


def test_a_damaged_copy_blocks_nobody_until_it_is_restored(site, state):
    site.run("block", "ada@example.com")
    (state / "lists").write_bytes(b"damaged")
    assert "BLOCKED" not in site.tests(letter())
    site.run("ledger", "sync")
    assert site.tests(letter()) == ("BLOCKED",)


def test_another_host_follows_and_erasing_reaches_it(site, location, tmp_path):
    site.configure()
    other = msgspec.structs.replace(site.config, state=str(tmp_path / "other"), ledger=location)
    engine = Engine(other)
    with open_ledger(other) as ledger:
        follower = Follower(Store(State(other.state_folder), ledger))
        follower.catch_up()
        site.run("block", "--user", BEN, "ada@example.com")
        follower.catch_up()
        assert engine.scan(letter(), user=BEN).outcome.tests == ("BLOCKED",)
        assert b'"ada@example.com"' in run("ledger", "export", "--user", BEN).stdout
        site.run("ledger", "erase", "--user", BEN)
        follower.catch_up()
    assert "BLOCKED" not in engine.scan(letter(), user=BEN).outcome.tests
    assert "BLOCKED" not in site.tests(letter(), BEN)
