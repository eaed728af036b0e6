"""The stems that Naive Bayes knows, and which of them a text holds.

A vocabulary that lists each stem's word forms finds them by look-up; any other imports nltk for
its first text. Lists that do not fit together raise ValueError.
"""

from collections.abc import Sequence
from functools import cached_property

from mailfilter.featurize.stems import stems
from mailfilter.featurize.words import words


class Vocabulary:
    def __init__(self, known: Sequence[str], forms: Sequence[Sequence[str]] = ()) -> None:
        """`forms`, if given, holds the words behind each of the `known` stems."""
        if forms and len(forms) != len(known):
            raise ValueError(f"{len(known)} stems have {len(forms)} lists of word forms")
        self.stems = tuple(known)
        self.forms = forms

    @cached_property
    def _columns(self) -> dict[str, int]:
        columns: dict[str, int] = {}
        for column, spellings in enumerate(self.forms or [[stem] for stem in self.stems]):
            columns |= dict.fromkeys(spellings, column)
        return columns

    def columns(self, text: str, its_words: list[str] | None = None) -> list[int]:
        """The positions in `stems` of those that `text` holds, in order.

        `its_words` spares splitting the text again, for a caller that has `words(text)`.
        """
        spellings = (its_words or words(text)) if self.forms else stems(text)
        known = self._columns
        return sorted({known[spelling] for spelling in known.keys() & spellings})
