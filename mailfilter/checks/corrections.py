"""What corrections say of a message. A user's own outrank the site's."""

from collections.abc import Iterator

from mailfilter.checks.case import Case
from mailfilter.checks.combinations import is_borrowed
from mailfilter.scoring.corrections import Sender
from mailfilter.scoring.tuning import LEARNED_HAM_SCORE, LEARNED_SPAM_SCORE, SENDER_POINTS
from mailfilter.verdict import Finding


def resemblance(case: Case) -> Iterator[Finding]:
    """Anyone can copy wanted mail, so that excuses its wording, and nothing new beside it."""
    if not case.overlays:
        return
    sender = Sender.of(case.message, is_borrowed(case.findings))
    facts = sum([finding.points for finding in case.facts], 0.0)
    wording = max(case.score - facts, 0.0)
    for overlay in reversed(case.overlays):
        if (original := overlay.original_of(case.features, sender)) is not None:
            is_spam = bool(original["is_spam"])
            if (original["author"], original["is_borrowed"]) == (sender.author, sender.is_borrowed):
                wording += max(min(facts, float(original["fact_points"])), 0.0)
            points = max(LEARNED_SPAM_SCORE - case.score, 0.0) if is_spam else -wording
            yield Finding("LEARNED_TEXT", points, f"resembles mail learned as {_label(is_spam)}")
            return
    for overlay in reversed(case.overlays):
        if (tally := overlay.tally(sender)) is not None:
            # One junked message blames nobody: its sender may only have passed it on.
            points = max(SENDER_POINTS * (tally - (tally > 0)), -wording)
            if points:
                detail = f"sender's mail was learned as {_label(points > 0)}"
                yield Finding("LEARNED_SENDER", points, detail)
            return


def learned(case: Case) -> Iterator[Finding]:
    """Holds this very message on its side, so that nothing later can undo its correction."""
    # The identity reads the whole message, so it is asked for only where it can match.
    if not any(overlay.knows(case.message) for overlay in case.overlays):
        return
    labels = (overlay.label_of(case.identity) for overlay in reversed(case.overlays))
    is_spam = next((label for label in labels if label is not None), None)
    if is_spam is not None:
        gap = (LEARNED_SPAM_SCORE if is_spam else LEARNED_HAM_SCORE) - case.score
        points = max(gap, 0.0) if is_spam else min(gap, 0.0)
        yield Finding("LEARNED", points, f"this message was learned as {_label(is_spam)}")


def _label(is_spam: bool) -> str:
    return "spam" if is_spam else "wanted"
