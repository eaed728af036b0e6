"""Messages of under 2 MB that are built to be costly to read: known shapes, and a seeded fuzz."""

import base64
import random
from itertools import product
from urllib.parse import quote

from tests.featurize.building import multipart, page, part

SIZE = 1_900_000
_IDEOGRAPHS = "".join(map(chr, range(0x4E00, 0x4E3C)))
_NO_COLOURS = ";".join(f"color:{''.join(word)}" for word in product("abcdeghijklmno", repeat=4))


def filled(unit, size=SIZE):
    """`unit` over and over, with a rising number for each "№"."""
    if "№" not in unit:
        return unit * (size // len(unit.encode()))
    count = size // len(unit.replace("№", "123456").encode())
    return "".join(unit.replace("№", str(number)) for number in range(count))


def numbered(unit, count):
    return "".join(unit.replace("№", str(number)) for number in range(count))


def sheet(css, html):
    return page(f"<style>{css}</style>{html}")


def parts(unit):
    return b"Content-Type: multipart/mixed; boundary=b\n\n" + filled(f"--b\n{unit}\n").encode()


SHAPES = {
    "text in a table": lambda: page("<table>" + f"{'a' * 200}<!---->" * 7000),
    "attributes after a quoted >": lambda: page(f'<p title=">"{numbered(" a№", 110_000)}>a'),
    "open formatting in many parts": lambda: multipart(
        *[page(numbered("<b style=font-size:1№px>", 245) + "<p>a" * 245)] * 30
    ),
    "formatting reopened in many parts": lambda: multipart(
        *[page("<p>" + numbered("<b style=font-size:1№px>", 245) + "<p>a" * 245)] * 30
    ),
    "escaped foreign hosts": lambda: page(
        numbered(f"<a href=//{f'{quote(_IDEOGRAPHS)}.' * 4}№></a>", 600)
    ),
    "attributes reopened": lambda: page(f"<p><b{numbered(' a№', 4000)}>" + "<p>a" * 490),
    "misnested formatting": lambda: page(
        numbered("<u k№>", 7500) + numbered("<i k№>", 7500) + "x</u>" * 7500
    ),
    "misnested formatting that looks alike": lambda: page(
        numbered("<u a='>' k№>", 7500) + numbered("<i a='<'k№>", 7500) + "x</u>" * 7500
    ),
    "misnested formatting in many parts": lambda: multipart(
        *[page(numbered("<u k№>", 700) + numbered("<i k№>", 700) + "x</u>" * 700)] * 100
    ),
    "a long style reopened": lambda: page(f"<p><b style='{'a:b;' * 400_000}'>" + "<p>a" * 20_000),
    "long classes reopened": lambda: sheet(
        numbered("p .j№ b,p>b.j№,[title*=j№]{color:red}", 300),
        f"<p><b class='{numbered('k№ ', 3000)}' title={'j' * 9000}>" + "<p>a" * 300,
    ),
    "items far down": lambda: page("<div>" * 600 + filled("<li>a</li>")),
    "tables far down": lambda: page("<table><td>" * 600 + filled("<table></table>") + "a"),
    "rules that look ahead": lambda: sheet(
        numbered("p:has(~p~p~.k№),div:has(div div .k№),:nth-child(2n of p~p .k№){color:red}", 200),
        "<div>" * 400 + "<p>a" * 20_000,
    ),
    "rules that climb far": lambda: sheet(
        numbered(".k№>* *,:lang(k№){color:red}", 300), "<div>" * 400 + "<p>a" * 5_000
    ),
    "many selectors for one long rule": lambda: sheet(
        numbered(".k№,", 9000) + f"p{{{'color:red;' * 9000}}}", numbered("<p class=k№>a", 9000)
    ),
    "one long rule for each of many classes": lambda: sheet(
        numbered(".k№,", 9000) + f"p{{{'color:red;' * 20_000}}}",
        f"<p class='{numbered('k№ ', 9000)}'>a",
    ),
    "variables that double": lambda: page(
        numbered("<div style='--a:var(--b)var(--b);--b:var(--a)var(--a)№;color:var(--a)'>a", 20_000)
    ),
    "many variables": lambda: sheet(
        f"html{{{numbered('--a№:1;', 9000)}}}", numbered("<p style=--b:№>a", 20_000)
    ),
    "copies of an option": lambda: page(
        "<select>" + "<selectedcontent></selectedcontent>" * 50 + "<option>" + "<br>a" * 45_000
    ),
    "Outlook's comments": lambda: page(f"<!--[if mso]>href{filled('<a>')}-->a"),
    "rules for every element": lambda: sheet(
        numbered("p{font-size:№px}", 9000), filled("<p id=№>a", 10**6)
    ),
    "rules that backtrack": lambda: sheet(
        "a>" + "div " * 18 + "{color:red}", "<a><b>" + "<div>a" * 9000
    ),
    "rules that cut boxes off": lambda: sheet(
        numbered("p{top:№px;overflow:clip}", 4000), filled("<p id=№>a", 10**6)
    ),
    "ancestors with many classes": lambda: sheet(
        "div p{color:red}",
        numbered(f"<div title=№ class='{numbered('k№ ', 40_000)}'>{'<p>a' * 20_000}</div>", 2),
    ),
    "rare colours": lambda: page(filled("<p style='color:lab(1 2 №)'>a")),
    "rules with rare colours": lambda: sheet(numbered("p{color:lab(1 2 №)}", 17_000), "<p>a"),
    "names of no colour": lambda: sheet(f"p{{{_NO_COLOURS}}}", f"<p style={_NO_COLOURS}>a"),
    "character references": lambda: page(filled("&notanentityatallnotanentityatall")),
    "links": lambda: page(filled("<a href=//№.example>a</a>")),
    "Unicode hosts": lambda: part(
        filled("http://" + "".join(map(chr, range(0x4E00, 0x4EF0))) + "№.com ")
    ),
    "mixed words": lambda: part(filled("аa ")),
    "empty fields": lambda: filled("a:\n").encode(),
    "empty fields in parts": lambda: parts("a:\n" * 1500),
    "parameters": lambda: parts("Content-Type: a/b" + numbered(";a*№=", 3000) + "\n"),
    "encoded names": lambda: parts("Content-Type: a/b; name=" + numbered("=?c№?q?a?=", 600) + "\n"),
    "padded base64": lambda: part(filled("AA="), encoding="base64"),
    "zip entries": lambda: part(
        base64.b64encode((b"PK\1\2" + bytes(42)) * 30_000 + b"PK\5\6" + b"\x7f" * 18),
        "a/b; name=a.zip",
        "base64",
    ),
    "invitation lines": lambda: part(filled("SUMMARY:№\n"), "text/calendar"),
}

_ELEMENTS = (
    "a",
    "b",
    "p",
    "div",
    "li",
    "u",
    "font",
    "nobr",
    "select",
    "option",
    "template",
    "h1",
    "table",
    "tr",
    "td",
    "svg",
    "body",
    "x№",
)
_MARKS = (
    "<|>|'|\"|=| |a|&|&#1|&a;| a№|<!--|-->|<style>|</style>|<p |<p style='|<a href='|{|}|;|,|(|)|[|"
    "]|*|\\|/*|~|+|:not(|:nth-child(2)|[id*=1]|.k|.k№|p|@media |{top:№;overflow:clip}|"
    "{opacity:.№}|color:|hsl(№ 1% 1%)|font:|background:|display:none|overflow:hidden;|transform:|"
    "var(--a|--a:|--a№:|:has(|:is(|<!--[if |<u k№>|"
    "translate(|scale(|1|url(|http://|www.|.|a.com/|"
    "%41|@|google.com/url?q=|urldefense.com/v3/__|é|а|𝐚|\u0301|\u200b|\n"
)
_HTML = [
    *(form % name for name in _ELEMENTS for form in ("<%s>", "</%s>", "<%s id=i№ class='k k№'>")),
    *_MARKS.split("|"),
]
_TYPES = (
    "text/html\n|text/calendar\n|message/rfc822\n\n|a/b; name=|a/b; name=a.htm\n|a/b; name=a.zip\n|"
    "text/plain; charset=|application/pkcs7-mime\n|multipart/mixed; boundary=b№\n\n--b№\n|"
    "multipart/alternative; boundary=b\n\n"
)
_SYNTAX = (
    "\n|\r\n| |a|a№|:|;|\"|\\|=|*|%|'|(|--|--b\n|--b№\n|\n\n|é|=?|?=|=?c№?q?a?=|?q?|Subject: |"
    "From: |Received: |; name*№*=|SUMMARY|X-ALT-DESC:<p>|type|location|utf-7|<meta |base64,|<p>|"
    "http://a.b|Content-Transfer-Encoding: base64\n|Content-Transfer-Encoding: quoted-printable\n"
)
_MIME = [*_SYNTAX.split("|"), *(f"Content-Type: {kind}" for kind in _TYPES.split("|"))]
_STARTS = ("", "", "<style>", "<p style='", "<a href='http://", "<table>", "<style>p", "<p ")


def fuzzed(seed, size=SIZE):
    """A few short runs of pieces, each repeated many times, which is how costly input is made."""
    chance = random.Random(seed)
    pieces = _HTML if seed % 2 else _MIME
    runs, text = chance.randint(1, 4), ""
    for _ in range(runs):
        lead, unit = ("".join(chance.choices(pieces, k=chance.randint(low, 4))) for low in (0, 1))
        share = size // runs // chance.choice((1, 1, 10, 100))
        text += (
            chance.choice(("", "'>a</style>", "{color:red}</style>")) + chance.choice(_STARTS)
            if seed % 2
            else ""
        )
        text += lead + filled(unit, share)
    if seed % 2:
        return page(text + "'>a<p>a")
    return (
        chance.choice((b"", b"Content-Type: multipart/mixed; boundary=b\n\n--b\n")) + text.encode()
    )
