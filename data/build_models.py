"""Rebuilds the shipped weights, in data/classics and data/starter.

README.md gives the command. The same corpora give the same weights.
"""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from mailfilter.data.public_mail import CORPORA, Letter, read_corpus, with_added_ham, without_marks
from mailfilter.featurize.tokens.hashing import BUCKETS, Features, group_mask, hashed_features
from mailfilter.models.base import Bools, Floats
from mailfilter.models.linear import Weights, dot, fit_svm, row_counts, untrained
from mailfilter.scoring.corrections.overlay import Counts
from mailfilter.scoring.text.tuning import (
    COMMONPLACE,
    MACHINES_SHARE,
    POINTS_PER_MARGIN,
    STARTER_SOURCES,
    STARTER_SUPPORT,
    STARTER_THRESHOLD,
)
from mailfilter.scoring.text.weighing import Weighing
from mailfilter.state.folder import ClassicsManifest, shipped
from mailfilter.training.classics.fit import fit_on_table
from mailfilter.training.classics.table import bundled_table
from mailfilter.training.store import write_model
from mailfilter.training.text.bayes import PORTABLE, bayes_of, telling_ratios
from mailfilter.training.text.calibration import Calibration
from mailfilter.training.text.fit import Fit
from mailfilter.training.text.sample import Sample, short_identities
from mailfilter.training.text.training import model_of

_PROBES = 200  # of each class
_FEW_MESSAGES = 30  # added to each source, so that one message of a small one is no high rate
_UNORDERED, _BODY = group_mask("words", "structure", "traits"), group_mask("body")
_KEPT_GRAMS, _COMMON_COUNT = 0.2, 10
_MESSAGES_A_COUNT = 4  # so that a word that is rare in a few thousand messages counts as rare


def fit_starter(letters: list[Letter], whole: list[Features]) -> Sample:
    """`whole` holds each letter's features."""
    features = [row.only(PORTABLE) for row in whole]
    labels: Bools = np.array([letter.is_spam for letter in letters])
    sources = np.array([letter.source for letter in letters])
    ham_costs, reaches, spam_costs, _ = np.array([STARTER_SOURCES[name] for name in sources]).T
    targets: Floats = np.where(labels, 1.0, -reaches)
    costs: Floats = np.asarray(np.where(labels, spam_costs, ham_costs))
    machine = fit_svm(features, targets, costs, untrained(len(letters), BUCKETS))
    seen = row_counts(features, np.ones_like(labels), BUCKETS)
    bayes = bayes_of(telling_ratios(*_rates(features, labels, sources), seen))
    points = POINTS_PER_MARGIN * MACHINES_SHARE
    weights, support = np.float32(points) * machine.weights, POINTS_PER_MARGIN * STARTER_SUPPORT
    fit = Weighing(weights, points * machine.bias, bayes, support)
    counts = np.minimum(np.ceil(seen / _MESSAGES_A_COUNT), 255).astype(np.uint8)
    model = model_of(Fit(fit), Calibration(), STARTER_THRESHOLD, labels, counts)

    for kind in (labels & (sources == "recent"), sources == "invented"):
        spare = np.flatnonzero(kind & (machine.duals == 0))
        costs[spare[:: 1 + len(spare) // _PROBES]] = 0
    kept = np.flatnonzero((machine.duals > 0) | (costs == 0))
    rows = [features[index] for index in kept]
    thinned, offsets = unreadable(rows, counts, machine.weights)
    for place in np.flatnonzero((costs[kept] == 0) & ~labels[kept]):  # invented, so no secret
        thinned[place], offsets[place] = replace(rows[place], long_text=b""), 0
    return Sample(
        replace(model, manifest=replace(model.manifest, known_spam_caught=1.0)),
        thinned,
        short_identities([letters[index].identity for index in kept]),
        targets[kept],
        costs[kept],
        machine.duals[kept],
        offsets,
        _commonplace(letters, whole),
    )


def _rates(
    rows: list[Features], labels: Bools, sources: NDArray[np.str_]
) -> tuple[Weights, Weights]:
    """How often spam holds each feature, and ham. A source's size does not count, or wanted mail
    would mean patches."""
    rates, totals = np.zeros((2, BUCKETS), np.float32), [0.0, 0.0]
    for name, source in STARTER_SOURCES.items():
        for side, weight in enumerate((source.spam_weight, 1.0)):
            if count := int((members := (sources == name) & (labels != side)).sum()):
                rates[side] += weight * row_counts(rows, members, BUCKETS) / (count + _FEW_MESSAGES)
                totals[side] += weight
    return rates[0] / totals[0], rates[1] / totals[1]


def unreadable(
    rows: list[Features], counts: Counts, weights: Weights
) -> tuple[list[Features], Floats]:
    """The rows without what would give their text away, and what that added to each margin.

    Overlapping 4-grams can be chained back into text, and rare features name people.
    """
    generator, thinned = np.random.default_rng(0), []
    for row in rows:
        is_drawn = generator.random(len(row.buckets)) < _KEPT_GRAMS
        kept = _UNORDERED.repeat(row.sizes) | (_BODY.repeat(row.sizes) & is_drawn)
        rest = row.keeping(kept & (counts.take(row.buckets) >= _COMMON_COUNT))
        thinned.append(replace(rest, long_text=b""))
    lost = [dot(weights, row) - dot(weights, rest) for row, rest in zip(rows, thinned, strict=True)]
    return thinned, np.array(lost)


def _commonplace(letters: list[Letter], features: list[Features]) -> Bools:
    """The header features that are frequent in at least two corpora."""
    corpora = np.zeros(BUCKETS, np.uint8)
    for name in CORPORA:
        rows = [row for one, row in zip(letters, features, strict=True) if one.source == name]
        headers = [row.only(~PORTABLE) for row in rows[:: 1 + len(rows) // 1000]]
        counts = row_counts(headers, np.ones(len(headers), np.bool_), BUCKETS)
        corpora += counts > COMMONPLACE * len(headers)
    return corpora >= 2


def write_starter(sample: Sample, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    write_model(folder, sample.starter.manifest, sample.to_arrays())


def build_classics(folder: Path) -> None:
    classics, _ = fit_on_table(bundled_table())
    write_model(folder, ClassicsManifest(time.time(), "Spambase"), classics.to_arrays())


def main() -> None:
    parser = argparse.ArgumentParser(description="Rebuild the shipped weights.")
    parser.add_argument("corpora", type=Path, help=f"a folder that holds {', '.join(CORPORA)}")
    parser.add_argument("--classics", action="store_true", help="refit those on Spambase too")
    arguments = parser.parse_args()
    if missing := [n for n in CORPORA if not (arguments.corpora / n / "index.tsv").exists()]:
        parser.error(f"{arguments.corpora} lacks the unpacked corpus {missing[0]}")
    letters = [one for name in CORPORA for one in read_corpus(arguments.corpora, name)]
    letters = with_added_ham(list(map(without_marks, letters)))
    features = [hashed_features(letter.message) for letter in letters]
    write_starter(fit_starter(letters, features), shipped("starter"))
    if arguments.classics:
        build_classics(shipped("classics"))
    for folder in (shipped("starter"), shipped("classics")):  # written private, as state is
        folder.chmod(0o755)
        for path in folder.iterdir():
            path.chmod(0o644)


if __name__ == "__main__":
    main()
