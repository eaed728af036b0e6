"""Rebuilds the shipped weights, in data/classics and data/starter.

README.md gives the command. The same corpora give the same weights.
"""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np

from mailfilter.data.public_mail import CORPORA, Letter, prepared, read_corpus
from mailfilter.featurize.tokens.groups import PORTABLE_GROUPS, WORDING_GROUPS
from mailfilter.featurize.tokens.hashing import BUCKETS, FEATURE_VERSION, Features, hashed_features
from mailfilter.models.base import Bools, Floats
from mailfilter.models.linear import Row, Rows, fit_svm, untrained
from mailfilter.scoring.text.model import TextManifest, TextModel, terms_of, values_of
from mailfilter.scoring.tuning import COMMON_FROM, COST, RARITY_DOUBT
from mailfilter.state.folder import ClassicsManifest, shipped
from mailfilter.training.classics.fit import fit_on_table
from mailfilter.training.classics.table import bundled_table
from mailfilter.training.store import write_model
from mailfilter.training.text.calibration import calibrate
from mailfilter.training.text.public import ABOUT, FOLDS, WORDS, PublicMail, short_identity
from mailfilter.training.text.threshold import choose_threshold

BUDGET = 0.001

_BIAS_FEATURE = 0.3  # the intercept is learned as the weight of this constant
_PROBED = ("strangers", "modern", "newsletters", "wanted")  # patches and 2002 are too easy


class Fit:
    """The machine on some of the letters, before it has a threshold."""

    def __init__(
        self, features: list[Features], labels: Bools, costs: Floats, chosen: Bools
    ) -> None:
        self.chosen, places = chosen, np.flatnonzero(chosen)
        counts = np.zeros(BUCKETS, np.int32)
        for place in places:
            counts[features[place].buckets] += 1
        self.is_common = counts >= COMMON_FROM
        rarities = np.log1p(len(places) / (counts + RARITY_DOUBT))
        self.rarities = np.rint(rarities * 255 / rarities.max()).astype(np.uint8)
        rows = Rows.of(self._row(features[place]) for place in places)
        targets = np.where(labels[chosen], 1.0, -1.0)
        start = untrained(len(places), BUCKETS + 1)
        weights, duals = fit_svm(rows, labels[chosen], targets, costs[chosen], start)
        self.weights, self.bias = (
            weights[:-1].astype(np.float16),
            _BIAS_FEATURE * float(weights[-1]),
        )
        self.is_support = np.isin(np.arange(len(chosen)), places[duals > 0])

    def margin(self, features: Features) -> float:
        values = values_of(features, self.rarities)
        return float(terms_of(features, values, self.weights).sum()) + self.bias

    def _row(self, features: Features) -> Row:
        portable = slice(features.sizes[:PORTABLE_GROUPS].sum())
        buckets, values = features.buckets[portable], values_of(features, self.rarities)[portable]
        return Row(np.append(buckets, np.int32(BUCKETS)), np.append(values, _BIAS_FEATURE))


class Starters:
    """Fits without each fold in turn. The left-out margins set the threshold and probabilities."""

    def __init__(self, real: list[Letter]) -> None:
        self.letters = prepared(real)
        self._features = [hashed_features(letter.message) for letter in self.letters]
        self._sources = np.array([letter.source for letter in self.letters])
        about = self.about = np.zeros(len(self.letters), ABOUT)
        about["identity"] = [short_identity(letter.identity) for letter in self.letters]
        about["is_spam"] = [letter.is_spam for letter in self.letters]
        about["fold"] = [letter.fold for letter in self.letters]
        about["is_probe"] = np.isin(self._sources, _PROBED) & ~about["is_spam"]
        about["is_stranger"] = self._sources == "strangers"
        self.folds = [self.fit(about["fold"] != fold) for fold in range(FOLDS)]
        for place, letter in enumerate(self.letters):
            if about["is_probe"][place]:  # as it would arrive
                features = list(map(hashed_features, real[place].message.readings()))
            else:
                features = [self._features[place]]
            about["margin"][place] = max(map(self.folds[letter.fold].margin, features))

    def fit(self, chosen: Bools | bool = True) -> Fit:
        costs = np.array([COST * letter.certainty for letter in self.letters])
        chosen = np.ones(len(costs), bool) & chosen
        return Fit(self._features, self.about["is_spam"], costs, chosen)

    def write(self, fit: Fit, folder: Path) -> None:
        about, labels = self.about, self.about["is_spam"]
        probes = about[about["is_probe"]]
        weights = np.zeros(len(about))  # each class counts alike, and each source within it
        for side in (labels, ~labels):
            names, which, sizes = np.unique(
                self._sources[side], return_inverse=True, return_counts=True
            )
            weights[side] = 1 / len(names) / sizes[which]
        manifest = TextManifest(
            FEATURE_VERSION,
            time.time(),
            ham=int((~labels & fit.chosen).sum()),
            spam=int((labels & fit.chosen).sum()),
            bias=fit.bias,
            threshold=choose_threshold(probes, np.zeros(len(probes)), np.zeros(0), BUDGET),
            **calibrate(about["margin"], labels, weights)._asdict(),
        )
        kept = np.flatnonzero(fit.is_support | about["is_probe"])
        rows = Rows.of(self._unreadable(place, fit) for place in kept.tolist())
        arrays = TextModel(manifest, fit.weights, fit.rarities).to_arrays()
        shutil.rmtree(folder, ignore_errors=True)
        write_model(
            folder, manifest, arrays | PublicMail(rows, about[kept], fit.is_common).to_arrays()
        )

    def _unreadable(self, place: int, fit: Fit) -> Row:
        """Overlapping 4-grams can be chained back into text, and rare features name people."""
        features = self._features[place]
        is_common = fit.is_common.take(features.buckets)
        kept = WORDS.repeat(features.sizes) & is_common
        if self._sources[place] == "invented":  # no secret, and the only mail in some languages
            wording = slice(features.sizes[:WORDING_GROUPS].sum())
            kept[wording] |= ~is_common[wording]
        kept &= fit.chosen[place]
        return Row(features.buckets[kept], values_of(features, fit.rarities)[kept])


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
    starters = Starters([one for name in CORPORA for one in read_corpus(arguments.corpora, name)])
    starters.write(starters.fit(), shipped("starter"))
    if arguments.classics:
        build_classics(shipped("classics"))
    for folder in (shipped("starter"), shipped("classics")):  # written private, as state is
        folder.chmod(0o755)
        for path in folder.iterdir():
            path.chmod(0o644)


if __name__ == "__main__":
    main()
