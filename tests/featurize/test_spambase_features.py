import subprocess
import sys
from itertools import groupby

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mailfilter.featurize.spambase import FEATURE_NAMES, spambase_features
from mailfilter.featurize.words import stem, stems, word_forms, words

ANY_TEXT = st.text(st.characters(exclude_categories=()) | st.sampled_from("AÉb1 _!\0"))


def runs(text, belongs):
    return ["".join(run) for inside, run in groupby(text, belongs) if inside]


def nonzero(text):
    return {n: v for n, v in zip(FEATURE_NAMES, spambase_features(text), strict=True) if v}


def test_a_worked_example():
    assert nonzero("FREE money_Money! $1,000 freedom ÉTÉ 3d!") == pytest.approx(
        {
            "word_freq_free": 100 / 8,
            "word_freq_money": 200 / 8,
            "word_freq_000": 100 / 8,
            "word_freq_3d": 100 / 8,
            "char_freq_!": 200 / 40,
            "char_freq_$": 100 / 40,
            "capital_run_length_average": 8 / 3,
            "capital_run_length_longest": 4,
            "capital_run_length_total": 8,
        }
    )


@pytest.mark.parametrize("text", ["", " \n", "moneyé 你好"])
def test_capital_runs_are_at_least_one(text):
    assert nonzero(text) == dict.fromkeys(FEATURE_NAMES[-3:], 1)


@given(ANY_TEXT)
@example("İSTANBUL\ud800X\xa0y")
def test_words_and_capitals_follow_their_definitions_in_any_script(text):
    assert words(text) == [run.lower() for run in runs(text, str.isalnum)]
    lengths = [len(run) for run in runs(text, str.isupper)] or [1]
    expected = [sum(lengths) / len(lengths), max(lengths), sum(lengths)]
    assert spambase_features(text)[-3:].tolist() == expected


def test_stems():
    text = f"Meetings, MEETING; businesses Привет {'x' * 41}"
    assert stems(words(text)) == {"meet", "busi", "привет"}


@pytest.mark.parametrize(
    "word", ["directionality", "technologies", "labbed", "originally", "making", "tables", "85s"]
)
def test_word_forms_undo_stemming(word):
    forms = word_forms(stem(word))
    assert word in forms
    assert {stem(form) for form in forms} == {stem(word)}


def test_stemming_leaves_the_rest_of_nltk_alone():
    script = (
        "import sys; from mailfilter.featurize.words import stem\n"
        "assert stem('running') == 'run' and not {'nltk', 'scipy'} & sys.modules.keys()\n"
        "import nltk; assert nltk.stem.porter.PorterStemmer().stem('dying') == stem('dying')"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("need", ["from nltk import cut", "import nltk; cut = nltk.cut"])
def test_a_stemmer_that_needs_its_package_still_loads(tmp_path, need):
    (tmp_path / "nltk/stem").mkdir(parents=True)
    (tmp_path / "nltk/__init__.py").write_text("def cut(word): return word[:3]")
    (tmp_path / "nltk/stem/__init__.py").touch()
    porter = f"{need}\nclass PorterStemmer: stem = staticmethod(cut)"
    (tmp_path / "nltk/stem/porter.py").write_text(porter)
    script = "from mailfilter.featurize.words import stem; assert stem('tables') == 'tab'"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
