"""The console, used through real Chromium."""

import base64
import re
import signal
import time
import urllib.error
import urllib.request

import pytest
from selenium.webdriver import Keys

from mailfilter import Filter
from mailfilter.cli import main
from mailfilter.config.settings import load_config
from mailfilter.state import files
from tests.history.scans import scanned
from tests.peers.base import reserved_port, wait_for
from tests.support import GTUBE, letter
from tests.web.browsing import console, in_this_process, keys, log_in, nginx
from tests.web.visitor import PASSWORD

MARKUP = "\"'></textarea></pre><script>window.hit=1</script><img src=x onerror=hit=1>{{7*7}}"
ENCODED = f"=?utf-8?b?{base64.b64encode(MARKUP.encode()).decode()}?="
HOSTILE = f"""From: {ENCODED} <{"n" * 200}@example.net>
Subject: {ENCODED} \u202egpj.exe \x1b[31m {"W" * 300}
Message-ID: {MARKUP}
Content-Type: multipart/mixed; boundary=b

--b
Content-Type: text/html

<script>window.hit=1</script><style>body {{ color: red }}</style><img src="http://pixel.example/">
<a href="javascript:hit=1">press</a> <a href="http://bait.example/{"x" * 300}">bank.example</a>
&lt;script&gt;window.hit=1&lt;/script&gt; {"W" * 500}
<form action="/logout"><button>go</button></form>
--b
Content-Type: application/octet-stream; name="{ENCODED}"

x
--b--
""".encode()


@pytest.mark.slow
def test_from_the_first_start_to_a_correction_by_keyboard(browser):
    with console() as server:
        browser.get(re.search(r"open (\S+)", server.log)[1])
        wait_for(lambda: browser.switch_to.active_element.get_attribute("name") == "password")
        browser.turn_page(lambda: keys(browser, PASSWORD, Keys.TAB, PASSWORD, Keys.ENTER))
        assert "No mail in the last 14 days" in browser.text
        for page, phrase in [
            ("History", "No scans yet"),
            ("Model", "starter"),
            ("Review", "Nothing to review"),
        ]:
            browser.press(page)
            assert phrase in browser.text

        for subject in ("First", "Second", "Third"):
            scanned(load_config(), letter(subject=subject), verdict="unsure")
        browser.refresh()
        browser.turn_page(lambda: keys(browser, "jjjk", Keys.TAB, Keys.ENTER))
        assert "LEARNED" in Filter().check(letter(subject="Second")).tests
        wait_for(lambda: browser.switch_to.active_element.text == "First")
        browser.press("Undo")
        assert len(browser.all("[data-row]")) == 3

        browser.turn_page(lambda: keys(browser, "/"))
        wait_for(lambda: browser.switch_to.active_element.get_attribute("name") == "q")
        browser.turn_page(lambda: keys(browser, "third", Keys.ENTER))
        browser.turn_page(lambda: keys(browser, "j", Keys.ENTER))
        assert browser.one("h1").text == "Third"
        server.process.send_signal(signal.SIGHUP)
        server.wait_for_log("only at the start")
        assert server.stop() == 0
        assert PASSWORD not in server.log


def test_hostile_mail_stays_text_and_fits_a_phone(browser, stranger, tmp_path):
    def inspect():
        browser.execute_script("document.querySelectorAll('details').forEach(d => d.open = true)")
        state = browser.execute_script("""return {
            hit: window.hit ?? null,
            foreign: document.querySelectorAll("main :is(script, img, style, iframe)").length,
            width: document.documentElement.scrollWidth,
            addresses: [...document.querySelectorAll("a")].map(a => a.getAttribute("href")),
            loaded: performance.getEntriesByType("resource").map(entry => entry.name)}""")
        assert (state["hit"], state["foreign"], state["width"]) == (None, 0, 320)
        assert all(re.match("/(?!/)|#", address) for address in state["addresses"])
        assert all(name.startswith(f"{url}/static/") for name in state["loaded"])
        assert not re.search("[\u202e\x1b]", browser.text)

    scan = scanned(load_config(), HOSTILE, MARKUP + "r" * 100, queue_id=MARKUP, verdict="unsure")
    (tmp_path / "hostile.eml").write_bytes(HOSTILE)
    browser.be_screen(320, 640, dark=True)
    with in_this_process(stranger) as url:
        browser.get(url)
        log_in(browser)
        for path in ("/", "/model", "/history", "/review", f"/history/{scan}"):
            browser.get(url + path)
            inspect()
            assert path in ("/", "/model") or MARKUP in browser.text
        assert "bait.example" in browser.text
        browser.one("option:last-child").click()
        browser.press("Spam")
        inspect()
        browser.press("History")
        browser.one("[name=q]").send_keys(MARKUP)
        browser.press("Search")
        inspect()
        assert browser.one("[name=q]").get_attribute("value") == MARKUP
        browser.press("Check")
        inspect()
        browser.one("[type=file]").send_keys(str(tmp_path / "hostile.eml"))
        browser.press("Check it")
        inspect()
        assert MARKUP in browser.text
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


def test_an_expired_login_changes_nothing_and_leads_back(browser, stranger):
    scan = scanned(load_config(), letter())
    with in_this_process(stranger) as url:
        browser.get(f"{url}/history/{scan}")
        log_in(browser)
        stranger.console.sessions.clock = lambda: time.time() + stranger.config.web.idle_seconds + 1
        browser.press("Spam")
        assert "expired, so nothing was changed" in browser.text
        log_in(browser)
        assert browser.current_url == f"{url}/history/{scan}"
    assert "LEARNED" not in Filter().check(letter()).tests


@pytest.mark.slow
def test_the_model_page_follows_a_job_to_its_end(browser, with_password, state):
    with console() as server, files.locked(state / "train.lock"):
        browser.get(f"{server.url}/model")
        log_in(browser)
        browser.press("Retrain now")
        browser.wait_for_text("train is running")
        browser.wait_for_text("Retraining failed")


@pytest.mark.slow
def test_behind_nginx_with_tls_under_a_path(browser, with_password, tmp_path):
    with reserved_port() as port:
        url = f"https://127.0.0.1:{port}/mailfilter"
        flags = "--url", url, "--trusted-proxy", "127.0.0.1"
        with console(*flags) as server, nginx(tmp_path / "nginx", port, server.port):
            assert f"log in at {url}/" in server.log
            browser.get(f"{url}/check")
            log_in(browser)
            browser.one("textarea").send_keys(letter(GTUBE).decode())
            browser.press("Check it")
            assert browser.current_url.startswith(f"{url}/check/")
            assert browser.one(".verdict .badge").text == "Spam"
            cookies = {(cookie["secure"], cookie["path"]) for cookie in browser.get_cookies()}
            assert cookies == {(True, "/mailfilter")}
            assert not [e for e in browser.get_log("browser") if e["level"] == "SEVERE"]

            # Only the last address is the proxy's own word.
            claim = {"X-Forwarded-For": "198.51.100.1, 192.0.2.7"}
            guess = urllib.request.Request(f"{server.url}/mailfilter/login", b"password=a", claim)
            with pytest.raises(urllib.error.HTTPError, match="403"):
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(guess)
            assert "login failed client=192.0.2.7" in server.log


@pytest.mark.parametrize(
    ("flags", "status", "complaint"),
    [
        (["--url", "mail.example.org"], 64, "--url"),
        (["--trusted-proxy", "*"], 78, "not an IP address"),
        (["--listen", "unix:console.sock"], 78, "web.url"),
    ],
)
def test_bad_settings_are_named(capfd, flags, status, complaint):
    assert main(["web", *flags]) == status
    assert complaint in capfd.readouterr().err
