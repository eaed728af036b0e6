"""Accuracy of a fresh install, and beside bogofilter after training on each corpus's train/.

Every starter here is refitted without the mail that it scores. Settings are the defaults, and
"unsure" spam counts as missed.
"""

import collections
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.corpora import Labelled, messages, parser_for, print_table, unpack, write_folders
from benchmarks.disguises import DISGUISES, still_caught
from benchmarks.left_out import Starters, in_use, train, verdicts
from benchmarks.processes import program
from mailfilter.data.public_mail import CORPORA, Letter, invented, invented_texts
from mailfilter.featurize.tokens.hashing import hashed_features
from mailfilter.models.metrics import auc, mistakes
from mailfilter.scoring.classics.ensemble import CLASSIC_MODELS
from mailfilter.verdict import Verdict

Scored = list[tuple[float, bool]]  # the score, and whether the message was flagged
MEASURES = ("1−AUC", "False positives", "Missed spam")
TRAINED = ("recent", "modern", "trec06", "spamassassin")


def output_of(*command: str | Path, stdin: str = "") -> str:
    result = subprocess.run(command, input=stdin, capture_output=True, text=True)
    if result.returncode > 2:  # bogofilter gives its verdict as 0, 1 or 2
        sys.exit(result.stderr)
    return result.stdout


def bogofilter(folder: Path, training: Labelled, test: Labelled) -> Scored:
    """Adds `training` to what the folder holds."""
    folder.mkdir(exist_ok=True)
    command = (program("bogofilter"), "-C", "-d", folder, "-b")
    for flag, label in (("-n", False), ("-s", True)):
        paths = "".join(f"{path}\n" for path, is_spam in training if is_spam == label)
        output_of(*command, flag, stdin=paths)
    lines = output_of(*command, "-T", stdin="".join(f"{path}\n" for path, _ in test)).splitlines()
    found = {path: (float(score), mark == "S") for path, mark, score in map(str.split, lines)}
    return [found[str(path)] for path, _ in test]


def raws(mail: Labelled, label: bool | None = None) -> list[bytes]:
    return [path.read_bytes() for path, is_spam in mail if label in (None, is_spam)]


def scored_of(found: list[Verdict]) -> Scored:
    return [(verdict.score, verdict.is_spam) for verdict in found]


def train_on(state: Path, mail: Labelled) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        labelled = ((path.read_bytes(), is_spam) for path, is_spam in mail)
        return train(state, *write_folders(Path(folder), labelled))


def figures(mail: Labelled, scored: Scored) -> list[str]:
    labels = np.array([is_spam for _, is_spam in mail])
    false_positives, missed = mistakes(labels, [flagged for _, flagged in scored])
    has_spam = labels.any()
    return [
        f"{100 * (1 - auc(labels, [score for score, _ in scored])):.3f}%" if has_spam else "",
        f"{false_positives:,} of {(~labels).sum():,}",
        f"{missed:,} of {labels.sum():,}" if has_spam else "",
    ]


def is_test(letter: Letter) -> bool:
    return letter.source != "wanted" and letter.path.startswith("test/")


def folded_rows(starters: Starters, corpora: Path) -> Iterator[list[str]]:
    """Each fit leaves out one list, and as large a part of `wanted` and of the invented texts."""
    lists = sorted({letter.group for letter in starters.letters if letter.source == "recent"})
    fold = {id(one): lists.index(one.group) for one in starters.letters if one.source == "recent"}
    for kind in ("receipt", "bounce", "list"):  # in runs, which keeps most senders together
        run = sorted((x for x in starters.letters if f"/{kind}-" in x.path), key=lambda x: x.path)
        fold |= {id(one): place * len(lists) // len(run) for place, one in enumerate(run)}
    results = collections.defaultdict[str, tuple[Labelled, Scored]](lambda: ([], []))
    for number, name in enumerate(lists):
        texts = invented_texts()[number :: len(lists)]
        sample = starters.without(lambda one, k=number: fold.get(id(one)) == k, texts)
        with in_use(sample, corpora / f"starter without {name}"):
            for one in (one for one in starters.letters if fold.get(id(one)) == number):
                mail, _ = results[one.source]
                mail.append((corpora / one.source / one.path, one.is_spam))
            for source in ("recent", "wanted"):
                mail, scored = results[source]
                scored += scored_of(verdicts(corpora / "fresh", raws(mail[len(scored) :])))
        for one in invented(starters.letters[::5], texts):
            lead = sample.starter.lead(hashed_features(one.message))
            results["invented"][0].append((Path(), False))
            results["invented"][1].append((lead, lead >= 0))
    return ([name, *figures(*result)] for name, result in results.items())


def trained_rows(corpora: Path, found: dict[str, list[Verdict]]) -> Iterator[list[str]]:
    for name in (*TRAINED, "flipped"):
        corpus = corpora / ("spamassassin" if name == "flipped" else name)
        training, test = messages(corpus, "train"), messages(corpus, "test")
        if name == "flipped":
            wrong = set(random.Random(0).sample(range(len(training)), len(training) * 3 // 100))
            training = [(path, spam ^ (n in wrong)) for n, (path, spam) in enumerate(training)]
        train_on(corpora / f"ours {name}", training)
        found[name] = verdicts(corpora / f"ours {name}", raws(test))
        theirs = bogofilter(corpora / f"bogofilter {name}", training, test)
        yield [name, *figures(test, scored_of(found[name])), *figures(test, theirs)]


def calibration_rows(corpora: Path, found: dict[str, list[Verdict]]) -> Iterator[list[str]]:
    labels = np.array([spam for name in TRAINED for _, spam in messages(corpora / name, "test")])
    stated = np.array([verdict.probability for name in TRAINED for verdict in found[name]])
    for low, high in ((0, 0.01), (0.01, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 0.99), (0.99, 1)):
        inside = (low <= stated) & (stated <= high)
        means = (f"{values[inside].mean():.1%}" for values in (stated, labels))
        yield [f"{low:.0%} to {high:.0%}", f"{inside.sum():,}", *means]


def step_rows(corpora: Path) -> Iterator[list[str]]:
    """What ordinary steps of training do to the spam that was caught before them."""
    training = messages(corpora / "modern", "train")
    other_ham = [one for one in messages(corpora / "spamassassin", "train") if not one[1]]
    steps = {
        "fresh": [],
        "modern's ham alone": [one for one in training if not one[1]],
        "and its spam": training,
        "and 400 ham from wanted": messages(corpora / "wanted", "test")[:400],
        "and 400 from spamassassin": other_ham[-400:],
    }
    tests = [raws(messages(corpora / name, "test"), True) for name in ("modern", "recent")]
    for step, mail in steps.items():
        refused = "" if not mail or train_on(corpora / "steps", mail) else " (refused)"
        caught = (sum(one.is_spam for one in verdicts(corpora / "steps", spam)) for spam in tests)
        yield [step + refused, *map(str, caught)]


def disguise_rows(corpora: Path) -> Iterator[list[str]]:
    for state, name in [("fresh", "recent"), ("fresh", "modern"), *(("ours", n) for n in TRAINED)]:
        spam, ham = (raws(messages(corpora / name, "test"), label) for label in (True, False))
        folder = corpora / (state if state == "fresh" else f"ours {name}")
        case = f"{name}, {'fresh' if state == 'fresh' else 'trained'}"
        yield [case, *still_caught(folder, spam, ham)]


def classic_rows(corpora: Path) -> Iterator[list[str]]:
    test = messages(corpora / "spamassassin", "test")
    for model in CLASSIC_MODELS:
        cells = [f"`{model}`"]
        for state in ("fresh", "ours spamassassin"):
            flags = [one.is_spam for one in verdicts(corpora / state, raws(test), model)]
            flagged, missed = mistakes([is_spam for _, is_spam in test], flags)
            cells.append(f"{(flagged + missed) / len(test):.1%} ({flagged}, {missed})")
        yield cells


def fresh_rows(corpora: Path) -> Iterator[list[str]]:
    for name in ("recent", "modern", "newsletters", "trec06", "spamassassin"):
        test = messages(corpora / name, "test")
        yield [name, *figures(test, scored_of(verdicts(corpora / "fresh", raws(test))))]


def print_splits(corpora: Path) -> None:
    found: dict[str, list[Verdict]] = {}
    print_table("Fresh, test/", ("Corpus", *MEASURES), fresh_rows(corpora))
    header = ("Corpus", *MEASURES, "bogofilter", "", "")
    print_table("Trained", header, trained_rows(corpora, found))
    header = ("Probability", "Messages", "Mean", "Spam")
    print_table("Calibration", header, calibration_rows(corpora, found))
    print_table("Caught", ("After", "modern", "recent"), step_rows(corpora))
    print_table("Still caught", ("Spam", *DISGUISES), disguise_rows(corpora))
    header = ("Model", "Trained on Spambase", "Trained on train/")
    print_table("Classic models on spamassassin", header, classic_rows(corpora))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--only", choices=("splits", "folds"), help="one half of the tables")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        corpora = Path(folder)
        for name in (*CORPORA, "trec06"):
            unpack(arguments.corpora, name, corpora)
        starters = Starters(corpora)
        if arguments.only != "folds":
            with in_use(starters.without(is_test), corpora / "starter"):
                print_splits(corpora)
        if arguments.only != "splits":
            print_table("Fresh, in folds", ("Corpus", *MEASURES), folded_rows(starters, corpora))


if __name__ == "__main__":
    main()
