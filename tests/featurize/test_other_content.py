"""Look-alike letters, invitations, S/MIME, and charsets of every name."""

import base64
import encodings
import encodings.aliases
import pkgutil
import shutil
import subprocess

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mailfilter.featurize import read_message
from mailfilter.featurize.mime.decoding import decode_field
from tests.featurize.building import multipart, part, text_of


@pytest.mark.parametrize(
    "word", ["𝐦𝐨𝐧𝐞𝐲", "𝓶𝓸𝓷𝓮𝔂", "𝑚ℴ𝑛ℯ𝑦", "ｍｏｎｅｙ", "ⓜⓞⓝⓔⓨ", "ᴍᴏɴᴇʏ", "🅼🅾🅽🅴🆈", "m̶o̶n̶e̶y̶", "ᵐᵒⁿᵉʸ"]
)
def test_styled_letters_read_as_plain_ones(word):
    message = read_message(f"Subject: {word}\n\n{word}".encode())
    assert (message.text.lower(), message.mixed_words) == ("money\nmoney", [])


@pytest.mark.parametrize(
    ("written", "plain", "noted"),
    [
        ("Send mоnеy to Ρаypal", "Send money to Paypal", ["mоnеy", "Ρаypal"]),
        ("Send m𝛐ney", "Send money", ["mοney"]),
        ("Быстрые дeньги, cоp", "Быстрые деньги, сор", ["дeньги", "cоp"]),
        ("Γρήγορα χρήματα για όλoυς", "Γρήγορα χρήματα για όλους", ["όλoυς"]),
    ],
)
def test_a_word_that_mixes_scripts_is_read_in_one_and_noted(written, plain, noted):
    message = read_message(part(written))
    assert (message.body, message.mixed_words) == (plain, noted)


@pytest.mark.parametrize(
    "text",
    [
        "Оса и сор, а у нас Windows",
        "Καλημέρα, το ΚΑΤΑ",
        "5 μm or 10 kΩ",
        "TNFα and NF-κB",
        "IT-отдел пользуется iPhoneом",
        "½ m² ™ 1º ｶﾈ，",
    ],
)
def test_real_writing_is_left_alone(text):
    message = read_message(part(text))
    assert (message.body, message.mixed_words) == (text, [])


INVITATION = (
    b"BEGIN:VCALENDAR\r\nPRODID:x\r\nBEGIN:VEVENT\r\nUID:x\r\n"
    b"SUMMARY;LANGUAGE=en:Caf\xc3\r\n \xa9\r\n"
    b"BEGIN:VALARM\r\nDESCRIPTION:x\r\nEND:VALARM\r\n"
    b'description;ALTREP="cid:x":Send mo\r\n\tney\\, now\\nplease\r\nURL:https://example.net/\r\n'
    b"X-ALT-DESC;FMTTYPE=text/html:<p>Today<i hidden>x</i>\r\nEND:VEVENT\r\n"
)


def test_an_invitation_gives_what_a_calendar_shows():
    message = read_message(part(INVITATION, "text/calendar"))
    assert message.body == "Café\nSend money, now\nplease\nToday"
    assert [link.host for link in message.links] == ["example.net"]


def test_a_description_may_be_html():
    event = "DESCRIPTION:Send <b>mo</b>ney\\n<a href=//example.net>here</a>\nLOCATION:<a@b> 1<2"
    message = read_message(part(event, "text/calendar"))
    assert (message.body, message.links[0].host) == ("Send money\nhere\n<a@b> 1<2", "example.net")


def test_an_invitation_adds_only_what_the_text_lacks():
    both = multipart(
        part("Send money, now please"), part(INVITATION, "text/calendar"), kind="alternative"
    )
    file = part(INVITATION, "application/octet-stream; name=a.ics")
    assert text_of(multipart(both, file)) == "Send money, now please Café Today"


@pytest.fixture(scope="module")
def openssl(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    folder = tmp_path_factory.mktemp("smime")

    def run(arguments, content=b""):
        command = ["openssl", *arguments.split()]
        return subprocess.run(
            command, input=content, cwd=folder, capture_output=True, check=True
        ).stdout

    run("req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=x")
    return run


@pytest.mark.parametrize(
    "options", ["-nodetach", "-nodetach -stream", "-nodetach -noattr -nocerts", ""]
)
def test_signed_mail_is_read(openssl, options):
    file = part("x" * 10_000, "application/pdf; name=a.pdf")
    inner = multipart(file, part("<p>send money<i hidden>x", "text/html"))
    message = read_message(openssl(f"cms -sign -signer cert -inkey key {options}", inner))
    assert message.body == "send money"
    assert "a.pdf" in [attachment.name for attachment in message.attachments]


def test_signed_text_that_is_out_of_reach_is_reported(openssl):
    file, text = part("a line\n" * 500_000, "application/pdf"), part("send money")
    for parts, expected in (((file, text), ("", "text")), ((text, file), ("send money", ""))):
        signed = openssl("cms -sign -signer cert -inkey key -nodetach", multipart(*parts))
        message = read_message(signed)
        assert (message.body, message.unread) == expected


def test_a_cut_signature_gives_its_start_and_encrypted_mail_nothing(openssl):
    inner = part("send money " + "and more " * 500)
    signed = openssl("cms -sign -signer cert -inkey key -nodetach", inner)
    assert text_of(signed[:1000]).startswith("send money")
    assert text_of(openssl("cms -encrypt cert", inner)) == ""


CODECS = sorted(
    {*encodings.aliases.aliases, *(m.name for m in pkgutil.iter_modules(encodings.__path__))}
)
AWKWARD = [
    b"+2AA-",
    b"\x1b.J\x1bNa",
    b"\\ud800",
    b"\0\xd8",
    b"\xd8\0",
    b"\0\0\xd8\0",
    b"\x1b$",
    b"~{",
    b"\xff\xfe",
]


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(AWKWARD) | st.binary(max_size=4), max_size=5).map(b"".join))
@example(AWKWARD[0])
@example(AWKWARD[1])
@example(b"".join(AWKWARD[2:]))
def test_text_is_valid_unicode_whatever_the_codec(content):
    encoded, escaped = base64.b64encode(content).decode(), "".join(f"%{b:02x}" for b in content)
    for codec in CODECS:
        word = f"=?{codec}?B?{encoded}?="
        raw = f"From: {word} <a@b>\nSubject: {word}\n".encode() + multipart(
            part(encoded, f"text/plain; charset={codec}", "base64"),
            part(f"<meta charset={codec}>".encode() + content, "text/html"),
            part("", f'image/gif; name="{word}"'),
            part("", f"image/gif; name*={codec}''{escaped}"),
        )
        message = read_message(raw)
        # Encoding refuses a lone surrogate.
        msgspec.msgpack.encode((message, decode_field(message.field("from"))))


def test_a_field_that_is_text_already_is_decoded_too():
    assert decode_field("€ \ud800 =?utf-8?Q?=C3=A9?=") == "€ ? é"


def test_unknown_charset_names_are_not_remembered():
    read_message(part("a", "text/plain; charset=unknown"))
    before = len(encodings._cache)
    for number in range(300):
        assert text_of(part("a", f"text/plain; charset=unknown{number}")) == "a"
    assert len(encodings._cache) == before
