"""A filter that lives in memory: it trains, scores and takes corrections as the real one does.

It starts from the shipped models and never reads or writes a state folder. Allow and block
lists and GTUBE are not applied, since they would hide what the models do.
"""

import os
import time
from pathlib import Path

import msgspec
import numpy as np

from mailfilter.checks.case import Case
from mailfilter.checks.corrections import resemblance
from mailfilter.errors import one_line
from mailfilter.evaluate.letters import History
from mailfilter.evaluate.results import Cost, Mistake
from mailfilter.evaluate.timed import TimedClassics
from mailfilter.featurize.mime.decoding import decode_field
from mailfilter.ledger.extract import unpack
from mailfilter.models.base import Bools, Floats
from mailfilter.scoring.corrections.overlay import Overlay, OverlayFile
from mailfilter.scoring.models import TEXT_MODELS, Models
from mailfilter.state.folder import Selection, State
from mailfilter.training.classics.fit import drawn_for_classics
from mailfilter.training.corrections.lessons import lesson_from, replayed
from mailfilter.training.corrections.overlays import Corrector
from mailfilter.training.text.sample import public_sample
from mailfilter.training.text.training import train_text

_MAX_SHOWN = 120


class _ModelsInMemory(Models):
    corrector: Corrector
    packed: list[Overlay] | None = []  # None while the corrector is ahead of it  # noqa: RUF012

    def overlays(self, owner: str) -> list[Overlay]:
        if self.packed is None:
            listing = OverlayFile(0.0, features=self.text.manifest.features)
            self.packed = [Overlay(self.corrector.packed(listing))]
        return self.packed


class Simulation:
    """Messages are named by their position in the history."""

    def __init__(self, history: History, budget: float) -> None:
        self._history, self._budget = history, budget
        self.models = _ModelsInMemory(State(Path(os.devnull)), Selection())
        self.models.corrector = Corrector(self.models.text)
        self._corrected = np.zeros(len(history.letters), np.bool_)
        self._timed = TimedClassics()
        self._train_seconds = self._score_seconds = 0.0
        self.public = int(
            np.isin(public_sample().identities, history.mail.identities, kind="sort").sum()
        )

    def train(self, known: Bools) -> None:
        """As `mailfilter train` would, with these messages in the ledger."""
        mail, start = self._history.mail, time.process_time()
        learned = msgspec.structs.replace(mail, confirmed=self._corrected).take(known)
        trained = train_text(learned, self._budget)
        self.models.text = trained.model
        self.models.corrector, self.models.packed = Corrector(trained.model), []
        for index in np.flatnonzero(self._corrected).tolist():
            self.correct(index)
        self._train_seconds += time.process_time() - start
        drawn = drawn_for_classics(mail.labels, known)
        if (examples := self._history.examples.take(drawn)).has_both_classes:
            self.models.classics = self._timed.fit(examples)

    def correct(self, index: int) -> None:
        """As `mailfilter learn` would."""
        letter = self._history.letters[index]
        lesson = lesson_from(unpack(letter.extract), self.models)
        self.models.corrector.apply(lesson, letter.is_spam)
        self.models.packed, self._corrected[index] = None, True

    def assess(self, index: int) -> Case:
        """Under `auto`, as it stands now."""
        start = time.process_time()
        case = replayed(unpack(self._history.letters[index].extract), self.models)
        case.apply(resemblance)
        self._score_seconds += time.process_time() - start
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
        return Cost(self._train_seconds, self._score_seconds, size)


def text_score(case: Case) -> float:
    """What `--model text` makes of a case: the findings of that model and of corrections."""
    return sum(f.points for f in case.findings if f.name.startswith(("TEXT_", "LEARNED")))
