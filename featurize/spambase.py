"""The 57 features of UCI Spambase, in its order and under its names.

Runs in linear time, never raises, and gives finite values for any text, even none.
"""

import numpy as np
from numpy.typing import NDArray

from mailfilter.featurize.words import words

# fmt: off
WORDS = (
    "make", "address", "all", "3d", "our", "over", "remove", "internet", "order", "mail",
    "receive", "will", "people", "report", "addresses", "free", "business", "email", "you",
    "credit", "your", "font", "000", "money", "hp", "hpl", "george", "650", "lab", "labs",
    "telnet", "857", "data", "415", "85", "technology", "1999", "parts", "pm", "direct", "cs",
    "meeting", "original", "project", "re", "edu", "table", "conference",
)
# fmt: on
CHARACTERS = ";([!$#"
FEATURE_NAMES = (
    *(f"word_freq_{word}" for word in WORDS),
    *(f"char_freq_{character}" for character in CHARACTERS),
    "capital_run_length_average",
    "capital_run_length_longest",
    "capital_run_length_total",
)
# The same columns in R's kernlab package, whose names must be identifiers.
KERNLAB_NAMES = (
    *(f"num{word}" if word[0].isdigit() else word for word in WORDS),
    *("charSemicolon", "charRoundbracket", "charSquarebracket"),
    *("charExclamation", "charDollar", "charHash"),
    *("capitalAve", "capitalLong", "capitalTotal"),
)

_COLUMN_OF_WORD = {word: column for column, word in enumerate(WORDS)}


def spambase_features(text: str) -> NDArray[np.float64]:
    """48 words as a percentage of words, 6 characters as one of characters, 3 capital runs."""
    all_words, counts = words(text), [0] * len(WORDS)
    for word in filter(_COLUMN_OF_WORD.__contains__, all_words):
        counts[_COLUMN_OF_WORD[word]] += 1
    word_total, character_total = len(all_words) or 1, len(text) or 1
    return np.array(
        [100 * count / word_total for count in counts]
        + [100 * text.count(character) / character_total for character in CHARACTERS]
        + _capital_runs(text)
    )


def _capital_runs(text: str) -> list[float]:
    """The mean, longest and total length. The data set has 1 where a message has no capitals."""
    # The spaces make every run start and end inside the array.
    characters = np.frombuffer(f" {text} ".encode("utf-32-le", "replace"), dtype="<U1")
    is_capital = np.strings.isupper(characters)
    edges = np.flatnonzero(is_capital[1:] != is_capital[:-1])
    lengths = (edges[1::2] - edges[::2]).tolist() or [1]
    total = sum(lengths)
    return [total / len(lengths), max(lengths), total]
