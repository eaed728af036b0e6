"""The console as a site runs it: two hosts on one PostgreSQL, behind nginx, after SpamAssassin."""

import contextlib
import subprocess

import pytest

from mailfilter import Filter
from tests.peers.base import reserved_port, wait_for
from tests.peers.server import Server
from tests.peers.smtp import Client, NextHop
from tests.support import GTUBE, letter, program
from tests.web.browsing import console, log_in, nginx

CONFIG = """actions.header_prefix = "X-Mailfilter"
senders.block = ["blocked.example"]
"""


def after_spamassassin(raw, home):
    """It is given no network, and learns nothing."""
    settings = ("dns_available no", "use_bayes 0", "report_safe 0")
    command = [program("spamassassin"), "--local", "--nocreate-prefs"]
    command += [f"--cf={setting}" for setting in settings]
    environment = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    return subprocess.run(
        command, input=raw, env=environment, capture_output=True, check=True
    ).stdout


@pytest.mark.slow
def test_two_hosts_one_console(browser, with_password, postgresql, tmp_path):
    (config := tmp_path / "config.toml").write_text(CONFIG)
    shared = "--config", config, "--ledger", postgresql.new_database()
    test_string = letter(GTUBE, "Both say spam")
    blocked = letter(subject="Livraison prévue", sender="Rapid Parcels <a@mail.blocked.example>")
    with contextlib.ExitStack() as stack:
        replies = ["250 2.0.0 Saved", "452 4.2.2 Mailbox full"]
        hop = stack.enter_context(NextHop({".": replies}, lmtp=True))
        port = stack.enter_context(reserved_port())
        url = f"https://127.0.0.1:{port}/mailfilter"
        for name, raw in (("a", test_string), ("b", blocked)):
            flags = "--state", tmp_path / name, "--protocol", "lmtp", "--relay", hop.url
            proxy = stack.enter_context(Server("proxy", *shared, *flags))
            with Client(proxy.port, "LHLO client.example") as client:
                sent = after_spamassassin(raw, tmp_path)
                assert client.send(sent, "ben@example.org", "cy@example.org").startswith("250")
                assert client.reply().startswith("452")
        web = stack.enter_context(console(*shared, "--url", url, "--trusted-proxy", "127.0.0.1"))
        stack.enter_context(nginx(tmp_path / "nginx", port, web.port))
        browser.get(url)
        log_in(browser)
        wait_for(lambda: browser.refresh() or "Both agree (50.0%)\t1" in browser.text)
        browser.press("Only mailfilter says spam")
        assert browser.one("#count").text == "1 scan matches."
        browser.one("[name=q]").send_keys("rapid prevue")
        browser.press("Search")
        browser.press("Livraison prévue")
        assert "The other filter said wanted" in browser.text
        assert "Deferred for cy@example.org" in browser.text and "Mailbox full" in browser.text
        browser.press("← History")
        assert browser.one("[name=q]").get_attribute("value") == "rapid prevue"
        browser.press("Review")
        browser.press("Spam")
        assert "Nothing to review" in browser.text and browser.current_url.startswith(url)
        for name in "ab":  # each proxy fetches the correction for its host
            wait_for(
                lambda name=name: "LEARNED" in Filter(state=tmp_path / name).check(blocked).tests
            )
        browser.press("Undo")
        assert browser.one("#count").text == "1 waiting"
