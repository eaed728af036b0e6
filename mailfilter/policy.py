"""Turns a verdict into what happens to the message. Every front end obeys the same Action."""

from typing import Literal

import msgspec

from mailfilter.config.actions import USUAL_PREFIX, ActionSettings
from mailfilter.verdict import Outcome, Verdict


class Action(msgspec.Struct, frozen=True):
    """To "tag" is to mark the subject too, and to "pass" is to deliver without our fields.

    A front end that cannot reject, or cannot hold mail in quarantine, tags it.
    """

    name: Literal["deliver", "tag", "pass", "reject"] = "deliver"
    prefix: str = USUAL_PREFIX
    subject_tag: str = ""  # as configured: mail that is no longer spam loses it
    results_name: str = ""  # ours in Authentication-Results; incoming fields that claim it go
    results: str = ""  # the value of our own such field, folded
    may_hold: bool = False  # it reaches `quarantine_score`

    @property
    def holds(self) -> bool:
        return self.may_hold and self.name != "reject"

    def without_rejecting(self) -> "Action":
        if self.name != "reject":
            return self
        return msgspec.structs.replace(self, name="tag" if self.subject_tag else "deliver")


DELIVER = Action()


def decide(
    outcome: Outcome, settings: ActionSettings, outgoing: bool = False, for_colleague: bool = False
) -> Action:
    prefix, tag, limit = settings.header_prefix, settings.subject_tag or "", settings.reject_score
    if outgoing:
        if for_colleague and isinstance(outcome, Verdict) and outcome.is_spam:
            return Action("tag" if tag else "deliver", prefix, tag)
        return Action("deliver" if settings.tag_outgoing else "pass", prefix, tag)
    if not (isinstance(outcome, Verdict) and outcome.is_spam):
        return Action("deliver", prefix, tag)
    held_from = None if settings.runs_beside_another else settings.quarantine_score
    may_hold = held_from is not None and outcome.score >= held_from
    if limit is not None and outcome.score >= limit:
        return Action("reject", prefix, tag, may_hold=may_hold)
    return Action("tag" if tag else "deliver", prefix, tag, may_hold=may_hold)
