"""What must hold on a fresh install and after any training."""

import json
import time

import numpy as np
import pytest
from msgspec.structs import replace

from mailfilter import Filter, Finding
from mailfilter.config.settings import load_config
from mailfilter.engine import Engine
from mailfilter.ledger.intake import entry_of
from mailfilter.training.labels import teach
from mailfilter.training.text.public import public_mail
from tests.mail import HAM_WORDS, command, invented, mailboxes
from tests.support import letter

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


def test_hidden_padding_does_not_cancel_a_scam(trained):
    header, body = SCAM.split(b"\n\n")
    header += b"\nContent-Type: text/html\n\n"
    pages = (f'<div style="display:none">{HAM_WORDS * n}</div>'.encode() + body for n in (0, 20))
    plain, padded = (Filter(model="text").check(header + page) for page in pages)
    assert padded.score == plain.score > 5


def test_the_text_score_has_a_floor_and_keeps_its_order(trained):
    found = [Filter(model="text").check(invented(number, False)) for number in range(900, 910)]
    assert all(0 < one.score < 1 and one.probability < 0.05 for one in found)
    assert len({one.score for one in found}) == len(found)
    assert sorted(found, key=lambda one: one.score) == sorted(found, key=lambda x: x.probability)


def test_the_shipped_rows_of_real_mail_hold_only_common_features():
    public = public_mail()
    real = np.flatnonzero(public.about["identity"])
    assert len(real) > 3_000
    assert all(public.is_common[public.rows.row(index).columns].all() for index in real)
    assert np.diff(public.rows.starts)[real].mean() < 300  # a text has some 1,500 4-grams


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
    for number in (905, 906):
        command("learn", "--spam", stdin=invented(number, False, sender=DIRECTOR, words=words))
    assert Filter().check(real).score > before + 1  # as the forgeries would have done


def test_a_rollback_holds_until_forced_or_undone(trained, tmp_path):
    before = Filter().check(SCAM)
    command("train", *mailboxes(tmp_path, 5, first=300))
    command("train", "--rollback")
    assert b"--force" in command("train", *mailboxes(tmp_path, 2, first=500)).stdout
    assert (Filter().check(SCAM), status()["is_rolled_back"]) == (before, True)
    assert "85 wanted" in status()["rollback_to"]
    command("train", "--rollback")
    assert not status()["is_rolled_back"]


def test_a_rollback_to_the_starter_holds_until_forced(trained):
    command("train", "--rollback")
    command("train")
    assert status()["is_starter"]
    command("train", "--force")
    assert not status()["is_starter"]


@pytest.mark.slow
def test_a_model_is_refused_after_much_spam_was_corrected_to_wanted(corpus):
    spam = corpus("recent") / "test/spam", corpus("junk") / "train/spam"
    command("learn", "--ham", *spam, *corpus("modern").glob("*/spam"))
    refused = command("train", check=False)
    assert (refused.returncode, b"marked as wanted" in refused.stderr) == (65, True)
    assert status()["is_starter"]
    assert len(status()["refusal"]["identities"]) == 50


def test_automatic_labels_are_counted_apart_and_predict_nothing(trained, state):
    config, before = load_config(), status()
    mail = {invented(number, number % 2 == 0): number % 2 == 0 for number in range(900, 910)}
    entries = [entry_of("-", raw, is_spam, Engine(config).examine) for raw, is_spam in mail.items()]
    teach(config, [replace(one, arrived=time.time()) for one in entries], kind="automatic")
    assert b"10 of them labelled automatically" in command("train").stdout
    after = status()
    assert (after["ham"], after["spam"], after["automatic"]) == (85, 85, {"ham": 5, "spam": 5})
    assert after["validation"]["ham"] == before["validation"]["ham"]
    command("ledger", "discard-automatic")
    assert (status()["pending"], "`mailfilter train` to absorb" in status()["advice"]) == (10, True)
