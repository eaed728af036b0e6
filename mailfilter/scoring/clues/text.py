"""Credits the text model's weights to the words, links and header fields that they came from.

A feature counts once however often it occurs, so its occurrences share its weight. A 4-gram's
share goes to the words that it overlaps. Time is linear in the tokens, which are bounded.
"""

import bisect
import collections
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mailfilter.featurize.identity import untagged
from mailfilter.featurize.message import Message
from mailfilter.featurize.tokens.groups import (
    GROUPS,
    MAX_WORD_CHARACTERS,
    Tokens,
    as_posted,
    tokenize,
)
from mailfilter.featurize.tokens.hashing import (
    BUCKET_BITS,
    GRAM,
    Features,
    hashed_features,
    hashed_keys,
)
from mailfilter.models.base import Floats
from mailfilter.scoring.clues.names import field_name, link_name, quoted, token_name
from mailfilter.scoring.text.model import TextModel, terms_of, values_of

_LETTERS = r"(?:[^\W_]|[\u0300-\u1fff])++"  # \w lacks the vowel marks of many scripts
_PIECE = re.compile(
    r"""(?P<link>(?:\w{2,8}+://|www\.)[^\s<>"')]++)"""
    r"|[\w.+-]{1,64}+@[\w-]++(?:\.[\w-]++)++"
    rf"|(?P<word>\$?{_LETTERS}(?:(?:['’]|(?<=\d)[.,](?=\d)){_LETTERS})*+)"
    r"|(?P<rule>(?:[^\w\s]|_){3,}+)|[!>%\u2600-\u27bf\U0001f000-\U0001faff]",
    re.IGNORECASE,
)
_BETWEEN_PIECES = "punctuation and spacing"
_RULE_CHARACTERS = 4
_MAX_PHRASE_WORDS = 4
_PHRASE_SHARE = 0.15  # of the strongest word's points, that each word of a phrase must have

Points = collections.defaultdict[str, float]


class _Piece(NamedTuple):
    start: int
    end: int
    name: str
    word: str = ""


def text_margins(message: Message, model: TextModel) -> dict[str, float]:
    """What each clue adds to the margin. Together they are all of it but the bias."""
    tokens, of_field = tokenize(message), functools.cache(functools.partial(field_name, message))
    shares = _shares(tokens, hashed_features(message), model)
    points: Points = collections.defaultdict(float)
    for group in ("author", "route", "body", "headline", "links"):
        if len(shares[group]):
            text = getattr(tokens, group).decode(errors="surrogateescape")
            _credit_grams(points, text, _cut(group, text, of_field), shares[group])
    for group in ("identity", "structure", "traits"):
        for token, share in zip(getattr(tokens, group), shares[group].tolist(), strict=True):
            points[token_name(message, token)] += share
    message = as_posted(message)
    text = f"{untagged(message.subject)}\n{message.body[:MAX_WORD_CHARACTERS]}".lower()
    pieces = list(_pieces(text))
    _credit_words(
        points, text, pieces, zip(tokens.words.split(), shares["words"].tolist(), strict=True)
    )
    _join_phrases(points, text, pieces)
    return dict(points)


def _shares(tokens: Tokens, features: Features, model: TextModel) -> dict[str, Floats]:
    """For each group, the points of each 4-gram or token in it, in order."""
    keys = hashed_keys(tokens)
    _, which, repeats = np.unique(keys, return_inverse=True, return_counts=True)
    groups = keys >> BUCKET_BITS
    terms = terms_of(features, values_of(features, model.rarities), model.weights)
    shares = terms[which] / repeats[which]
    return {name: shares[groups == number] for number, name in enumerate(GROUPS)}


def _pieces(text: str) -> Iterator[_Piece]:
    for found in _PIECE.finditer(text):
        shown = found[0].lower()
        if found.lastgroup == "link":
            yield _Piece(*found.span(), link_name(shown))
        elif found.lastgroup == "word":
            yield _Piece(*found.span(), quoted(shown), shown)
        else:
            shown = shown[:_RULE_CHARACTERS] if found.lastgroup == "rule" else shown
            yield _Piece(*found.span(), quoted(shown))


def _parts(text: str, separator: str, name_of: Callable[[str], str]) -> Iterator[_Piece]:
    start = 0
    for part in text.split(separator):
        yield _Piece(start, start + len(part), name_of(part))
        start += len(part) + len(separator)


def _cut(group: str, text: str, of_field: Callable[[str], str]) -> list[_Piece]:
    if group == "body":
        return list(_pieces(text))
    if group == "links":
        return list(_parts(text, " ", link_name))
    if group == "headline":
        subject = text.partition("\n")[0]
        return [*_pieces(subject), _Piece(len(subject), len(text), of_field("from"))]
    return list(_parts(text, "\n", lambda line: of_field(line.partition(":")[0])))


def _credit_grams(points: Points, text: str, pieces: list[_Piece], shares: Floats) -> None:
    """Each 4-gram's share is spread evenly over those of its bytes that lie in a piece."""
    sizes = [len(character.encode(errors="surrogateescape")) for character in text]
    offsets = np.cumsum([0, *sizes])  # where each character starts in the encoded text
    bounds = offsets[np.array([piece[:2] for piece in pieces], np.intp).reshape(-1, 2)]
    steps = np.zeros(offsets[-1] + 1)
    np.add.at(steps, bounds[:, 0], 1)
    np.add.at(steps, bounds[:, 1], -1)
    in_piece, window = steps.cumsum()[:-1], np.ones(GRAM)
    owned = np.convolve(in_piece, window, "valid")
    points[_BETWEEN_PIECES] += float(shares[owned == 0].sum())
    running = np.append(0.0, np.convolve(shares / np.maximum(owned, 1), window).cumsum())
    totals = running[bounds[:, 1]] - running[bounds[:, 0]]
    for piece, total in zip(pieces, totals.tolist(), strict=True):
        points[piece.name] += total


def _credit_words(
    points: Points, text: str, pieces: list[_Piece], words: Iterable[tuple[bytes, float]]
) -> None:
    """Follows the tokens along the text. One may be part of a link, or of an unspaced run."""
    starts, position = [piece.start for piece in pieces], 0
    for token, share in words:
        word = token.decode(errors="replace")
        found = text.find(word, position)
        if found < 0:
            points[quoted(word)] += share
            continue
        is_pair = len(word) == 2 and len(token) == 6  # in an unspaced run, where pairs overlap
        position = found + len(word) - is_pair
        index = bisect.bisect(starts, found + len(word) - 1) - 1
        is_inside = index >= 0 and pieces[index].end > found
        points[pieces[index].name if is_inside else _BETWEEN_PIECES] += share


def _join_phrases(points: Points, text: str, pieces: list[_Piece]) -> None:
    """Telling words that lean the same way, and only ever stand together, become one clue."""
    words = [piece for piece in pieces if piece.word]
    counts = collections.Counter(piece.word for piece in words)
    pairs = collections.Counter(
        (first.word, second.word)
        for first, second in itertools.pairwise(words)
        if text[first.end : second.start] == " "
    )
    strength = {word: points[quoted(word)] for word in counts}
    least = _PHRASE_SHARE * max(map(abs, strength.values()), default=0.0)
    following = {
        first: second
        for (first, second), count in pairs.items()
        if count == counts[first] == counts[second]
        and strength[first] * strength[second] > 0
        and min(abs(strength[first]), abs(strength[second])) >= least
    }
    for word in counts:  # in order of first occurrence, so a phrase is met at its start
        phrase = [word]
        while (after := following.pop(phrase[-1], None)) and len(phrase) < _MAX_PHRASE_WORDS:
            phrase.append(after)
        if len(phrase) > 1:
            points[quoted(" ".join(phrase))] = sum(points.pop(quoted(part)) for part in phrase)
