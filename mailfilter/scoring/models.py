"""One selection of models with its corrections. Each is read when it is first needed."""

import functools
import math
from typing import TYPE_CHECKING, Self

from mailfilter.scoring.corrections import Overlay, load_overlay
from mailfilter.scoring.text.model import TextModel, is_outdated, load_text_model, starter
from mailfilter.state.folder import (
    SITE,
    ClassicsManifest,
    Selection,
    Signature,
    State,
    load_model,
    signature,
)
from mailfilter.verdict import SPAM_SCORE

if TYPE_CHECKING:
    from mailfilter.scoring.classics.ensemble import Classics

TEXT_MODELS = ("auto", "text")

_CACHED_OVERLAYS = 128
# Some mail rules search X-Spam-Status for "yes", which BAYES holds.
_FINDING_NAMES = {"bayes": "NB", "pruned-tree": "PRUNED_TREE"}


class Models:
    def __init__(self, state: State, selection: Selection) -> None:
        self.state, self.selection = state, selection

    @classmethod
    def in_use(cls, state: State) -> Self:
        return cls(state, state.active().current)

    @functools.cached_property
    def text(self) -> TextModel:
        """The starter stands in for a model that is yet to be rebuilt."""
        if self.selection.text and not self.has_outdated_text():
            return load_text_model(self.state.text_folder(self.selection))
        return starter()

    def has_outdated_text(self) -> bool:
        return bool(self.selection.text) and is_outdated(self.state.text_folder(self.selection))

    def is_outdated(self) -> bool:
        return self.has_outdated_text() or bool(self.state.earlier_overlays())

    @functools.cached_property
    def classics(self) -> "Classics":
        from mailfilter.scoring.classics.ensemble import Classics

        folder = self.state.classics_folder(self.selection)
        classics: Classics = load_model(
            folder, ClassicsManifest, lambda _, arrays: Classics.from_arrays(arrays)
        )
        return classics

    def overlays(self, owner: str) -> list[Overlay]:
        """The site's, then the user's own, as they are on disk now."""
        owners = (SITE, owner) if owner else (SITE,)
        paths = [self.state.overlay_file(name) for name in owners]
        return [_cached_overlay(path, found) for path in paths if (found := signature(path))]

    def probability(self, model: str, score: float) -> float:
        if model not in TEXT_MODELS:
            return probability_of(score - SPAM_SCORE)
        return probability_of(self.text.manifest.log_odds(score))


def probability_of(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


def finding_name(model: str, log_odds: float) -> str:
    """Such as TEXT_97: the model, and its probability of spam in percent."""
    percent = min(int(probability_of(log_odds) * 100), 99) if math.isfinite(log_odds) else 0
    return f"{_FINDING_NAMES.get(model, model.upper())}_{percent:02}"


@functools.lru_cache(maxsize=_CACHED_OVERLAYS)
def _cached_overlay(path: str, _version: Signature) -> Overlay:
    return load_overlay(path)
