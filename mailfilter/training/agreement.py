"""Which of the users' labels teach the whole site. The rest is one person's taste."""

import collections

from mailfilter.ledger.extract import unpack
from mailfilter.ledger.messages import Ledger, Row
from mailfilter.state.folder import SITE

_MAX_POOLED = 50_000  # the latest of each user, in equal shares


def agreed_rows(ledger: Ledger) -> list[Row]:
    """Labels of a sender on whom several users agree, and none disagrees."""
    users = ledger.owners().keys() - {SITE}
    rows = [
        row for user in sorted(users) for row in ledger.rows(user)[-_MAX_POOLED // len(users) :]
    ]
    by_sender = collections.defaultdict[str, list[Row]](list)
    for row, packed in ledger.extracts(rows):
        by_sender[unpack(packed).message.origin.address].append(row)
    return [
        row
        for group in by_sender.values()
        if len({row.owner for row in group}) > 1 and len({row.is_spam for row in group}) == 1
        for row in group
    ]
