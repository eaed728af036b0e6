"""The models' findings: the text model's, a classic classifier's alone, or their vote beside it.

The text model's holds the score's starting point: 5 is the model's threshold.
"""

from collections.abc import Iterator

from mailfilter.checks.case import Case
from mailfilter.featurize.message import Message
from mailfilter.featurize.tokens.hashing import hashed_features
from mailfilter.scoring.clues.breakdown import Parts
from mailfilter.scoring.models import finding_name, probability_of
from mailfilter.scoring.text.model import TextModel
from mailfilter.scoring.tuning import MAX_VOTE_POINTS
from mailfilter.verdict import SPAM_SCORE, Finding

_VOTED_CHARACTERS = 2_000


def text(case: Case) -> Iterator[Finding]:
    model, message = case.models.text, case.message
    margin = _worst(model, message)[0] if message.documents else model.margin(case.features)
    score = model.manifest.score(margin)
    finding = Finding(finding_name("text", model.manifest.log_odds(score)), score, "the text model")
    case.explainers[finding.name] = lambda: text_parts(model, message)
    yield finding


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


def classic(case: Case) -> Iterator[Finding]:
    name, classics, read = case.config.model, case.models.classics, case.message.text

    def parts() -> Parts:
        from mailfilter.scoring.clues.classics import Reading, classic_points

        base, points = classic_points(Reading.of_text(classics, read), name)
        return SPAM_SCORE + base, points

    log_odds = classics.log_odds(name, read)
    finding = Finding(finding_name(name, log_odds), SPAM_SCORE + log_odds, f"the {name} model")
    case.explainers[finding.name] = parts
    yield finding


def take_votes(cases: list[Case]) -> None:
    """All at once, which is much quicker. They vote until the user's own mail takes over."""
    if cases and cases[0].models.text.manifest.has_vote:
        texts = [case.message.readings()[0].text[:_VOTED_CHARACTERS] for case in cases]
        votes = cases[0].models.classics.log_odds_of_texts("vote", texts)
        for case, log_odds in zip(cases, votes.tolist(), strict=True):
            case.vote = log_odds


def vote(case: Case) -> Iterator[Finding]:
    if case.vote is not None:
        points = MAX_VOTE_POINTS * (2 * probability_of(case.vote) - 1)
        yield Finding(finding_name("vote", case.vote), points, "the classic classifiers' vote")
