"""Counts what each login sends, and stops one that sends too much, or a run of spam.

The counts are in the ledger's database, so workers and hosts share them and a restart keeps them.
A sender at its limit goes on as the hour moves on. One that is held waits for `release`.
"""

import contextlib
from collections.abc import Iterator
from typing import Literal, NamedTuple

from mailfilter.checks.case import Case
from mailfilter.checks.points import OF_MODEL
from mailfilter.config.outgoing import LATEST_MESSAGES
from mailfilter.config.settings import Config
from mailfilter.errors import MissingInputError
from mailfilter.ledger.copies import refresh_copies
from mailfilter.ledger.messages import Ledger
from mailfilter.ledger.opening import has_ledger, open_ledger
from mailfilter.ledger.tables import Tables
from mailfilter.state.folder import State, owner_of

HOUR, DAY = 3_600, 86_400
_TERSE_CHARACTERS, _TERSE_POINTS = 150, 5
_SENT, _STOPS = "mailfilter_outgoing", "mailfilter_outgoing_stops"
_FORMAT_1 = (
    f"""CREATE TABLE {_SENT} (name TEXT NOT NULL, time DOUBLE PRECISION NOT NULL,
    recipients BIGINT NOT NULL, spam TEXT, address TEXT NOT NULL, revision BIGINT NOT NULL)""",
    f"CREATE INDEX {_SENT}_by_name ON {_SENT} (name, time)",
    f"CREATE INDEX {_SENT}_by_time ON {_SENT} (time)",
    f"""CREATE TABLE {_STOPS} (name TEXT PRIMARY KEY, reason TEXT NOT NULL,
    since DOUBLE PRECISION NOT NULL, latest DOUBLE PRECISION NOT NULL)""",
)
OUTGOING_TABLES = Tables(
    "outgoing", [_FORMAT_1], {_SENT: "name = ? OR address = ?", _STOPS: "name = ?"}
)

Reason = Literal["limit", "spam"]


class Sending(NamedTuple):
    """One outgoing message. Both names are as `owner_of` gives them."""

    name: str  # the login or, without one, the sender
    address: str  # the sender, under whom the ledger keeps correspondents
    time: float
    recipients: int
    spam: str | None  # for spam, a digest that is the same for each retry of the message
    has_id: bool = True  # without a Message-ID, a retry cannot be told from a new message


class Stop(NamedTuple):
    reason: Reason
    is_new: bool


class Usage(NamedTuple):
    name: str
    state: Literal["held", "limited", "near"]
    recipients: int  # in the last hour
    limit: int
    since: float | None

    def __str__(self) -> str:
        if self.state == "held":
            return f"{self.name} is held after a run of spam"
        how = "reached" if self.state == "limited" else "is near"
        used = f"{self.recipients:,} of {self.limit:,} recipients in the last hour"
        return f"{self.name} {how} the limit, with {used}"


def is_clear_spam(case: Case) -> bool:
    """Whether it counts towards a hold.

    A few words are poor evidence: "Your invoice is attached." scores as spam, and a clerk sends it
    all day. So unless more than its wording is at fault, a shorter message needs a higher score.
    """
    needed, message = case.config.outgoing.hold_score, case.message
    leads_away = any(not case.config.site.owns(link.host) for link in message.links)
    has_more = any(one.points > 0 and not OF_MODEL.fullmatch(one.name) for one in case.findings)
    if not (leads_away or has_more):
        needed += _TERSE_POINTS * max(0, 1 - len(message.own_text) / _TERSE_CHARACTERS)
    return case.verdict.score >= needed


def limit_of(config: Config, name: str) -> int:
    own = {owner_of(key, config.aliases): n for key, n in config.outgoing.exceptions.items()}
    return own.get(name, config.outgoing.recipients_per_hour)


def count(config: Config, sending: Sending) -> Stop | None:
    """Counts the message, or says why it must wait. A deferred message uses none of the limit."""
    name, now = sending.name, sending.time
    with _opened(config) as ledger, ledger.writing():
        query = ledger.database.query
        query(f"DELETE FROM {_SENT} WHERE time < ?", now - DAY)
        query(f"DELETE FROM {_STOPS} WHERE reason = 'limit' AND latest < ?", now - HOUR)
        stops = dict(query(f"SELECT name, reason FROM {_STOPS} WHERE name = ?", name))
        if stops.get(name) == "spam":
            return Stop("spam", is_new=False)

        reason: Reason | None = None
        limit = limit_of(config, name)
        if limit and _recipients(ledger, name, now) + sending.recipients > limit:
            reason = "limit"
        spam = _latest_spam(ledger, name) if sending.spam else set()
        is_new_spam = sending.spam is not None and sending.spam not in spam
        is_new_spam &= sending.has_id or not reason  # it may be a retry, at the limit
        if is_new_spam and 0 < _spam_to_hold(config, name) <= len(spam) + 1:
            reason = "spam"
        if is_new_spam or not reason:  # spam that waits at the limit still leads to a hold
            row = name, now, 0 if reason else sending.recipients, sending.spam, sending.address
            query(f"INSERT INTO {_SENT} VALUES (?, ?, ?, ?, ?, ?)", *row, ledger.revision())
        if not reason:
            return None
        if is_new := stops.get(name) != reason:
            query(f"DELETE FROM {_STOPS} WHERE name = ?", name)
            query(f"INSERT INTO {_STOPS} VALUES (?, ?, ?, ?)", name, reason, now, now)
        query(f"UPDATE {_STOPS} SET latest = ? WHERE name = ?", now, name)
        return Stop(reason, is_new)


def uncount(config: Config, sending: Sending) -> None:
    """For a message that did not leave after all, whose retries must not use up the limit."""
    with _opened(config) as ledger, ledger.writing():
        sql = f"DELETE FROM {_SENT} WHERE name = ? AND time = ?"
        ledger.database.query(sql, sending.name, sending.time)


def forget_correspondents(config: Config, sending: Sending) -> None:
    """Those whom this login first wrote to in the hour before it was stopped may be victims."""
    with _opened(config) as ledger:
        sql = f"SELECT address, MIN(revision) FROM {_SENT} WHERE name = ? AND time > ? GROUP BY 1"
        revisions = ledger.database.query(sql, sending.name, sending.time - HOUR)
        with ledger.writing():
            ledger.next_revision()  # so that other hosts notice
            sql = "DELETE FROM mailfilter_acquaintance WHERE owner = ? AND added > ?"
            ledger.database.query_many(sql, revisions)
        refresh_copies(ledger, State(config.state_folder))


def usage(config: Config, now: float) -> list[Usage]:
    """Who is held, met their limit in the last hour, or has used over half of it."""
    if not has_ledger(config):
        return []
    with contextlib.suppress(MissingInputError), open_ledger(config, create=False) as ledger:
        if OUTGOING_TABLES.format_in(ledger.database):
            return sorted(_usage(config, ledger, now), key=lambda one: (one.state, one.name))
    return []


def release(config: Config, name: str) -> bool:
    """Lifts a hold and starts the counts afresh. False if nothing was known of this name."""
    with _opened(config) as ledger, ledger.writing():
        query, name = ledger.database.query, owner_of(name, config.aliases)
        gone = [query(f"DELETE FROM {t} WHERE name = ? RETURNING 1", name) for t in (_SENT, _STOPS)]
    return any(gone)


def _usage(config: Config, ledger: Ledger, now: float) -> Iterator[Usage]:
    query, start = ledger.database.query, now - HOUR
    used = dict(
        query(f"SELECT name, SUM(recipients) FROM {_SENT} WHERE time > ? GROUP BY 1", start)
    )
    sql = f"SELECT name, reason, since FROM {_STOPS} WHERE reason = 'spam' OR latest >= ?"
    for name, reason, since in query(sql, start):
        recipients, limit = int(used.pop(name, 0)), limit_of(config, name)
        yield Usage(name, "held" if reason == "spam" else "limited", recipients, limit, since)
    for name, recipients in used.items():
        if 0 < (limit := limit_of(config, name)) < 2 * recipients:
            yield Usage(name, "near", int(recipients), limit, None)


def _recipients(ledger: Ledger, name: str, now: float) -> int:
    sql = f"SELECT SUM(recipients) FROM {_SENT} WHERE name = ? AND time > ?"
    return int(ledger.database.query(sql, name, now - HOUR)[0][0] or 0)


def _latest_spam(ledger: Ledger, name: str) -> set[str]:
    sql = f"SELECT spam FROM {_SENT} WHERE name = ? ORDER BY time DESC LIMIT ?"
    return {spam for (spam,) in ledger.database.query(sql, name, LATEST_MESSAGES - 1) if spam}


def _spam_to_hold(config: Config, name: str) -> int:
    """0 for never. On trial beside another filter, our verdicts decide nothing."""
    is_exempt = name in [owner_of(one, config.aliases) for one in config.outgoing.never_hold]
    return 0 if is_exempt or config.actions.runs_beside_another else config.outgoing.spam_to_hold


@contextlib.contextmanager
def _opened(config: Config) -> Iterator[Ledger]:
    with open_ledger(config) as ledger:
        OUTGOING_TABLES.prepare(ledger.database)
        yield ledger
