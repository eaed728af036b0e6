"""The tables in the ledger's database, as the steps that lead from each format to the next.

An earlier format of the learned mail is read as it is, and upgraded by the first write. A later
one is refused. Other tables have formats of their own: their package declares a `Tables`, calls
`prepare` on each connection, and is listed in cli/commands/ledger.py. Then `ledger copy`, `export`
and `erase` cover its rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from mailfilter.errors import DataError
from mailfilter.ledger.database import Database

_TO_FORMAT_1 = (
    "CREATE TABLE mailfilter_meta (format INTEGER NOT NULL, revision BIGINT NOT NULL)",
    "INSERT INTO mailfilter_meta VALUES (1, 0)",
    # A NULL label marks a forgotten message, which a rescan of its folder must not bring back.
    # `explicit` ranks a label by its origin, and `imported` is the label that a correction covers.
    """CREATE TABLE mailfilter_messages (
        owner TEXT NOT NULL, identity BYTEA NOT NULL, is_spam INTEGER, explicit INTEGER NOT NULL,
        arrived DOUBLE PRECISION NOT NULL, added BIGINT NOT NULL, revision BIGINT NOT NULL,
        source TEXT NOT NULL, extract BYTEA NOT NULL, imported INTEGER,
        PRIMARY KEY (owner, identity))""",
    "CREATE INDEX mailfilter_by_owner ON mailfilter_messages (owner, explicit, is_spam)",
    "CREATE UNIQUE INDEX mailfilter_by_revision ON mailfilter_messages (revision)",
    "CREATE TABLE mailfilter_owners (owner TEXT PRIMARY KEY, revision BIGINT NOT NULL)",
    "CREATE TABLE mailfilter_published (name TEXT PRIMARY KEY, content BYTEA NOT NULL)",
)
_TO_FORMAT_2 = (
    """CREATE TABLE mailfilter_acquaintance (
        owner TEXT NOT NULL, digest BIGINT NOT NULL, seen DOUBLE PRECISION NOT NULL,
        added BIGINT NOT NULL, PRIMARY KEY (owner, digest))""",
    "CREATE INDEX mailfilter_acquaintance_by_added ON mailfilter_acquaintance (added)",
    """CREATE TABLE mailfilter_quotas (
        day INTEGER NOT NULL, digest BIGINT NOT NULL, used INTEGER NOT NULL,
        PRIMARY KEY (day, digest))""",
)
_TO_FORMAT_3 = (
    # When the label was given. Earlier formats did not record it, so it is NULL in their rows.
    "ALTER TABLE mailfilter_messages ADD COLUMN labelled DOUBLE PRECISION",
    "CREATE INDEX mailfilter_by_identity ON mailfilter_messages (identity)",
    "CREATE INDEX mailfilter_by_age ON mailfilter_messages (owner, explicit, arrived)",
)
_STEPS = (_TO_FORMAT_1, _TO_FORMAT_2, _TO_FORMAT_3)
FORMAT = len(_STEPS)
_FORMATS = "mailfilter_formats"


def format_of(database: Database) -> int:
    """0 if it holds no ledger."""
    if not database.has_table("mailfilter_meta"):
        return 0
    [(found,)] = database.query("SELECT format FROM mailfilter_meta")
    if not 0 < found <= FORMAT:
        raise DataError(f"{database.name} has format {found}; this release reads up to {FORMAT}")
    return int(found)


def upgrade(database: Database) -> int:
    with database.writing():
        for step in _STEPS[format_of(database) :]:  # another process may have been quicker
            for statement in step:
                database.query(statement)
        database.query("UPDATE mailfilter_meta SET format = ?", FORMAT)
    return FORMAT


class Tables(NamedTuple):
    """The SQL must suit SQLite and PostgreSQL: TEXT, BIGINT, DOUBLE PRECISION, BYTEA; no serial.

    `steps` lead from each format to the next, so a released step never changes.
    `rows_of_user` names every table, with the condition that finds one user's rows, in which each
    ? is that user. None marks a table that holds nothing of any one user.
    `after_erase` clears away what erasing leaves unused, such as a body that users shared.
    `also_exported` finds a user's part of such a table, as `rows_of_user` does, for `export` alone.
    """

    name: str
    steps: Sequence[Sequence[str]]
    rows_of_user: Mapping[str, str | None]
    after_erase: Sequence[str] = ()
    also_exported: Mapping[str, str] = {}

    def format_in(self, database: Database) -> int:
        """0 if the tables are not there. A later release's format raises DataError."""
        found = stored_formats(database).get(self.name, 0)
        if found > len(self.steps):
            later = f"{self.name} has format {found}; this release reads up to {len(self.steps)}"
            raise DataError(f"{database.name}: {later}")
        return found

    def prepare(self, database: Database) -> None:
        """Makes or upgrades the tables. Call it outside any transaction."""
        if self.format_in(database) < len(self.steps):
            with database.writing():  # another process may have been quicker, so it asks again
                self._build(database, self.format_in(database), len(self.steps))

    def has_rows(self, database: Database) -> bool:
        present = filter(database.has_table, self.rows_of_user)
        return any(database.query(f"SELECT 1 FROM {table} LIMIT 1") for table in present)

    def export(self, database: Database, user: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """One user's rows, each with its table's name."""
        exported = self._replace(rows_of_user={**self.rows_of_user, **self.also_exported})
        for table, condition, values in exported._of_user(database, user):
            for row in database.stream(f"SELECT * FROM {table} WHERE {condition}", *values):
                yield table, row

    def erase(self, database: Database, user: str) -> None:
        erased, selections = 0, self._of_user(database, user)
        with database.writing():
            for table, condition, values in selections:
                sql = f"DELETE FROM {table} WHERE {condition} RETURNING 1"
                erased += len(database.query(sql, *values))
            for statement in self.after_erase if erased else ():
                database.query(statement)

    def copy(self, source: Database, target: Database) -> None:
        """Replaces the target's tables. The caller holds a transaction on each side."""
        for table in reversed(list(self.rows_of_user)):
            target.query(f"DROP TABLE IF EXISTS {table}")
        self._build(target, 0, self.format_in(source))
        for table in filter(source.has_table, self.rows_of_user):
            copy_rows(source, target, table)

    def _of_user(self, database: Database, user: str) -> list[tuple[str, str, list[str]]]:
        if not self.format_in(database):
            return []
        self.prepare(database)
        return [(t, c, [user] * c.count("?")) for t, c in self.rows_of_user.items() if c]

    def _build(self, database: Database, start: int, end: int) -> None:
        for step in self.steps[start:end]:
            for statement in step:
                database.query(statement)
        columns = "name TEXT PRIMARY KEY, format INTEGER NOT NULL"
        database.query(f"CREATE TABLE IF NOT EXISTS {_FORMATS} ({columns})")
        database.query(f"DELETE FROM {_FORMATS} WHERE name = ?", self.name)
        if end:
            database.query(f"INSERT INTO {_FORMATS} VALUES (?, ?)", self.name, end)


_LISTS = (
    """CREATE TABLE mailfilter_lists (owner TEXT NOT NULL, canonical TEXT NOT NULL,
        entry TEXT NOT NULL, list TEXT NOT NULL, revision BIGINT NOT NULL,
        PRIMARY KEY (owner, canonical))""",
    "CREATE TABLE mailfilter_seal (secret BYTEA NOT NULL)",
)
LIST_TABLES = Tables("lists", [_LISTS], {"mailfilter_lists": "owner = ?", "mailfilter_seal": None})


def stored_formats(database: Database) -> dict[str, int]:
    sql = f"SELECT name, format FROM {_FORMATS}"
    return dict(database.query(sql)) if database.has_table(_FORMATS) else {}


def copy_rows(source: Database, target: Database, table: str) -> None:
    """Row by row, so that a large table takes little memory."""
    rows = source.stream(f"SELECT * FROM {table}")
    if first := next(rows, None):
        sql = f"INSERT INTO {table} ({', '.join(first)}) VALUES ({', '.join('?' * len(first))})"
        target.query(sql, *first.values())
        target.query_many(sql, (tuple(row.values()) for row in rows))
