"""Lets another package keep tables of its own in the ledger's database, with their own format.

The package declares a `Tables`, calls `prepare` on each connection, and is listed in
cli/commands/ledger.py. Then `ledger copy`, `export` and `erase` cover its rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from mailfilter.errors import DataError
from mailfilter.ledger.database import Database

_FORMATS = "mailfilter_formats"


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

    def erase(self, database: Database, user: str) -> int:
        """Returns the number of rows."""
        erased, selections = 0, self._of_user(database, user)
        with database.writing():
            for table, condition, values in selections:
                sql = f"DELETE FROM {table} WHERE {condition} RETURNING 1"
                erased += len(database.query(sql, *values))
            for statement in self.after_erase if erased else ():
                database.query(statement)
        return erased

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
