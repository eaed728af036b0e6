"""Corrections as they are scored: a few weights on top of the last batch fit.

There is one overlay for the site and one for each user. `training.corrections` builds them.
Mail with a borrowed sender has keys of its own, so that a correction to a forgery says nothing of
the real sender, and one to the real sender does nothing for a forgery.
"""

import msgspec
import numpy as np
from numpy.typing import NDArray

from mailfilter.errors import DataError
from mailfilter.featurize.identity import IDENTITY_BYTES
from mailfilter.featurize.tokens.hashing import BUCKETS, TOKENIZERS, Features, group_mask
from mailfilter.scoring.corrections.forgery import Borrowed
from mailfilter.scoring.text.tuning import CHANCE_POINTS, LEAST_RARITY, NEAR_COPY
from mailfilter.state.folder import Stored, damaged, read_stored

# What a near copy keeps of a message. These are few features, so an overlay stays small.
CONTENT_GROUPS = group_mask("headline", "links", "words")

_FORGED = 0x5A5A5  # flips bits of a key

Counts = NDArray[np.uint8]  # how many training messages held each bucket


class OverlayFile(Stored, frozen=True):
    """`identities` and `labels` list the messages applied, in order; explicit ones come last."""

    base: float  # `trained_at` of the text model underneath
    identities: bytes = b""
    labels: bytes = b""
    imported: int = 0
    keys: bytes = b""  # sorted little-endian int32: buckets, then senders
    weights: bytes = b""  # little-endian float32, in log-odds
    copies_only: bool = False  # whether spam corrections reach near copies and nothing else
    features: int = 1  # their version


class Overlay:
    def __init__(self, stored: OverlayFile) -> None:
        self.stored = stored
        self.keys = np.frombuffer(stored.keys, "<i4")
        self.weights = np.frombuffer(stored.weights, "<f4")

    def knows_sender(self, features: Features) -> bool:
        """True for every message applied, and much cheaper than a message's identity."""
        keys = np.array([sender_key(features), sender_key(features, Borrowed.ADDRESS)], np.int32)
        return bool(len(self.keys) and (self.found(keys)[0]).any())

    def found(self, keys: NDArray[np.int32]) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
        """Which of the keys it holds, and where. It must not be empty."""
        places = self.keys.searchsorted(keys)
        return self.keys.take(places, mode="clip") == keys, places

    def label_of(self, identity: bytes) -> bool | None:
        """Whether this very message was learned as spam; None if it was not learned."""
        found = self.stored.identities.find(identity, self.stored.imported * IDENTITY_BYTES)
        return bool(self.stored.labels[found // IDENTITY_BYTES]) if found >= 0 else None


def load_overlay(path: str) -> Overlay:
    stored = read_stored(path, OverlayFile, msgspec.msgpack.decode)
    whole_weights = len(stored.keys) == len(stored.weights) and len(stored.keys) % 4 == 0
    if not whole_weights or len(stored.identities) != len(stored.labels) * IDENTITY_BYTES:
        raise damaged(path, "its lists differ in length")
    if stored.features not in TOKENIZERS:
        raise DataError(f"{path} has feature version {stored.features}, from a later release")
    return Overlay(stored)


def content_keys(buckets: NDArray[np.int32], forged: Borrowed) -> NDArray[np.int32]:
    return buckets ^ np.int32(_FORGED) if forged else buckets


def sender_key(features: Features, forged: Borrowed = Borrowed.NOTHING) -> int:
    return BUCKETS + (features.sender >> 2 ^ (_FORGED if forged >= Borrowed.DOUBTED else 0))


def rarities(counts: Counts, buckets: NDArray[np.int32]) -> NDArray[np.float32]:
    """How much each of a message's features tells it from other mail; 0 for the common ones."""
    rarity = 1 / (1 + counts.take(buckets).astype(np.float32))
    return np.where(rarity >= LEAST_RARITY * rarity.max(), rarity, np.float32(0))


def correction_points(
    overlays: list[Overlay], features: Features, counts: Counts, forged: Borrowed
) -> tuple[float, float]:
    """What corrections add for a message's content, and for its sender.

    Where two overlays hold one key, the later one's weight counts.
    """
    content = features.only(CONTENT_GROUPS)
    keys = np.append(content_keys(content.buckets, forged), np.int32(sender_key(features, forged)))
    weights, copies_only = np.zeros(len(keys), np.float32), np.zeros(len(keys), np.bool_)
    for overlay in overlays:
        if len(overlay.keys):
            found, places = overlay.found(keys)
            np.copyto(weights, overlay.weights.take(places, mode="clip"), where=found)
            np.copyto(copies_only, overlay.stored.copies_only, where=found)
    points = _content_points(
        content.buckets, content.values, weights[:-1], counts, copies_only[:-1]
    )
    if forged:  # it may still be a copy of other spam
        points += max(correction_points(overlays, features, counts, Borrowed.NOTHING)[0], 0.0)
    return points, float(weights[-1])


def _content_points(
    buckets: NDArray[np.int32],
    values: NDArray[np.float32],
    weights: NDArray[np.float32],
    counts: Counts,
    copies_only: NDArray[np.bool_],
) -> float:
    """`copies_only` marks the weights that may raise a score only for a near copy."""
    points = float(weights @ values)
    if points > CHANCE_POINTS and np.any(copies_only):
        is_rare = rarities(counts, buckets) > 0
        if np.mean(weights[is_rare] > 0) < NEAR_COPY:
            points = min(points, float(np.where(copies_only, 0, weights) @ values))
    return points - CHANCE_POINTS if points > CHANCE_POINTS else min(points, 0.0)
