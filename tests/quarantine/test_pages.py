"""The administrator's pages, and what a user's link does and does not reach."""

import contextlib
import re
import sqlite3
import time
from urllib.parse import urlsplit

import pytest
from selectolax.lexbor import LexborHTMLParser

from mailfilter.training.labels import corrections_of
from tests.history.scans import scanned
from tests.quarantine.site import ADA, BEN, SELLER, spam
from tests.support import letter
from tests.web.visitor import Visitor, text_of


@pytest.fixture
def visitor(site, with_password):
    return Visitor(site.config)


def link_of(site, user):
    return urlsplit(site.run("quarantine", "link", "--user", user).strip()).path


def ledger_of(state):
    with contextlib.closing(sqlite3.connect(state / "ledger.sqlite")) as connection:
        return list(connection.iterdump())


def test_a_user_releases_corrects_allows_and_blocks(site, visitor):
    link, held = link_of(site, ADA), site.hold(spam(), ADA, BEN)
    scan = scanned(site.config, letter(), ADA, BEN)
    assert "Released" in visitor.submit(link, do="release-and-allow", id=held, entry=SELLER)
    visitor.submit(link, do="release", id=held)
    assert site.delivered().keys() == {ADA} and site.held()[0]["recipients"] == [BEN]
    assert "You marked it as spam" in visitor.submit(link, do="spam", scan=scan)
    assert {row.owner for rows in corrections_of(site.config).values() for row in rows} == {ADA}
    assert "Blocked example.com" in visitor.submit(link, do="block", entry="example.com")
    assert site.tests(letter(), ADA) == ("BLOCKED",) and site.tests(spam("2"), ADA) == ("ALLOWED",)
    assert "not an address" in visitor.submit(link, do="block", entry="two words")
    visitor.submit(link, do="remove", list="block", entry="example.com")
    assert site.run("block", "--user", ADA) == ""
    visitor.submit(link, do="delete", id=site.hold(spam("Three"), ADA, BEN))
    assert [one["recipients"] for one in site.held()] == [[BEN], [BEN]]


@pytest.mark.parametrize("other", [BEN, "ada@example.org.uk", "adá@example.org", "ada"])
def test_a_link_reaches_nothing_of_another_users(site, visitor, state, other):
    link, theirs = link_of(site, ADA), site.hold(spam("Private"), other)
    site.hold(spam("Shared"), ADA, other)
    scan = scanned(site.config, letter(subject="Private"), other)
    sent = scanned(site.config, letter(subject="Private"), other, ADA, outgoing=True)
    scanned(site.config, letter(subject="Both"), ADA, other)
    site.run("allow", "--user", other, "private.example")
    site.run("block", "private.example")
    their_link, before = link_of(site, other), ledger_of(state)

    page = visitor.read(link)
    assert "Shared" in page and "Both" in page
    for query in ("", "q=private", "q=%25", f"user={other}&owner={other}", f"before={'9' * 20}"):
        page = visitor.read(f"{link}?{query}").replace(ADA, "")
        assert "private" not in page.lower() and "example.org" not in page
    if other == BEN:  # nor does a search tell who else got a message
        assert not re.search("Shared|Both", visitor.read(f"{link}?q={BEN}"))
    missing = visitor.post(link, do="release", id="1" * 20)
    for form in (
        *({"do": do, "id": theirs, "entry": SELLER} for do in ("release", "release-and-allow")),
        {"do": "delete", "id": theirs},
        *({"do": do, "scan": number} for do in ("spam", "ham") for number in (scan, sent)),
    ):
        response = visitor.post(link, user=other, owner=other, **form)
        assert (response.status_code, response.text) == (404, missing.text)
    assert ledger_of(state) == before and site.delivered() == {}

    visitor.post(link, do="remove", list="allow", entry="private.example", user=other)
    visitor.post(link, do="remove", list="block", entry="private.example", user="")
    visitor.post(link, do="revoke", user=other)
    assert site.run("allow", "--user", other) == site.run("block") == "private.example\n"
    assert (visitor.get(link).status_code, visitor.get(their_link).status_code) == (403, 200)


def test_a_link_leads_to_none_of_the_administrators_pages(site, visitor, state):
    link, held = link_of(site, ADA), site.hold(spam(), ADA)
    before, response = ledger_of(state), visitor.get(f"{link}?do=release&id={held}")
    assert "Set-Cookie" not in response.headers and response.headers["Cache-Control"] == "no-store"
    for element in LexborHTMLParser(response.text).css("[href], [action]"):
        target = element.attrs.get("href") or element.attrs["action"]
        assert target.startswith(("#", link, "/my/static/"))
    assert ledger_of(state) == before and site.delivered() == {}  # opening it changed nothing
    visitor.client.set_cookie("mailfilter_session", link.rpartition("/")[2])
    for path in ("/", "/quarantine", "/senders", "/history"):
        assert "/login" in visitor.get(path).location
        assert visitor.get(link + path).status_code == 403
        assert visitor.get(f"{link}/../..{path}").status_code == 403
    assert "/login" in visitor.post(f"/quarantine/{held}/release").location


def test_an_altered_expired_or_revoked_link_is_refused(site, visitor, state, monkeypatch):
    link, held = link_of(site, ADA), site.hold(spam(), ADA)

    def is_refused(path):
        responses = visitor.get(path), visitor.post(path, do="release", id=held)
        assert site.delivered() == {}
        return all(one.status_code == 403 and "Offer" not in one.text for one in responses)

    assert link[4:] not in str(ledger_of(state))
    flipped = link[:-1] + "01"[link.endswith("0")]
    assert all(map(is_refused, (flipped, link[:-1], link + "0", "/my/", "/my/%00", "/my/%ff%25")))
    with monkeypatch.context() as later:
        expired = time.time() + 14 * 86_400 + 1
        later.setattr("time.time", lambda: expired)
        assert is_refused(link)
    assert visitor.get(link).status_code == 200
    assert site.run("quarantine", "revoke", "--user", BEN) == "Revoked 0 links.\n"
    assert site.run("quarantine", "revoke") == "Revoked 1 link.\n"
    assert is_refused(link)


def test_a_senders_text_stays_text_and_makes_no_pattern(site, visitor):
    raw = spam("<img src=x onerror=alert(1)>", '"<b>x</b>" <*@*.com>', "<script>1</script>")
    site.hold(raw, ADA)
    scan = scanned(site.config, raw, ADA)
    for path in (link_of(site, ADA), "/quarantine", f"/history/{scan}"):
        assert "<img src=x" in visitor.let_in().read(path)
        assert not visitor.select(path, "main img, main script, #sender")
        assert not visitor.select(
            path, "[value=release-and-allow], .mail:not(.entries) [value=block]"
        )


def test_the_administrator_searches_releases_and_deletes(site, with_password, location):
    site.configure()
    admin = Visitor(site.config).let_in()
    first = site.hold(spam("=?utf-8?q?Caf=C3=A9_100%?=", extra="Message-ID: <m1@x>\n"), ADA, BEN)
    second = site.hold(spam("Tea", "Kettle Co <k@tea.example>"), BEN)

    def found(text):
        return [one.text().strip() for one in admin.select(f"/quarantine?q={text}", ".subject")]

    assert found("") == found("ben") == ["Tea", "Café 100%"]
    assert found("CAFE") == found(ADA) == found("<m1@x>") == ["Café 100%"]
    assert found("kettle tea.example") == ["Tea"] and found("kettle cafe") == found("\\z\0") == []
    assert f"Released to {BEN}," in admin.submit(f"/quarantine/{first}/release", user=BEN)
    assert site.delivered().keys() == {BEN}
    admin.submit(f"/quarantine/{second}/delete")
    assert [one["recipients"] for one in site.held()] == [[ADA]]
    site.relay.script = {"RCPT": "450 Later"}
    assert "still held" in text_of(admin.post(f"/quarantine/{first}/release"))


def test_a_scans_page_allows_and_blocks(site, visitor):
    admin, scan = visitor.let_in(), scanned(site.config, spam(), ADA)
    options = [one.attrs["value"] for one in admin.select(f"/history/{scan}", "#sender option")]
    assert options == [SELLER, "shop.example", ADA, ""]
    admin.submit("/senders/allow", entry=SELLER, user=ADA)
    assert "Blocked shop.example" in admin.submit("/senders/block", entry="shop.example", user="")
    assert site.tests(spam(), ADA) + site.tests(spam(), BEN) == ("ALLOWED", "BLOCKED")
    admin.submit("/senders/block", entry="shop.example", remove="")
    assert "not an address" in admin.submit("/senders/block", entry="a b")
    assert site.run("block") == ""
