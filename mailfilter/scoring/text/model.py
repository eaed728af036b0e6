"""The `text` model: a weight for each hashed feature, and a threshold on their sum, the margin.

A message at the threshold scores 5. Below it the score levels off towards 0, so that
wanted-looking words cannot outweigh what the other checks find.
"""

import functools
import math
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from mailfilter.errors import DataError
from mailfilter.featurize.tokens.groups import GROUP_SHARES, PORTABLE_GROUPS
from mailfilter.featurize.tokens.hashing import BUCKETS, FEATURE_VERSION, Features
from mailfilter.scoring.tuning import POINTS_PER_MARGIN
from mailfilter.state import folder as folders
from mailfilter.state.folder import MANIFEST, Arrays, Stored, load_model, read_stored
from mailfilter.verdict import SPAM_SCORE

Rarities = NDArray[np.uint8]  # for each bucket, the higher the fewer public messages hold it

_SHARES = np.array(GROUP_SHARES, np.float32)


class Validation(msgspec.Struct, frozen=True):
    """How the model did at its threshold, on mail that each fit had left out."""

    budget: float
    ham: int
    spam: int
    false_positives: int
    missed: int
    verified: bool


class Provenance(Stored, frozen=True):
    """What the text models of every release say of themselves."""

    features: int
    trained_at: float
    ham: int
    spam: int
    revision: int = 0  # of the ledger, when training read it


class TextManifest(Provenance, frozen=True, kw_only=True):
    bias: float
    threshold: float
    slope: float  # log-odds of spam for each margin
    even: float  # the margin at which spam is as likely as not
    has_vote: bool = True  # whether the classic classifiers have a say under `auto`
    automatic: int = 0  # of the ham and spam, those that nobody labelled
    set_aside: int = 0
    digest: str = ""  # of all that it was fitted from
    validation: Validation | None = None  # only the starter has none

    def score(self, margin: float) -> float:
        lead = POINTS_PER_MARGIN * (margin - self.threshold)
        return SPAM_SCORE + (lead if lead >= 0 else SPAM_SCORE * math.tanh(lead / SPAM_SCORE))

    def log_odds(self, score: float) -> float:
        """Of spam, for a score that other findings may have added to."""
        lead = score - SPAM_SCORE
        if lead < 0:
            lead = SPAM_SCORE * math.atanh(max(lead / SPAM_SCORE, -0.999_999))
        return self.slope * (self.threshold + lead / POINTS_PER_MARGIN - self.even)


class TextModel(msgspec.Struct, frozen=True):
    manifest: TextManifest
    weights: NDArray[np.float16]
    rarities: Rarities

    def margin(self, features: Features) -> float:
        values = values_of(features, self.rarities)
        return float(self.weights.take(features.buckets) @ values) + self.manifest.bias

    def to_arrays(self) -> dict[str, NDArray[np.generic]]:
        return {"weights": self.weights, "rarities": self.rarities}


def values_of(features: Features, rarities: Rarities) -> NDArray[np.float32]:
    """Each group has its share, however long it is, and rare features count for more.

    The portable groups together have length 1, so a site's header fields never dilute them.
    """
    sizes = features.sizes
    values = np.sqrt(_SHARES / np.maximum(sizes, 1), dtype=np.float32).repeat(sizes)
    values *= rarities.take(features.buckets)
    portable = values[: sizes[:PORTABLE_GROUPS].sum()]
    values /= math.sqrt(portable @ portable)
    return values


def starter() -> TextModel:
    return _starter(folders.shipped("starter"))


def is_outdated(folder: Path) -> bool:
    """Whether an earlier release fitted it, on features that this one does not make."""
    try:
        return read_stored(folder / MANIFEST, Provenance).features < FEATURE_VERSION
    except (FileNotFoundError, DataError):  # loading it says what is wrong
        return False


def load_text_model(folder: Path) -> TextModel:
    model: TextModel = load_model(folder, TextManifest, _build)
    return model


def _build(manifest: TextManifest, arrays: Arrays) -> TextModel:
    if manifest.features != FEATURE_VERSION:
        raise DataError(
            f"the text model has feature version {manifest.features}, from a later release"
        )
    weights, rarities = arrays["weights"], arrays["rarities"]
    kinds = weights.dtype.kind + rarities.dtype.kind
    if kinds != "fu" or not weights.shape == rarities.shape == (BUCKETS,):
        raise ValueError("its tables have the wrong type or shape")
    return TextModel(manifest, weights, rarities)


_starter = functools.lru_cache(maxsize=1)(load_text_model)
