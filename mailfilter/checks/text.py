"""The text model's finding. It holds the score's starting point: 5 is the model's threshold."""

from collections.abc import Iterator

from mailfilter.checks.case import Case, Explained
from mailfilter.featurize.message import Message
from mailfilter.featurize.tokens.hashing import hashed_features
from mailfilter.scoring.clues.breakdown import Parts
from mailfilter.scoring.models import finding_name
from mailfilter.scoring.text.model import TextModel
from mailfilter.verdict import Finding


def check(case: Case) -> Iterator[Explained]:
    model, message = case.models.text, case.message
    margin = _worst(model, message)[0] if message.documents else model.margin(case.features)
    score = model.manifest.score(margin)
    finding = Finding(finding_name("text", model.manifest.log_odds(score)), score, "the text model")
    yield Explained(finding, lambda: text_parts(model, message))


def text_parts(model: TextModel, message: Message) -> Parts:
    """The score of a message with no clue at all, and what each clue adds to it."""
    from mailfilter.scoring.clues.text import text_margins  # `filter` seldom needs it

    manifest, (margin, reading) = model.manifest, _worst(model, message)
    start, total = manifest.score(manifest.bias), margin - manifest.bias
    scale = (manifest.score(margin) - start) / total if total else 0.0
    return start, {clue: scale * part for clue, part in text_margins(reading, model).items()}


def _worst(model: TextModel, message: Message) -> tuple[float, Message]:
    scored = [(model.margin(hashed_features(reading)), reading) for reading in message.readings()]
    return max(scored, key=lambda pair: pair[0])
