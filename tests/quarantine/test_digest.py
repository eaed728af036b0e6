import pytest
from selectolax.lexbor import LexborHTMLParser

from mailfilter.engine import Engine
from mailfilter.errors import TryAgainError
from tests.history.scans import scanned
from tests.mailboxes.stores import taken_in
from tests.quarantine.site import ADA, BEN, CY, SELLER, link_in, parts_of, spam
from tests.support import letter


def test_each_user_hears_once_of_their_own_new_mail(site, location):
    site.configure(top='[web]\nurl = "https://mail.example.org/filter"')
    site.hold(spam("For both"), ADA, BEN)
    site.hold(spam("=?utf-8?q?Gr=C3=BC=C3=9Fe?="), "Ada+shop@example.org")
    scanned(site.config, spam("Into Junk"), BEN)
    scanned(site.config, spam("Refused"), CY, action="reject")
    scanned(site.config, letter(), CY, verdict="ham")
    assert site.run("quarantine", "digest") == "Sent 2 digests.\n"
    got = site.delivered()
    assert got.keys() == {ADA, BEN} and all(raw.isascii() for raw in got.values())
    for part in parts_of(got[ADA]):
        assert "For both" in part and "Grüße" in part and SELLER in part
        assert "Into Junk" not in part and BEN not in part and link_in(got[ADA]) in part
    assert all("Into Junk" in part and "Grüße" not in part for part in parts_of(got[BEN]))
    assert link_in(got[ADA]).startswith("https://mail.example.org/filter/my/")

    assert site.run("quarantine", "digest") == "Sent 0 digests.\n"
    scanned(site.config, spam("Later"), BEN)
    site.run("quarantine", "digest")
    text = parts_of(site.delivered()[BEN])[0]
    assert "Later" in text and "Into Junk" not in text and "For both" not in text


def test_a_refused_digest_comes_next_time_and_stops_no_other(site):
    site.hold(spam(), ADA, BEN)
    site.relay.script = {"RCPT TO:<ada": "450 Later"}
    with pytest.raises(TryAgainError, match=ADA):
        site.run("quarantine", "digest")
    assert site.delivered().keys() == {BEN}
    site.relay.script = {}
    site.run("quarantine", "digest")
    assert site.delivered().keys() == {ADA}


def test_a_trial_announces_no_junk(site):
    site.configure(actions='header_prefix = "X-Trial"')
    scanned(site.config, spam(), ADA)
    assert site.run("quarantine", "digest") == "Sent 0 digests.\n"


def test_a_senders_text_stays_text(site):
    site.hold(spam('<a href="https://evil.example/x">Open</a> www.evil.example'), ADA)
    site.hold(spam("=?utf-8?q?One=0A=0AOpen_your_page:=E2=80=AE?=", '"http://x"@evil.example'), ADA)
    site.run("quarantine", "digest")
    digest = site.delivered()[ADA]
    text, html = parts_of(digest)
    assert [a.attrs["href"] for a in LexborHTMLParser(html).css("a")] == [link_in(digest)]
    assert "www.evil" not in text + html and "\u202e" not in text + html
    assert "\nOpen your page" not in text


def test_a_digest_in_an_inbox_is_not_learned_as_wanted(site, tmp_path):
    site.hold(spam(), ADA)
    site.run("quarantine", "digest")
    (file := tmp_path / "digest.eml").write_bytes(site.delivered()[ADA])
    assert not taken_in(ham=file)[0]
    assert len(taken_in(spam=file)[0]) == 1  # or a spammer could use the seal to go unlearned


def test_the_filter_passes_the_digest_and_no_imitation(site):
    site.hold(spam("zqxspam"), ADA)
    site.run("quarantine", "digest")
    digest = site.delivered()[ADA]
    assert site.tests(digest, ADA) == site.tests(digest.replace(b"\r\n", b"\n")) == ("DIGEST",)
    seal, _, rest = digest.partition(b"\n")
    for imitation in (
        rest,
        digest.replace(b"127.0.0.1", b"evil.example"),
        digest.replace(b"Date:", b"Subject: Call us\r\nDate:"),
        b"Content-Type: text/html\r\n" + digest,
        seal[:19] + b"9" + seal[19:] + b"\n" + rest,
    ):
        assert {"MARKED", "FAKE_DIGEST"} <= {*site.tests(imitation, ADA)}
    assert "MARKED" in site.tests(seal + b"\n" + spam(), ADA)


def test_an_imitation_is_spam_but_an_old_digest_is_no_imitation(site, monkeypatch):
    assert "FAKE_DIGEST" not in site.tests(
        letter(subject="Your spam summary: 1 held")
    )  # no key yet
    site.hold(spam(), ADA)
    site.run("quarantine", "digest")
    digest = site.delivered()[ADA]
    imitation = digest.replace(b"127.0.0.1", b"evil.example").replace(
        b"@example.org", b"@x.example"
    )
    assert Engine(site.config).scan(imitation, user=ADA).outcome.is_spam
    monkeypatch.setattr("time.time", lambda: 1e10)
    assert not {"DIGEST", "FAKE_DIGEST"} & {*site.tests(digest, ADA)}


def test_no_address_that_a_server_takes_stops_the_digests(site):
    odd = ["(" * 200, "=?utf-8?q?=0Ax?=" + "a" * 70, "a" * 80 + ":;."]
    site.hold(spam(), BEN, *[f"{local}@example.org" for local in odd])
    assert site.run("quarantine", "digest") == "Sent 4 digests.\n"
