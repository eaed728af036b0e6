"""A filter that lives in memory: it trains, judges and takes corrections as the real one does.

It starts from the shipped models, and never reads or writes a state folder.
"""

import os
import time
from pathlib import Path

import msgspec
import numpy as np

from mailfilter.checks.case import Case
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import one_line
from mailfilter.evaluate.letters import History
from mailfilter.evaluate.results import Cost, Mistake
from mailfilter.evaluate.timed import TimedClassics
from mailfilter.featurize.mime.decoding import decode_field
from mailfilter.ledger.extract import unpack
from mailfilter.models.base import Bools, Floats
from mailfilter.scoring.corrections import RECORD, Overlay
from mailfilter.scoring.models import TEXT_MODELS, Models
from mailfilter.scoring.tuning import MIN_OF_EACH_CLASS
from mailfilter.state.folder import Selection, State
from mailfilter.training.classics.fit import drawn_for_classics
from mailfilter.training.corrections import described
from mailfilter.training.text.fit import example_of, fit_text
from mailfilter.training.text.public import public_mail, short_identity

_MAX_SHOWN = 120
_NOWHERE = f"{os.devnull}.d"


class _ModelsInMemory(Models):
    overlay = Overlay(np.zeros(0, RECORD))

    def overlays(self, owner: str) -> list[Overlay]:
        return [self.overlay] if len(self.overlay.records) else []


class _EngineInMemory(Engine):
    def __init__(self, config: Config, model: str, models: Models) -> None:
        settings = msgspec.structs.replace(config, state=_NOWHERE, ledger=None, model=model)
        super().__init__(settings, offline=True)
        self._models = models

    def models(self) -> Models:
        return self._models


class Simulation:
    """Messages are named by their position in the history."""

    def __init__(self, history: History, config: Config) -> None:
        self._history, self._budget = history, config.learning.false_positive_percent / 100
        self.models = _ModelsInMemory(State(Path(_NOWHERE)), Selection())
        self._engines = {name: _EngineInMemory(config, name, self.models) for name in TEXT_MODELS}
        self._corrected: set[int] = set()
        self._timed = TimedClassics()
        self._train_seconds, self._score_seconds = 0.0, dict.fromkeys(TEXT_MODELS, 0.0)
        identities = {short_identity(letter.identity) for letter in history.letters}
        self.public = len(identities.intersection(public_mail().about["identity"].tolist()))

    def train(self, known: Bools) -> None:
        """As `mailfilter train` would, with these messages in the ledger."""
        letters, labels, start = self._history.letters, self._history.labels, time.process_time()
        with_headers = np.bincount(labels[known], minlength=2).min() >= MIN_OF_EACH_CLASS
        examples = (
            example_of(
                unpack(letters[index].extract),
                letters[index].is_spam,
                "correction" if index in self._corrected else "import",
                with_headers=with_headers,
            )
            for index in np.flatnonzero(known).tolist()
        )
        self.models.text = fit_text(examples, self._budget).model
        self._train_seconds += time.process_time() - start
        if (
            drawn := self._history.examples.take(drawn_for_classics(labels, known))
        ).has_both_classes:
            self.models.classics = self._timed.fit(drawn)

    def correct(self, index: int) -> None:
        """As `mailfilter learn` would."""
        letter = self._history.letters[index]
        record = letter.identity, index, letter.is_spam, True, *described(unpack(letter.extract))
        records = np.append(self.models.overlay.records, np.array([record], RECORD))
        self.models.overlay = Overlay(records)
        self._corrected.add(index)

    def assess(self, index: int, model: str) -> Case:
        start, extract = time.process_time(), unpack(self._history.letters[index].extract)
        case = self._engines[model].assess_read(extract.message, extract.envelope)
        self._score_seconds[model] += time.process_time() - start
        return case

    def classic_scores(self, chosen: Bools) -> dict[str, Floats]:
        return self._timed.scores(self.models.classics, self._history.examples.take(chosen))

    def mistake(self, index: int, case: Case) -> Mistake:
        letter = self._history.letters[index]
        sender = one_line(decode_field(case.message.field("from")), _MAX_SHOWN)
        subject = one_line(case.message.subject, _MAX_SHOWN)
        return Mistake(
            letter.is_spam, case.score, letter.source, sender, subject, case.break_down()
        )

    def cost(self, name: str) -> Cost:
        if name not in TEXT_MODELS:
            return self._timed.cost(self.models.classics, name)
        size = sum(array.nbytes for array in self.models.text.to_arrays().values())
        return Cost(self._train_seconds, self._score_seconds[name], size)
