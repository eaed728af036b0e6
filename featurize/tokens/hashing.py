"""Hashes a message's tokens into a table of 2^20 buckets. A feature is present or absent.

Stored models depend on every detail here and in `groups`. A change to either needs a new
FEATURE_VERSION, which has older models rebuilt from the ledger.
"""

import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.featurize.message import Message
from mailfilter.featurize.tokens.groups import GROUPS, Tokens, tokenize

FEATURE_VERSION = 3
BUCKET_BITS = 20
BUCKETS = 1 << BUCKET_BITS
GRAM = 4

_GROUP_BOUNDS = np.arange(len(GROUPS) + 1, dtype=np.uint32) << BUCKET_BITS
_GRAM_GROUPS = ("body", "headline", "links", "author", "route")
_TOKEN_GROUPS = ("words", "structure", "traits", "identity")
_GROUP_TAGS = _GROUP_BOUNDS[[GROUPS.index(name) for name in _GRAM_GROUPS + _TOKEN_GROUPS]]
_GRAM_TYPE = np.dtype("<u4")
_BUCKET_MASK, _SURPLUS_BITS = np.uint32(BUCKETS - 1), np.uint32(32 - BUCKET_BITS)
_MULTIPLIER = np.uint32(2654435761)  # about 2^32 over the golden ratio
# Numbers are mostly dates, years and counters, which tell only when a message was sent.
_MASKED = bytes.maketrans(b"123456789\t\n", b"000000000  ")


class Features(NamedTuple):
    buckets: NDArray[np.int32]  # group after group, and distinct within each
    sizes: NDArray[np.intp]  # of the groups


def group_mask(*names: str) -> NDArray[np.bool_]:
    return np.array([name in names for name in GROUPS])


def hashed_features(message: Message) -> Features:
    return features_of(tokenize(message))


def features_of(tokens: Tokens) -> Features:
    keys = hashed_keys(tokens)
    keys.sort()
    is_first = np.empty(len(keys), np.bool_)
    is_first[0] = True
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    keys = keys.compress(is_first)
    bounds = keys.searchsorted(_GROUP_BOUNDS)
    keys &= _BUCKET_MASK
    return Features(keys.view(np.int32), bounds[1:] - bounds[:-1])


def hashed_keys(tokens: Tokens) -> NDArray[np.uint32]:
    """One key for each 4-gram or token, in order, repeats included: group number, then bucket."""
    grams = [_grams(getattr(tokens, name)) for name in _GRAM_GROUPS]
    words = tokens.words.translate(_MASKED).split()
    encoded = [*words, *map(str.encode, tokens.structure + tokens.traits + tokens.identity)]
    checksums = np.fromiter(map(zlib.crc32, encoded), np.uint32, len(encoded))
    sizes = [len(words), len(tokens.structure), len(tokens.traits), len(tokens.identity)]
    tags = _GROUP_TAGS.repeat([*map(len, grams), *sizes])
    keys: NDArray[np.uint32] = np.concatenate([*grams, checksums])
    keys += tags * _MULTIPLIER  # so that one 4-gram has another bucket in each group
    keys *= _MULTIPLIER
    keys >>= _SURPLUS_BITS
    keys |= tags
    return keys


def _grams(text: bytes) -> NDArray[np.uint32]:
    """Overlapping 4-grams as integers: a view that steps one byte at a time."""
    return np.ndarray(max(len(text) - GRAM + 1, 0), _GRAM_TYPE, text.translate(_MASKED), 0, (1,))
