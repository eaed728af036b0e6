"""What `learn` has taught since the last `train`, or taught for one user."""

from collections.abc import Iterator

from mailfilter.checks.case import Case
from mailfilter.scoring.corrections.forgery import borrowed
from mailfilter.scoring.corrections.overlay import correction_points
from mailfilter.scoring.text.tuning import LEARNED_HAM_SCORE, LEARNED_SPAM_SCORE
from mailfilter.verdict import Finding


def resemblance(case: Case) -> Iterator[Finding]:
    if not case.overlays:
        return
    model, forged, content, sender = case.models.text, borrowed(case.findings), 0.0, 0.0
    # After an upgrade, overlays that have not been rebuilt yet keep their own features.
    for version in {overlay.stored.features for overlay in case.overlays}:
        alike = [overlay for overlay in case.overlays if overlay.stored.features == version]
        points = correction_points(alike, case.features(version), model.counts, forged)
        content, sender = content + points[0], sender + points[1]
    if content > 0 or sender > 0:
        # Points for spam start below the text model's floor, or a few would flag any wanted mail.
        lead, level = model.lead(case.features(model.manifest.features)), model.manifest.levelled
        if content > 0:
            lead, content = lead + content, level(lead + content) - level(lead)
        if sender > 0:
            sender = level(lead + sender) - level(lead)
    if content:
        yield Finding("LEARNED_TEXT", content, f"resembles mail learned as {_label(content > 0)}")
    if sender:
        detail = f"sender's mail was learned as {_label(sender > 0)}"
        yield Finding("LEARNED_SENDER", sender, detail)


def learned(case: Case) -> Iterator[Finding]:
    """Holds this very message on its side, so that nothing later can undo its correction."""
    overlays = case.overlays
    if not any(one.knows_sender(case.features(one.stored.features)) for one in overlays):
        return
    labels = (overlay.label_of(case.identity) for overlay in reversed(overlays))
    is_spam = next((label for label in labels if label is not None), None)
    if is_spam is not None:
        gap = (LEARNED_SPAM_SCORE if is_spam else LEARNED_HAM_SCORE) - case.score
        points = max(gap, 0.0) if is_spam else min(gap, 0.0)
        yield Finding("LEARNED", points, f"this message was learned as {_label(is_spam)}")


def _label(is_spam: bool) -> str:
    return "spam" if is_spam else "wanted"
