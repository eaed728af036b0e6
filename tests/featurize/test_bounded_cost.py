"""benchmarks/reading_cost.py times these shapes. Here they must end, and say what they left."""

import base64
import random

import pytest

from mailfilter import Filter
from mailfilter.featurize import read_message
from mailfilter.featurize.budget import LONG_TEXT
from mailfilter.featurize.identity import message_identity
from tests.featurize.building import multipart, page, part
from tests.featurize.costly import SHAPES, filled, fuzzed, numbered


@pytest.mark.parametrize(
    ("shape", "unread"),
    [
        ("text in a table", ""),
        ("attributes after a quoted >", ""),
        ("open formatting in many parts", "HTML nesting"),
        ("attributes reopened", ""),
        ("rules that backtrack", "HTML nesting"),
        ("misnested formatting", "HTML nesting"),
        ("misnested formatting that looks alike", "HTML nesting"),
        ("a long style reopened", "HTML nesting"),
        ("long classes reopened", "style rules"),
        ("rules that look ahead", "style rules"),
        ("variables that double", "styles"),
    ],
)
def test_costly_shapes_still_give_their_text(shape, unread):
    message = read_message(SHAPES[shape]())
    assert message.body
    assert message.unread == unread


@pytest.mark.parametrize("seed", range(60))
def test_fuzz_raises_nothing(seed):
    read_message(fuzzed(seed, 4_000)).text.encode()


def test_the_budget_is_shared_and_leaves_room_for_later_parts():
    padding = page(filled("<br>", 180_000))
    assert not read_message(padding).unread
    message = read_message(multipart(padding, padding, padding, page("<p>send money")))
    assert (message.body, message.unread) == ("send money", "HTML tags")


def test_long_plain_text_is_cut_without_a_complaint():
    message = read_message(part("A line of a log\n" * 400_000))
    assert (len(message.body), message.unread) == (99_000, "")


@pytest.mark.parametrize(
    "cell",
    [
        "<td>№</td>",
        "<td class=k bgcolor=#eee><font face=Arial size=2><b>№.00</b></font></td>",
        "<td><font face=Arial>Item №",
        f"<td><a href=https://example.org/{'a' * 100}/№>Order №</a><img src=//example.org/№>",
        "<td style='color:rgb(0,0,№);border:solid windowtext 1pt;padding:0 5pt'><p><span>Item №",
    ],
)
def test_a_long_table_is_no_complaint(cell):
    css = "<style>table.t td{color:#111}tr:nth-child(even){background:#eee}</style>"
    message = read_message(page(f"{css}Sales<table class=t>{numbered(f'<tr>{cell * 8}', 3000)}"))
    assert (message.unread, message.body[:6]) == ("", "Sales\n")
    assert len(message.body) > LONG_TEXT


@pytest.mark.parametrize("summary", ["Daily meeting", "Meeting № about the plan for next year"])
def test_a_long_calendar_is_no_complaint(summary):
    event = f"BEGIN:VEVENT\nUID:№\nSUMMARY:{summary}\n" + "DTSTART:20270101T100000Z\n" * 9
    calendar = part(numbered(f"{event}END:VEVENT\n", 12_000), "text/calendar")
    message = read_message(multipart(part("Our year"), calendar))
    assert not message.unread
    assert message.body.startswith(f"Our year\n{summary.replace('№', '0')}")


def test_text_after_20_mb_of_pasted_pictures_is_read():
    picture = f"<img src='data:image/png;base64,{'AAAA' * 23_000}'>"
    html = base64.encodebytes(f"<p>Photos{picture * 300}<p>Love, Ann".encode())
    message = read_message(part(html, "text/html", "base64"))
    assert (message.body, message.unread) == ("Photos\nLove, Ann", "")


@pytest.mark.parametrize(
    "html",
    [
        "Hello" + "<i></i>" * 30_000,
        "<p hidden>padding</p>" * 30_000,
        "<p class=k>padding</p>" * 30_000 + "<style>.k{display:none}</style>",
        "<p>padding</p>" * 30_000 + "<body text=white>",
        f"<p class=k>{'padding ' * 600_000}</p><style>.k{{display:none}}</style>",
        numbered("<p style='color:hsl(№ 0% 100%)'>padding", 20_000),
    ],
    ids=["empty", "hidden", "hidden by a later sheet", "by a later body", "bytes", "costly styles"],
)
def test_padding_that_exhausts_the_reader_before_the_text_is_a_complaint(html):
    assert read_message(page(f"{html}<p style=color:#000>send money")).unread


@pytest.mark.parametrize(
    "html",
    [
        "<div>" * 600 + "<p hidden>padding</p>send money",
        f"<div style=color:#fff><p><font color=black>{numbered('<b k№>', 16)}<p>send money",
    ],
    ids=["too deep", "too much to reopen"],
)
def test_nesting_that_the_parser_mends_unlike_a_browser_is_a_complaint(html):
    assert read_message(page(html)).unread == "HTML nesting"


@pytest.mark.parametrize("seed", range(10))
def test_tags_in_any_order_lose_no_words(seed):
    chance = random.Random(seed)
    names = "a b font p div li table tr td caption select option button svg math form frameset body"
    tags = [form % name for name in names.split() for form in ("<%s>", "</%s>", "<%s hidden>")]
    for _ in range(50):
        html = "".join(f"{chance.choice(tags)} w{number} " for number in range(20))
        message = read_message(page(html))
        words = f"{message.body} {message.hidden}".split()
        assert sorted(words) == sorted(f"w{number}" for number in range(20)), html


def test_a_message_reads_the_same_whatever_was_read_before():
    raw = page(numbered("<p style='color:#fff;opacity:calc((((((((((№))))))))))'>x", 2000))
    first = read_message(raw)
    assert first.unread
    assert read_message(raw) == first


def test_the_authors_fields_count_after_any_number_of_others():
    plain = b"From: a@example.org\nSubject : b\n c\nContent-Type: text/html\n\n<p>d"
    padded = b"X: y\n" * 5_000 + plain
    message = read_message(padded)
    assert (message.text, message.unread) == ("b c\nd", "header fields")
    assert message_identity(padded) == message_identity(plain)


def test_findings(tmp_path):
    def names(raw):
        return set(Filter(state=tmp_path).check(raw).tests) & {"PARTLY_READ", "MIXED_SCRIPTS"}

    assert names(b"X: y\n" * 5_000 + b"\nHello") == {"PARTLY_READ"}
    assert names(part("Your аccоunt is lоcked")) == {"MIXED_SCRIPTS"}
    assert names(part("Hello, Привет")) == set()
