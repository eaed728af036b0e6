"""Hashes a message's tokens into a sparse vector over a table of 2^20 buckets.

A feature is present or absent, and each group has a fixed Euclidean length, so a long body
cannot drown the header. Stored weights depend on every detail here and in `tokens`: a change
to either needs a new FEATURE_VERSION.
"""

import zlib

import msgspec
import numpy as np
from numpy.typing import NDArray

from mailfilter.featurize.message import Message
from mailfilter.featurize.origin import read_origin
from mailfilter.featurize.tokens import Tokens, is_routine, tokenize

FEATURE_VERSION = 1
BUCKET_BITS = 20
BUCKETS = 1 << BUCKET_BITS
GRAM = 4

# Each group's part of the vector's squared length.
GROUP_SHARES = {
    "author": 0.16,
    "route": 0.18,
    "body": 0.17,
    "headline": 0.06,
    "links": 0.09,
    "words": 0.18,
    "identity": 0.04,
    "structure": 0.05,
    "traits": 0.07,
}
_SHARES = np.array([GROUP_SHARES[name] for name in Tokens._fields], np.float32)
_GROUP_TAGS = np.arange(len(_SHARES) + 1, dtype=np.uint32) << BUCKET_BITS
_MULTIPLIER = np.uint32(2654435761)  # about 2^32 over the golden ratio
# Numbers are mostly dates, years and counters, which tell only when a message was sent.
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


class Features(msgspec.Struct, gc=False):
    """Distinct buckets, group after group. Values follow from `sizes`, which halves the memory."""

    buckets: NDArray[np.int32]
    sizes: NDArray[np.intp]
    sender: int  # a checksum of the address; 0 if there is none
    routine: bool

    @property
    def scales(self) -> NDArray[np.float32]:
        """The value of every feature in each group."""
        scales: NDArray[np.float32] = np.sqrt(_SHARES / np.maximum(self.sizes, 1), dtype=np.float32)
        return scales

    @property
    def values(self) -> NDArray[np.float32]:
        return self.scales.repeat(self.sizes)

    def only(self, groups: NDArray[np.bool_]) -> "Features":
        """With the other groups empty. `groups` comes from `group_mask`."""
        buckets = self.buckets[groups.repeat(self.sizes)]
        return Features(buckets, self.sizes * groups, self.sender, self.routine)


def group_mask(*names: str) -> NDArray[np.bool_]:
    return np.array([name in names for name in Tokens._fields])


def hashed_features(message: Message) -> Features:
    origin = read_origin(message)
    keys = hashed_keys(tokenize(message, origin))
    keys.sort()
    is_first = np.empty(len(keys), np.bool_)
    is_first[0] = True
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    keys = keys[is_first]
    bounds = keys.searchsorted(_GROUP_TAGS)
    keys &= BUCKETS - 1
    sender = zlib.crc32(origin.address.encode())
    return Features(
        keys.view(np.int32), bounds[1:] - bounds[:-1], sender, is_routine(message, origin)
    )


def hashed_keys(tokens: Tokens) -> NDArray[np.uint32]:
    """One key for each 4-gram or token, in order, repeats included: group number, then bucket."""
    words = b" ".join(tokens.words).translate(_DIGITS_AS_ZERO).split()
    labels = (tokens.identity, tokens.structure, tokens.traits)
    encoded = words + [label.encode() for group in labels for label in group]
    grams = [_grams(text) for text in tokens[:5] if isinstance(text, bytes)]
    checksums = np.fromiter(map(zlib.crc32, encoded), np.uint32, len(encoded))
    tags = _GROUP_TAGS[:-1].repeat([*map(len, grams), len(words), *map(len, labels)])
    keys: NDArray[np.uint32] = np.concatenate([*grams, checksums])
    keys ^= tags * _MULTIPLIER
    keys *= _MULTIPLIER
    keys >>= 32 - BUCKET_BITS
    keys |= tags
    return keys


def _grams(text: bytes) -> NDArray[np.uint32]:
    """Overlapping 4-grams as integers: a view that steps one byte at a time."""
    masked = text.translate(_DIGITS_AS_ZERO)
    return np.ndarray(max(len(text) - GRAM + 1, 0), "<u4", masked, 0, (1,))
