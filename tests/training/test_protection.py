"""What must hold on a fresh install and after any training."""

import json
import time

import pytest
from msgspec.structs import replace

from mailfilter import Filter, Finding
from mailfilter.config.settings import load_config
from mailfilter.engine import Engine
from mailfilter.featurize.tokens.groups import GROUP_SHARES, GROUPS
from mailfilter.featurize.tokens.hashing import group_mask
from mailfilter.ledger.intake import entry_of
from mailfilter.training.corrections import lessons
from mailfilter.training.labels import teach
from mailfilter.training.text.sample import public_sample
from tests.mail import HAM_WORDS, command, folder_of, invented, mailboxes
from tests.support import ROOT, letter

SCAM = letter(
    "Dear Friend, I am Barrister John Okoro, attorney to my late client, who left the sum of "
    "$15.5 million United States dollars in a bank here. I seek your consent to present you as "
    "next of kin, so that the fund is transferred to your account. You will have 40% for your "
    "assistance. This transaction is 100% risk free. Kindly send your full name, country and "
    "telephone number. I await your urgent reply. Remain blessed.",
    "URGENT BUSINESS PROPOSAL",
    "Barrister John <johnokoro551@gmail.com>",
    "Reply-To: chambers77@yahoo.com\n",
)
DIRECTOR = "Dana Reeve <dana@example.org>"


def status():
    return json.loads(command("status", "--json").stdout)


def test_a_scam_is_caught_fresh_and_after_training_on_other_mail(request):
    assert Filter(model="text").check(SCAM).is_spam
    request.getfixturevalue("trained")
    assert Filter(model="text").check(SCAM).is_spam


@pytest.mark.parametrize("before", [True, False])
def test_wanted_text_does_not_cancel_a_scam(before, trained):
    header, body = SCAM.split(b"\n\n")
    padding = f"{HAM_WORDS}\n".encode() * 20
    padded = header + b"\n\n" + (padding + body if before else body + padding)
    assert Filter(model="text").check(padded).is_spam
    if before:
        assert b"the passage from" in command("explain", stdin=padded).stdout


def test_the_text_score_has_a_floor_and_keeps_its_order(trained):
    found = [Filter(model="text").check(invented(number, False)) for number in range(900, 910)]
    assert all(0 < one.score < 1 and one.probability < 0.05 for one in found)
    assert len({one.score for one in found}) == len(found)
    assert sorted(found, key=lambda one: one.score) == sorted(found, key=lambda x: x.probability)


def test_the_shipped_sample_holds_too_little_of_a_message_to_read_it():
    sample = public_sample()
    names = group_mask("author", "route", "headline", "links", "identity")
    invented_rows = set(map(id, sample.strangers))
    assert len(invented_rows) <= 200
    rows = [row for row in sample.features if id(row) not in invented_rows]
    for row in rows:
        assert not row.sizes[names].any()
        assert sample.starter.counts[row.buckets].min(initial=255) >= 10
    body = GROUPS.index("body")
    whole = sum(GROUP_SHARES[body] / row.scales[body] ** 2 for row in rows)
    assert sum(row.sizes[body] for row in rows) < whole / 5


def test_the_quick_vote_is_the_vote():
    models = Engine(load_config()).models()
    for path in (ROOT / "examples/messages").glob("*.eml"):
        text = path.read_text()[:2000]
        assert models.vote.log_odds(text) == pytest.approx(models.classics.log_odds("vote", text))


@pytest.mark.parametrize("name", ["DMARC_FAIL", "OWN_DOMAIN_SPOOF", "NAME_SPOOF"])
def test_junking_forgeries_is_not_held_against_the_real_sender(name, trained):
    words = "please wire the supplier payment today confidential transfer invoice Dana Reeve"
    forger = "Dana Reeve <office77@example.net>" if name == "NAME_SPOOF" else DIRECTOR
    real = invented(900, False, sender=DIRECTOR, words=words)
    forged = [invented(n, False, sender=forger, words=words) for n in range(901, 904)]
    before, engine = Filter().check(real).score, Engine(load_config())

    def examine(raw, message):
        return *engine.examine(raw, message)[:2], [Finding(name, 2.5)]

    teach(load_config(), [entry_of("-", raw, True, examine) for raw in forged])
    assert Filter().check(real).score == pytest.approx(before, abs=0.01)
    assert Filter().check(forged[0]).is_spam
    command("train")
    assert Filter().check(real).score < before + 0.5
    command("learn", "--spam", stdin=invented(905, False, sender=DIRECTOR, words=words))
    assert Filter().check(real).score > before + 1  # as the forgeries would have done


def test_a_rollback_outlasts_training_until_its_cause_is_mended(trained, tmp_path):
    probe, before = invented(900, False, words="violin sonata"), Filter().check(SCAM)
    wrong = folder_of(tmp_path / "w", (invented(n, False, words="violin sonata") for n in range(9)))
    command("train", "--spam", wrong)
    assert Filter().check(probe).is_spam
    command("train", "--rollback")
    assert b"Kept the models" in command("train", *mailboxes(tmp_path, 2, first=500)).stdout
    assert (Filter().check(SCAM), status()["is_rolled_back"]) == (before, True)
    assert b"are in use" in command("train", "--ham", wrong).stdout
    assert not Filter().check(probe).is_spam
    assert not status()["is_rolled_back"]


def test_a_rollback_to_the_starter_holds_until_forced(trained):
    command("train", "--rollback")
    command("train")
    assert status()["is_starter"]
    command("train", "--force")
    assert not status()["is_starter"]


def test_a_model_that_would_catch_far_less_is_refused(trained, tmp_path):
    more_spam = folder_of(tmp_path / "s", (invented(number, True) for number in range(200, 500)))
    refused = command("train", "--ham", more_spam, check=False)
    assert (refused.returncode, b"it would catch" in refused.stderr) == (65, True)
    assert Filter().check(invented(999, True)).is_spam


def test_automatic_labels_are_counted_apart_and_predict_nothing(trained, state):
    config, before = load_config(), status()
    mail = {invented(number, number % 2 == 0): number % 2 == 0 for number in range(900, 910)}
    entries = [entry_of("-", raw, is_spam, Engine(config).examine) for raw, is_spam in mail.items()]
    teach(config, [replace(one, arrived=time.time()) for one in entries], kind="automatic")
    assert b"10 of them labelled automatically" in command("train").stdout
    after = status()
    assert (after["ham"], after["spam"], after["automatic"]) == (85, 85, {"ham": 5, "spam": 5})
    assert after["validation"]["ham"] < before["validation"]["ham"]
    command("ledger", "discard-automatic")
    assert (status()["pending"], "`mailfilter train` to absorb" in status()["advice"]) == (10, True)


def test_forgetting_uses_the_cache_and_still_restores_exactly(state, tmp_path, monkeypatch):
    monkeypatch.setattr(lessons, "_WORTH_CACHING", 3)
    mail = [invented(n, False, words=f"viola{n} cello{n // 2}") for n in range(8)]
    command("learn", "--spam", "--state", tmp_path / "other", folder_of(tmp_path / "a", mail[1:]))
    command("learn", "--spam", folder_of(tmp_path / "b", mail))
    with monkeypatch.context() as patched:
        patched.setattr(lessons, "lesson_from", None)
        assert not command("learn", "--forget", stdin=mail[0]).stderr
    assert Filter().check(mail[0]) == Filter(state=tmp_path / "other").check(mail[0])
    [cache] = state.rglob("*.lessons")
    cache.write_bytes(b"damaged")
    command("learn", "--forget", stdin=mail[1])
    assert Filter().check(mail[2]).is_spam
