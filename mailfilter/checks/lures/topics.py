"""Finds the topics of `phrases.txt` in a text, in any of its languages.

Phrases are filed under four letters of their longest word, so a text is searched for only a few.
"""

import functools
import string
import unicodedata
from pathlib import Path

from mailfilter.featurize.lazy import lazy_pattern

_GAP = 50  # characters between the two halves of a phrase
_KEY = 4
_ACCENTS = lazy_pattern("[\u0300-\u036f]")
_PUNCTUATION = lazy_pattern("[\xa0-\xbf\u2000-\u206f\u3000-\u3003]")
_SENTENCE_END, _STOP = lazy_pattern(r"[.!?]\s"), "\x01"
_UNSPACED = lazy_pattern("[\u1100-\u11ff\u3040-\u9fff]")  # Korean, Japanese and Chinese
_SPACES = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))

_Phrase = tuple[str, str, str, list[str]]  # topic, longest word, how it starts, what may end it


def topics_in(text: str) -> dict[str, str]:
    """Each topic, with words of the text that show it."""
    text = _SENTENCE_END.sub(f" {_STOP} ", text.replace("。", ". ").replace("://", ". "))
    words = _folded(text).encode(errors="replace").translate(_SPACES).decode().split()
    text, phrases = f" {' '.join(words)} ", _phrases()
    by_key = {"": text} if not text.isascii() and _UNSPACED.search(text) else {}
    for word in set(words):
        if (key := word[:_KEY]) in phrases:
            by_key[key] = by_key.get(key, "") + word
    found: dict[str, str] = {}
    for key, alike in sorted(by_key.items()):
        for topic, word, start, endings in phrases[key]:
            if word in alike and topic not in found and (said := _match(text, start, endings)):
                found[topic] = unicodedata.normalize("NFC", said.strip())
    return found


def _match(text: str, start: str, endings: list[str]) -> str:
    at = -1
    while (at := text.find(start, at + 1)) >= 0:
        rest = at + len(start.rstrip())
        near = text[rest : rest + 2 * _GAP].partition(_STOP)[0]
        for ending in filter(near.__contains__, endings):
            if (gap := near.find(ending)) <= _GAP:
                end = rest + gap + len(ending.rstrip())
                return text[at : text.find(" ", end) if start[0] == " " else end]
    return ""


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKD", _PUNCTUATION.sub(" ", text).casefold())
    return _ACCENTS.sub("", text).replace("ı", "i")


@functools.cache
def _phrases() -> dict[str, list[_Phrase]]:
    filed: dict[str, list[_Phrase]] = {}
    topic, table = "", Path(__file__).with_name("phrases.txt").read_text("utf-8")
    for line in _folded(table).replace("-", " ").replace("'", " ").replace(".", " ").splitlines():
        if line.startswith("["):
            topic = line.strip("[]")
        elif line[:1].isalpha():
            edge = "" if line[:2] in ("ja", "zh", "ko") else " "
            for phrase in line[3:].split("; "):
                starts, _, rest = phrase.partition(" * ")
                endings = [edge + ending for ending in rest.split("|")] if rest else [""]
                for start in starts.split("|"):
                    *whole, last = start.split(" ")
                    word = max([last * (len(last) >= _KEY), *whole], key=len) if edge else start
                    key = edge and word[:_KEY]
                    filed.setdefault(key, []).append((topic, word, edge + start, endings))
    return filed
