"""The clues behind a model's finding. They are too slow to find at each scan, so they wait."""

from mailfilter.checks import text
from mailfilter.checks.case import Case
from mailfilter.checks.points import OF_MODEL
from mailfilter.engine import Engine
from mailfilter.history.records import Kept
from mailfilter.scoring.clues.breakdown import SHOWN_CLUES, Breakdown, summarise


def clues_of(kept: Kept, engine: Engine, count: int = SHOWN_CLUES) -> Breakdown | None:
    """As the text model in use now reads the extract; after a `train` they may have shifted.

    There are none if no model had a say, as for a blocked sender.
    """
    has_model = any(OF_MODEL.fullmatch(finding.name) for finding in kept.record.findings)
    if not (has_model and (extract := kept.extract())):
        return None
    base, points = text.text_parts(engine.models().text, extract.message)
    return summarise(base + sum(points.values()), base, points, count)


def clues_of_models(case: Case, count: int = SHOWN_CLUES) -> tuple[list[str], Breakdown]:
    """The findings that split into clues, by name, and those clues."""
    base, points = case.all_points()
    split = [finding for finding in case.findings if (finding.detail or finding.name) not in points]
    for finding in case.findings:
        points.pop(finding.detail or finding.name, None)
    total = sum(finding.points for finding in split)
    return [finding.name for finding in split], summarise(total, base, points, count)
