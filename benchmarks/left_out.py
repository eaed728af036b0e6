"""Starters that have not seen the mail that they are about to score, and a filter that uses one.

The shipped starter has seen most of the corpora, so no figure on those may come from it.
"""

import contextlib
import io
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from unittest import mock

from mailfilter.cli import main
from mailfilter.config.settings import Config
from mailfilter.data.build_models import fit_starter, write_starter
from mailfilter.data.public_mail import (
    CORPORA,
    Letter,
    invented_texts,
    read_corpus,
    with_added_ham,
    without_marks,
)
from mailfilter.engine import Engine
from mailfilter.featurize.tokens.hashing import hashed_features
from mailfilter.state import folder
from mailfilter.training.text.sample import Sample
from mailfilter.verdict import Verdict


class Starters:
    """Reads the public mail once, and fits on any part of it."""

    def __init__(self, corpora: Path, wanted: Callable[[Letter], bool] = lambda _: True) -> None:
        read = (letter for name in CORPORA for letter in read_corpus(corpora, name))
        self.letters = [without_marks(letter) for letter in read if wanted(letter)]
        self._features = {id(one): hashed_features(one.message) for one in self.letters}

    def without(self, left_out: Callable[[Letter], bool], texts: Iterable[object] = ()) -> Sample:
        """`texts` are invented ones to leave out too."""
        texts = list(texts)
        letters = with_added_ham(
            [letter for letter in self.letters if not left_out(letter)],
            [text for text in invented_texts() if text not in texts],
        )
        features = [self._features.get(id(one)) or hashed_features(one.message) for one in letters]
        return fit_starter(letters, features)


@contextlib.contextmanager
def in_use(sample: Sample, path: Path) -> Iterator[None]:
    """Within this process, it stands in for the shipped starter. `path` must be a new one."""
    write_starter(sample, path)
    shipped = folder.shipped
    with mock.patch.object(folder, "shipped", lambda n: path if n == "starter" else shipped(n)):
        yield


def train(state: Path, *flags: str | Path) -> bool:
    """`mailfilter train`, in this process. Whether it switched the new models on."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        code = main(["train", "--workers", "1", "--state", str(state), *map(str, flags)])
    if code not in (0, 65):
        sys.exit(code)
    return code == 0


def verdicts(state: Path, mail: Iterable[bytes], model: str = "auto") -> list[Verdict]:
    engine = Engine(Config(state=str(state), model=model))
    return [engine.assess(raw).verdict for raw in mail]
