import base64
import io
import json
import random
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.cli import main
from mailfilter.featurize import read_message
from mailfilter.featurize.documents.attachments import MAX_MEMBERS
from tests.featurize.building import multipart, part

LOGIN = b'<form action="https://example.net/"><INPUT name=p TYPE = "Password"></form>'


def attached(content, parameters="filename=a.zip", kind="application/octet-stream"):
    more = f"Content-Disposition: attachment; {parameters}\n"
    return part(base64.encodebytes(content), kind, "base64", more)


def only(*arguments):
    (attachment,) = read_message(multipart(part("Hello"), attached(*arguments))).attachments
    return attachment


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("parameters", "name"),
    [
        ('filename="a b.pdf"', "a b.pdf"),
        (r'filename="the \"real\" one.exe"', 'the "real" one.exe'),
        ("filename*=utf-8''caf%C3%A9.pdf", "café.pdf"),
        ("filename*=iso-8859-1'fr'caf%E9.pdf", "café.pdf"),
        ("filename*0*=utf-8''caf%C3; filename*1*=%A9; filename*2=\"%20.pdf\"", "café%20.pdf"),
        ("filename*1=.exe; filename*0=\"it's Jo's\"", "it's Jo's.exe"),
        ("filename=a.txt; filename*=utf-8''a.exe", "a.exe"),
        ('filename="=?utf-8?B?Y2Fmw6kucGRm?="', "café.pdf"),
        ('filename="café.pdf"', "café.pdf"),
        (f'filename="a.pdf{" " * 500}.exe"', "a.pdf .exe"),
        (f'filename="{"a" * 50_000}.exe"', "a" * 196 + ".exe"),
    ],
    ids=lambda value: value[:30],
)
def test_names(parameters, name):
    assert only(b"x", parameters).name == name


def test_a_direction_override_gives_two_names():
    attachment = only(b"MZ\x90\0", "filename*=utf-8''invoice%E2%80%AEfdp.exe", "application/pdf")
    assert (attachment.name, attachment.shown) == ("invoicefdp.exe", "invoiceexe.pdf")
    assert (attachment.media_type, attachment.traits) == ("application/pdf", ("program",))


@pytest.mark.parametrize("size", [0, 1, 2, 1_500_000, 1_500_001, 1_500_002])
def test_names_inside_a_zip_of_any_size(size):
    content = zipped({"big": random.Random(0).randbytes(size), "d/": "", "d/é.exe": "x"}, 0)
    assert only(content).members == ("big", "d/é.exe")


def test_a_zip_is_known_by_its_content_but_a_document_is_no_folder():
    content = zipped({"a.js": ""})
    assert only(content, "filename=a.pdf").members == ("a.js",)
    assert only(content, "filename=a.docx").members == ()


def test_the_last_zip_of_a_nest_is_only_a_name():
    nest = zipped({"b.zip": zipped({"c.zip": zipped({"d.exe": ""}), "e.html": LOGIN})})
    attachment = only(nest)
    assert attachment.members == ("b.zip", "c.zip", "e.html")
    assert attachment.traits == ("password field", "form")


def test_an_encrypted_zip_still_gives_its_names():
    content = bytearray(zipped({"a.html": LOGIN}))
    content[content.index(b"PK\x01\x02") + 8] |= 1
    attachment = only(bytes(content))
    assert (attachment.members, attachment.traits) == (("a.html",), ("encrypted",))


def test_many_harmless_files_crowd_out_no_other_kind():
    members = only(zipped({f"{n}.txt": "" for n in range(500)} | {"a.exe": ""})).members
    assert (len(members), members[-1]) == (MAX_MEMBERS, "a.exe")
    files = [attached(b"x", f"filename={n}.txt") for n in range(300)]
    raw = multipart(*files, attached(b"x", "filename=a.exe"))
    assert read_message(raw).attachments[-1].name == "a.exe"


@pytest.mark.parametrize(
    ("content", "name", "traits"),
    [
        (LOGIN, "a.htm", ("password field", "form")),
        (LOGIN.decode().encode("utf-16"), "a.HTML.", ("password field", "form")),
        (
            b"<svg><script>location.href = atob('x')</script>",
            "a.svg",
            ("script", "redirect", "smuggling"),
        ),
        (b"<p>Your password is unchanged", "a.html", ()),
        (LOGIN, "a.txt", ()),
    ],
)
def test_pages(content, name, traits):
    assert only(content, f"filename={name}").traits == traits


def test_files_of_a_forwarded_message_are_listed_and_text_is_not():
    inner = multipart(part("Hello"), attached(b"x", "filename=a.exe"))
    message = read_message(multipart(part("See below"), part(inner, "message/rfc822")))
    assert [attachment.name for attachment in message.attachments] == ["a.exe"]


@given(
    st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=8), st.integers(0, 30)
)
def test_a_damaged_zip_is_no_error(changes, cut):
    content = bytearray(zipped({"a.html": LOGIN, "b.zip": zipped({"c": ""})}))
    for at, byte in changes:
        content[at % len(content)] = byte
    assert only(bytes(content[: len(content) - cut])).name == "a.zip"


def test_features_command_lists_links_and_attachments(tmp_path, capsys):
    html = part('<a href="https://Example.com/a">Pay <b>now</b></a>', "text/html")
    (path := tmp_path / "a.eml").write_bytes(multipart(html, attached(zipped({"a.js": ""}))))
    assert main(["features", "--json", str(path)]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["links"] == [
        {"url": "https://Example.com/a", "host": "example.com", "text": "Pay now", "kind": "anchor"}
    ]
    assert [(file["name"], file["members"]) for file in result["attachments"]] == [
        ("a.zip", ["a.js"])
    ]
    assert main(["features", str(path)]) == 0
    assert "anchor to example.com: Pay now" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["a/b; filename=a.pdf", "a/b; name=a.pdf", 'a/b; open="'])
def test_the_content_type_cannot_mask_the_name(kind):
    assert only(b"", 'filename="a.exe"', kind).name == "a.exe"


def test_the_disposition_names_no_charset():
    raw = part("send money", more="Content-Disposition: inline; charset=utf-16\n")
    assert read_message(raw).body == "send money"
