"""A filter that lives in memory: it trains, judges and takes corrections as the real one does.

It starts from the shipped models, and never reads or writes a state folder.
"""

import os
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from mailfilter.checks.case import Case
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import one_line
from mailfilter.evaluate.results import Mistake, Run
from mailfilter.featurize.mime.decoding import decode_field
from mailfilter.featurize.tokens.hashing import Features, hashed_features
from mailfilter.ledger.extract import Extract, unpack
from mailfilter.ledger.messages import Entry
from mailfilter.models.base import Bools
from mailfilter.scoring.classics.ensemble import CLASSIC_MODELS
from mailfilter.scoring.corrections import RECORD, Overlay
from mailfilter.scoring.models import TEXT_MODELS, Models
from mailfilter.state.folder import Selection, State
from mailfilter.training.classics.fit import Examples, drawn_for_classics
from mailfilter.training.corrections import described
from mailfilter.training.text.fit import Example, example_of, fit_text, learns_headers

_MAX_SHOWN = 120
_NOWHERE = f"{os.devnull}.d"  # a state folder that holds nothing


class _ModelsInMemory(Models):
    overlay = Overlay(np.zeros(0, RECORD))

    def overlays(self, owner: str) -> list[Overlay]:
        return [self.overlay] if len(self.overlay.records) else []


class EngineInMemory(Engine):
    def __init__(self, config: Config, model: str, models: Models | None = None) -> None:
        settings = msgspec.structs.replace(config, state=_NOWHERE, ledger=None, model=model)
        super().__init__(settings, offline=True)
        self._models = models or Models(self.state, Selection())

    def models(self) -> Models:
        return self._models

    def judge(self, extract: Extract, features: Features) -> Case:
        case = Case(b"", extract.message, extract.envelope, self.config, self.models)
        case.features = features
        self._judge([case])
        return case


class Simulation(Run):
    """`letters` has an entry for each example. With `corrects`, it learns each mistake at once."""

    def __init__(
        self, letters: Sequence[Entry], examples: Examples, config: Config, corrects: bool = False
    ) -> None:
        super().__init__(examples, (*TEXT_MODELS, *CLASSIC_MODELS))
        self._letters, self._corrects, self._corrected = letters, corrects, set[int]()
        self._budget = config.learning.false_positive_percent / 100
        self._models = _ModelsInMemory(State(Path(_NOWHERE)), Selection())
        self._engines = {name: EngineInMemory(config, name, self._models) for name in TEXT_MODELS}
        self.classics = self._models.classics

    def train(self, known: Bools) -> None:
        """As `mailfilter train` would, with these messages in the ledger."""
        start = time.process_time()
        with_headers, corrected = learns_headers(self.labels[known]), self._corrected

        def example(index: int) -> Example:
            letter, kind = self._letters[index], "correction" if index in corrected else "import"
            features = hashed_features((extract := unpack(letter.extract)).message)
            return example_of(extract, features, letter.is_spam, kind, with_headers=with_headers)

        text = fit_text(map(example, np.flatnonzero(known).tolist()), self._budget)
        self._models.text, trusted = text.model, known.copy()
        self.training["text"] += time.process_time() - start
        trusted[known] = ~text.set_aside
        if self.examples.take(drawn := drawn_for_classics(self.labels, trusted)).has_both_classes:
            super().train(drawn)
            self._models.classics = self.classics

    def score(self, chosen: Bools) -> None:
        super().score(chosen)
        for index in np.flatnonzero(chosen).tolist():
            letter, start = self._letters[index], time.process_time()
            extract = unpack(letter.extract)
            features = hashed_features(extract.message)
            shared = time.process_time() - start  # each model would need that time by itself
            for name in ("text", "auto"):
                start, case = time.process_time(), self._engines[name].judge(extract, features)
                self.scores[name][index] = case.score
                self.scoring[name] += shared + time.process_time() - start
            if case.verdict.is_spam != letter.is_spam:
                texts = decode_field(case.message.field("from")), case.message.subject
                shown = letter.source, *(one_line(text, _MAX_SHOWN) for text in texts)
                self.note(Mistake(letter.is_spam, case.score, case.break_down, *shown))
                if self._corrects:
                    self._correct(index)

    def cost(self, name: str) -> tuple[float, float, int]:
        if name not in TEXT_MODELS:
            return super().cost(name)
        size = sum(array.nbytes for array in self._models.text.to_arrays().values())
        return self.training["text"], self.scoring[name], size

    def _correct(self, index: int) -> None:
        """As `mailfilter learn` would."""
        letter = self._letters[index]
        record = letter.identity, index, letter.is_spam, True, *described(unpack(letter.extract))
        records = np.append(self._models.overlay.records, np.array([record], RECORD))
        self._models.overlay = Overlay(records)
        self._corrected.add(index)
