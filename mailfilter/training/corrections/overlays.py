"""Builds overlays: the smallest change that makes the model agree with each correction.

A correction moves the weights of a message's rare words, so that near copies follow it and
ordinary mail does not, and moves its sender part of the way. Corrections are applied in a fixed
order, so an overlay depends only on the model and the ledger: forgetting one restores the
earlier scores exactly.
"""

import msgspec
import numpy as np

from mailfilter.featurize.tokens.hashing import BUCKETS
from mailfilter.ledger.messages import Ledger, Row
from mailfilter.scoring.corrections.overlay import Overlay, OverlayFile
from mailfilter.scoring.models import Models
from mailfilter.scoring.text.model import TextModel
from mailfilter.scoring.text.tuning import (
    CHANCE_POINTS,
    ENOUGH_HAM,
    HAM_LEAD,
    OVERSHOOT,
    SENDER_LEAD,
    SENDER_STEP,
    SPAM_LEAD,
)
from mailfilter.state.folder import SITE
from mailfilter.training.corrections.lessons import Lesson, lessons_of

_LEAST_GAP = 0.01  # marks a spam's features, even where earlier corrections cover its gap


class Corrector:
    """An overlay under construction."""

    def __init__(self, model: TextModel, start: Overlay | None = None) -> None:
        self._model_ham, self._ham = model.own_ham, 0
        self._weights = np.zeros(BUCKETS, np.float32)
        self._held = np.zeros(BUCKETS, np.bool_)
        self._senders: dict[int, float] = {}
        if start is not None:
            self._ham = start.stored.labels.count(0)
            split = int(start.keys.searchsorted(BUCKETS))
            self._weights[start.keys[:split]] = start.weights[:split]
            self._held[start.keys[:split]] = True
            senders = start.keys[split:].tolist(), start.weights[split:].tolist()
            self._senders = dict(zip(*senders, strict=True))

    @property
    def _copies_only(self) -> bool:
        return max(self._model_ham, self._ham) < ENOUGH_HAM  # the two may be the same mail

    def apply(self, lesson: Lesson, is_spam: bool, *, hold: bool = False) -> None:
        """With `hold`, the message's keys are kept even at weight 0, so that they outrank the
        site's overlay."""
        buckets, values, direction = lesson.arrays()
        sign, lead = (1.0, lesson.rising_from) if is_spam else (-1.0, lesson.lead)
        needed = (SPAM_LEAD if is_spam else HAM_LEAD) - sign * lead
        current = self._weights.take(buckets)
        gap = needed - sign * float(current @ values)
        if is_spam and needed > 0:
            gap = max(gap + CHANCE_POINTS, _LEAST_GAP if self._copies_only else 0.0)
        self._ham += not is_spam
        if gap > 0:
            self._weights[buckets] = current + sign * OVERSHOOT * gap * direction
        if gap > 0 or hold:
            self._held[buckets] = True
        weight = self._senders.get(lesson.sender, 0.0)
        if lesson.has_address:
            weight += sign * SENDER_STEP * max(SENDER_LEAD - sign * (lead + weight), 0.0)
        # Rounded as it is stored, so that resuming from a file gives the same overlay.
        self._senders[lesson.sender] = float(np.float32(weight))

    def packed(self, listing: OverlayFile) -> OverlayFile:
        buckets, senders = np.flatnonzero(self._held), sorted(self._senders)
        keys = np.concatenate([buckets, senders]).astype("<i4")
        weights = np.concatenate([self._weights[buckets], [self._senders[key] for key in senders]])
        return msgspec.structs.replace(
            listing,
            keys=keys.tobytes(),
            weights=weights.astype("<f4").tobytes(),
            copies_only=self._copies_only,
        )


def build_overlay(
    ledger: Ledger, models: Models, owner: str, existing: Overlay | None
) -> OverlayFile:
    """Continues from `existing` where the ledger has only grown since.

    The site's imports reach its model through `train`; a user's reach only the overlay.
    """
    rows = ledger.rows(owner, explicit_only=owner == SITE)
    model = models.text
    if existing is not None:
        done = existing.stored
        listed = _listing(model, rows[: len(done.labels)])
        if listed != msgspec.structs.replace(done, keys=b"", weights=b"", copies_only=False):
            existing = None
        elif len(done.labels) == len(rows):
            return done
    corrector = Corrector(model, existing)
    applied = len(existing.stored.labels) if existing else 0
    for row, lesson in lessons_of(ledger, models, owner, rows, applied):
        corrector.apply(lesson, row.is_spam, hold=row.explicit and owner != SITE)
    return corrector.packed(_listing(model, rows))


def _listing(model: TextModel, rows: list[Row]) -> OverlayFile:
    identities = b"".join(row.identity for row in rows)
    imported = sum(not row.explicit for row in rows)
    labels, manifest = bytes(row.is_spam for row in rows), model.manifest
    return OverlayFile(
        manifest.trained_at, identities, labels, imported, features=manifest.features
    )
