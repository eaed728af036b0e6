"""The `text` model: tables over a message's hashed features, and a threshold.

A message's points, less the threshold, are its lead. The score is 5 plus the lead, which levels
off towards 0, so that wanted-looking words cannot outweigh what the other checks find.
"""

import math
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from mailfilter.errors import DataError
from mailfilter.featurize.tokens.groups import GROUPS
from mailfilter.featurize.tokens.hashing import BUCKETS, TOKENIZERS, Features
from mailfilter.scoring.text.weighing import Bayes, Weighing
from mailfilter.state.folder import Arrays, Stored, load_model

_KINDS = {"weights": "f", "counts": "u", "ratios": "i", "backstop": "f"}
_ALMOST_ALL = 1 - 1e-6


class Validation(msgspec.Struct, frozen=True):
    """How the model did on held-out mail, at its threshold."""

    budget: float
    ham: int
    spam: int
    false_positives: int
    missed: int
    verified: bool


class TextManifest(Stored, frozen=True):
    """Biases and the threshold are in points, like the weights. Defaults are those of version 1."""

    features: int
    trained_at: float
    ham: int
    spam: int
    bias: float
    threshold: float
    routine_bias: float = 0.0  # version 1 only
    vote_weight: float = 0.0  # of the Spambase classifiers, under `auto`
    pooled: int = 0  # users' messages, besides the site's ham and spam
    automatic: int = 0  # of the ham and spam, those that the filter labelled itself
    revision: int = 0  # of the ledger, when training read it
    added: int = 0  # messages that the model before it had not learned
    validation: Validation | None = None
    slope: float = 1.0  # log-odds of spam for each point
    even: float = 0.0  # the sum at which spam is as likely as not
    depth: float | None = None  # the most that a score goes below the threshold
    known_spam_caught: float | None = None  # the share of the starter's probes
    bayes_reaches: tuple[float, ...] = ()
    passage_support: float | None = None
    backstop_bias: float | None = None

    def levelled(self, lead: float) -> float:
        return lead if lead >= 0 or not self.depth else self.depth * math.tanh(lead / self.depth)

    def unlevelled(self, points: float) -> float:
        if points >= 0 or not self.depth:
            return points
        return self.depth * math.atanh(max(points / self.depth, -_ALMOST_ALL))

    def log_odds(self, lead: float) -> float:
        return self.slope * (lead + self.threshold - self.even)


class TextModel(msgspec.Struct, frozen=True):
    """A site's own mail can water down, or lift the threshold above, scams that it has never seen.
    So the `backstop` flags what the starter is sure of, unless the rest outweighs it."""

    manifest: TextManifest
    weighing: Weighing
    counts: NDArray[np.uint8]  # how many training messages held each bucket, up to 255
    backstop: Weighing | None = None

    @property
    def own_ham(self) -> int:
        """How much of the user's wanted mail it has learned. Only the starter has no validation."""
        return self.manifest.ham if self.manifest.validation else 0

    def lead(self, features: Features) -> float:
        return self.decided(features)[0]

    def decided(self, features: Features) -> tuple[float, Weighing]:
        """The lead, and the tables that gave it."""
        start = self.manifest.routine_bias * features.routine - self.manifest.threshold
        total = self.weighing.total(features)
        is_open = 0 <= total < -start
        if is_open and self.backstop and (lead := start + self.backstop.total(features)) >= 0:
            return lead, self.backstop
        return start + total, self.weighing

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays: dict[str, NDArray[Any]] = {"weights": self.weighing.weights, "counts": self.counts}
        if self.weighing.bayes:
            arrays["ratios"] = self.weighing.bayes.ratios
        if self.backstop:
            arrays["backstop"] = self.backstop.weights
        return arrays


def load_text_model(folder: Path) -> TextModel:
    model: TextModel = load_model(folder, TextManifest, _build)
    return model


def _build(manifest: TextManifest, arrays: Arrays) -> TextModel:
    if manifest.features not in TOKENIZERS:
        raise DataError(
            f"the text model has feature version {manifest.features}, from a later release"
        )
    tables = {name: arrays[name] for name in ("weights", "counts")}
    bayes = backstop = None
    if manifest.bayes_reaches:
        tables["ratios"] = arrays["ratios"]
        bayes = Bayes(tables["ratios"], manifest.bayes_reaches)
    if manifest.backstop_bias is not None:
        tables["backstop"] = arrays["backstop"]
        backstop = Weighing(tables["backstop"], manifest.backstop_bias)
    if any(
        (one.shape, one.dtype.kind) != ((BUCKETS,), _KINDS[name]) for name, one in tables.items()
    ) or len(manifest.bayes_reaches) not in (0, len(GROUPS)):
        raise ValueError("its tables have the wrong type or shape")
    weighing = Weighing(tables["weights"], manifest.bias, bayes, manifest.passage_support)
    return TextModel(manifest, weighing, tables["counts"], backstop)
