import base64
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailfilter.config.senders import SenderSettings
from mailfilter.config.settings import MODEL_NAMES, Config
from mailfilter.engine import Engine
from mailfilter.featurize.message import read_message
from mailfilter.featurize.tokens.hashing import BUCKETS, hashed_features
from mailfilter.scoring.clues.breakdown import summarise
from mailfilter.scoring.clues.text import text_margins
from mailfilter.scoring.text.model import TextModel, starter, terms_of, values_of
from tests.mail import invented, mailboxes
from tests.support import GTUBE, ROOT, letter, run, shared

SCAM = (ROOT / "examples/messages/3-prize-scam.eml").read_bytes()
JAPANESE = letter("本人確認が必要です。ご連絡ください", "お知らせ")
NOISE = np.random.default_rng(0).normal(size=BUCKETS).astype(np.float32)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    run("train", "--state", folder / "state", *mailboxes(folder))
    return folder / "state"


def assessed(raw, state, user=None, **settings):
    return Engine(Config(state=str(state), **settings)).assess(raw, user=user)


def points_of(assessment):
    """Checks the sum of every clue, which `rest`, being a remainder, cannot fail to match."""
    base, points = assessment.all_points()
    assert base + sum(points.values()) == pytest.approx(assessment.verdict.score, abs=1e-3)
    return points


def credited(raw, weights=NOISE):
    model = TextModel(starter().manifest, weights, starter().rarities)
    return text_margins(read_message(raw), model)


@pytest.mark.parametrize("model", MODEL_NAMES)
def test_all_the_clues_add_up_to_the_score(model, state, trained):
    for folder in (state, trained):
        for raw in (SCAM, letter(), JAPANESE, invented(500, True), invented(500, False), b""):
            assessment = assessed(raw, folder, model=model)
            points_of(assessment)
            shown = assessment.break_down()
            total = shown.base + sum(clue.points for clue in shown.clues) + shown.rest
            assert total == pytest.approx(assessment.verdict.score, abs=1e-9)
            assert len(shown.clues) <= 10


def test_they_add_up_on_mail_that_is_often_misread(state):
    paths = list(shared("messages").glob("*.eml"))
    assert paths
    for path in paths:
        points_of(assessed(path.read_bytes(), state))


_FRAGMENTS = ["From: ", "Subject: ", "Received: from ", "List-Id: ", "\n", "\n\n", " ", "http://"]
_FRAGMENTS += ["a@b.c", "=?utf-8?q?=1B=0A?=", "free", "İ", "確認", "!!!", "'", "$1,0", "<", "www."]


@settings(max_examples=150)
@given(
    st.lists(
        st.sampled_from(_FRAGMENTS).map(str.encode)
        | st.binary(max_size=4)
        | st.text(max_size=4).map(str.encode),
        max_size=30,
    ).map(b"".join)
)
def test_no_weight_is_lost_on_any_bytes(raw):
    features, points = hashed_features(read_message(raw)), credited(raw)
    expected = terms_of(features, values_of(features, starter().rarities), NOISE).sum()
    assert sum(points.values()) == pytest.approx(expected, abs=1e-3)
    assert all(clue.text.isprintable() for clue in summarise(0, 0, points, 1000).clues)


def test_a_words_weight_in_every_group_goes_to_one_clue():
    raw = letter("we sell. Zanzibar, and more", "about. ZANZIBAR. now")
    without = letter("we sell. Kxqwvjyh, and more", "about. KXQWVJYH. now")
    own = np.setdiff1d(*(hashed_features(read_message(r)).buckets for r in (raw, without)))
    weights = np.zeros(BUCKETS, np.float32)
    weights[own] = 1
    points = credited(raw, weights)
    assert [text for text in points if "zanz" in text.lower()] == ['"zanzibar"']
    assert points['"zanzibar"'] > 0.8 * sum(points.values())


def test_quoted_clues_are_whole_words_of_the_message():
    text = read_message(SCAM).text.lower()
    quoted = [name[1:-1] for name in credited(SCAM) if re.fullmatch(r'"[\w ]+"', name)]
    assert len(quoted) > 20
    for words in quoted:
        assert re.search(rf"(?<!\w){words}(?!\w)", text)


def test_unspaced_scripts_give_runs_and_not_pairs():
    names = {name for name in credited(JAPANESE) if not name.isascii()}
    assert names == {'"お知らせ"', '"本人確認が必要です"', '"ご連絡ください"'}


def test_words_that_only_stand_together_make_a_phrase():
    points = credited(letter("wire transfer, bank, wire transfer", ""), np.ones(BUCKETS))
    assert '"wire transfer"' in points
    assert '"wire"' not in points
    assert '"bank"' in points


def test_links_senders_and_fields_are_named_and_decoded():
    name = base64.b64encode("Zoë Müller".encode()).decode()
    points = credited(
        letter(
            "see https://Shop.example.net/cart?id=7 today",
            sender=f"=?utf-8?b?{name}?= <zoe@example.com>",
            extra="Received: from b.example ([192.0.2.1]) by c; x\n"
            "Received: from a.example by b; x\n"
            "List-Id: Gardeners <plots.example.org>\nList-Post: <mailto:p@example.org>\n",
        )
    )
    assert {
        "link to shop.example.net",
        "From: Zoë Müller <zoe@example.com>",
        "Received: via a.example, b.example",
        "mailing list plots.example.org",
    } <= points.keys()
    assert not {'"https"', '"cart"'} & points.keys()


def test_the_vote_is_a_clue(state):
    assessment = assessed(letter(sender="no-reply@example.com"), state)
    points = points_of(assessment)
    assert points["the classic classifiers' vote"] == assessment.findings[1].points != 0


@pytest.mark.parametrize("user", [None, "ben"])
def test_corrections_are_clues(user, state):
    body = "quince medlar damson bullace greengage sloe rowan whitebeam hawthorn service tree"
    run("learn", "--spam", *(["--user", user] if user else []), stdin=letter(body))
    points = points_of(assessed(letter(body, "Another"), state, user))
    assert points["resembles mail learned as spam"] > 1
    if user:
        assert not any("learned" in name for name in points_of(assessed(letter(body), state)))


def test_what_holds_a_learned_message_on_its_side_is_a_clue(state):
    run("learn", "--ham", stdin=SCAM)
    points = points_of(assessed(SCAM, state))
    assert points["resembles mail learned as wanted"] < -1
    assert "this message was learned as wanted" in points


@pytest.mark.parametrize(
    ("raw", "lists", "text"),
    [
        (letter(GTUBE), {}, "the GTUBE test string"),
        (letter(), {"block": ("example.com",)}, "sender on the block list"),
        (letter(), {"allow": ("example.com",)}, "sender on the allow list"),
    ],
)
def test_a_ruling_is_the_only_clue(raw, lists, text, state):
    assessment = assessed(raw, state, senders=SenderSettings(**lists))
    shown = assessment.break_down()
    assert (shown.base, shown.rest, shown.others) == (0, 0, 0)
    assert [(one.text, one.points) for one in shown.clues] == [(text, assessment.verdict.score)]


def test_the_weaker_side_is_heard():
    points = {f"for {n}": 1.0 + n for n in range(12)} | {"a": -0.3, "b": -0.2, "c": -0.1}
    shown = summarise(sum(points.values()), 0.0, points, 10)
    expected = [*(f"for {n}" for n in range(11, 3, -1)), "b", "a"]
    assert [clue.text for clue in shown.clues] == expected
    assert (shown.others, shown.rest) == (5, pytest.approx(1 + 2 + 3 + 4 - 0.1))


@pytest.mark.parametrize("model", ["auto", "vote"])
def test_the_header_is_short_and_loads_nothing_heavy(model):
    command = [sys.executable, "-X", "importtime", "-c", "from mailfilter.cli import main; main()"]
    command += ["filter", "--report-header", "--model", model]
    result = subprocess.run(command, input=SCAM, capture_output=True, check=True)
    [report] = re.findall(rb"^X-Spam-Report: (.*(?:\n\t.*)*)", result.stdout, re.MULTILINE)
    assert report.startswith(b"+")
    assert len(re.findall(rb"[+-]\d+\.\d\s", report)) == 4
    imported = result.stderr.decode()
    assert "clues.names" in imported
    assert not re.search(
        r"scipy|nltk|matplotlib|jinja2|mailfilter\.(evaluate|training|ledger)", imported
    )
