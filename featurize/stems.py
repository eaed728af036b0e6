"""The Porter stems in a text, from nltk.

nltk takes over a second to import, so that waits for the first word to be stemmed. Words of
more than 40 characters are skipped: they are encoded data or unspaced phrases. Nothing raises.
"""

from collections.abc import Callable
from functools import cache, lru_cache

from mailfilter.featurize.words import words

MAX_WORD_LENGTH = 40
_CACHED_WORDS = 1 << 16


def stems(text: str) -> frozenset[str]:
    return frozenset([stem(word) for word in set(words(text)) if len(word) <= MAX_WORD_LENGTH])


@lru_cache(maxsize=_CACHED_WORDS)
def stem(word: str) -> str:
    return _porter()(word)


@cache
def _porter() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer

    stemmer: Callable[[str], str] = PorterStemmer().stem
    return stemmer
