"""The text model's finding. It holds the score's starting point: 5 is the model's threshold."""

from collections.abc import Iterator

from mailfilter.checks.case import Case, Explained
from mailfilter.scoring.clues.breakdown import Parts
from mailfilter.scoring.models import finding_name
from mailfilter.verdict import SPAM_SCORE, Finding


def check(case: Case) -> Iterator[Explained]:
    model, message = case.models.text, case.message
    manifest, features = model.manifest, case.features(model.manifest.features)
    lead, weighing = model.decided(features)
    levelled = manifest.levelled(lead)

    def parts() -> Parts:
        from mailfilter.scoring.clues.text import text_points

        points = text_points(message, features, weighing)
        if features.routine:
            points["looks like a notice, newsletter or bounce"] = manifest.routine_bias
        scale = levelled / lead if lead else 1.0
        start = SPAM_SCORE + scale * (weighing.bias - manifest.threshold)
        return start, {clue: scale * value for clue, value in points.items()}

    name = finding_name("text", manifest.log_odds(lead))
    yield Explained(Finding(name, SPAM_SCORE + levelled, "the text model"), parts)
