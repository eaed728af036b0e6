import io
import stat
import sys
import time

import pytest

from mailfilter.cli import main
from mailfilter.config.settings import load_config
from mailfilter.web import logins
from mailfilter.web.guard import SESSION_COOKIE
from mailfilter.web.logins import (
    FREE_TRIES,
    LIFETIME_SECONDS,
    SHARED_SECONDS,
    SHARED_TRIES,
    Throttle,
    network_of,
)
from tests.web.visitor import PASSWORD, Visitor, text_of


@pytest.fixture
def quick_hash(monkeypatch):
    monkeypatch.setattr(logins, "matches", lambda given, _: given == PASSWORD)


def set_password(monkeypatch, typed):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed)))
    return main(["web", "--set-password"])


def test_only_the_code_from_the_log_sets_the_first_password_and_only_once():
    visitor = Visitor(load_config())
    code, stored = visitor.console.setup_code, visitor.console.password
    page = visitor.get("/", follow_redirects=True)
    assert "journalctl" in page.text and code not in page.text
    assert visitor.post("/login", password="").location == "/setup"
    for given, chosen, again, complaint in [
        ("", PASSWORD, PASSWORD, "not the code"),
        ("é" * 20, PASSWORD, PASSWORD, "not the code"),
        (code, PASSWORD, "another password", "differ"),
        (code, "short", "short", "10 to 256"),
    ]:
        assert complaint in visitor.submit("/setup", code=given, password=chosen, again=again)
        assert stored.digest() is None and not visitor.is_logged_in

    visitor.post("/setup", code=code, password=PASSWORD, again=PASSWORD)
    assert visitor.is_logged_in
    assert PASSWORD not in stored.path.read_text()
    assert stat.S_IMODE(stored.path.stat().st_mode) == 0o600
    first = stored.digest()
    visitor.post("/setup", code=code, password="another password", again="another password")
    assert stored.digest() == first


def test_logging_out_ends_the_session_on_the_server(stranger):
    assert stranger.post("/login", password=PASSWORD.upper()).status_code == 403
    assert not stranger.is_logged_in
    stranger.post("/login", password=PASSWORD)
    cookie = stranger.client.get_cookie(SESSION_COOKIE)
    assert cookie.http_only and cookie.same_site == "Strict"
    token = stranger.select("/check", "[name=token]")[0].attributes["value"]
    assert "You are logged out" in stranger.submit("/logout", token=token)
    stranger.client.set_cookie(SESSION_COOKIE, cookie.value)
    assert not stranger.is_logged_in


def test_a_new_password_logs_everyone_out_and_reads_as_it_was_typed(admin, monkeypatch):
    assert set_password(monkeypatch, "\ufeffcafe\u0301 au lait \r\n".encode()) == 0
    assert not admin.is_logged_in
    admin.post("/login", password="café au lait ")
    assert admin.is_logged_in


@pytest.mark.parametrize("typed", [b"", b"short\n", b"x" * 300, b"not UTF-8: \xe9\xe9\n"])
def test_an_unusable_password_changes_nothing(admin, monkeypatch, typed):
    assert set_password(monkeypatch, typed) == 64
    assert admin.is_logged_in


def test_a_damaged_password_file_lets_nobody_in(admin, capfd):
    admin.console.password.path.write_text("{")
    for response in (admin.get("/"), admin.get("/setup"), admin.post("/login", password=PASSWORD)):
        assert response.status_code == 500 and "console.json" not in response.text
    assert main(["web", "--listen", "127.0.0.1:0"]) == 65
    assert "--set-password" in capfd.readouterr().err.splitlines()[-1]


def test_a_login_expires_when_idle_and_polling_is_not_use(admin):
    start = time.time()
    admin.console.sessions.clock = lambda: start + 3000
    assert admin.is_logged_in
    admin.console.sessions.clock = lambda: start + 6000
    assert admin.get("/model/job").status_code == 200
    admin.console.sessions.clock = lambda: start + 6700
    assert "has expired" in text_of(admin.get("/history", follow_redirects=True))


def test_a_busy_login_expires_too(admin):
    start = time.time()
    for age in range(0, LIFETIME_SECONDS + 3000, 3000):
        admin.console.sessions.clock = lambda age=age: start + age
        assert admin.is_logged_in == (age < LIFETIME_SECONDS)


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("/history?q=a%20b", "/history?q=a%20b"),
        ("https://elsewhere.example/", "/"),
        ("//elsewhere.example/", "/"),
        ("/\\elsewhere.example/", "/"),
        ("/\t/elsewhere.example/", "/"),
        ("/\r\nSet-Cookie: a=b", "/"),
    ],
)
def test_a_login_leads_only_to_our_own_pages(stranger, quick_hash, wanted, reached):
    assert stranger.post("/login", password=PASSWORD, next=wanted).location == reached


def test_a_guesser_waits_but_a_known_browser_does_not(stranger, quick_hash):
    stranger.post("/login", password=PASSWORD)
    guesser, now = stranger.app.test_client(), time.monotonic()
    stranger.console.throttle.clock = lambda: now
    guesser.set_cookie("mailfilter_browser", "made.up")
    for number in range(FREE_TRIES):
        claim = {"X-Forwarded-For": f"192.0.2.{number}"}
        assert guesser.post("/login", data={"password": "?"}, headers=claim).status_code == 403
    refused = guesser.post("/login", data={"password": PASSWORD})
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "15")
    assert stranger.post("/login", password=PASSWORD).status_code == 303
    now += 15
    assert guesser.post("/login", data={"password": PASSWORD}).status_code == 303


def test_waits_double_up_to_a_quarter_of_an_hour():
    now, waits = 0, []
    throttle = Throttle(lambda: now)
    while len(waits) < 8:
        if wait := throttle.admit("a", is_known=False):
            waits.append(wait)
            now += wait
    assert waits == [15, 30, 60, 120, 240, 480, 900, 900]


def test_many_addresses_share_one_allowance():
    throttle = Throttle(lambda: 0)
    waits = [throttle.admit(str(n), is_known=False) for n in range(SHARED_TRIES + 1)]
    assert waits == [0] * SHARED_TRIES + [SHARED_SECONDS]
    assert throttle.admit("browser", is_known=True) == 0
    assert network_of("2001:db8::1") == network_of("2001:db8::2") != network_of("2001:db8:1::1")
