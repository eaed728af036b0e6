"""The clues in a kept message. Finding them is too slow for every scan, so it waits until asked."""

from mailfilter.checks import text
from mailfilter.checks.case import Case
from mailfilter.engine import Engine
from mailfilter.history.records import Kept
from mailfilter.scoring.clues.breakdown import SHOWN_CLUES, Breakdown


def clues_of(kept: Kept, engine: Engine, count: int = SHOWN_CLUES) -> Breakdown | None:
    """As the text model in use now reads the extract; after a `train` they may have shifted."""
    extract = kept.extract()
    if extract is None:
        return None
    case = Case(b"", extract.message, extract.envelope, engine.config, engine.models)
    case.apply(text.check)
    return case.break_down(count)
