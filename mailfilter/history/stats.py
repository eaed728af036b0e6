"""Counts by day, which are kept up as scans are written and so cost nothing to read."""

import collections
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from mailfilter.history.records import Record, family_of

UNPROVEN = "OWN_DOMAIN_SPOOF"
UNPROVEN_ADVICE = (
    "If one is yours, have it sign with DKIM, or add its address to your SPF record or to "
    "site.networks. The others are forged, or came through a mailing list."
)


class UnprovenSender(NamedTuple):
    """Who sends as the site without authentication."""

    address: str
    client: str
    scans: int


class Counts(msgspec.Struct, frozen=True):
    """Scans of incoming mail, except that `outgoing` counts the rest, and corrections count
    messages. `agreed`, `only_ours` and `only_theirs` compare our "spam" with the other filter's."""

    ham: int = 0
    unsure: int = 0
    spam: int = 0
    unscanned: int = 0
    rejected: int = 0
    outgoing: int = 0
    corrected_to_spam: int = 0
    corrected_to_ham: int = 0
    agreed: int = 0
    only_ours: int = 0
    only_theirs: int = 0

    @property
    def scans(self) -> int:
        return self.ham + self.unsure + self.spam + self.unscanned

    @property
    def disputed(self) -> int:
        return self.only_ours + self.only_theirs


class Stats(msgspec.Struct, frozen=True):
    days: dict[str, Counts]  # by local date, such as "2026-03-01", oldest first
    total: Counts
    findings: dict[str, int]  # by family, commonest first


def counters_of(record: Record) -> list[str]:
    if record.outgoing:
        return ["outgoing"]
    counters = [record.verdict, *{f"finding {finding.name}" for finding in record.findings}]
    if record.action == "reject":
        counters.append("rejected")
    return [*counters, record.comparison] if record.comparison else counters


def stats_of(rows: Iterable[tuple[str, str, int]]) -> Stats:
    days: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    findings: collections.Counter[str] = collections.Counter()
    for day, name, count in sorted(rows):
        if name.startswith("finding "):
            findings[family_of(name.removeprefix("finding "))] += count
        else:
            days[day][name] += count
    return Stats(
        {day: Counts(**counts) for day, counts in days.items()},
        Counts(**sum(days.values(), collections.Counter())),
        dict(findings.most_common()),
    )
