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
from mailfilter.featurize.tokens.groups import (
    GROUP_HALVES,
    GROUP_SHARES,
    PORTABLE_GROUPS,
    WORDING_GROUPS,
)
from mailfilter.featurize.tokens.hashing import BUCKETS, FEATURE_VERSION, Features
from mailfilter.scoring.tuning import MAX_FORM, POINTS_PER_MARGIN
from mailfilter.state import folder as folders
from mailfilter.state.folder import MANIFEST, Arrays, Stored, load_model, read_stored
from mailfilter.verdict import SPAM_SCORE

Rarities = NDArray[np.uint8]  # for each bucket, the higher the fewer public messages hold it
Values = NDArray[np.float32]  # one for each of a message's features

_SHARES, _HALVES = np.array([GROUP_SHARES, GROUP_HALVES], np.float32)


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

    def margin(self, features: Features, values: Values | None = None) -> float:
        values = values_of(features, self.rarities) if values is None else values
        return float(terms_of(features, values, self.weights).sum()) + self.manifest.bias

    def to_arrays(self) -> dict[str, NDArray[np.generic]]:
        return {"weights": self.weights, "rarities": self.rarities}


def values_of(features: Features, rarities: Rarities) -> Values:
    """Each group has its share, however long it is, and rare features count for more.

    The portable groups are scaled to length 1, so a site's header fields never dilute them.
    Short groups then lose part of theirs, or a lone "hello" would count as much as a whole scam.
    """
    sizes = features.sizes
    values: Values = np.sqrt(_SHARES / np.maximum(sizes, 1), dtype=np.float32).repeat(sizes)
    values *= rarities.take(features.buckets)
    portable = values[: sizes[:PORTABLE_GROUPS].sum()]
    values *= np.sqrt(sizes / (sizes + _HALVES) / (portable @ portable), dtype="f4").repeat(sizes)
    return values


def terms_of(features: Features, values: Values, weights: NDArray[np.float16]) -> Values:
    """What each feature adds to the margin.

    Wanted mail from an old or home-made program is put together as oddly as spam is. So the
    form's terms are scaled down to MAX_FORM, and it takes wording too to pass the threshold.
    """
    terms: Values = weights.take(features.buckets) * values
    sizes = features.sizes.tolist()
    form = terms[sum(sizes[:WORDING_GROUPS]) : sum(sizes[:PORTABLE_GROUPS])]
    if (total := form.sum()) > MAX_FORM:
        form *= MAX_FORM / total
    return terms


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
