"""Names that a hurried reader would take for one another. Nothing here raises.

Ledgers hold digests of skeletons, so a change to the folding loses those correspondents'
look-alikes until the site next writes to them.
"""

import unicodedata

from mailfilter.featurize.letters import latin_form
from mailfilter.featurize.sender.domains import unicode_domain

# "i" goes with "l" since a capital I is an l in most fonts, and domains arrive in lower case.
_ALIKE = bytes.maketrans(b"0135iq", b"oleslg")
_STROKED = str.maketrans("đħıȷłøŧɩ", "dhijloti")  # Unicode does not take these apart
_ALIKE_PAIRS = (("rn", "m"), ("vv", "w"))
_SOUND_ALIKE = ("aeouyl", "sz", "ck", "mn", "vw", "uv", "lj", "bd")  # of skeletons, so l is i too


def skeleton(name: str) -> str:
    """One form for a domain or a word and all that look like it: "Pay-Pa1" gives "paypal"."""
    if "xn--" in name.lower():
        name = unicode_domain(name)
    name = unaccented(name).encode(errors="replace").translate(_ALIKE, b"-_").decode()
    for pair, letter in _ALIKE_PAIRS:
        name = name.replace(pair, letter)
    return name


def unaccented(text: str) -> str:
    """In lower case, with Latin letters for their look-alikes, and without marks."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", latin_form(text)).casefold().translate(_STROKED)
    return "".join([letter for letter in letters if unicodedata.category(letter) != "Mn"])


def is_one_edit(one: str, other: str) -> bool:
    """Whether a letter added, dropped or replaced, or two swapped, turns one into the other."""
    mine, theirs = _differing(one, other)
    return 0 < max(len(mine), len(theirs)) < 2 or (len(mine) == 2 and mine == theirs[::-1])


def is_misspelling(one: str, other: str) -> bool:
    """One edit between skeletons that still reads as the same word: not "tools" and "pools"."""
    mine, theirs = _differing(one, other)
    if len(mine) == len(theirs) == 1:
        return any(mine in alike and theirs in alike for alike in _SOUND_ALIKE)
    return is_one_edit(one, other)


def _differing(one: str, other: str) -> tuple[str, str]:
    """What is left of each without the start and the end that they share."""
    start = _shared_start(one, other)
    one, other = one[start:], other[start:]
    end = _shared_start(one[::-1], other[::-1])
    return one[: len(one) - end], other[: len(other) - end]


def _shared_start(one: str, other: str) -> int:
    length = min(len(one), len(other))
    return next((place for place in range(length) if one[place] != other[place]), length)
