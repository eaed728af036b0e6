import numpy as np
import pytest

from mailfilter.featurize import read_message
from mailfilter.featurize.tokens.hashing import hashed_features
from mailfilter.scoring.text.model import load_text_model
from mailfilter.training.classics.fit import DRAWN_FROM, MAX_MESSAGES, drawn_for_classics
from mailfilter.training.store import write_model
from mailfilter.training.text.fit import Mail
from mailfilter.training.text.sample import public_sample
from mailfilter.training.text.training import train_text
from tests.mail import invented
from tests.training.test_protection import SCAM


def features_of(raw):
    return hashed_features(read_message(raw))


def trained_on(ham, spam, *odd_ham):
    mail = [invented(number, False) for number in range(ham)] + list(odd_ham)
    labels = np.arange(len(mail) + spam) >= len(mail)
    mail += [invented(number, True) for number in range(spam)]
    identities = np.arange(len(mail), dtype=np.uint64)
    return train_text(Mail.imported(list(map(features_of, mail)), labels, identities), 0.001).model


@pytest.fixture(scope="module")
def model():
    return trained_on(110, 110)


@pytest.mark.parametrize(("ham", "spam"), [(110, 700), (700, 110)])
def test_strangers_are_not_taken_for_the_larger_class(ham, spam):
    margins = trained_on(ham, spam).weighing.margins(public_sample().strangers)
    assert -0.5 < np.median(margins) < -0.1


def test_a_backstop_is_stored_and_read_back(model, tmp_path):
    write_model(tmp_path / "text", model.manifest, model.to_arrays())
    read, scam = load_text_model(tmp_path / "text"), features_of(SCAM)
    assert read.backstop.total(scam) == model.backstop.total(scam) > model.manifest.threshold
    assert read.lead(scam) == model.lead(scam) > 0


def test_the_backstop_goes_where_it_would_flag_wanted_mail():
    assert trained_on(110, 110, SCAM).backstop is None


def test_the_classics_draw_evenly_on_the_latest_mail():
    labels = np.arange(5000) % 5 == 0
    drawn = drawn_for_classics(labels, np.ones_like(labels))
    assert (drawn.sum(), labels[drawn].mean()) == (MAX_MESSAGES, 0.25)
    assert np.flatnonzero(drawn & ~labels)[0] == np.flatnonzero(~labels)[-DRAWN_FROM]
    assert drawn[-1]
    assert drawn_for_classics(np.arange(3001) < 3, np.ones(3001, bool))[:3].all()
    assert drawn_for_classics(labels[:9], np.ones(9, bool)).all()
