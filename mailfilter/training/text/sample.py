"""The public mail that the starter stands on, as hashed rows that every `train` fits again.

These are the machine's support vectors. A site's model starts as the starter, and must go on
getting them right. The mail may not be passed on, so a row keeps only some of its common features,
and one number for what the others added to its margin.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from mailfilter.featurize.tokens.hashing import Features
from mailfilter.models.base import Bools, Floats
from mailfilter.models.linear import Machine
from mailfilter.scoring.text.model import TextManifest, TextModel, load_text_model
from mailfilter.scoring.text.tuning import MACHINES_SHARE, POINTS_PER_MARGIN
from mailfilter.scoring.text.weighing import Bayes, Weighing
from mailfilter.state.folder import Arrays, Selection, State, load_model

_NUMBERS = ("targets", "costs", "duals", "offsets")
_ROW = np.dtype([("identity", "<u8"), *((name, "<f4") for name in _NUMBERS)])


class Sample(msgspec.Struct, frozen=True):
    """Rows without a cost only measure. They are spam that the starter catches, and strangers'
    wanted mail."""

    starter: TextModel
    features: list[Features]
    identities: NDArray[np.uint64]
    targets: Floats
    costs: Floats
    duals: Floats
    offsets: Floats
    commonplace: Bools  # for each bucket, whether headers hold it at any site

    @property
    def machine(self) -> Machine:
        weighing, points = self.starter.weighing, POINTS_PER_MARGIN * MACHINES_SHARE
        weights = np.divide(weighing.weights, points, dtype=np.float32)
        return Machine(weights, weighing.bias / points, self.duals)

    @property
    def bayes(self) -> Bayes:
        return cast(Bayes, self.starter.weighing.bayes)

    @property
    def strangers(self) -> list[Features]:
        return [self.features[i] for i in np.flatnonzero((self.costs == 0) & (self.targets < 0))]

    def spam_caught(self, weighing: Weighing, threshold: float) -> float | None:
        """The share of the spam that measures, if any does. `threshold` is in margins."""
        probes = np.flatnonzero((self.costs == 0) & (self.targets > 0))
        margins = weighing.margins(self.features[index] for index in probes)
        caught = margins + MACHINES_SHARE * self.offsets[probes] >= threshold
        return float(caught.mean()) if len(probes) else None

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """With those of the starter itself."""
        rows = np.zeros(len(self.features), _ROW)
        rows["identity"] = self.identities
        for name in _NUMBERS:
            rows[name] = getattr(self, name)
        buckets = np.concatenate([row.buckets for row in self.features])
        return {
            **self.starter.to_arrays(),
            "weights": self.starter.weighing.weights.astype(np.float16),
            "commonplace": np.packbits(self.commonplace),
            "sample_rows": rows,
            "sample_sizes": np.array([row.sizes for row in self.features], np.uint16),
            "sample_scales": np.array([row.scales for row in self.features]),
            "sample_buckets": buckets,
        }


def short_identities(identities: Sequence[bytes]) -> NDArray[np.uint64]:
    return np.frombuffer(b"".join(identity[:8] for identity in identities), "<u8")


def public_sample() -> Sample:
    return _load(State(Path()).text_folder(Selection()))


@functools.lru_cache(maxsize=1)
def _load(folder: Path) -> Sample:
    def build(_: TextManifest, arrays: Arrays) -> Sample:
        rows, sizes = arrays["sample_rows"], arrays["sample_sizes"].astype(np.intp)
        each = np.split(arrays["sample_buckets"], sizes.sum(axis=1).cumsum()[:-1])
        features = list(map(Features, each, sizes, arrays["sample_scales"]))
        targets, costs, duals, offsets = (rows[name].astype(float) for name in _NUMBERS)
        commonplace = np.unpackbits(arrays["commonplace"]).view(np.bool_)
        starter = load_text_model(folder)
        return Sample(
            starter, features, rows["identity"], targets, costs, duals, offsets, commonplace
        )

    sample: Sample = load_model(folder, TextManifest, build)
    return sample
