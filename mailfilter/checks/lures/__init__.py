"""What the lures that strangers send to an office have in common.

Genuine mail shows each mark of a lure, so a finding takes several at once, and even then it does
not reach the threshold alone.
"""

from collections.abc import Iterator

from mailfilter.checks.case import Case
from mailfilter.checks.impersonation.sender import Sender
from mailfilter.checks.lures.kinds import KINDS
from mailfilter.checks.lures.marks import marks_of
from mailfilter.checks.points import SIGNS, found, grade_of
from mailfilter.verdict import Finding

_SIGN_OF_WEIGHT = {2: "two marks", 3: "three marks", 4: "four marks or more"}
_SUPPORTED = ("plain", "strong", "moderate", "weak")
_KNOWN = ("GOOD_RECORD", "PROVEN_SENDER", "KNOWN_CORRESPONDENT", "REPLY_TO_SENT")
_MAX_LINKS = 6  # a lure leads to one place; this spares newsletters the search for phrases


def check(case: Case) -> Iterator[Finding]:
    sender = Sender(case)
    links = [link for link in case.message.links if link.host and link.kind != "image"]
    may_be_lure = (len(links) <= _MAX_LINKS or any(link.source for link in links)) and not (
        case.is_outgoing or case.has(*_KNOWN) or sender.is_list_post
    )
    has_sign = any(grade_of(finding) in _SUPPORTED for finding in case.findings)
    marks = marks_of(sender, links) if may_be_lure or has_sign else {}
    if has_sign:
        yield from _requests(sender, marks)
    if may_be_lure and marks:
        yield from _lures(marks)


def _among(marks: dict[str, str], choices: str) -> str:
    return next((name for name in choices.split("|") if name in marks), "")


def _lures(marks: dict[str, str]) -> Iterator[Finding]:
    heaviest: dict[str, tuple[int, str]] = {}
    for finding, needs, weights in KINDS:
        if all(_among(marks, need) for need in needs):
            seen = {mark: weights[one] for one in weights if (mark := _among(marks, one))}
            detail = ", ".join(dict.fromkeys(marks[mark] for mark in seen if seen[mark] > 0))
            heaviest[finding] = max(heaviest.get(finding, (0, "")), (sum(seen.values()), detail))
    for finding, (weight, detail) in heaviest.items():
        # A bank's own statement says "log in here" too.
        most = 3 if finding == "LINK_IN_FILE" and "leads home" in marks else 4
        if (sign := _SIGN_OF_WEIGHT.get(min(weight, most), "")) in SIGNS[finding]:
            yield found(finding, detail, sign)


def _requests(sender: Sender, marks: dict[str, str]) -> Iterator[Finding]:
    """These add nothing themselves, and support a sign of impersonation."""
    if (mark := _among(marks, "sign in|mailbox|secrets|parcel fee")) and sender.leads_outside():
        yield found("ASKS_TO_SIGN_IN", f"it says {marks[mark]}")
    is_colleague = any("protected name" in finding.sign for finding in sender.case.findings)
    requests = "odd payment"
    if is_colleague or _among(marks, "secrecy|send the codes"):
        requests += "|gift cards|transfer"
    # A firm that really changes its bank asks to be rung, which a thief cannot afford.
    if is_colleague or "caution" not in marks:
        requests += "|new bank details"
    if mark := _among(marks, requests):
        yield found("ASKS_FOR_MONEY", f"it says {marks[mark]}")
