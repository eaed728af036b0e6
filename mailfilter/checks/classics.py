"""The classic classifiers' findings: one of them alone, or their vote beside the text model."""

from collections.abc import Iterator

from mailfilter.checks.case import Case, Explained
from mailfilter.scoring.clues.breakdown import Parts
from mailfilter.scoring.models import finding_name, probability_of
from mailfilter.scoring.tuning import MAX_VOTE_POINTS
from mailfilter.verdict import SPAM_SCORE, Finding

_VOTED_CHARACTERS = 2_000


def check(case: Case) -> Iterator[Explained]:
    name, classics, text = case.config.model, case.models.classics, case.message.text

    def parts() -> Parts:
        from mailfilter.scoring.clues.classics import Reading, classic_points

        base, points = classic_points(Reading.of_text(classics, text), name)
        return SPAM_SCORE + base, points

    log_odds = classics.log_odds(name, text)
    finding = Finding(finding_name(name, log_odds), SPAM_SCORE + log_odds, f"the {name} model")
    yield Explained(finding, parts)


def vote(case: Case) -> Iterator[Finding]:
    """It has a say until the user's own mail takes over."""
    if case.models.text.manifest.has_vote:
        text = case.message.readings()[0].text[:_VOTED_CHARACTERS]
        log_odds = case.models.classics.log_odds("vote", text)
        points = MAX_VOTE_POINTS * (2 * probability_of(log_odds) - 1)
        yield Finding(finding_name("vote", log_odds), points, "the classic classifiers' vote")
