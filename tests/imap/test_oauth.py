"""--login and refreshing, against a token server on loopback."""

import concurrent.futures
import os
import re
import socket
import stat
import sys
import urllib.error
import urllib.request

import pytest

from mailfilter.cli import main
from mailfilter.config.imap import AccountSettings
from mailfilter.imap.oauth import consent
from tests.imap.accounts import ham, sure_spam
from tests.peers.base import wait_for
from tests.peers.token_server import CLIENT_ID, USER_CODE, TokenServer

PENDING = {"error": "authorization_pending"}
BROWSER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture
def issuer(server, unstarted, relay, monkeypatch):
    """Microsoft's preset, with every address moved to loopback. Any other host fails the test."""
    resolve, hosts = socket.getaddrinfo, set()

    def on_loopback(host, *arguments, **options):
        hosts.add(host)
        assert host == "127.0.0.1"
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", on_loopback)
    with TokenServer(server.certificate, server.key) as instance:
        relay.accepts_token = lambda token: token in instance.access_tokens
        unstarted.set(provider="microsoft", password_file=None, client_id=CLIENT_ID)
        unstarted.set(token_url=f"{instance.url}/token", device_url=f"{instance.url}/device")
        yield instance
    assert hosts <= {"127.0.0.1"}
    assert {path for path, _ in instance.requests} <= {"/token", "/device"}


@pytest.fixture
def log_in(issuer, unstarted, capfd):
    def run(status=0):
        ended, output = main([*unstarted.arguments, "--login"]), "".join(capfd.readouterr())
        assert ended == status, output
        assert not any(secret in output for secret in issuer.issued)
        return output

    return run


@pytest.fixture
def sorter(issuer, unstarted, log_in):
    """Logged in and past its first run. No log of it may show a token."""
    log_in()
    once = unstarted.once

    def checked(*flags, **options):
        log = once(*flags, **options)
        assert not any(secret in log for secret in issuer.issued)
        return log

    unstarted.once = checked
    unstarted.once()
    issuer.requests.clear()
    return unstarted


def token_file(sorter):
    [path] = sorter.state.glob("imap/*.token")
    return path


def test_the_device_flow(issuer, unstarted, log_in, monkeypatch):
    pauses = []
    monkeypatch.setattr(consent.time, "sleep", pauses.append)
    issuer.upsets = [(400, {"error": code}) for code in ("authorization_pending", "slow_down")]
    unstarted.state.mkdir()
    unstarted.state.chmod(0o2770)  # shared with a group, which tokens are not
    output = log_in()
    assert USER_CODE in output and "Logged in as" in output
    assert pauses == [0.1, 0.1, 5.1]
    scope = "https://outlook.office.com/IMAP.AccessAsUser.All offline_access"
    assert issuer.requests[0] == ("/device", {"client_id": CLIENT_ID, "scope": scope})
    assert stat.S_IMODE(token_file(unstarted).stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("answer", "status", "cause"),
    [
        ((400, {"error": "authorization_declined"}), 78, "declined"),
        ((400, {"error": "expired_token"}), 75, "ran out"),
        ((200, {"access_token": "a", "token_type": "Bearer"}), 78, "no refresh token"),
    ],
)
def test_a_login_that_fails_stores_nothing(issuer, unstarted, log_in, answer, status, cause):
    issuer.upsets = [answer]
    assert cause in log_in(status)
    assert not list(unstarted.state.glob("imap/*.token"))


@pytest.mark.parametrize("way", ["browser", "pasted"])
def test_the_redirect_flow(issuer, unstarted, log_in, monkeypatch, way):
    unstarted.set(provider="gmail", client_secret="s", device_url=None)
    unstarted.set(authorize_url=f"{issuer.url}/authorize")
    said, (terminal, keyboard) = [], os.pipe()
    monkeypatch.setattr(consent, "_say", said.append)
    monkeypatch.setattr(consent, "CONSENT_SECONDS", 30)

    def user():
        link = wait_for(lambda: next((text for text in said if text.startswith("https:")), None))
        assert "access_type=offline" in link and "mail.google.com" in link
        address = issuer.consent(link)
        stale = re.sub(r"state=[^&]+", "state=other", address)
        if way == "pasted":
            os.write(keyboard, f"{stale}\n{address}\n".encode())
            return
        with pytest.raises(urllib.error.HTTPError, match="404"):
            BROWSER.open(stale)
        BROWSER.open(address).close()

    with os.fdopen(terminal) as stdin, concurrent.futures.ThreadPoolExecutor() as pool:
        monkeypatch.setattr(sys, "stdin", stdin)
        acted = pool.submit(user)
        log_in()
        acted.result()
        os.close(keyboard)
    [(_, form)] = issuer.requests
    assert (form["grant_type"], form["client_secret"]) == ("authorization_code", "s")
    assert ": connected" in unstarted.once()


@pytest.mark.parametrize("code", ["blocked", "never entered", "entered"])
def test_microsoft_takes_the_link_or_the_code(issuer, unstarted, log_in, monkeypatch, code):
    unstarted.set(authorize_url=f"{issuer.url}/authorize")
    blocked = {"error": "invalid_grant", "error_description": "AADSTS530035: security defaults"}
    issuer.device_refusal = {"blocked": blocked, "never entered": PENDING}.get(code)
    said = []
    monkeypatch.setattr(consent, "_say", said.append)
    monkeypatch.setattr(consent, "CONSENT_SECONDS", 30)

    def user():
        wait_for(lambda: len(issuer.requests) > 1)
        [link] = [text for text in said if text.startswith("https:")]
        address = issuer.consent(link)
        assert re.match(r"http://localhost:\d+\?", address) and "prompt=" not in link
        if code != "entered":
            BROWSER.open(address.replace("localhost", "127.0.0.1")).close()

    with concurrent.futures.ThreadPoolExecutor() as pool:
        acted = pool.submit(user)
        log_in()
        acted.result()
    assert (issuer.requests[-1][1]["grant_type"] == "authorization_code") == (code != "entered")
    assert ("AADSTS530035" in " ".join(said)) == (code == "blocked")
    assert ": connected" in unstarted.once()


def test_microsofts_preset_offers_both_ways():
    account = AccountSettings(provider="microsoft", tenant="t").completed()
    assert account.authorize_url == "https://login.microsoftonline.com/t/oauth2/v2.0/authorize"
    assert account.device_url


def test_a_login_as_someone_else_is_found_out_at_once(relay, log_in):
    relay.accepts_token = lambda _: False
    assert "refused the login" in log_in(78)


@pytest.mark.parametrize("rotates", [True, False])
def test_a_token_is_refreshed_when_it_is_about_to_end(issuer, sorter, log_in, rotates):
    sorter.once()
    assert issuer.requests == []
    issuer.life, issuer.rotates = 60, rotates
    log_in()
    issuer.requests.clear()
    for flags in ([], ["--dry-run"], []):
        sorter.once(*flags)
    assert [form["grant_type"] for _, form in issuer.requests] == ["refresh_token"] * 3
    assert stat.S_IMODE(token_file(sorter).stat().st_mode) == 0o600


@pytest.mark.parametrize("moment", ["HEADER.FIELDS", r"BODY.PEEK\[\]", "STORE", "MOVE"])
def test_a_token_that_expires_in_mid_pass(user, issuer, relay, sorter, moment):
    letter, junk = user.receive(ham()), user.receive(sure_spam())

    def expire(command):
        if re.search(moment, command.text) and not issuer.requests:
            issuer.access_tokens.clear()

    relay.rule = expire
    assert "AccessTokenExpired" in sorter.once()
    assert (user.holds("INBOX"), user.holds("Junk"), sorter.rows()) == ([letter], [junk], [])
    assert len(issuer.requests) == 1


def test_a_revoked_token_ends_a_watcher_with_advice_and_a_new_login_mends_it(
    user, issuer, relay, sorter, log_in, capfd
):
    relay.rule = lambda command: issuer.revoke() if command.text == "IDLE" else None
    assert main(sorter.arguments) == 78
    log = capfd.readouterr().err
    assert f"log in again: mailfilter imap --login --account {user.name}" in log
    assert not any(secret in log for secret in issuer.issued)
    assert len(issuer.requests) == 1
    junk = user.receive(sure_spam())
    log_in()
    sorter.once()
    assert user.holds("Junk") == [junk]


@pytest.mark.parametrize(
    "answer",
    [
        (503, "<html>Back soon</html>"),
        (429, {"error": "rate_limit"}),
        (400, {"error": "temporarily_unavailable"}),
        (200, {"access_token": 7}),
        (200, "[]"),
        (302, {}),
    ],
)
def test_a_token_server_in_trouble_costs_no_login(issuer, sorter, answer):
    before = token_file(sorter).read_bytes()
    issuer.access_tokens.clear()
    issuer.upsets = [answer]
    assert "log in again" not in sorter.once(status=75)
    assert token_file(sorter).read_bytes() == before
    sorter.once()


def test_a_token_goes_to_its_issuer_alone(issuer, sorter):
    issuer.access_tokens.clear()
    sorter.set(ca_file=None)
    assert "certificate is not trusted" in sorter.once(status=78)
    sorter.set(token_url=f"{issuer.url}/other")
    assert "another client_id or token server" in sorter.once(status=78)
    assert issuer.requests == []


def test_a_token_file_that_is_open_damaged_or_missing(sorter):
    token_file(sorter).chmod(0o644)
    sorter.once()
    assert stat.S_IMODE(token_file(sorter).stat().st_mode) == 0o600
    token_file(sorter).write_text("{")
    assert "is damaged; log in again" in sorter.once(status=78)
    token_file(sorter).unlink()
    assert "has no token; log in: mailfilter imap --login" in sorter.once(status=78)


def test_login_needs_a_client_id(unstarted, capfd):
    assert main([*unstarted.arguments, "--login"]) == 78
    assert "client_id" in capfd.readouterr().err
