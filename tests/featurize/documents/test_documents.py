"""Text and links in attached files and QR codes."""

import base64
import csv
import json
from urllib.parse import quote

import pytest
from PIL import Image, ImageOps

from mailfilter.cli import main
from mailfilter.featurize import read_message
from mailfilter.ledger.extract import Extract, pack, unpack
from tests.featurize.building import page, part
from tests.featurize.documents import files
from tests.featurize.documents.files import attached, carrying, code, docx, pdf, saved, zipped
from tests.support import shared

URL, HOST, WORDS = "https://lure.example.net/a?b=1&c=2", "lure.example.net", "Your parcel is held"
INNER = f"From: eve@example.net\nSubject: Parcel\n\n{WORDS}: {URL}\n"
ESCAPED = URL.replace("&", "&amp;")
OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504)

DOCUMENTS = {
    "a.pdf": pdf(WORDS, URL),
    "written.pdf": pdf(f"{WORDS}\n{URL}"),
    "late start.pdf": b"\n" * 900 + pdf(WORDS, URL),
    "button.pdf": pdf(WORDS, trailer=f"/A<</S/URI/URI({URL})>>"),
    "pdf.jpg": pdf(WORDS, URL),
    "poses as a picture.pdf": b"GIF89a\n" + pdf(WORDS, URL),
    "poses as a picture.html": f'GIF89a<p>{WORDS}</p><a href="{ESCAPED}">Open</a>',
    "pdf.html": pdf(WORDS, URL),
    "a.docx": docx(WORDS, URL),
    "docx.bin": docx(WORDS, URL),
    "field.docx": zipped(
        {
            "word/document.xml": f'<w:p><w:instrText> HYPERLINK "{ESCAPED}" </w:instrText>'
            f"<w:t>{WORDS}</w:t></w:p>"
        }
    ),
    "a.xlsx": zipped(
        {
            "xl/sharedStrings.xml": f"<sst><si><t>{WORDS}</t></si></sst>",
            "xl/worksheets/sheet1.xml": f'<c><f>HYPERLINK("{ESCAPED}")</f><v>0</v></c>',
        }
    ),
    "a.pptx": zipped(
        {
            "ppt/slides/slide1.xml": f"<a:p><a:r><a:t>{WORDS}</a:t></a:r></a:p>",
            "ppt/slides/_rels/slide1.xml.rels": files.relationships(URL),
        }
    ),
    "a.odt": zipped(
        {"content.xml": f'<text:p><text:a xlink:href="{ESCAPED}">{WORDS}</text:a></text:p>'}
    ),
    "a.doc": OLE + f'{WORDS}\r\x13 HYPERLINK "{URL}" \x14'.encode("cp1252"),
    "a.xls": OLE + f"{WORDS}\0{URL}\0".encode("utf-16-le"),
    "a.rtf": rf"{{\rtf1 {WORDS}\par "
    rf'{{\field{{\*\fldinst{{HYPERLINK "{URL}"}}}}{{\fldrslt{{Go}}}}}}}}',
    "a.html": f'<p>{WORDS}</p><p hidden>george</p><a href="{ESCAPED}">Open</a>',
    "html.dat": f'<!DOCTYPE html><p>{WORDS}</p><a href="{ESCAPED}">Open</a>',
    "script.htm": f'{WORDS}<script>window.location.href = "{URL}"</script>',
    "refresh.htm": f'<meta http-equiv="refresh" content="0; URL={URL}">{WORDS}',
    "a.svg": f'<svg><a xlink:href="{ESCAPED}">'
    "<text>Your parcel</text><text>is held</text></a></svg>",
    "a.eml": INNER,
    "mail.bin": INNER,
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_text_and_links_are_read_and_name_their_file(name):
    message = read_message(carrying(attached(name, DOCUMENTS[name])))
    assert WORDS in " ".join(message.text.split()) and "george" not in message.text
    assert [(link.url, link.host, link.source) for link in message.links] == [(URL, HOST, name)]
    assert message.own_text == "See attached."
    assert [(one.name, one.note) for one in message.documents] == [(name, "")]


@pytest.mark.parametrize("kind", ["message/rfc822", "text/plain", "application/pdf", "image/png"])
def test_attached_mail_and_its_own_files_are_read_whatever_its_type(kind):
    inner = carrying(attached("a.pdf", pdf(WORDS, URL)), text="An inner note")
    message = read_message(carrying(attached("forwarded", inner, kind)))
    assert message.text == f"Papers\nSee attached.\nPapers\nAn inner note\n{WORDS}"
    assert [link.source for link in message.links] == ["a.pdf"]


@pytest.mark.parametrize("text", ["Счёт на оплату", "お支払いのお願い", "Zahlung fällig"])
def test_other_scripts(text):
    message = read_message(carrying(attached("a.pdf", pdf(text)), attached("a.docx", docx(text))))
    assert [document.text for document in message.documents] == [text, text]


def on_a_poster():
    poster = Image.new("RGB", (3000, 2000), "tan")
    poster.paste(code(URL, 8).rotate(20, expand=True, fillcolor="white"), (1900, 900))
    return saved(poster, "JPEG", quality=60)


def transparent(size=None):
    picture = Image.new("RGBA", size or code(URL).size)
    picture.paste("black", (0, 0), ImageOps.invert(code(URL)))
    return saved(picture)


CODES = {
    **{form: lambda form=form: saved(code(URL), form) for form in ("PNG", "GIF", "BMP", "TIFF")},
    "WebP": lambda: saved(code(URL), "WEBP"),
    "a pixel a dot": lambda: saved(code(URL, 1)),
    "light on dark": lambda: saved(ImageOps.invert(code(URL))),
    "turned, in a photo": on_a_poster,
    "transparent": transparent,
    "transparent, and large": lambda: transparent((2100, 2100)),
    "picture in a PDF": lambda: pdf(qr=URL),
    "drawn in a PDF": lambda: pdf(qr=URL, as_lines=True),
    "in a Word file": lambda: docx(qr=URL),
}


@pytest.mark.parametrize("case", CODES)
def test_qr_codes(case):
    (link,) = read_message(carrying(attached("scan", CODES[case](), disposition="inline"))).links
    assert (link.url, link.kind, link.source) == (URL, "qr", "scan")


def test_a_code_that_is_pasted_into_html():
    html = f'<img src="data:image/png;base64,{base64.b64encode(files.qr(URL)).decode()}">'
    for raw in (page(html), carrying(attached("a.html", html))):
        message = read_message(raw)
        assert [link.host for link in message.links if link.kind == "qr"] == [HOST]
        assert all(file.name for file in message.attachments)


@pytest.mark.parametrize(
    "payload", ["BCD\n002\n1\nSCT\n\nHolz AG\nDE02120300000000202051", "T-81.a"]
)
def test_a_payment_code_or_a_ticket_is_no_link(payload):
    message = read_message(carrying(attached("a.png", files.qr(payload))))
    assert not message.links and message.documents[0].text == payload


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (files.locked_pdf(), "encrypted"),
        (OLE + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
        (b"%PDF-1.7 and no more", "broken"),
        (docx(WORDS)[:150], "broken"),
        (files.qr(URL)[:90], "broken"),
        (pdf(WORDS, pages=21), "only the first 20 pages were read"),
        (saved(Image.new("1", (8000, 7000))), "not read: too many pixels"),
        (b"%PDF-" + bytes(16 << 20), "not read: too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_noted_and_costs_nothing_else(content, note):
    message = read_message(carrying(attached("x", content), attached("a.pdf", pdf(WORDS))))
    assert [document.note for document in message.documents] == [note, ""]
    assert WORDS in message.text and not message.unread


def test_a_long_attached_page_is_no_fault_of_the_message():
    message = read_message(carrying(attached("report.html", "<p>A row of figures" * 200_000)))
    assert not message.unread and message.documents[0].note == "only partly read"


@pytest.mark.parametrize(
    "content",
    [
        "".join(f'<p><a href="https://x.example/{row}">Row</a>' for row in range(9_000)),
        "<svg>" + '<path d="M0 0L1 1 2 2 3 3 4 4 5 5"/>' * 20_000,
    ],
    ids=["reports", "drawings"],
)
def test_several_long_pages_add_no_finding_and_leave_room_for_the_bodys_links(content):
    pages = [attached(f"{number}.html", content) for number in range(5)]
    message = read_message(carrying(*pages, text=URL))
    assert not message.unread and message.links[0].host == HOST


@pytest.mark.parametrize(
    "query",
    [
        f"url={quote(URL, safe='')}&t=1",
        f"a=1&next={URL}",
        URL,
        f"r={quote(quote(URL, safe=''))}",
        f"to=//{HOST}/a",
        f"u={base64.urlsafe_b64encode(URL.encode()).decode()}",
        f"u={quote('https://news.example.com/on?to=' + quote(URL, safe=''), safe='')}",
    ],
)
def test_a_link_that_carries_an_address_counts_as_both(query):
    outer, inner = read_message(part(f"https://news.example.com/out?{query}")).links
    assert (outer.host, outer.carries) == ("news.example.com", HOST)
    assert (inner.host, inner.kind) == (HOST, "carried")


def test_other_values_in_a_query_are_no_links():
    url = "https://a.example.com/?utm_source=shop.com&to=ada@example.org&on=https://a.example.com/"
    assert len(read_message(part(url)).links) == 1


def test_each_document_is_a_reading_of_its_own_which_the_extract_keeps():
    own = "Long and harmless. " * 2000
    raw = carrying(attached("a.docx", docx("Minutes")), attached("b", pdf(WORDS, URL)), text=own)
    for message in (read_message(raw), unpack(pack(Extract(read_message(raw)))).message):
        alone, first, second = message.readings()
        assert own.startswith(alone.body) and not alone.links
        assert first.body.endswith("Minutes") and not first.links
        assert WORDS in second.body[:1100] and second.links[0].host == HOST


def test_features_says_where_each_came_from(tmp_path, capsys):
    (path := tmp_path / "a.eml").write_bytes(carrying(attached("a.pdf", pdf(WORDS, qr=URL))))
    main(["features", "--json", str(path)])
    read = json.loads(capsys.readouterr().out)
    assert read["documents"] == [{"name": "a.pdf", "format": "pdf", "text": WORDS, "note": ""}]
    assert read["links"][0]["source"] == "a.pdf" and WORDS in read["text"]
    main(["features", str(path)])
    shown = capsys.readouterr().out
    assert f"In a.pdf (pdf):\n  {WORDS}" in shown and f"qr in a.pdf to {HOST}" in shown


def test_the_reported_cases():
    folder = shared("reported")
    with (folder / "expected.tsv").open() as table:
        rows = [r for r in csv.DictReader(table, delimiter="\t") if r["check"] in ("text", "link")]
    assert rows
    for row in rows:
        message = read_message((folder / row["input"]).read_bytes())
        found = message.text if row["check"] == "text" else [link.host for link in message.links]
        assert row["value"] in found, row
