import base64
import csv
import json
import quopri
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter.featurize import message as limits
from mailfilter.featurize import read_message
from mailfilter.featurize.identity import message_identity
from mailfilter.featurize.tokens.hashing import hashed_features
from mailfilter.ledger.extract import Extract, pack, unpack
from tests.featurize.building import multipart, part, text_of
from tests.support import run, shared


def test_shared_messages_give_their_expected_values():
    folder = shared("messages")
    rows = list(csv.DictReader((folder / "expected.tsv").read_text().splitlines(), delimiter="\t"))
    assert len(rows) == len(list(folder.glob("*.eml")))
    for row in rows:
        text = text_of((folder / row["file"]).read_bytes())
        words = re.findall(r"[^\W_]+", text.lower())
        assert (words.count("money"), words.count("george")) == (int(row["money_count"]), 0), row
        assert row["phrase"] in text, row


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("iso-8859-1", "cp1252", "“déjà” €5"),
        ("us-ascii", "cp1252", "café"),
        ("GB2312", "gb18030", "請把錢 𠀀"),
        ("x-gbk", "gbk", "請把錢"),
        ("ks_c_5601-1987", "cp949", "똠방각하"),
        ("Shift_JIS", "cp932", "①お金"),
        ("x-sjis", "cp932", "お金"),
        ("cp932", "cp932", "お金"),
        ("iso-2022-jp", "iso2022_jp_ext", "お金 ｶﾈ"),
        ("iso-2022-kr", "iso2022_kr", "돈"),
        ("hz-gb-2312", "hz", "钱"),
        ("big5", "big5", "請把錢"),
        ("windows-874", "cp874", "เงิน"),
        ("iso-8859-8-i", "iso8859_8", "כסף"),
        ("koi8-r", "koi8_r", "деньги"),
        ("koi8-r flowed", "koi8_r", "деньги"),
        ("ibm850", "cp850", "Grüße"),
        ("utf-7", "utf_7", "Grüße"),
        ("unicode-1-1-utf-7", "utf_7", "Grüße"),
        ("utf-16", "utf_16", "Grüße"),
        ("utf8", "utf_8_sig", "Grüße"),
        ("'UTF-8'", "utf_8", "Grüße"),
        ('" utf-8 "', "utf_8", "Grüße"),
        ("utf-8 (a comment)", "utf_8", "Grüße"),
        ("unknown-8bit", "utf_8", "Grüße"),
        ("base64", "utf_8", "Grüße"),
        ("punycode", "utf_8", "Grüße"),
        ('""', "utf_8", "Grüße"),
    ],
)
def test_charset_labels(label, codec, text):
    content = base64.encodebytes(text.encode(codec))
    assert text_of(part(content, f"text/plain; charset={label}", "base64")) == text


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        ("=?utf-8?q?caf=C3?= =?UTF-8?Q?=A9_au_lait?=", "café au lait"),
        ("=?utf-8?B?Y2Fmww==?=\r\n\t=?utf-8?Q?=A9?=", "café"),
        ("=?iso-8859-1?Q?caf=E9?= =?utf-8?Q?_th=C3=A9?=", "café thé"),
        ("Re: =?utf-8?B?Y2Fmw6k?= now", "Re: café now"),
        ("mo=?us-ascii?Q?ne?=y", "money"),
        ("=?utf-8?Q?Caf=C3=A9?_Th=C3=A9??= =?utf-8?Q?_Oui?=", "Café? Thé? Oui"),
        ("=?utf-8*fr?Q?caf=c3=a9 noir?=", "café noir"),
        ("=?nonsense?Q?plain?=", "plain"),
        ("=?utf-8?X?left?= alone =?", "=?utf-8?X?left?= alone =?"),
        ("thé =?utf-8?Q?caf=C3=A9?=", "thé café"),
        ("=?utf-8?Q?one=0D=0Atwo?=", "one two"),
        ("folded\n over\n\tlines", "folded over lines"),
    ],
)
def test_subjects(subject, expected):
    assert read_message(f"Subject: {subject}\n\n".encode()).subject == expected


@pytest.mark.parametrize(
    ("encoding", "content"),
    [
        ("base64", "c2VuZCBtb25leQ"),
        ("BASE64 ", "c2VuZCBtb25leQ====\n"),
        ('"base64" (quoted)', "c2Vu ZC*Bt\r\n\r\nb25l!eQ=="),
        ("base64", "c2VuZA==\nIG1vbmV5\n"),
        ("base64", "c2VuZCBtb25leSAg\n_______\nA list\n"),
        ("base64", "c2VuZCBtb25leSAg\n\nSent through a list\n"),
        ("base64", "c2VuZCBtb25leSAgQ"),
        ("quoted-printable", "send mo= \t\r\nn=65y="),
        ("Quoted-Printable;", "send=20=6doney"),
        ("nonsense", "send money"),
    ],
)
def test_sloppy_transfer_encodings(encoding, content):
    assert text_of(part(content, encoding=encoding)) == "send money"


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("m<b>o</b><span>n</span><!-- x -->e<unknown>y</unknown>", "money"),
        ("a<p>b</p>c<br>d<hr>e<ul><li>f<li>g</ul><h1>h</h1>i", "a b c d e f g h i"),
        ("<table><tr><td>a<td>b<tr><th>c</table>d", "a b c d"),
        ("<title>x</title><style>x</style><script>x</script><template>x</template>a", "a"),
        ('<img alt="x"><a title="x>x" href="x">a</a>', "a"),
        ("a</body></html> b", "a b"),
        ("&eacute;&#233;&#xE9;&amp;&nbsp;&bogus;", "ééé& &bogus;"),
        ("mo&shy;n&#8203;e&zwnj;y", "money"),
        ('mo<div style="DISPLAY: none">x<p>x</p></div>n<i hidden>x</i>ey', "money"),
        ('<div style="font-size:0">x<span style="font-size:14px">a</span></div>', "a"),
        ('<p style="opacity:0.5;font-size:0.9em">a</p><p style="opacity:0">x</p>', "a"),
        ('<p style="display:none;display:block">a<i style="opacity:1;opacity:0">x', "a"),
        ('a<p style="display:none !important;display:block">x', "a"),
        ('<p style="visibility:hidden">x<b>x</b><i style="visibility:visible">a</i>', "a"),
        ('<p style="visibility:hidden"><i style="font-size:9px">x</i></p>a', "a"),
        ('<p style="font-size:0">x<font size=3>a</font><font color=red>x</font>', "a"),
        ('a<p style="display:none;display:bogus;display:">x', "a"),
        ('a<p style="/* ; */display:/**/none">x</p><p style="opacity:.0">x', "a"),
        ('a<p style="visibility:hidden"><i style="visibility:inherit">x', "a"),
        ('a<p style="font-size:0"><i style="font-size:1.5em">x', "a"),
        ('<p style="display-size:none;font-size:012px">a', "a"),
        ('<p hidden style="display:block">a</p><p hidden style="color:red">x', "a"),
        ('a<span style="display:block">b</span>c', "a b c"),
        ("a<!--[if mso]>x<![endif]-->b<!-- never closed x", "ab"),
        (f'<img src="data:image/png;base64,{"A" * 300_000}">mo<b>ne</b>y', "money"),
        ("<b>x</b>" * 600 + "<p>mo<font>ne</font>y", "x" * 600 + " money"),
    ],
    ids=lambda value: value[:30],
)
def test_html_as_it_renders(html, expected):
    assert text_of(part(html, "text/html")) == expected


@pytest.mark.parametrize("encoding", ["8bit", "quoted-printable"])
@pytest.mark.parametrize("indent", [0, 47, 49, 50, 51])
def test_a_large_pasted_image_does_not_hide_the_text(encoding, indent):
    html = (
        f'{" " * indent}<img src="data:image/png;base64,{"QUJD" * 300_000}QQ==">send money'.encode()
    )
    content = html if encoding == "8bit" else quopri.encodestring(html)
    assert text_of(part(content, "text/html", encoding)) == "send money"


def test_html_keeps_hidden_text_and_links_apart():
    html = '<p style="display:none">secret</p><a href="https://example.com/a">shown</a>'
    message = read_message(part(html, "text/html"))
    assert (message.body, message.hidden) == ("shown", "secret")
    assert [link.url for link in message.links] == ["https://example.com/a"]


def test_html_charset_comes_from_meta_only_where_mime_names_none():
    html = '<meta charset="koi8-r">деньги'
    assert text_of(part(html.encode("koi8_r"), "text/html")) == "деньги"
    assert text_of(part(html, "text/html; charset=utf-8")) == "деньги"


ATTACHED = "Content-Disposition: attachment; filename=a\n"
STRUCTURES = {
    "best alternative": (multipart(part("x"), part("a", "text/html"), kind="alternative"), "a"),
    "empty html": (multipart(part("a"), part("<p>&nbsp;", "text/html"), kind="alternative"), "a"),
    "empty plain": (multipart(part("a", "text/html"), part("\n"), kind="alternative"), "a"),
    "calendar": (multipart(part("a"), part("x", "text/calendar"), kind="alternative"), "a"),
    "attachments": (multipart(part("x", more=ATTACHED), part("x", "image/png"), part("a")), "a"),
    "similar boundaries": (multipart(multipart(part("a"), boundary="cut2"), part("b")), "a b"),
    "inner never closed": (
        multipart(multipart(part("a"), boundary="in").replace(b"--in--", b""), part("b")),
        "a b",
    ),
    "preamble, epilogue": (multipart(part("a")).replace(b"\n\n", b"\n\nx\n", 1) + b"x", "a"),
    "padded delimiter": (multipart(part("a"), part("b")).replace(b"--cut\n", b"--cut \r\n"), "a b"),
    "part without header": (multipart(b"\na", b"b c"), "a b c"),
    "no boundary named": (part("a", "multipart/mixed"), "a"),
    "boundary never used": (part("a", "multipart/mixed; boundary=cut"), "a"),
    "bare boundary": (part("--=_a=\n\na\n--=_a=--", "Multipart/Mixed;\n BOUNDARY = =_a="), "a"),
    "bare with spaces": (part("--c t\n\na\n--c t--", "multipart/mixed; boundary=c t x = y"), "a"),
    "boundary in sections": (
        part("--cut\n\na\n--cut--", 'multipart/mixed; boundary*0="c"; boundary*1="ut"'),
        "a",
    ),
    "digest": (multipart(b"\nX-Mailer: x\nSubject: a\n\nb", kind="digest"), "a b"),
    "encoded forward": (
        multipart(part(base64.b64encode(b"To: x\n\na"), "message/rfc822", "base64")),
        "a",
    ),
    "invalid type": (part("a", "text"), "a"),
    "flowed": (part("mo \nney", "text/plain; format=flowed; delsp=yes"), "money"),
    "no header": (b"Dear friend,\nNote: a\n\nb", "Dear friend, Note: a b"),
    "empty header": (b"\r\nSubject: a", "Subject: a"),
    "unterminated header": (b"To: x\nSubject: a", "a"),
    "badly folded line": (b"Received: x\nx x\nSubject: a\n\nb", "a b"),
    "space before colon": (b"Subject : a\n\nb", "a b"),
    "mark and envelope": (b"\xef\xbb\xbfFrom x Tue Mar  3 10:00:00 2026\r\nSubject: a\n\nb", "a b"),
    "invisible": (part("m\u2060o\ufeffn\xade\u034f\0y cafe\u0301"), "money café"),
    "nothing": (b"", ""),
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_structures(name):
    raw, expected = STRUCTURES[name]
    assert text_of(raw) == expected
    assert text_of(raw.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")) == expected


@pytest.mark.parametrize(
    "padding",
    [
        [part((b"QUJD" * 19 + b"\n") * 100_000, "application/pdf", "base64")],
        [part("filler\n" * 1_000_000, more=ATTACHED)],
        [part("filler\n" * 1_000_000)],
        [part("\n" * 2_000_000)] * 5,
        [part("filler\n" * 200_000)] * 3,
        [part("<p>" * 20_000, "text/html")],
        [part("x", "image/gif")] * 3_000,
    ],
    ids=["file", "text file", "inline text", "blank parts", "long parts", "tags", "many parts"],
)
def test_padding_in_front_does_not_hide_the_text(padding):
    text = read_message(multipart(*padding, part("<p>send money", "text/html"))).text
    assert text.endswith("send money")
    assert len(text) <= limits.MAX_BODY_CHARACTERS


def test_text_below_the_deepest_level_read_still_counts():
    raw = part("send money")
    for level in range(300):
        raw = multipart(raw, boundary=f"b{level}x")
    assert "send money" in text_of(raw)


PIECES = [
    *(b"\n", b"\r\n", b"\r", b" ", b"\t", b":", b";", b'"', b"=", b"\xff", b"\xef\xbb\xbf", b"a"),
    *(
        b"From ",
        b"From: ",
        b"Subject: ",
        b"=?utf-8?B?",
        b"=?utf-7?Q?+2AA-",
        b"?=",
        b"<",
        b">",
        b"@",
    ),
    *(b"Content-Type: multipart/mixed; boundary=b\n", b"Content-Type: message/rfc822\n"),
    *(b"Content-Type: text/html; charset=", b"Content-Transfer-Encoding: base64\n", b"utf-16"),
    *(b"--b\n", b"--b--", b"<a href='http://", b"<p style=display:none>", b"&#xD800;", b"<!--"),
]
MAIL_LIKE = st.lists(st.sampled_from(PIECES) | st.binary(max_size=6), max_size=40).map(b"".join)


@given(MAIL_LIKE)
def test_any_bytes_give_features_that_survive_the_ledger(raw):
    message = read_message(raw)
    restored = hashed_features(unpack(pack(Extract(message))).message)
    assert restored.buckets.tolist() == hashed_features(message).buckets.tolist()
    assert len(message_identity(raw)) == 16


@given(st.text(st.characters(categories=["Lu", "Ll", "Nd"], max_codepoint=0x24F), min_size=1))
def test_text_survives_every_wrapping(text):
    word = f"=?utf-8?B?{base64.b64encode(text.encode()).decode()}?="
    body = part(base64.encodebytes(text.encode()), "text/html; charset=utf-8", "base64")
    raw = f"Subject: {word}\n".encode() + multipart(multipart(body, boundary="in"))
    assert read_message(raw).text == f"{text}\n{text}"


def test_features_command(tmp_path):
    (tmp_path / "a.eml").write_bytes(b"Subject: FREE money\n\nRunning out!")
    result = json.loads(run("features", "--json", tmp_path / "a.eml").stdout)
    assert result["text"] == "FREE money\nRunning out!"
    assert len(result["spambase"]) == 57
    assert result["spambase"]["word_freq_money"] == 25
    assert result["stems"] == ["free", "money", "out", "run"]


@pytest.mark.parametrize(
    ("charset", "words"),
    [
        ("koi8-r", "Счёт за май"),
        ("windows-1252", "Café “crème”"),
        ("gb2312", "发票 五月"),
        ("shift_jis", "表示 ソフト"),
        ("iso-2022-jp", "請求書"),
    ],
)
def test_an_unencoded_subject_or_name_is_read_in_the_charset_of_the_body(charset, words):
    labelled = part("a", f"text/plain; charset={charset}")
    by_meta = part(f"<meta charset={charset}>a", "text/html")
    for body in (labelled, by_meta, multipart(part("a", "image/x"), labelled)):
        for written_in in (charset, "utf-8"):
            header = f"Subject: {words}\nFrom: {words} <a@example.org>\n".encode(written_in)
            message = read_message(header + body)
            assert (message.subject, message.origin.name) == (words, words)
    assert (
        words
        in read_message(
            part(f"Subject: {words}\n".encode(charset) + labelled, "message/rfc822")
        ).body
    )


@pytest.mark.parametrize("charset", ["utf-16", "utf-7", "iso-2022-jp", "cp037", "shift_jis"])
def test_the_charset_of_the_body_cannot_change_an_address(charset):
    raw = b"From: \x81<a+AGI-@example.org>\n" + part("a", f"text/plain; charset={charset}")
    assert read_message(raw).origin.address == "a+agi-@example.org"
