"""In each page "a" shows and "x" does not."""

import pytest

from mailfilter.featurize import read_message
from tests.featurize.building import page, text_of

WHITES = (
    *("#fff", "#FFFFFF", "#ffff", "#fefdfeff", "White", "snow", "rgb(255, 255, 255)"),
    *("rgb(100%,100%,100%)", "rgb(255 255 255 / 1)", "rgba(0,0,0,0)", "rgba(0,0,0,.02)"),
    *("hsl(0, 0%, 100%)", "hsl(120deg 50% 99%)", "hwb(0 100% 0%)", "transparent"),
    *("color(srgb 1 1 1)", "color(display-p3 1 1 1)", r"wh\69te", "#&#102;ff"),
)
HIDING = (
    *(f"color:{white}" for white in WHITES),
    *("color:navy;background:#000080", "color:red;background-color:hsl(0,100%,50%)"),
    *("background:black", "background:currentcolor", "color:#808080;background:rgba(0,0,0,.5)"),
    *("color:#fff;color:bogus", "-webkit-text-fill-color:transparent", "opacity:1%"),
    *("font-size:1px", "font-size:2pt", "font-size:.1em", "font-size:5%", "font:bold 0/0 serif"),
    *("height:0;overflow:hidden", "max-height:0px;overflow-y:hidden", "width:0;overflow:clip"),
    *("max-width:1px;overflow:hidden", "position:absolute;left:-9999px", "text-indent:-100em"),
    *("position:fixed;top:-100vh", "position:relative;right:9999px", "margin-left:-5000px"),
    *("margin:-2000px 0 0", "position:absolute;clip:rect(1px,1px,1px,1px)", "transform:scale(0)"),
    *("clip-path:inset(50%)", "transform:translateX(-9999px)", r"d\isplay:none"),
    *("position:absolute;top:-200px", "position:fixed;inset:-999px auto auto 0", "translate:-99em"),
    *("height:calc(0px);overflow:visible hidden", "opacity:0;animation:none", "filter:opacity(0)"),
    *("text-indent:100%;white-space:nowrap;overflow:hidden", "font:0px 'A b'"),
    *("--c:#fff;color:var(--c)", "display:var(--d);--d:none", "opacity:var(--none, 0)"),
    *("--a:var(--b);--b:0px;font-size:VAR( --a )", "color:var(--a,var(--b,rgb(255,255,255)))"),
    *("--v:255;color:rgb(var(--v),var(--v),var(--v))", "--d:none!important;--d:a;display:var(--d)"),
    *("--h:0;height:var(--h);overflow:hidden", "--c:#000;background:var(--c)"),
    *("content:'/*';display:none", r"content:'\'/*';display:none", "a:url(//b/*c);display:none"),
    *("a:url(b;}c);display:none", "a:url('b)c');display:none"),
    f"{'border:0;' * 500}display:{' ' * 500}none",
)
SHOWING = (
    *("color:#ccc", "color:#fff;background:#036", "color:#fff;background:url(a;b.png)"),
    *("color:#fff;background-image:linear-gradient(red,blue)", "color:var(--ink)", "opacity:.3"),
    *("color:#fff;text-shadow:0 0 2px #000", "color:red;background:green", "font-size:8px"),
    *("color:transparent;background:linear-gradient(red,blue);background-clip:text", "height:0"),
    *("overflow:hidden", "height:0;min-height:20px;overflow:hidden", "font:700 12px/0 serif"),
    *(
        "height:0;padding-bottom:56%;overflow:hidden",
        "left:-9999px",
        "margin:-10px",
        "clip:rect(0,0,0,0)",
    ),
    *("position:absolute;left:20px", "font-family:'a;display:none;'", "mso-hide:all"),
    *("opacity:0;animation:appear 1s forwards", "font-size:-1px", "transform:scale(0.9)"),
    *("position:absolute;left:50%;margin-left:-500px", "position:relative;left:-50%", "font:0px"),
    *("margin-left:-600px;padding-left:620px", "height:-5px;overflow:hidden", "opacity:0px"),
    *("-webkit-display:none", "display:\xa0none", "text-indent:100%;overflow:hidden"),
    *("--c:#fff", "--c:#000;--C:#fff;color:var(--c)", "--c:#000;color:var(--c,#fff)"),
    *("color:#fff;color:var(--none)", "--d:x;display:none;display:var(--d)", "color:lab(50 80 60)"),
    "--a:var(--b);--b:var(--a);color:var(--a)",
    *("\xa0display:none", "disp/**/lay:none", r"font-family:'a\';display:none;'"),
)


@pytest.mark.parametrize("style", HIDING, ids=lambda style: style[:40])
def test_a_style_that_hides(style):
    for html in (f'<div style="{style}"><b>x</b></div>a', f"<style>p{{{style}}}</style><p>x</p>a"):
        if "&#" not in html or html.startswith("<div"):
            message = read_message(page(html))
            assert (message.body, message.hidden) == ("a", "x")


@pytest.mark.parametrize("style", SHOWING)
def test_a_style_that_does_not(style):
    assert text_of(page(f'<div style="{style}"><b>a</b></div>')) == "a"
    assert text_of(page(f"<style>p{{{style}}}</style><p>a")) == "a"


@pytest.mark.parametrize(
    "html",
    [
        "<table bgcolor=navy><tr><td><font color=white>a</font></table><font color=white>x",
        "<table><td background=b.png style=color:#fff>a<td style=color:#fff>x",
        "<body bgcolor=000000 text=white>a<font color=#000>x",
        "<body text=white><p>x<p><a href=b>a</a><a href=b style=color:inherit>x</a>",
        "<font color=chucknorris><table bgcolor=#c00000><td>x</table>a",
        "<div style=background:#000><p style=background:#fff><i style=color:#fff>x</i>a",
        "<div style=color:#fff>x<p style=color:#111>a",
        "<div style=font-size:10px><p style=font-size:50%>a<i style=font-size:50%>x",
        "<div style=opacity:.2>a<p style=opacity:.2>x",
        "<span style=height:0;overflow:hidden>a</span>",
        "<span style=display:inline-block;width:0;overflow:hidden>x</span>a",
        "<table><td style=max-width:0;overflow:hidden>a",
        "<div hidden><p style=display:block>x</div>a",
        "<dialog>x</dialog><datalist><option>x</datalist><noscript>a</noscript>",
        "<div style=font-size:0>x<table><td>a",
        "<div style=color:#fff>x<table><td>a",
        "<body text=white><table><td>x<td style=color:#000>a",
        "<!DOCTYPE html><div style=font-size:0><table><td>x</table></div>a",
        "<div style=font-size:0>x<button>a",
        "<div style=text-indent:-9999px><i style=text-indent:0>x</i><p style=text-indent:0>a",
        "<p style=font-size:1e99px>a<i style=font-size:.0001em>x",
        "<p style=-webkit-text-fill-color:inherit>a",
        "<i style=font-size:1e99em>" * 4 + "<p style=font-size:16px>a",
    ],
)
def test_inheritance(html):
    assert text_of(page(html)) == "a"


@pytest.mark.parametrize(
    ("css", "html"),
    [
        (".k,#i,q{display:none}", "<p class='j k'>x<p id=i>x<p><q>x</q>a"),
        ("p.k.l{display:none}", "<p class='l k'>x<p class=k>a"),
        ("div .k{display:none}", "<div><p><i class=k>x</i></div><i class=k>a"),
        ("div>.k{display:none}", "<div><i class=k>x</i><p><i class=k>a"),
        (".j .k i{display:none}", "<p class=j><b class=k><i>x</i></b><p class=k><b class=j><i>a"),
        ("hr+p,h1~div{display:none}", "<h1></h1><hr><p>x<p>a<div>x"),
        ("p:first-child,p:nth-child(2n+3){display:none}", "<div><p>x<p>a<p>x<p><p>x"),
        ("p:not(.k){display:none}", "<p>x<p class=k>a"),
        ("[data-k],p[title^='a,{']{display:none}", "<p data-k>x<p title=b>a"),
        ("*{color:#fff}b{color:#000}", "x<b>a"),
        (r".a\:b{display:none}", "<p class=a:b>x</p>a"),
        ("#i{display:block}.k{display:none}", "<p id=i class=k>a<p class=k>x"),
        (".k{display:none}.j{display:block}", "<p class='j k'>a"),
        (".k{display:none}", "<p class=k style=display:block>a"),
        (".k{display:none!important}", "<p class=k style=display:block>x</p>a"),
        ("td{background:#000;color:#fff}", "<table><td bgcolor=white>a"),
        ("p:hover,p::before,p:bogus{display:none}", "<p>a"),
        ("p:last-child{display:none}", "<div><p>a<p>x</div>"),
        ("p{display:none}p:last-of-type{display:inline}", "<p>a"),
        ("p{color:#fff;font-size:0}p:only-of-type{background:#000;font-size:9px}", "<p>a"),
        ("p,:bogus{display:none}p,,b{display:none}>p{display:none}", "<p>a"),
        ("a:hover,b::after,i:first-of-type,p{display:none}", "<p>x</p>a"),
        ("@media print{p{display:none}}i{display:none}", "<p>a<i>x"),
        ("@media only screen and (max-width:600px){p{display:none}b{}}i{display:none}", "<p>a<i>x"),
        ("@media (prefers-color-scheme:dark){p{color:#fff}}", "<p>a"),
        ("@media screen{@media (min-width:1px){p{display:none}}}", "<p>x</p>a"),
        ("@import url(a);@font-face{src:url(b)}<!-- p{display:none} -->", "<p>x</p>a"),
        ("/* b{display:none} */i{content:'}'}p{display:none", "<p>x</p><b>a"),
        ("p{height:0}", "<p style=overflow:hidden>x</p><p>a"),
        ("p{overflow:hidden}div p{height:0}", "<p>a</p><div><p>x"),
        ("a[href$=k]{display:none}", '<a href="j">a</a><a href="k">x</a>'),
        (".k p{display:none}", "<p>a</p><div class=k><p>x"),
        (":root{--c:#fff}.k{color:var(--c)}", "<p class=k>x<p class=k style=--c:#000>a"),
        ("div{--d:none}p{display:var(--d,block)}", "<div><p>x</div><p>a"),
        ("html{--a:#fff;--b:var(--a)}p{--a:#000;color:var(--b)}", "a<p>x"),
        ("p:has(b),:is(h1,h2){display:none}", "<p><b>x</b><p>a<h2>x"),
        (":where(#i){display:none}p{display:block}", "<p id=i>a"),
        ("a:link{color:#fff}", "<a href=b>x</a><a>a</a>"),
        ("[title='a;b']{display:none}", "<p title=a;b>x<p title='a b'>a"),
        (".k,.j\xa0{display:none}", "<p class='i\xa0k j'>a"),
        ("@media/**/screen{p/**/.k{display:none}}", "<p class=K>x<p><b class=k>a"),
        ("p{color:red;a:url('b'}", "<p style=display:none>x</p>a"),
        ("@keyframes k{from{opacity:0}p{opacity:0}}", "<p>a"),
    ],
)
def test_style_sheets(css, html):
    assert text_of(page(f"<style>{css}</style>{html}")) == "a"
    assert text_of(page(f"{html}<STYLE type=text/css>{css}</STYLE>")) == "a"


@pytest.mark.parametrize(
    "html",
    [
        "<style media=print>p{display:none}</style><p>a",
        "<style type=text/plain>p{display:none}</style><p>a",
        "<!doctype html><style>.K,#i,Q{display:none}</style><p class=K>x<p class=k id=I>a<q>x",
        "<template><style>p{display:none}</style></template><p>a",
        "<svg><title/><style type='text/css'/></svg>a",
        "<!--<style>p{display:none}</style>--><p>a",
        "<p title='<style>p{display:none}</style>'>a",
        "<p hidden>x<p>a",
        "<ul><li hidden>x<ul><li>x</ul><li>a",
        "<table><td hidden>x<td>a",
        "<table hidden>a<tr><td>x</table>",
        "<td hidden>a",
        "<div hidden><table><td></div>x</table></div>a",
        "<span hidden><div></span>x</div></span>a",
        "<p><font color=white>x<p>x</font>a",
        "<font color=white><div>x</font>a",
        "<a hidden>x<a>a",
        "<div hidden/>x</div><br hidden><svg hidden/>a",
        "<p style=display:none style=display:block>x</p>a",
        "<script>'</p>'</scripts>x</script>a<!-->",
        "<textarea>a</textarea>",
        "a<p title='x>x",
    ],
)
def test_broken_markup_is_mended_as_browsers_do(html):
    assert text_of(page(html)) == "a"


def test_only_hidden_text_that_takes_room_parts_words():
    assert (
        text_of(page("mo<i style=font-size:0>x </i>ney<font color=white>x</font>now"))
        == "money now"
    )


@pytest.mark.parametrize(
    "padding",
    [
        f"<div style=display:none>{'padding ' * 240_000}</div>",
        "<p class=k>padding</p>" * 20_000,
        "<!-- padding -->" * 30_000,
        "\u200b\xa0" * 300_000,
    ],
    ids=["text", "elements", "comments", "blanks"],
)
def test_hidden_padding_does_not_push_the_text_out_of_reach(padding):
    assert text_of(page(f"<style>.k{{color:#fff}}</style>{padding}<p>send money")) == "send money"


@pytest.mark.parametrize(
    "button",
    [
        '<v:roundrect href="//example.net/?a&amp;b"><center>Go</center></v:roundrect>',
        "<!--[if mso]><V:Rect HREF='//example.net/?a&amp;b'>Go</V:Rect><![endif]-->",
        "<!--[if vml]><v:shape href=//example.net/?a&b /><![endif]--><a href=//example.net/?a&b>",
    ],
)
def test_a_button_that_only_outlook_draws_gives_its_link_once(button):
    links = read_message(page(f"<!-- <v:rect href=//example.org> -->{button}")).links
    assert [(link.url, link.kind) for link in links] == [("//example.net/?a&b", "anchor")]


def test_a_sheet_too_long_to_read_leaves_inline_styles_in_force():
    html = f"<style>{'b{top:0}' * 100_000}</style><p style=display:none>x</p>a"
    assert text_of(page(html)) == "a"


@pytest.mark.parametrize("selector", [".k№ *", ".k№>* p", "div:has(div .k№)", ":lang(k№)"])
def test_a_selector_pays_for_the_depth_that_it_searches(selector):
    css = "".join(f"{selector.replace('№', str(n))}{{color:red}}" for n in range(200))
    flat, deep = (
        f"<style>{css}</style>{tag * 400}{'<p>a' * 2000}" for tag in ("<div></div>", "<div>")
    )
    assert not read_message(page(flat)).unread
    assert read_message(page(deep)).unread == "style rules"
