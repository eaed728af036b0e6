"""A text's words, and their Porter stems from nltk. Time is linear, and nothing here raises.

A word is a run of letters and digits in any script, in lower case, so a script without spaces gives
one word a phrase. Words of more than 40 characters have no stem: they are such phrases, or data.
"""

import importlib.util
import sys
import threading
from functools import cache, lru_cache
from typing import Any

from mailfilter.featurize.lazy import lazy_pattern

_SEPARATORS_BEYOND_ASCII = lazy_pattern(r"[^\x00-\x7f\w]+")
_FOLD_ASCII = bytes(
    byte if byte > 0x7F else ord(chr(byte).lower() if chr(byte).isalnum() else " ")
    for byte in range(256)
)
MAX_WORD_LENGTH = 40
_CACHED_WORDS = 1 << 16
MAX_EXTRA_LETTERS = 8
_PORTER = "nltk.stem.porter"
_IMPORTING = threading.Lock()

# Each step's rules as "suffix:replacement" (Porter 1980, with nltk's additions), in running order.
_STEPS = (
    "s: sses:ss ies:i",
    "ed: ing: ed:e ing:e",
    "y:i",
    "alli:al",
    "ational:ate tional:tion enci:ence anci:ance izer:ize bli:ble entli:ent eli:e ousli:ous"
    " ization:ize ation:ate ator:ate alism:al iveness:ive fulness:ful ousness:ous aliti:al"
    " iviti:ive biliti:ble fulli:ful logi:log",
    "icate:ic ative: alize:al iciti:ic ical:ic ful: ness:",
    "al: ance: ence: er: ic: able: ible: ant: ement: ment: ent: ion: ou: ism: ate: iti: ous:"
    " ive: ize:",
    "e:",
    "ll:l",
)


def words(text: str) -> list[str]:
    # Translating bytes and splitting is several times quicker than matching each word.
    if not text.isascii():
        text = _SEPARATORS_BEYOND_ASCII.sub(" ", text).lower()
    return text.encode().translate(_FOLD_ASCII).decode().split()


def stems(its_words: list[str]) -> frozenset[str]:
    return frozenset([stem(word) for word in set(its_words) if len(word) <= MAX_WORD_LENGTH])


@lru_cache(maxsize=_CACHED_WORDS)
def stem(word: str) -> str:
    return str(_porter()(word))


def word_forms(target: str) -> list[str]:
    """The words that nltk stems to `target`, sorted, so that it can be found without nltk.

    Porter's steps are undone from last to first, ignoring their conditions, and nltk then rejects
    the wrong guesses. That finds every word up to 8 letters longer than its stem, apart from nltk's
    few irregular forms ("dying"). Without a bound there are tens of thousands a stem.
    """
    guesses = {target}
    for step in reversed(_STEPS):
        rules = [rule.split(":") for rule in step.split()]
        earlier = {
            word.removesuffix(replacement) + suffix
            for word in guesses
            for suffix, replacement in rules
            if word.endswith(replacement)
        }
        if ["ing", ""] in rules:  # this step also undoubles a consonant: hopping, hop
            earlier |= {word + word[-1:] + suffix for word in guesses for suffix in ("ed", "ing")}
        guesses |= {word for word in earlier if len(word) <= len(target) + MAX_EXTRA_LETTERS}
    return sorted(word for word in guesses if stem(word) == target)


@cache
def _porter() -> Any:
    """Importing the package nltk takes 1.5 s and 100 MB, and the stemmer needs none of it.

    So its module is imported from packages that are left empty, and are then forgotten.
    """
    with _IMPORTING:
        empty = () if "nltk" in sys.modules else ("nltk", "nltk.stem")
        try:
            for spec in filter(None, map(importlib.util.find_spec, empty)):
                sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            return importlib.import_module(_PORTER).PorterStemmer().stem
        except (ImportError, AttributeError):  # a later nltk may need what its packages define
            pass
        finally:
            for name in list(sys.modules) if empty else ():
                if name.partition(".")[0] == "nltk":
                    del sys.modules[name]
        return importlib.import_module(_PORTER).PorterStemmer().stem
