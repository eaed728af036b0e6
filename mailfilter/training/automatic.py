"""Which verdicts are sure enough to learn from.

Spam that was missed must not teach that it is wanted, and padding can take it to the floor. So a
stranger's mail is taken as wanted only if it is far below the threshold without its text too.
"""

from mailfilter.checks.case import Case
from mailfilter.scoring.corrections.forgery import borrowed
from mailfilter.scoring.text.tuning import SURE_HAM_LEAD, SURE_HAM_SCORE, SURE_SPAM_SCORE


def label_of(case: Case) -> bool | None:
    """True for spam, False for wanted mail, and None to learn nothing."""
    is_acquainted = any(
        finding.name in ("REPLY_TO_SENT", "KNOWN_CORRESPONDENT") and finding.points < 0
        for finding in case.findings
    )
    if case.score >= SURE_SPAM_SCORE:
        return None if is_acquainted else True
    if borrowed(case.findings):
        return None
    if is_acquainted:
        return False if case.verdict.verdict == "ham" else None
    is_sure = case.score <= SURE_HAM_SCORE and _lead_without_wording(case) <= -SURE_HAM_LEAD
    return False if is_sure else None


def _lead_without_wording(case: Case) -> float:
    """The text model's lead, where the text can count against a message but not for it."""
    model = case.models.text
    features = case.features(model.manifest.features)
    rest, _ = model.weighing.rest_and_text(features)
    worst = float(model.weighing.passage_points(features).max()) if features.long_text else 0.0
    return rest - model.manifest.threshold + max(worst, 0.0)
