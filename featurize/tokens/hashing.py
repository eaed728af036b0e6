"""Hashes a message's tokens into a sparse vector over a table of 2^20 buckets.

A feature is present or absent, and each group has a fixed Euclidean length, so a long body
cannot drown the header. Stored weights depend on every detail here and in `tokens`: a change
to either needs a new entry in TOKENIZERS, beside the old ones that users' models were fitted on.
"""

import itertools
import zlib
from collections.abc import Callable

import msgspec
import numpy as np
from numpy.typing import NDArray

from mailfilter.featurize.message import Message
from mailfilter.featurize.sender.origin import Origin, read_origin
from mailfilter.featurize.tokens import groups as version2
from mailfilter.featurize.tokens import version1
from mailfilter.featurize.tokens.groups import GROUPS, Tokens

TOKENIZERS: dict[int, Callable[[Message, Origin], Tokens]] = {
    1: version1.tokenize,
    2: version2.tokenize,
}
FEATURE_VERSION = max(TOKENIZERS)
BUCKET_BITS = 20
BUCKETS = 1 << BUCKET_BITS
GRAM = 4
PASSAGE_GRAMS = 200
_LONG_TEXT = 800  # bytes; 400 doubled the short letters that a fresh install flagged

_SHARES = {1: np.array(version1.GROUP_SHARES), 2: np.array(version2.GROUP_SHARES)}
_BODY = GROUPS.index("body")
_GROUP_BOUNDS = np.arange(len(GROUPS) + 1, dtype=np.uint32) << BUCKET_BITS
_GROUP_TAGS = _GROUP_BOUNDS[:-1]
_GRAM_TYPE = np.dtype("<u4")
_BUCKET_MASK, _SURPLUS_BITS = np.uint32(BUCKETS - 1), np.uint32(32 - BUCKET_BITS)
_MULTIPLIER = np.uint32(2654435761)  # about 2^32 over the golden ratio
# Numbers are mostly dates, years and counters, which tell only when a message was sent.
_MASKED = bytes.maketrans(b"123456789\t\n", b"000000000  ")


class Features(msgspec.Struct, gc=False):
    """Distinct buckets, group after group. Keeping one value a group halves the memory."""

    buckets: NDArray[np.int32]
    sizes: NDArray[np.intp]
    scales: NDArray[np.float32]  # the value of every feature in each group
    sender: int = 0  # a checksum of the address; 0 if there is none
    version: int = FEATURE_VERSION
    long_text: bytes = b""  # for `passages`, and empty if it is too short for them
    routine: bool = False

    @property
    def values(self) -> NDArray[np.float32]:
        return self.scales.repeat(self.sizes)

    def only(self, groups: NDArray[np.bool_]) -> "Features":
        """With the other groups empty. `groups` comes from `group_mask`."""
        buckets = self.buckets[groups.repeat(self.sizes)]
        return msgspec.structs.replace(self, buckets=buckets, sizes=self.sizes * groups)

    def keeping(self, kept: NDArray[np.bool_]) -> "Features":
        """With only the features that `kept` marks, at the values that they had."""
        sizes = np.diff(np.append(0, kept.cumsum())[self.sizes.cumsum()], prepend=0)
        return msgspec.structs.replace(self, buckets=self.buckets[kept], sizes=sizes)


def group_mask(*names: str) -> NDArray[np.bool_]:
    return np.array([name in names for name in GROUPS])


def hashed_features(
    message: Message, version: int = FEATURE_VERSION, origin: Origin | None = None
) -> Features:
    origin = origin or read_origin(message)
    tokens = TOKENIZERS[version](message, origin)
    keys = hashed_keys(tokens)
    keys.sort()
    is_first = np.empty(len(keys), np.bool_)
    is_first[0] = True
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    keys = keys.compress(is_first)
    bounds = keys.searchsorted(_GROUP_BOUNDS)
    keys &= _BUCKET_MASK
    sizes = bounds[1:] - bounds[:-1]
    return Features(
        keys.view(np.int32),
        sizes,
        group_scales(sizes, version),
        zlib.crc32(origin.address.encode()),
        version,
        tokens.long_text if len(tokens.long_text) > _LONG_TEXT else b"",
        tokens.routine,
    )


def group_scales(sizes: NDArray[np.intp], version: int = FEATURE_VERSION) -> NDArray[np.float32]:
    scales: NDArray[np.float32] = np.sqrt(_SHARES[version] / np.maximum(sizes, 1), dtype=np.float32)
    return scales


def passages(features: Features) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
    """A row for each passage of a long text: its buckets, and 1 where each is not a repeat.

    The last passage ends with the text, and so overlaps the one before it.
    """
    grams = _grams(features.long_text)
    whole = (len(grams) - 1) // PASSAGE_GRAMS * PASSAGE_GRAMS
    keys = np.concatenate([grams[:whole], grams[-PASSAGE_GRAMS:]]).reshape(-1, PASSAGE_GRAMS)
    keys += _GROUP_TAGS[_BODY : _BODY + 1] * _MULTIPLIER
    keys *= _MULTIPLIER
    keys >>= _SURPLUS_BITS
    keys.sort()
    is_first = np.ones(keys.shape, np.float32)
    is_first[:, 1:] = keys[:, 1:] != keys[:, :-1]
    return keys, is_first


def hashed_keys(tokens: Tokens) -> NDArray[np.uint32]:
    """One key for each 4-gram or token, in order, repeats included: group number, then bucket."""
    words = tokens.words.translate(_MASKED).split()
    labels = (tokens.identity, tokens.structure, tokens.traits)
    encoded = [*words, *map(str.encode, itertools.chain(*labels))]
    texts = (tokens.author, tokens.route, tokens.body, tokens.headline, tokens.links)
    grams = list(map(_grams, texts))
    checksums = np.fromiter(map(zlib.crc32, encoded), np.uint32, len(encoded))
    tags = _GROUP_TAGS.repeat([*map(len, grams), len(words), *map(len, labels)])
    keys: NDArray[np.uint32] = np.concatenate([*grams, checksums])
    keys += tags * _MULTIPLIER  # so that one 4-gram has another bucket in each group
    keys *= _MULTIPLIER
    keys >>= _SURPLUS_BITS
    keys |= tags
    return keys


def _grams(text: bytes) -> NDArray[np.uint32]:
    """Overlapping 4-grams as integers: a view that steps one byte at a time."""
    return np.ndarray(max(len(text) - GRAM + 1, 0), _GRAM_TYPE, text.translate(_MASKED), 0, (1,))
