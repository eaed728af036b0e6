"""What findings mean together. Each row that applies adds a finding of its own, and none changes.

A row names findings by their name, their sign or their sign's grade. A finding whose points the
site has set is known only by its name, and not at all if it was silenced.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from mailfilter.checks.case import Case
from mailfilter.checks.points import GRADES, OF_MODEL, found, grade_of
from mailfilter.verdict import Finding


class Support(NamedTuple):
    """It takes two findings, one of each group."""

    name: str
    one: set[str]
    other: set[str]
    unless: str = ""


class Offset(NamedTuple):
    """Given a finding in `when`, it brings the sum of those in `of` back to 0, from one side."""

    name: str
    when: set[str]
    of: set[str]
    side: Literal["above", "below"]


_WORDING = {"model", "MIXED_SCRIPTS", "PARTLY_READ"}
_ODD_LINKS = {"link shows another site", "link to a bare address"}
_BESIDE_SIGN_IN = {"moderate", "own domain, from a program", *_ODD_LINKS}
_DISCOUNTS = {"KNOWN_CORRESPONDENT", "REPLY_TO_SENT", "PROVEN_SENDER", "LEARNED_SENDER"}
_IN_FULL = {"plain", "strong", "blocklist", "BACKSCATTER", "FAKE_DIGEST"}

# Of the rows that share a name, the first that applies counts.
SUPPORTS = (
    Support("SIGN_AND_REQUEST", {"strong", "moderate", "weak"}, {"ASKS_FOR_MONEY"}),
    Support("SIGN_AND_REQUEST", {"strong"}, {"ASKS_TO_SIGN_IN"}),
    Support("SIGN_AND_REQUEST", _BESIDE_SIGN_IN, {"ASKS_TO_SIGN_IN"}, unless="GOOD_RECORD"),
    Support("SIGN_AND_FAILURE", {"strong"}, {"DMARC_FAIL"}, unless="own domain, leading elsewhere"),
    Support("SEVERAL_SIGNS", {"strong"}, {"strong", "moderate", "replies to free mail"}),
    Support("SEVERAL_SIGNS", {"likely lure"}, {"strong", "moderate", "replies to free mail"}),
)
OFFSETS = (
    Offset("TRUSTED_SENDER", {"GOOD_RECORD"}, {*_WORDING, *_DISCOUNTS, "LEARNED_TEXT"}, "above"),
    Offset("NO_DISCOUNT", {"the domain asks to refuse it"}, {"anything"}, "below"),
    Offset("NO_DISCOUNT", _IN_FULL, _WORDING | _DISCOUNTS, "below"),
)

_IMITATIONS = ("OWN_DOMAIN_SPOOF", "NAME_SPOOF", "LOOKALIKE_DOMAIN")
_DOUBTS = {"DMARC_FAIL", "SPF_FAIL", "DKIM_FAIL", "OWN_DOMAIN_SPOOF", "REPLY_TO_FREEMAIL"}


def of_signs(case: Case) -> Iterator[Finding]:
    if not any(finding.sign for finding in case.findings):
        return
    for row in SUPPORTS:
        pairs = itertools.product(_among(case, row.one), _among(case, row.other))
        pair = next((pair for pair in pairs if pair[0] is not pair[1]), None)
        if pair and not (case.has(row.name) or _among(case, {row.unless})):
            yield found(row.name, f"{pair[0].name} together with {pair[1].name}")


def of_discounts(case: Case) -> Iterator[Finding]:
    for row in OFFSETS:
        if (causes := _among(case, row.when)) and not case.has(row.name):
            parts = [finding for finding in _among(case, row.of) if finding not in causes]
            total = sum([finding.points for finding in parts], 0.0)
            if total > 0 if row.side == "above" else total < 0:
                names = ", ".join([part.name for part in parts if part.points * total > 0])
                yield Finding(row.name, -total, f"{causes[0].name} outweighs {names}")


def is_imitation(findings: Sequence[Finding]) -> bool:
    """Whether the sender poses as the site, one of its people, a brand or a correspondent."""
    signs = [finding for finding in findings if finding.name in _IMITATIONS]
    # Findings that an earlier release stored have no sign, and only their points to go by.
    points = [GRADES.get(grade_of(finding), finding.points) for finding in signs]
    return max(points, default=0) >= GRADES["strong"]


def is_borrowed(findings: Sequence[Finding]) -> bool:
    """Whether its name or address may well be another's, who must not be judged by this message."""
    names = {finding.name for finding in findings}
    if is_imitation(findings) or ("SIGN_AND_REQUEST" in names and names & set(_IMITATIONS)):
        return True
    is_proven = names & {"DMARC_PASS", "ARC_PASS", "PROVEN_SENDER", "GOOD_RECORD"}
    return bool(names & _DOUBTS) and not is_proven


def _among(case: Case, group: set[str]) -> list[Finding]:
    return [finding for finding in case.findings if not group.isdisjoint(_labels(case, finding))]


def _labels(case: Case, finding: Finding) -> set[str]:
    name, grade = finding.name, grade_of(finding)
    if grade == "excused" or case.config.points.get(name) == 0:
        return set()
    labels = {"anything", "model" if OF_MODEL.fullmatch(name) else name}
    return labels if name in case.config.points else labels | {finding.sign, grade} - {""}
