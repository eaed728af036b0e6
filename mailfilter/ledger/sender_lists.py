"""The allow and block lists of each user and of the site, and the key for our seals.

Judging reads a file that copies them. A change here rewrites it, and other hosts follow.
"""

import secrets
from collections.abc import Sequence

from mailfilter.config.senders import canonical_entry, checked_entry
from mailfilter.config.settings import Config
from mailfilter.errors import UsageError
from mailfilter.ledger.copies import refresh_copies
from mailfilter.ledger.messages import Ledger
from mailfilter.ledger.opening import has_ledger, open_ledger
from mailfilter.ledger.tables import LIST_TABLES
from mailfilter.state.folder import SITE, State
from mailfilter.state.senders import ListName, SenderLists

MAX_ENTRIES = 5_000  # for one user, since every host keeps them all in memory
_ADD = """INSERT INTO mailfilter_lists VALUES (?, ?, ?, ?, ?) ON CONFLICT (owner, canonical)
    DO UPDATE SET entry = excluded.entry, list = excluded.list, revision = excluded.revision"""
_REMOVE = "DELETE FROM mailfilter_lists WHERE owner = ? AND canonical = ? AND list = ? RETURNING 1"


def entries_of(config: Config, owner: str | None) -> list[tuple[str, ListName, str]]:
    """Each entry with its owner and list, sorted. None stands for every owner."""
    if not has_ledger(config):
        return []
    with open_ledger(config) as ledger:
        if not LIST_TABLES.format_in(ledger.database):
            return []
        sql = "SELECT owner, list, entry FROM mailfilter_lists WHERE owner = COALESCE(?, owner)"
        return sorted(ledger.database.query(sql, owner))


def change_list(
    config: Config, owner: str, name: ListName, entries: Sequence[str], *, remove: bool = False
) -> list[str]:
    """All or nothing. Adding takes an entry off the other list. Returns those added or removed."""
    typed = {canonical_entry(entry): entry for entry in map(checked_entry, entries)}
    with open_ledger(config) as ledger:
        LIST_TABLES.prepare(database := ledger.database)
        with ledger.writing():
            revision = ledger.next_revision()
            if remove:
                typed = {c: e for c, e in typed.items() if database.query(_REMOVE, owner, c, name)}
            else:
                database.query_many(_ADD, [(owner, *one, name, revision) for one in typed.items()])
            sql = "SELECT COUNT(*) FROM mailfilter_lists WHERE owner = ?"
            if owner != SITE and database.query(sql, owner)[0][0] > MAX_ENTRIES:
                raise UsageError(f"one user's lists hold up to {MAX_ENTRIES:,} entries")
        refresh_copies(ledger, State(config.state_folder), SenderLists)
    return list(typed.values())


def seal_key(ledger: Ledger, state: State) -> bytes:
    """Makes the key if there is none yet."""
    LIST_TABLES.prepare(ledger.database)
    query, sql = ledger.database.query, "SELECT secret FROM mailfilter_seal"
    if not query(sql):
        with ledger.writing():
            if not query(sql):  # another host may have been quicker
                query("INSERT INTO mailfilter_seal VALUES (?)", secrets.token_bytes(32))
                ledger.next_revision()
    refresh_copies(ledger, state, SenderLists)
    return bytes(query(sql)[0][0])
