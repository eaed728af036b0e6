import msgspec
import numpy as np
import pytest

from mailfilter.featurize import read_message
from mailfilter.featurize.tokens.hashing import hashed_features
from mailfilter.ledger.extract import Extract
from mailfilter.models.base import sigmoid
from mailfilter.scoring.text.model import starter
from mailfilter.scoring.tuning import MAX_FORM
from mailfilter.training.classics.fit import DRAWN_FROM, MAX_MESSAGES, drawn_for_classics
from mailfilter.training.text.calibration import Curve, calibrate
from mailfilter.training.text.fit import example_of, fit_text
from mailfilter.training.text.public import FORM, public_mail
from mailfilter.training.text.threshold import choose_threshold
from tests.mail import invented
from tests.support import letter

PROBES = public_mail().about[public_mail().about["is_probe"]]
UNMOVED, NONE = np.zeros(len(PROBES)), np.zeros(0)


def examples(raws, is_spam, kind="import"):
    read = [(Extract(message), hashed_features(message)) for message in map(read_message, raws)]
    return [example_of(*one, is_spam, kind, with_headers=True) for one in read]


def test_the_starter_flags_two_strangers_that_it_had_not_seen():
    threshold = starter().manifest.threshold
    assert choose_threshold(PROBES, UNMOVED, NONE, 0.001) == threshold
    assert (PROBES["margin"][PROBES["is_stranger"]] >= threshold).sum() <= 2


@pytest.mark.parametrize("moved", [PROBES["is_stranger"], ~PROBES["is_stranger"]])
def test_the_threshold_follows_strangers_mail_of_either_kind(moved):
    usual = starter().manifest.threshold
    threshold = choose_threshold(PROBES, 0.3 * moved, NONE, 0.001)
    assert usual + 0.1 < threshold <= usual + 0.301


def test_the_sites_wanted_mail_only_ever_raises_the_threshold():
    usual, calm = starter().manifest.threshold, np.full(5_000, -2.0)
    assert choose_threshold(PROBES, UNMOVED, calm, 0.001) == usual
    assert choose_threshold(PROBES, UNMOVED, np.append(calm[:300], 0.7), 0.001) == usual
    assert choose_threshold(PROBES, UNMOVED, np.append(calm[:300], [0.7] * 3), 0.001) > 0.7


def test_calibration_finds_the_curve_and_leans_on_the_usual_one_when_mail_is_scarce():
    generator, usual = np.random.default_rng(0), Curve(8.0, 0.2)
    margins = generator.uniform(-2, 2, 20_000)
    labels = generator.random(len(margins)) < sigmoid(4 * (margins - 0.5))
    assert calibrate(margins, labels, usual=usual) == pytest.approx((4, 0.5), rel=0.1)
    assert calibrate(margins[:6], labels[:6], usual=usual) == pytest.approx(usual, rel=0.3)


def test_copies_of_misfiled_spam_cannot_vouch_for_each_other():
    mail = examples([invented(n, False) for n in range(100)], False)
    for place in range(0, 100, 20):
        mail[place] = examples([invented(place, True, sender=f"a{place}@example.net")], False)[0]
    text = fit_text(mail, 0.001)
    assert np.flatnonzero(text.set_aside).tolist() == [0, 20, 40, 60, 80]
    assert text.model.manifest.threshold == pytest.approx(starter().manifest.threshold, abs=0.05)


def test_a_regular_sender_that_only_looks_like_spam_is_learned():
    issues = examples([invented(n, True, sender="news@example.com") for n in range(8)], False)
    text = fit_text(issues, 0.001)
    assert (text.starter_margins > 0.5).all()
    assert (text.margins < 0).all()
    assert not text.set_aside.any()


def test_a_correction_is_never_doubted():
    assert not fit_text(examples([invented(1, True)], False, "correction"), 0.001).set_aside.any()


def test_mail_that_merely_passed_teaches_nothing():
    text = fit_text(examples([invented(n, n % 2) for n in range(40)], False, "passed"), 0.001)
    assert np.array_equal(text.model.weights, starter().weights)
    assert text.model.manifest.threshold == starter().manifest.threshold
    assert not text.set_aside.any()


def test_mail_that_passed_keeps_what_it_shares_with_junked_mail_from_meaning_spam():
    def through_the_site(number, words):
        return letter(f"{words} {number} Zorvex Quillby gateway scanned", sender=f"{number}@a.net")

    junked = [through_the_site(n, "Shall we talk about leads?") for n in range(6)]
    passed = [through_the_site(n, "The minutes are attached.") for n in range(20, 60)]
    probe = hashed_features(read_message(through_the_site(12, "See you at noon.")))
    corrections = examples(junked, True, "correction")
    alone, held = (
        fit_text(mail, 0.001).model.margin(probe) - starter().margin(probe)
        for mail in (corrections, corrections + examples(passed, False, "passed"))
    )
    assert held < alone / 2


def test_spam_is_pushed_further_once_there_is_wanted_mail_to_measure_the_budget_on():
    spam = letter("A quarterly synergy webinar for leaders awaits you. " * 9, "Synergy")
    mail = examples([invented(n, False) for n in range(50)], False)
    mail += examples([spam] * 5, True, "correction")
    features = hashed_features(read_message(spam))
    scarce, enough = (fit_text(mail, budget).model.margin(features) for budget in (0.001, 0.02))
    assert scarce == pytest.approx(0.68, abs=0.1)
    assert enough == pytest.approx(1, abs=0.1)


def test_form_alone_cannot_pass_the_threshold():
    features = hashed_features(read_message(letter()))
    weights = np.zeros_like(starter().weights)
    weights[features.buckets[FORM.repeat(features.sizes)]] = 50
    margin = msgspec.structs.replace(starter(), weights=weights).margin(features)
    assert margin == pytest.approx(starter().manifest.bias + MAX_FORM, abs=1e-4)
    assert margin < starter().manifest.threshold


@pytest.mark.parametrize("words", ["Hello", "Hi", "test", "Thanks!", "See attached.", "Call me"])
def test_a_word_or_two_is_too_little_to_call_spam(words):
    margin = starter().margin(hashed_features(read_message(letter(words, words))))
    assert margin < starter().manifest.threshold


def test_a_long_text_in_a_rare_script_costs_bounded_memory():
    text = "".join(chr(0x4E00 + n * 7 % 20_000) for n in range(3_000))
    assert len(examples([letter(text)], False)[0].row.columns) == 1_000


def test_probability_is_the_curve_at_the_messages_margin():
    manifest = msgspec.structs.replace(starter().manifest, slope=6.0, even=0.25)
    for margin in (-1.0, 0.25, 1.2):
        assert manifest.log_odds(manifest.score(margin)) == pytest.approx(6 * (margin - 0.25))


def test_the_classics_draw_evenly_on_the_latest_mail():
    labels = np.arange(5000) % 5 == 0
    drawn = drawn_for_classics(labels, np.ones_like(labels))
    assert (drawn.sum(), labels[drawn].mean()) == (MAX_MESSAGES, 0.25)
    assert np.flatnonzero(drawn & ~labels)[0] == np.flatnonzero(~labels)[-DRAWN_FROM]
    assert drawn[-1]
    assert drawn_for_classics(np.arange(3001) < 3, np.ones(3001, bool))[:3].all()
    assert drawn_for_classics(labels[:9], np.ones(9, bool)).all()
