"""Starters that have not seen the mail that they are about to score, and a filter that uses one.

The shipped starter has seen most of the corpora, so no figure on those may come from it.
"""

import contextlib
import io
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from unittest import mock

from benchmarks.corpora import unpack
from mailfilter.cli import main
from mailfilter.config.settings import Config
from mailfilter.data.build_models import Starters
from mailfilter.data.public_mail import CORPORA, read_corpus
from mailfilter.engine import Engine
from mailfilter.state import folder
from mailfilter.training.text.public import FOLDS
from mailfilter.verdict import Verdict


def build_starters(corpora: Path, scratch: Path) -> None:
    """Writes one starter without each fold, and one without any test/ part, unless they are there.

    All get the shipped starter's kind of threshold, from mail that their folds left out.
    """
    for name in CORPORA:
        unpack(corpora, name, scratch)
    if (scratch / "without test").exists():
        return
    letters = [letter for name in CORPORA for letter in read_corpus(scratch, name)]
    starters = Starters(letters)
    for fold, fit in enumerate(starters.folds):
        starters.write(fit, scratch / f"without fold {fold}")
        paths = [f"{one.source}/{one.path}\n" for one in letters if one.fold == fold]
        (scratch / f"fold {fold}").write_text("".join(paths))
    del starters
    earlier = Starters([x for x in letters if x.source == "wanted" or x.path.startswith("train/")])
    earlier.write(earlier.fit(), scratch / "without test")


def folds_of(scratch: Path, corpus: str) -> Iterator[tuple[Path, list[Path]]]:
    """Each starter that left a fold out, with that corpus's messages in the fold."""
    for fold in range(FOLDS):
        paths = (scratch / f"fold {fold}").read_text().splitlines()
        found = [scratch / path for path in paths if path.startswith(f"{corpus}/")]
        yield scratch / f"without fold {fold}", found


@contextlib.contextmanager
def in_use(starter: Path) -> Iterator[None]:
    """Within this process, that folder stands in for the shipped starter."""
    shipped = folder.shipped
    with mock.patch.object(folder, "shipped", lambda n: starter if n == "starter" else shipped(n)):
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
