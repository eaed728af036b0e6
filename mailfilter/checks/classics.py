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
