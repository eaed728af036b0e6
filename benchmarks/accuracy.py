"""Accuracy of a fresh install, on strangers' mail after any training, and beside bogofilter.

Every starter here is refitted without the mail that it scores. Settings are the defaults, and
"unsure" spam counts as missed.
"""

import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.corpora import Labelled, messages, parser_for, print_table, unpack, write_folders
from benchmarks.disguises import DISGUISES, still_caught
from benchmarks.left_out import build_starters, folds_of, in_use, train, verdicts
from benchmarks.processes import program
from mailfilter.config.settings import load_config
from mailfilter.engine import Engine
from mailfilter.models.metrics import auc, mistakes
from mailfilter.scoring.classics.ensemble import CLASSIC_MODELS
from mailfilter.state.folder import shipped
from mailfilter.verdict import Verdict

Scored = list[tuple[float, bool]]  # the score, and whether the message was flagged
MEASURES = ("1−AUC", "False positives", "Missed spam")
TRAINED = ("recent", "modern", "spamassassin", "lists", "trec06")
MEASURING = ("honeypot", "lists", "newsletters2", "trec06", "stream06")
TABLES = ("fresh", "strangers", "trained", "stream")
DAY = 500  # messages of stream06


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
    has_ham, has_spam = not labels.all(), labels.any()
    scores = [score for score, _ in scored]
    return [
        f"{100 * (1 - auc(labels, scores)):.3f}%" if has_ham and has_spam else "",
        f"{false_positives:,} of {(~labels).sum():,}" if has_ham else "",
        f"{missed:,} of {labels.sum():,}" if has_spam else "",
    ]


def flagged(state: Path, paths: list[Path]) -> int:
    return sum(one.is_spam for one in verdicts(state, map(Path.read_bytes, paths)))


def fresh_rows(scratch: Path, office: Path) -> Iterator[list[str]]:
    for name in ("strangers", "wanted", "newsletters", "modern", "junk"):
        labels, mail, scored = dict(messages(scratch / name, "")), Labelled(), Scored()
        for starter, paths in folds_of(scratch, name):
            with in_use(starter):
                scored += scored_of(verdicts(scratch / "fresh", map(Path.read_bytes, paths)))
            mail += [(path, labels[path]) for path in paths]
        yield [f"{name}, in folds", *figures(mail, scored)]
    for name in ("honeypot", "lists", "newsletters2", "trec06", "spamassassin"):
        test = messages(scratch / name, "test")
        yield [name, *figures(test, scored_of(verdicts(scratch / "fresh", raws(test))))]
    if office.exists():
        engine = Engine(load_config(str(office / "site.toml"), state=str(scratch / "fresh")))
        mail = [(path, path.parent.name == "spam") for path in sorted(office.glob("*/*.eml"))]
        found = [engine.assess(raw).verdict for raw in raws(mail)]
        yield ["office, with its config", *figures(mail, scored_of(found))]


def trainings(scratch: Path) -> dict[str, Labelled]:
    found = {name: messages(scratch / name, "train") for name in TRAINED}
    for name in ("modern", "lists", "trec06"):
        found[f"{name}'s ham"] = [one for one in found[name] if not one[1]]
    inbox = messages(scratch / "newsletters2", "") + found["lists's ham"][-600:]
    misfiled = random.Random(0).sample(messages(scratch / "honeypot", ""), len(inbox) // 19)
    return found | {"an inbox with 5% spam": inbox + [(path, False) for path, _ in misfiled]}


def strangers_rows(scratch: Path) -> Iterator[list[str]]:
    """Each training is repeated on each starter that left a fold of `strangers` out."""
    honeypot = [path for path, _ in messages(scratch / "honeypot", "")]
    for name, mail in trainings(scratch).items():
        state, unseen = scratch / f"ours {name}", sorted(set(honeypot) - dict(mail).keys())
        shutil.rmtree(state, ignore_errors=True)
        train_on(state, mail)
        caught, fresh, strangers = flagged(state, unseen), flagged(scratch / "fresh", unseen), 0
        for starter, paths in folds_of(scratch, "strangers"):
            with in_use(starter):
                train(state, "--force")
                strangers += flagged(state, paths)
        yield [name, str(strangers), f"{caught} of {len(unseen)}", f"{caught / fresh:.0%}"]


def starter_for(scratch: Path, name: str) -> Path:
    return scratch / "without test" if name in ("recent", "modern") else shipped("starter")


def trained_rows(scratch: Path, found: dict[str, list[Verdict]]) -> Iterator[list[str]]:
    for name in TRAINED:
        training, test = messages(scratch / name, "train"), messages(scratch / name, "test")
        shutil.rmtree(scratch / f"ours {name}", ignore_errors=True)
        with in_use(starter_for(scratch, name)):
            train_on(scratch / f"ours {name}", training)
            found[name] = verdicts(scratch / f"ours {name}", raws(test))
        with tempfile.TemporaryDirectory() as folder:
            theirs = bogofilter(Path(folder), training, test)
        yield [name, *figures(test, scored_of(found[name])), *figures(test, theirs)]


def calibration_rows(scratch: Path, found: dict[str, list[Verdict]]) -> Iterator[list[str]]:
    labels = np.array([spam for name in found for _, spam in messages(scratch / name, "test")])
    stated = np.array([verdict.probability for name in found for verdict in found[name]])
    for low, high in ((0, 0.01), (0.01, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 0.99), (0.99, 1)):
        inside = (low <= stated) & (stated <= high)
        means = (f"{values[inside].mean():.1%}" for values in (stated, labels))
        yield [f"{low:.0%} to {high:.0%}", f"{inside.sum():,}", *means]


def classic_rows(scratch: Path) -> Iterator[list[str]]:
    test = messages(scratch / "spamassassin", "test")
    for model in CLASSIC_MODELS:
        cells = [f"`{model}`"]
        for state in ("fresh", "ours spamassassin"):
            flags = [one.is_spam for one in verdicts(scratch / state, raws(test), model)]
            wrong, missed = mistakes([is_spam for _, is_spam in test], flags)
            cells.append(f"{(wrong + missed) / len(test):.1%} ({wrong}, {missed})")
        yield cells


def stream_rows(scratch: Path) -> Iterator[list[str]]:
    """Each night both filters are given all of that day's labels. The first day is not counted."""
    stream, ours, theirs = messages(scratch / "stream06", ""), list[Verdict](), Scored()
    with tempfile.TemporaryDirectory() as folder:
        for start in range(DAY, len(stream), DAY):
            yesterday, today = stream[start - DAY : start], stream[start : start + DAY]
            train_on(Path(folder, "ours"), yesterday)
            ours += verdicts(Path(folder, "ours"), raws(today))
            theirs += bogofilter(Path(folder, "theirs"), yesterday, today)
    counted = stream[DAY:]
    yield ["all mail", *figures(counted, scored_of(ours)), *figures(counted, theirs)]
    kept = [n for n, one in enumerate(ours) if counted[n][1] or not carries_program(one)]
    mail = [counted[n] for n in kept]
    first, second = (figures(mail, [side[n] for n in kept]) for side in (scored_of(ours), theirs))
    yield ["without ham that carries a program", *first, *second]


def carries_program(verdict: Verdict) -> bool:
    return "DANGEROUS_ATTACHMENT" in verdict.tests


def print_tables(scratch: Path, office: Path, tables: list[str]) -> None:
    beside, calibration = (*MEASURES, "bogofilter", "", ""), ("Stated", "Messages", "Mean", "Spam")
    if "fresh" in tables:
        print_table("Fresh", ("Mail", *MEASURES), fresh_rows(scratch, office))
        tests = {name: messages(scratch / name, "test") for name in MEASURING[:4]}
        found = {name: verdicts(scratch / "fresh", raws(test)) for name, test in tests.items()}
        print_table("Probability, fresh", calibration, calibration_rows(scratch, found))
        spam, ham = raws(tests["honeypot"]), raws(tests["newsletters2"])
        print_table("Still caught", DISGUISES, [list(still_caught(scratch / "fresh", spam, ham))])
    if "strangers" in tables:
        header = ("Trained on", "strangers flagged", "honeypot caught", "of the fresh catch")
        print_table("Unseen kinds of mail", header, strangers_rows(scratch))
    if "trained" in tables:
        found = {}
        print_table("Trained", ("Corpus", *beside), trained_rows(scratch, found))
        print_table("Probability, trained", calibration, calibration_rows(scratch, found))
        header = ("Model", "Trained on Spambase", "Trained on train/")
        print_table("Classic models on spamassassin", header, classic_rows(scratch))
    if "stream" in tables:
        print_table("stream06, every label", ("Mail", *beside), stream_rows(scratch))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES, help="these tables")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse starters")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = arguments.keep or Path(folder)
        build_starters(arguments.corpora, scratch)
        for name in MEASURING:
            unpack(arguments.corpora, name, scratch)
        print_tables(scratch, arguments.corpora.parent / "office", arguments.only)


if __name__ == "__main__":
    main()
