"""The allow and block lists of each user and of the site, and the key for our seals.

Judging reads a file that copies them. A change here rewrites it, and other hosts follow.
"""

import secrets
from collections.abc import Sequence
from pathlib import Path

import msgspec

from mailfilter.config.senders import canonical_entry, checked_entry
from mailfilter.config.settings import Config
from mailfilter.errors import UsageError
from mailfilter.ledger.messages import Ledger
from mailfilter.ledger.opening import has_ledger, open_ledger
from mailfilter.ledger.tables import Tables
from mailfilter.state import files
from mailfilter.state.folder import SITE, State
from mailfilter.state.sender_lists import ListName, SenderLists, lists_file, load_lists

MAX_ENTRIES = 5_000  # for one user, since every host keeps them all in memory
_FORMAT_1 = (
    """CREATE TABLE mailfilter_lists (owner TEXT NOT NULL, canonical TEXT NOT NULL,
        entry TEXT NOT NULL, list TEXT NOT NULL, revision BIGINT NOT NULL,
        PRIMARY KEY (owner, canonical))""",
    "CREATE TABLE mailfilter_seal (secret BYTEA NOT NULL)",
)
LIST_TABLES = Tables(
    "lists", [_FORMAT_1], {"mailfilter_lists": "owner = ?", "mailfilter_seal": None}
)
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
        refresh_lists(ledger, State(config.state_folder))
    return list(typed.values())


def seal_key(ledger: Ledger, state: State) -> bytes:
    """Makes the key if there is none yet."""
    LIST_TABLES.prepare(ledger.database)
    if not _stored_key(ledger):
        with ledger.writing():
            key = _stored_key(ledger) or secrets.token_bytes(32)  # another host may be quicker
            ledger.database.query("INSERT INTO mailfilter_seal VALUES (?)", key)
            ledger.next_revision()
    refresh_lists(ledger, state)
    return _stored_key(ledger)


def refresh_lists(ledger: Ledger, state: State, *, afresh: bool = False) -> None:
    database, path = ledger.database, Path(lists_file(state))
    with files.locked(state.folder / "lists.lock"), database.reading():
        if not LIST_TABLES.format_in(database):
            path.unlink(missing_ok=True)
            return
        sql = "SELECT COUNT(*), COALESCE(MAX(revision), 0) FROM mailfilter_lists"
        lists, old = SenderLists(database.query(sql)[0], _stored_key(ledger)), load_lists(state)
        if afresh or (lists.version, lists.seal_key) != (old.version, old.seal_key):
            sql = "SELECT owner, canonical, list FROM mailfilter_lists"
            for owner, canonical, name in database.query(sql):
                lists.by_owner.setdefault(owner, {})[canonical] = name
            files.write(path, msgspec.msgpack.encode(lists))


def _stored_key(ledger: Ledger) -> bytes:
    rows = ledger.database.query("SELECT secret FROM mailfilter_seal")
    return bytes(rows[0][0]) if rows else b""
