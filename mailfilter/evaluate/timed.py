"""Fits and scores the classic classifiers as `train` does, keeping each one's CPU time."""

import collections
import itertools
import time

from mailfilter.evaluate.results import Cost
from mailfilter.models.base import Floats
from mailfilter.scoring.classics.ensemble import CLASSIC_MODELS, VOTERS, Classics
from mailfilter.training.classics.fit import Examples, fit
from mailfilter.verdict import SPAM_SCORE


class TimedClassics:
    """Times add up over all calls. Reading a message's features is not counted."""

    def __init__(self) -> None:
        self._training = collections.defaultdict[str, float](float)
        self._scoring = collections.defaultdict[str, float](float)

    def fit(self, examples: Examples) -> Classics:
        marks: list[tuple[str, float]] = []
        classics = fit(examples, lambda name: marks.append((name, time.process_time())))
        marks.append(("", time.process_time()))
        for (name, start), (_, end) in itertools.pairwise(marks):
            self._training[name] += end - start
        return classics

    def scores(self, classics: Classics, examples: Examples) -> dict[str, Floats]:
        presence, scores = examples.presence_of(classics.vocabulary), {}
        for name in CLASSIC_MODELS:
            start = time.process_time()
            scores[name] = SPAM_SCORE + classics.log_odds_of_rows(name, examples.features, presence)
            self._scoring[name] += time.process_time() - start
        return scores

    def cost(self, classics: Classics, name: str) -> Cost:
        """The size is that of the model's arrays in the state folder."""
        parts = VOTERS if name == "vote" else (name,)
        prefixes = tuple(part.replace("-", "_") for part in parts)
        size = sum(a.nbytes for key, a in classics.to_arrays().items() if key.startswith(prefixes))
        return Cost(sum(self._training[part] for part in parts), self._scoring[name], size)
