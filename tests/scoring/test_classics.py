import subprocess
import sys

import numpy as np
import pytest
from nltk.stem.porter import PorterStemmer

from mailfilter.errors import DataError
from mailfilter.featurize import read_message
from mailfilter.featurize.words import words
from mailfilter.scoring.classics.ensemble import CLASSIC_MODELS, Classics
from mailfilter.training.classics import fit as learning
from mailfilter.training.classics.table import bundled_table

HAM = [f"George, the project meeting at hp labs is in room {n}. Bring agendas" for n in range(8)]
SPAM = [f"FREE MONEY!!! Remove your credit worries, you receive ${n},000 prizes!" for n in range(8)]
LABELS = [0] * 8 + [1] * 8


@pytest.fixture(scope="module")
def on_table():
    return learning.fit_on_table(bundled_table())


@pytest.fixture(scope="module")
def on_texts():
    return learning.fit_on_texts(HAM + SPAM, LABELS, np.arange(16) % 4 == 0)


@pytest.fixture(params=["on_table", "on_texts"])
def fitted(request):
    return request.getfixturevalue(request.param)[0]


def saved(classics, folder):
    for key, array in classics.to_arrays().items():
        np.save(folder / key, array, allow_pickle=False)
    return {path.stem: np.load(path, mmap_mode="r") for path in folder.glob("*.npy")}


def test_every_model_tells_plain_cases_apart_and_survives_saving(fitted, tmp_path):
    loaded = Classics.from_arrays(saved(fitted, tmp_path))
    assert loaded.logistic.regularization == fitted.logistic.regularization
    for name in CLASSIC_MODELS:
        assert loaded.log_odds(name, HAM[1]) < 0 < loaded.log_odds(name, SPAM[1])
        for text in (HAM[0], SPAM[0], "", "你好"):
            assert loaded.log_odds(name, text) == fitted.log_odds(name, text)


def test_batch_scores_equal_single_scores(fitted):
    texts = [HAM[0], SPAM[0], "unheard of words", ""]
    examples = learning.Examples.of_texts(texts, [0, 1, 0, 0])
    rows = examples.features, examples.presence_of(fitted.vocabulary)
    batch = {name: fitted.log_odds_of_rows(name, *rows) for name in CLASSIC_MODELS}
    for name in CLASSIC_MODELS:
        singly = [fitted.log_odds(name, text) for text in texts]
        assert batch[name] == pytest.approx(singly)
        assert fitted.log_odds_of_texts(name, texts).tolist() == singly


def test_comparison_is_held_out_and_the_result_has_seen_every_row(on_table):
    classics, results = on_table
    assert [(r.model, r.rows) for r in results] == [(name, 1533) for name in CLASSIC_MODELS]
    assert all(50 < r.errors == r.false_positives + r.missed_spam < 230 for r in results)
    assert len(classics.knn.points_) == 4601


def test_vocabulary_comes_from_the_fitted_rows_and_is_bounded(monkeypatch):
    examples = learning.Examples.of_texts(["the prizes", "the agendas", "unseen"], [1, 0, 0])
    training = examples.take(np.array([True, True, False]))
    assert learning.fit(training).vocabulary.stems == ("agenda", "prize", "the")
    monkeypatch.setattr(learning, "MAX_VOCABULARY", 2)
    assert learning.fit(training).vocabulary.stems == ("agenda", "prize")


@pytest.mark.parametrize("held_out", [[False, False], [False, True]])
def test_two_empty_messages_train_and_the_tie_goes_to_ham(held_out):
    stages = []
    classics, results = learning.fit_on_texts(["", ""], [0, 1], held_out, stages.append)
    assert results == []
    assert stages == ["features", *CLASSIC_MODELS[:-1]]
    loaded = Classics.from_arrays(classics.to_arrays())
    assert all(4.99 < 5 + loaded.log_odds(name, "") < 5 for name in CLASSIC_MODELS)


def test_one_class_is_refused():
    with pytest.raises(DataError, match="both ham and spam"):
        learning.fit_on_texts(HAM, [0] * 8, [False] * 8)


def test_missing_and_misshapen_arrays_are_refused(on_table):
    arrays = on_table[0].to_arrays()
    for key, array in arrays.items():
        with pytest.raises(ValueError, match=f"{key} is missing"):
            Classics.from_arrays({k: v for k, v in arrays.items() if k != key})
        for damaged in (array[: len(array) // 2], array[np.newaxis], np.array(["text"])):
            with pytest.raises(ValueError):
                Classics.from_arrays({**arrays, key: damaged})


@pytest.mark.parametrize(
    ("key", "field", "value", "cause"),
    [
        ("tree", "left", 0, "cycle"),
        ("tree", "feature", 57, "feature"),
        ("pruned_tree", "ham", -1, "count"),
        ("logistic", ..., np.nan, "NaN"),
    ],
)
def test_impossible_values_are_refused(on_table, key, field, value, cause):
    arrays = on_table[0].to_arrays()
    arrays[key][field] = value
    with pytest.raises(ValueError, match=cause):
        Classics.from_arrays(arrays)


def test_spambase_models_score_without_nltk_or_scipy(on_table, tmp_path):
    saved(on_table[0], tmp_path)
    script = (
        "import sys, pathlib, numpy\n"
        "from mailfilter.scoring.classics.ensemble import CLASSIC_MODELS, Classics\n"
        "c = Classics.from_arrays({p.stem: numpy.load(p) for p in pathlib.Path().glob('*.npy')})\n"
        f"assert all(c.log_odds(name, {SPAM[1]!r}) > 0 for name in CLASSIC_MODELS)\n"
        "assert not {'nltk', 'scipy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


@pytest.mark.slow
def test_word_forms_give_nltks_stems_on_a_whole_corpus(on_table, corpus):
    vocabulary = Classics.from_arrays(on_table[0].to_arrays()).vocabulary
    texts = [read_message(p.read_bytes()).text for p in corpus("spamassassin").rglob("*.eml")]
    assert len(texts) == 6046
    stemmer = PorterStemmer()
    stem_of = {word: stemmer.stem(word) for word in {w for text in texts for w in words(text)}}
    for text in texts:
        expected = {stem_of[word] for word in words(text)}.intersection(vocabulary.stems)
        assert {vocabulary.stems[column] for column in vocabulary.columns(text)} == expected
