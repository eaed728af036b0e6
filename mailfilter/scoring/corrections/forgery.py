"""Whether a message borrowed its sender, by its findings, so that learning spares the real one."""

import enum
from collections.abc import Sequence

from mailfilter.scoring.text.tuning import BORROWED_POINTS
from mailfilter.verdict import Finding


class Borrowed(enum.IntEnum):
    NOTHING = 0
    NAME = 1  # the address is the forger's own
    DOUBTED = 2  # the address failed a check or diverts replies, as some genuine mail does
    ADDRESS = 3


def borrowed(findings: Sequence[Finding]) -> Borrowed:
    points = {finding.name: finding.points for finding in findings}
    if "DMARC_FAIL" in points or points.get("OWN_DOMAIN_SPOOF", 0) >= BORROWED_POINTS:
        return Borrowed.ADDRESS
    has_failed = "SPF_FAIL" in points or "DKIM_FAIL" in points
    is_doubted = has_failed and "DMARC_PASS" not in points and "ARC_PASS" not in points
    is_doubted |= "REPLY_TO_FREEMAIL" in points  # the one sign that needs no settings
    if max(points.get("NAME_SPOOF", 0), points.get("LOOKALIKE_DOMAIN", 0)) >= BORROWED_POINTS:
        return Borrowed.ADDRESS if is_doubted else Borrowed.NAME
    return Borrowed.DOUBTED if is_doubted else Borrowed.NOTHING
