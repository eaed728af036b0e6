"""The classic classifiers' findings: one of them alone, or their vote beside the text model."""

from collections.abc import Iterator

from mailfilter.checks.case import Case, Explained
from mailfilter.scoring.clues.breakdown import Parts
from mailfilter.scoring.models import finding_name
from mailfilter.scoring.text.tuning import MAX_VOTE
from mailfilter.verdict import SPAM_SCORE, Finding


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
    if weight := case.models.text.manifest.vote_weight:
        log_odds = case.models.vote.log_odds(case.message.text)
        points = weight * min(max(log_odds, -MAX_VOTE), MAX_VOTE)
        yield Finding(finding_name("vote", log_odds), points, "the classic classifiers' vote")
