import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailfilter.config.settings import load_config
from mailfilter.history.store import open_history
from tests.history.scans import scanned
from tests.support import letter
from tests.web.visitor import PASSWORD, Visitor


def routes(visitor, method):
    paths = {rule.rule for rule in visitor.app.url_map.iter_rules() if method in rule.methods}
    private = paths - {"/login", "/setup", "/static/<path:filename>"}
    assert len(private) >= 5
    return [re.sub("<.*>", "1", path) for path in private]


def test_every_page_needs_a_login(stranger):
    for method in ("GET", "POST"):
        for path in routes(stranger, method):
            response = stranger.client.open(path, method=method)
            assert (response.status_code, response.location[:6]) == (303, "/login"), path


def test_every_form_needs_its_own_logins_token(admin):
    anothers = admin.console.sessions.start(admin.console.password.digest()).form_token
    for path in routes(admin, "POST"):
        for token in ("", anothers, "é"):
            assert admin.post(path, token=token).status_code == 403, path


@pytest.mark.parametrize(
    ("headers", "is_taken"),
    [
        ({"Origin": "http://localhost", "Sec-Fetch-Site": "same-origin"}, True),
        ({"Origin": "null", "Sec-Fetch-Site": "same-origin"}, True),
        ({"Origin": "https://elsewhere.example"}, False),
        ({"Origin": "http://localhost:8080"}, False),
        ({"Origin": "null"}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
        ({"Sec-Fetch-Site": "cross-site"}, False),
    ],
)
def test_a_form_from_another_site_is_refused_even_with_the_token(admin, headers, is_taken):
    scan = scanned(admin.config, letter(), verdict="unsure")
    admin.post(f"/history/{scan}", headers, label="dismiss")
    with open_history(admin.config) as history:
        assert history.get(scan).record.is_dismissed == is_taken
    if not is_taken:
        assert admin.post("/login", headers, password=PASSWORD).status_code == 403


def test_only_addresses_and_the_configured_name_are_answered(with_password):
    visitor = Visitor(load_config(), url="https://Mail.example.org:443/")
    for host, status in {
        "127.0.0.1:9": 200,
        "[::1]:9": 200,
        "localhost:9": 200,
        "MAIL.example.org": 200,
        "rebound.example:10028": 421,
        "127.0.0.1.rebound.example": 421,
        "localhost.rebound.example": 421,
        "mail.example.org.rebound.example": 421,
    }.items():
        assert visitor.get("/login", headers={"Host": host}).status_code == status, host
    response = visitor.post("/login", {"Origin": "https://mail.example.org"}, password=PASSWORD)
    assert response.status_code == 303 and "Secure" in response.headers["Set-Cookie"]


def test_pages_and_errors_are_neither_framed_nor_stored(admin):
    for path in ("/", "/login", "/missing"):
        headers = admin.get(path).headers
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
        assert headers["Cache-Control"] == "no-store"


def test_only_a_message_may_be_large(admin):
    assert admin.post("/login", password="x" * 100_000).status_code == 413
    assert admin.post("/check", text=letter("word " * 200_000).decode()).status_code == 303


def test_no_search_breaks_a_page(admin):
    scanned(admin.config, letter(), verdict="unsure")
    names = "q verdict sender recipient finding since until only before days"
    odd = ["9" * 30, "-1", "0001-01-01", "9999-12-31", "\0", "' OR 1=1 --", "%", "w " * 500]

    @settings(max_examples=30)
    @given(st.dictionaries(st.sampled_from(names.split()), st.text() | st.sampled_from(odd)))
    def search(arguments):
        for path in ("/", "/history", "/review"):
            assert admin.get(path, query_string=arguments).status_code in (200, 400)

    search()
    assert admin.get("/history/" + "9" * 30).status_code == 404
