import gzip
import io

import pytest

from mailfilter import Filter
from mailfilter.config.settings import load_config
from tests.support import GTUBE, letter
from tests.web.visitor import Visitor, text_of

MBOX_LINE = b"From ada@example.com Tue Mar  3 10:00:00 2026\n"


def upload(content, name="mail.eml"):
    return io.BytesIO(content), name


def test_a_paste_and_each_kind_of_upload_read_the_same(admin, state):
    raw = letter("Café at noon?", extra="Content-Type: text/plain; charset=utf-8\n")
    pasted = admin.submit("/check", text="\r\n " + raw.decode().replace("\n", "\r\n"))
    assert "Café at noon?" in pasted and "Clues" in pasted
    for file in (upload(raw), upload(gzip.compress(raw), "a.gz"), upload(MBOX_LINE + raw, "Inbox")):
        assert admin.submit("/check", file=file) == pasted
    assert [path.name for path in state.iterdir()] == ["console.json"]


def test_the_findings_and_the_envelope_are_shown(admin):
    page = admin.submit("/check", text=letter(GTUBE).decode(), ip="192.0.2.7")
    assert "GTUBE" in page and "192.0.2.7" in page


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"text": " \n"}, "Paste a message"),
        ({"file": upload(b"")}, "empty"),
        ({"file": upload(b"\0\1\2" * 50, "photo.raw")}, "“photo.raw”: "),
        ({"file": upload((MBOX_LINE + letter() + b"\n") * 2, "Inbox")}, "“Inbox” holds several"),
        ({"file": upload(letter()), "text": "a"}, "both"),
        ({"text": "Subject: kept", "ip": "mail.example"}, "not an IP address"),
        *(
            ({"text": "Subject: kept", "user": user}, "must be one address")
            for user in ("Ben Smith", "ben@", "a@example.org, b@example.org")
        ),
    ],
)
def test_bad_input_is_named_and_the_paste_is_kept(admin, fields, complaint):
    response = admin.post("/check", **fields)
    assert response.status_code == 400 and complaint in text_of(response)
    assert fields.get("text", "") in response.text


@pytest.mark.parametrize(("size", "status"), [(1000, 303), (1001, 413), (200_000, 413)])
def test_the_upload_limit(with_password, size, status):
    admin = Visitor(load_config(), max_upload_bytes=1000).let_in()
    response = admin.post("/check", file=upload(letter().ljust(size, b"x")))
    assert response.status_code == status
    assert status == 303 or "up to 1,000 bytes" in response.text


def test_a_checked_message_can_be_learned_by_its_own_login_alone(admin):
    def is_learned(user):
        return "LEARNED" in Filter().check(letter(), user=user).tests

    page = admin.post("/check", text=letter().decode(), user="ben@example.org").location
    admin.submit(page, label="spam")
    assert is_learned("ben@example.org") and not is_learned("cy@example.org")
    admin.submit(page, label="undo")
    assert not is_learned("ben@example.org")
    assert admin.let_in().get(page).status_code == 404


@pytest.mark.parametrize("charset", ["iso-8859-1", "us-ascii", "koi8-r", "shift_jis", "made-up"])
def test_pasted_text_keeps_its_accents_whatever_charset_it_declares(admin, charset):
    kind = f"Content-Type: text/plain; charset={charset}\n"
    parts = f"--b\n{kind}\nCafé à midi\n--b\n{kind}\nПривет\n--b--"
    mixed = letter(parts, "Grüße", extra="Content-Type: multipart/mixed; boundary=b\n")
    page = admin.submit("/check", text=mixed.decode())
    assert [word for word in ("Grüße", "Café à midi", "Привет") if word not in page] == []


def test_a_learned_paste_is_the_message_that_was_sent(admin):
    text = letter("Café?", extra="Content-Type: text/plain; charset=iso-8859-1\n").decode()
    admin.submit(admin.post("/check", text=text).location, label="spam")
    assert "LEARNED" in Filter().check(text.encode("latin-1")).tests


@pytest.mark.parametrize("text", ["Shall we meet?", "Note: this is no header\n\nShall we meet?"])
def test_text_without_a_header_is_not_learned_even_if_asked(admin, state, text):
    page = admin.post("/check", text=text).location
    assert "header is missing" in admin.read(page) and not admin.select(page, ".badge.ham")
    assert admin.post(page, label="ham").status_code == 400
    assert not (state / "ledger.sqlite").exists()
