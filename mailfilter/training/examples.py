"""Which of the ledger's rows teach the site's model. One row that fails never stops the others.

The site's own labels all do. A user's label may be mere taste, so it needs others' support: either
enough users agree on its sender, or the starter bears it out. Any user's dissent stops it.
"""

import collections
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from mailfilter.errors import describe, warn
from mailfilter.featurize.tokens.hashing import hashed_features
from mailfilter.ledger.extract import Extract, unpack
from mailfilter.ledger.messages import Ledger, Row
from mailfilter.scoring.text.model import starter
from mailfilter.state.folder import SITE

S = TypeVar("S")
T = TypeVar("T")

_AGREEING_USERS = 3  # two people often dislike the same newsletter
_MAX_POOLED = 50_000  # the latest of each user, in equal shares


def site_rows(ledger: Ledger) -> list[Row]:
    """By arrival, and one for each message. The sample of passed mail is no use by itself."""
    rows = {row.identity: row for row in [*_supported(ledger), *ledger.rows(SITE)]}.values()
    is_taught = any(row.kind != "passed" for row in rows)
    return sorted(rows, key=lambda row: (row.arrived, row.revision)) if is_taught else []


def usable(
    stored: Iterable[tuple[Row, bytes]], read: Callable[[Extract], T]
) -> Iterator[tuple[Row, T]]:
    """Each row with what `read` makes of its extract. A row that raises is named and left out."""
    return surviving(stored, lambda _, packed: read(unpack(packed)))


def surviving(
    pairs: Iterable[tuple[Row, S]], step: Callable[[Row, S], T]
) -> Iterator[tuple[Row, T]]:
    for row, value in pairs:
        try:
            result = step(row, value)
        except Exception as error:
            warn(f"skipped the learned message from {row.source}: {describe(error)}")
        else:
            yield row, result


def _supported(ledger: Ledger) -> Iterator[Row]:
    users = sorted(ledger.owners().keys() - {SITE})
    if len(users) < 2:
        return
    pooled = [row for user in users for row in ledger.rows(user)[-_MAX_POOLED // len(users) :]]
    threshold, labels = starter().manifest.threshold, []
    voters = collections.defaultdict[tuple[str | bytes, bool], set[str]](set)
    balance = collections.Counter[tuple[str, bool]]()
    for row, (sender, margin) in usable(ledger.extracts(pooled), _sender_and_margin):
        # Newsletters read as a little like spam, and spam that was missed as more so.
        is_borne_out = margin > threshold / 2 if row.is_spam else margin < threshold
        labels.append((row, sender or row.identity, is_borne_out))
        voters[sender or row.identity, row.is_spam].add(row.owner)
        balance[row.owner, row.is_spam] += 1 if is_borne_out else -1
    # Of someone who mostly junks newsletters, even the label that is borne out is likely one.
    reliable = {key for key, lead in balance.items() if lead >= 0}
    reliable_users = collections.Counter(is_spam for _, is_spam in reliable)
    for row, author, is_borne_out in labels:
        is_plain = is_borne_out and (row.owner, row.is_spam) in reliable
        is_agreed = len(voters[author, row.is_spam]) >= _AGREEING_USERS
        if not voters[author, not row.is_spam] and (
            is_agreed or (is_plain and reliable_users[row.is_spam] > 1)
        ):
            yield row


def _sender_and_margin(extract: Extract) -> tuple[str, float]:
    return extract.message.origin.address, starter().margin(hashed_features(extract.message))
