"""The splits that the text model's settings are chosen on. It scores train/ only, never test/.

Change a constant in scoring/tuning.py, and run it again. Scores are the text model's alone.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.accuracy import MEASURES, figures, is_test
from benchmarks.corpora import parser_for, print_table, unpack
from benchmarks.left_out import Starters
from mailfilter.data.public_mail import CORPORA, Letter, read_corpus
from mailfilter.featurize.tokens.hashing import hashed_features
from mailfilter.scoring.text.model import TextModel
from mailfilter.training.text.fit import Mail
from mailfilter.training.text.sample import Sample, short_identities
from mailfilter.training.text.training import train_text

BUDGET = 0.001
FOLDS = 4

Results = list[tuple[bool, float]]  # the label and the lead


def leads(model: TextModel, letters: list[Letter]) -> Results:
    return [(one.is_spam, model.lead(hashed_features(one.message))) for one in letters]


def measured(results: Results) -> list[str]:
    mail = [(Path(), is_spam) for is_spam, _ in results]
    return figures(mail, [(lead, lead >= 0) for _, lead in results])


def trained(letters: list[Letter], sample: Sample) -> TextModel:
    features = [hashed_features(one.message) for one in letters]
    labels = np.array([one.is_spam for one in letters])
    mail = Mail.imported(features, labels, short_identities([one.identity for one in letters]))
    return train_text(mail, BUDGET, sample=sample).model


def fresh_rows(starters: Starters, mail: dict[str, list[Letter]]) -> Iterator[list[str]]:
    groups = sorted({one.group for one in starters.letters if one.group})

    def fold(letter: Letter) -> int | None:
        if letter.source == "wanted":
            return None
        return (groups.index(letter.group) if letter.group else letter.identity[0]) % FOLDS

    results: dict[str, Results] = {name: [] for name in mail}
    for number in range(FOLDS):
        starter = starters.without(lambda one, k=number: fold(one) == k).starter
        for name, letters in mail.items():
            results[name] += leads(starter, [one for one in letters if fold(one) == number])
    return ([name, "fresh, in folds", *measured(found)] for name, found in results.items())


def trained_rows(starters: Starters, name: str, letters: list[Letter]) -> Iterator[list[str]]:
    sample, half = starters.without(lambda one: one.source == name), len(letters) // 2
    splits = {
        "every other message": (letters[::2], letters[1::2]),
        "earlier, later": (letters[:half], letters[half:]),
        "earlier ham, later": ([one for one in letters[:half] if not one.is_spam], letters[half:]),
    }
    for split, (known, tested) in splits.items():
        yield [name, split, *measured(leads(trained(known, sample), tested))]


def main() -> None:
    packed = parser_for(__doc__).parse_args().corpora
    with tempfile.TemporaryDirectory() as folder:
        corpora, mail = Path(folder), {}
        for name in (*CORPORA, "trec06"):
            unpack(packed, name, corpora)
            if name != "wanted":
                mail[name] = [one for one in read_corpus(corpora, name) if not is_test(one)]
        starters = Starters(corpora, lambda letter: not is_test(letter))
    rows = list(fresh_rows(starters, mail))
    for name in ("recent", "modern", "trec06", "spamassassin"):
        rows += trained_rows(starters, name, mail[name])
    print_table("Validation inside train/", ("Corpus", "Split", *MEASURES), rows)


if __name__ == "__main__":
    main()
