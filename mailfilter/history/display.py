"""Scans and statistics as JSON fields and as text for a terminal.

A Record holds only printable text, so nothing from a sender can steer a terminal.
"""

import datetime
from collections.abc import Iterator
from typing import Any

import msgspec

from mailfilter.checks.points import describe
from mailfilter.errors import one_line
from mailfilter.history.records import Record
from mailfilter.history.stats import Counts, Stats
from mailfilter.history.summary import FATES, WORDS, fate_of
from mailfilter.verdict import rounded_down

_SHOWN_RECIPIENTS = 3


def scan_fields(record: Record) -> dict[str, Any]:
    envelope = record.envelope
    return {
        "id": str(record.id),
        "time": _moment(record).isoformat(timespec="seconds"),
        "message_id": record.message_id or None,
        "queue_id": record.queue_id or None,
        "from": record.sender or envelope.mail_from or "",
        "recipients": envelope.recipients,
        "subject": record.subject,
        "score": record.score,
        "verdict": record.verdict,
        "action": record.action,
        "findings": msgspec.to_builtins(record.findings),
        "front_end": record.front_end,
        "envelope": msgspec.to_builtins(envelope),
        "user": record.user or None,
        "outgoing": record.outgoing,
        "cause": record.cause or None,
        "other_verdict": record.other_verdict,
        "correction": record.correction,
        "corrections": record.corrections,
        "refusals": [refused._asdict() for refused in record.refusals],
    }


def scan_lines(record: Record) -> Iterator[str]:
    recipients = record.envelope.recipients
    to = ", ".join(recipients[:_SHOWN_RECIPIENTS])
    if len(recipients) > _SHOWN_RECIPIENTS:
        to += f" and {len(recipients) - _SHOWN_RECIPIENTS:,} more"
    yield f"{record.id}  {_moment(record):%Y-%m-%d %H:%M:%S}  {_outcome(record)}"
    yield f"    {record.sender or record.envelope.mail_from or '(no sender)'}" + (
        to and f" to {to}"
    )
    if record.subject:
        yield f"    {one_line(record.subject, 100)}"
    yield "    " + (", ".join(f"{f.name} {f.points:+.1f}" for f in record.findings) or record.cause)


def scan_details(record: Record) -> Iterator[str]:
    envelope = record.envelope
    rows = {
        "Scanned": f"{_moment(record):%Y-%m-%d %H:%M:%S %z}, by {record.front_end}",
        "Verdict": _outcome(record),
        "From": f"{record.sender_name} <{record.sender}>".strip() if record.sender else "",
        "Subject": record.subject,
        "Message-ID": record.message_id,
        "Queue ID": record.queue_id,
        "Client": " ".join(filter(None, (envelope.ip, envelope.helo))),
        "Logged in": envelope.auth_user,
        "MAIL FROM": None if envelope.mail_from is None else f"<{envelope.mail_from}>",
        "Recipients": ", ".join(envelope.recipients),
        "Not taken": "; ".join(f"{one.recipient}: {one.reply}" for one in record.refusals),
        "Judged for": record.user,
    }
    yield from (f"{name:<12}{value}" for name, value in rows.items() if value)


def stats_fields(stats: Stats) -> dict[str, Any]:
    def counted(counts: Counts) -> dict[str, int]:
        return {
            "scans": counts.scans,
            "disputed": counts.disputed,
            **msgspec.structs.asdict(counts),
        }

    return {
        "days": [{"day": day, **counted(counts)} for day, counts in stats.days.items()],
        "total": counted(stats.total),
        "findings": [
            {"name": name, "count": count, "description": describe(name)}
            for name, count in stats.findings.items()
        ],
    }


def day_table(stats: Stats) -> list[list[str]]:
    """With a heading. A column that is all zeros is left out, unless it is one of the usual."""
    rare = ("unscanned", "rejected", "disputed", "outgoing")
    names = ["scans", "ham", "unsure", "spam", *(one for one in rare if getattr(stats.total, one))]
    rows = [["day", *(WORDS.get(name, name) for name in names), "corrected"]]
    for day, counts in [*stats.days.items(), ("total", stats.total)]:
        numbers = [getattr(counts, name) for name in names]
        numbers.append(counts.corrected_to_spam + counts.corrected_to_ham)
        rows.append([day, *(f"{number:,}" for number in numbers)])
    return rows


def _moment(record: Record) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(record.time).astimezone()


def _outcome(record: Record) -> str:
    score = "" if record.score is None else f" {rounded_down(record.score)}"
    words = [f"{WORDS.get(record.verdict, record.verdict)}{score}", fate_of(record)]
    if record.action not in ("defer", "bounce"):
        words += [f"{FATES[one.action]} for {one.recipient}" for one in record.refusals]
    if record.is_disputed:
        words.append(f"the other filter said {WORDS.get(record.other_verdict or '', 'spam')}")
    for owner, side in record.corrections.items():
        words.append(f"marked as {WORDS.get(side, side)}{owner and f' for {owner}'}")
    return ", ".join(words)
