"""Real Postfix, Dovecot and Chromium. With the milter, what we send meets the filter again."""

import smtplib

import pytest

from tests.peers.base import adapted, reserved_port, wait_for
from tests.peers.chromium import Chromium
from tests.peers.dovecot import dovecot
from tests.peers.postfix import postfix
from tests.peers.server import Server
from tests.quarantine.site import ADA, BEN, SELLER, link_in, parts_of, spam
from tests.support import ROOT, run

EXAMPLES = ROOT / "examples"
PHONE = 360, 740


@pytest.mark.parametrize("front_end", ["milter", pytest.param("proxy", marks=pytest.mark.slow)])
def test_one_of_two_recipients_releases_and_allows_on_a_phone(site, enter, front_end):
    sieve = adapted(EXAMPLES / "dovecot/junk.conf", {"/etc/dovecot/sieve": "@FILES@"})
    files = {"junk.sieve": (EXAMPLES / "dovecot/junk.sieve").read_text()}
    store = enter(dovecot(config=sieve, files=files))
    port, back, web = (enter(reserved_port()) for _ in range(3))
    transport, flags = f"lmtp:inet:127.0.0.1:{store.lmtp_port}", ["--config", site.file]
    if front_end == "milter":
        main = adapted(EXAMPLES / "milter/main.cf", {"10027": port})
        mta = enter(postfix(transport, main=main))
        back, relay = mta.port, []
    else:
        master = adapted(EXAMPLES / "postfix/content-filter.cf", {"10025": port, "10026": back})
        mta = enter(postfix(transport, master=master))
        relay = ["--relay", f"smtp://127.0.0.1:{back}"]
    site.configure(top=f'[web]\nurl = "http://127.0.0.1:{web}"', relay=f"smtp://127.0.0.1:{back}")
    enter(Server(front_end, *flags, *relay, listen=f"127.0.0.1:{port}"))
    enter(Server("web", *flags, listen=f"127.0.0.1:{web}"))

    def send(message):
        with smtplib.SMTP("127.0.0.1", mta.port, "client.example", 60, ("127.0.0.9", 0)) as client:
            client.sendmail(SELLER, [ADA, BEN], message)

    def inbox_of_ada(count):
        return store.wait_for_messages("ada", count=count)

    first = spam("First offer", body="Grüße\n.\n..dots", extra="X-Spam-Flag: YES\n")
    send(first)
    assert wait_for(site.held)[0]["recipients"] == [ADA, BEN]
    run("quarantine", "digest", *flags)
    [digest], [bens] = inbox_of_ada(1), store.wait_for_messages("ben")
    assert "First offer" in parts_of(bens)[1] and link_in(bens) != link_in(digest)

    browser = enter(Chromium())
    browser.be_screen(*PHONE)
    browser.get(link_in(digest))
    assert "First offer" in browser.text and len(inbox_of_ada(1)) == 1
    assert browser.execute_script("return document.documentElement.scrollWidth") <= PHONE[0]
    browser.press("Release and allow")
    assert "Released" in browser.text and "No mail is held" in browser.text
    assert not [line for line in browser.get_log("browser") if line["level"] == "SEVERE"]
    [released] = set(inbox_of_ada(2)) - {digest}
    original = first.replace(b"X-Spam-Flag: YES\r\n", b"").replace(b"\r\n", b"\n")
    header, _, body = original.partition(b"\n\n")
    assert header in released and released.endswith(b"\n\n" + body)
    assert b"X-Spam-Flag" not in released

    send(spam("Second offer"))
    [second] = set(inbox_of_ada(3)) - {digest, released}
    assert b"Second offer" in second and b"ALLOWED" in second
    wait_for(lambda: len(site.held()) == 2 and "empty" in mta.command("postqueue", "-p"))
    assert [held["recipients"] for held in site.held()] == [[BEN], [BEN]]
    assert store.messages("ben") == [bens]
    assert store.messages("ada", "Junk") == store.messages("ben", "Junk") == []
