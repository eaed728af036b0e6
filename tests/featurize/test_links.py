from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from publicsuffixlist import PSLFILE, PublicSuffixList

from mailfilter.featurize import read_message
from mailfilter.featurize.links import read_link
from mailfilter.featurize.sender.domains import ascii_domain, registered_domain, unicode_domain
from tests.featurize.building import page, part
from tests.featurize.costly import numbered

SAFE = "https://nam12.safelinks.protection.outlook.com/?data=05&url="
TARGET = "https://a-b.example.net/x_y?z=1"


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("HTTPS://WWW.Example.NET.:8443/a", "www.example.net"),
        ("//example.net/a", "example.net"),
        ("example.net/a", "example.net"),
        ("www.example.net", "www.example.net"),
        ("://example.net/a", "example.net"),
        (" ht\ttp://exam\nple.net ", "example.net"),
        ("http:example.net", "example.net"),
        ("https:\\\\example.net\\@bank.com", "example.net"),
        ("https://bank.com:x@y@example.net/@bank.com", "example.net"),
        (f"https://bank.com{'-' * 20_000}@example.net", "example.net"),
        ("https://example.net?@bank.com", "example.net"),
        ("https://example.net#@bank.com", "example.net"),
        ("http://%65xample%2enet", "example.net"),
        ("http://Bücher。example", "xn--bcher-kva.example"),
        ("http://ｅｘａ\xadｍｐｌｅ.net", "example.net"),
        ("http://3221225985/", "192.0.2.1"),
        ("http://0xC0000201", "192.0.2.1"),
        ("http://0300.0.0x2.01", "192.0.2.1"),
        ("http://192.0.0x2ff", "192.0.2.255"),
        ("http://[2001:DB8:0::1]:80/", "2001:db8::1"),
        ("http://[::ffff:192.0.2.1]/", "192.0.2.1"),
        *(
            (url, "")
            for url in ("mailto:a@example.net", "#top", "/a.com", "page.html", "cid:a.com")
        ),
        *((url, "") for url in ("javascript:a('//example.net')", "tel:1.2", "http://", "a b.com")),
    ],
    ids=lambda value: value[:40],
)
def test_real_host(url, host):
    assert read_link(url).host == host


@pytest.mark.parametrize(
    "url",
    [
        SAFE + quote(TARGET, ""),
        "https://urldefense.proofpoint.com/v1/url?u=https://a-b.example.net/x_y?z%3D1&k=a",
        "https://urldefense.proofpoint.com/v2/url?u=https-3A__a-2Db.example.net_x-5Fy-3Fz-3D1&d=a",
        "https://urldefense.com/v3/__https://a-b.example.net/x*y*z=1__;Xz8!!a$",
        "https://urldefense.com/v3/__https://a-b.example.net/x**A?z=1__;X3k!!a$",
        f"https://www.google.com/url?sa=D&q={quote(TARGET, '')}&usg=a",
        f"https://google.co.uk/url?q=words&url={quote(TARGET, '')}",
        "https://www.google.com/amp/s/a-b.example.net/x_y?z=1",
        SAFE + quote(f"https://www.google.com/url?q={quote(TARGET, '')}", ""),
    ],
)
def test_wrapped_links(url):
    link = read_link(url)
    assert (link.host, link.target, link.url) == ("a-b.example.net", TARGET, url[:200])


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://example.net/url?q=https://bank.com", "example.net"),
        ("https://google.com.example.net/url?q=https://bank.com", "google.com.example.net"),
        ("https://www.google.com/search?q=https://bank.com", "www.google.com"),
        (f"{SAFE}nothing", "nam12.safelinks.protection.outlook.com"),
    ],
)
def test_only_real_wrappers_are_unwrapped(url, host):
    assert read_link(url).host == host


@pytest.mark.parametrize(
    ("text", "urls"),
    [
        (
            "See example.net/a, www.example.pl or Example.com.",
            ["example.net/a", "www.example.pl", "Example.com"],
        ),
        (
            "(https://example.net/a) <http://example.org/b_(c)>",
            ["https://example.net/a", "http://example.org/b_(c)"],
        ),
        ("Link:http://3221225985 or 192.0.2.1/a", ["http://3221225985", "192.0.2.1/a"]),
        ("Go to ｅｘａｍｐｌｅ.net/a or 𝐞𝐱𝐚𝐦𝐩𝐥𝐞.𝐜𝐨𝐦", ["ｅｘａｍｐｌｅ.net/a", "𝐞𝐱𝐚𝐦𝐩𝐥𝐞.𝐜𝐨𝐦"]),
        ("请访问http://example.net/a，谢谢", ["http://example.net/a"]),
        ("请访问example.net领取 或 例え.jp/あ", ["example.net", "例え.jp/あ"]),
        ("“https://example.net” «example.org»", ["https://example.net", "example.org"]),
        ("See //example.net/a, not //self.name or smb://example.org/a", ["example.net/a"]),
        ("jo.de@example.net setup.py a.zip 1.25/2 e.g. the end.Be and/or.com user.name", []),
    ],
)
def test_links_in_plain_text(text, urls):
    assert [link.url for link in read_message(part(text)).links] == urls


def test_links_of_a_page():
    html = """<base href="https://base.example/"><a href="http://a.example/?b&amp;c&copy=1">www.bank.com
    <i hidden>x</i><b>now</b></a><form action=//b.example><button formaction=//c.example></button>
    </form><img src=d.png> www.e.example <a href=//f.example hidden>x</a>"""
    links = read_message(page(html)).links
    assert links[0].url == "http://a.example/?b&c&copy=1"
    assert [(link.kind, link.host, link.text) for link in links] == [
        ("anchor", "a.example", "www.bank.com now"),
        ("form", "b.example", ""),
        ("form", "c.example", ""),
        ("image", "base.example", ""),
        ("plain", "www.e.example", ""),
    ]


def test_a_picture_that_shows_keeps_its_link_though_the_label_is_hidden():
    (link,) = read_message(page("<a href=//example.net><i hidden>x</i><img></a>")).links
    assert (link.host, link.text) == ("example.net", "")


def test_costly_styles_leave_room_for_links():
    html = numbered("<p style='color:hsl(№ 0% 100%)'>a", 20_000) + "<a href=//example.net>b"
    message = read_message(page(html))
    assert (message.unread, message.links[0].host) == ("styles", "example.net")


def test_only_a_foreign_host_is_costly_however_it_is_written():
    assert not read_message(page(numbered("<a href=//example.net/Я№>a</a>", 500))).unread
    for label in ("я" * 60, quote("я" * 60)):
        assert read_message(page(numbered(f"<a href=//{label}.№.ru></a>", 500))).unread == "links"


def test_many_links_to_one_host_crowd_out_no_other():
    html = "".join(f"<a href=//bank.com/{n}>a</a>" for n in range(1000)) + "<a href=//example.net>b"
    links = read_message(page(html)).links
    assert (len(links), links[-1].host) == (200, "example.net")


@pytest.mark.parametrize(
    ("host", "domain"),
    [
        ("WWW.dhl.de.", "dhl.de"),
        ("a.b.example.co.uk", "example.co.uk"),
        ("a.someone.github.io", "someone.github.io"),
        ("a.b.c.example", "c.example"),
        ("www.bücher.de", "xn--bcher-kva.de"),
        ("192.0.2.1", "192.0.2.1"),
        ("co.uk", "co.uk"),
        ("", ""),
    ],
)
def test_registered_domains(host, domain):
    assert registered_domain(host) == domain


def test_registered_domains_agree_with_the_library():
    library = PublicSuffixList()
    with open(PSLFILE, encoding="utf-8") as lines:  # noqa: PTH123
        rules = [line.strip() for line in lines if line.strip() and not line.startswith("//")]
    for rule in [r for n, r in enumerate(rules) if n % 10 == 0 or r[0] in "*!" or not r.isascii()]:
        host = "a.b." + rule.replace("*", "c").lstrip("!")
        assert registered_domain(host) == ascii_domain(library.privatesuffix(host))


def test_a_label_that_is_no_real_punycode_stays():
    assert unicode_domain("xn--bcher-kva.xn--bank-.xn--!") == "bücher.xn--bank-.xn--!"


URL_PIECES = [
    "http://",
    SAFE,
    "urldefense.com/v3/__",
    "__;",
    "0x",
    "xn--",
    *"./\\@:[]%*09aü。\u202e",
]


@given(st.lists(st.sampled_from(URL_PIECES) | st.text(max_size=3)).map("".join))
def test_any_link_has_a_canonical_host(url):
    host = read_link(url).host
    assert host == ascii_domain(host)
    unicode_domain(host).encode()
