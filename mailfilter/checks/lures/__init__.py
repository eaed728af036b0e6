"""What the lures that strangers send to an office have in common.

Genuine mail shows each mark of a lure, so a finding takes several at once.
"""

import re
from collections.abc import Iterator

from mailfilter.checks.case import Case
from mailfilter.checks.impersonation.sender import Sender
from mailfilter.checks.lures.marks import marks_of
from mailfilter.checks.points import found, grade_of
from mailfilter.envelope import is_outside
from mailfilter.featurize.tables import entries
from mailfilter.verdict import Finding

_SUPPORTED = ("plain", "strong", "moderate", "weak")
_KNOWN = ("GOOD_RECORD", "PROVEN_SENDER", "KNOWN_CORRESPONDENT", "REPLY_TO_SENT")
_OF_LINKS = ("LINK_IN_FILE", "ACCOUNT_LURE")
_MAX_LINKS = 6  # a lure leads to one place; this spares newsletters the search for phrases


def _kinds() -> Iterator[tuple[str, list[set[str]], dict[str, int]]]:
    """Each kind's finding, the marks that it needs, and the weights."""
    table = entries(__file__, "kinds.txt")
    groups = {name: marks.strip() for name, marks in table if name.islower()}
    for name, text in table:
        lines = re.findall(r"\n +(\S+) (.+)", text.format_map(groups))
        if needs := [set(marks.split("|")) for what, marks in lines if what == "needs"]:
            yield name, needs, {marks: int(what) for what, marks in lines if what != "needs"}


KINDS = list(_kinds())


def check(case: Case) -> Iterator[Finding]:
    has_sign = any(grade_of(finding) in _SUPPORTED for finding in case.findings)
    links = [link for link in case.message.links if link.host and link.kind != "image"]
    is_simple = len(links) <= _MAX_LINKS or any(link.source for link in links)
    if has_sign or is_simple:
        sender = Sender(case)
        may_be_lure = is_simple and _is_stranger(sender)
        marks = marks_of(sender) if may_be_lure or has_sign else {}
        yield from _requests(sender, marks) if has_sign else ()
        yield from _lures(marks) if may_be_lure else ()


def _is_stranger(sender: Sender) -> bool:
    case, site = sender.case, sender.case.config.site
    is_own = site.owns(sender.host) and case.message.route and not sender.failed
    is_inside = case.is_outgoing or (is_own and not is_outside(case.envelope.ip, site))
    return not (is_inside or case.has(*_KNOWN) or sender.is_list_post)


def _among(marks: dict[str, str], choices: str) -> str:
    return next(filter(marks.__contains__, choices.split("|")), "")


def _lures(marks: dict[str, str]) -> Iterator[Finding]:
    heaviest: dict[str, tuple[int, str]] = {}
    for finding, needs, weights in KINDS:
        if not any(map(marks.keys().isdisjoint, needs)):
            seen = {mark: weights[one] for one in weights if (mark := _among(marks, one))}
            detail = ", ".join(dict.fromkeys(marks[mark] for mark in seen if seen[mark] > 0))
            heaviest[finding] = max(heaviest.get(finding, (0, "")), (sum(seen.values()), detail))
    for finding, (weight, detail) in heaviest.items():
        # A firm's own statements and notices say "log in here" too.
        is_notice = finding in _OF_LINKS and "leads home" in marks and "code" not in marks
        sign = "three marks" if weight == 3 or is_notice else "four marks or more"
        if weight >= 3:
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
