"""The connection under the ledger, and the errors that it raises.

A database that is busy, full or unreachable raises TryAgainError; one that is damaged raises
DataError.
"""

import contextlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from mailfilter.errors import DISK_FULL, ConfigError, DataError, TryAgainError
from mailfilter.state.files import ensure_file, make_folder

_BUSY_SECONDS = 60
_FULL_BELOW_BYTES = 1 << 16
_OLDEST_SQLITE = (3, 35)  # for RETURNING


class Database(Protocol):
    """SQL is written once, with ? placeholders and the type name BYTEA."""

    name: str
    is_shared: bool  # between hosts

    def query(self, sql: str, *values: object) -> list[tuple[Any, ...]]: ...
    def query_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None: ...
    def has_table(self, name: str) -> bool: ...
    def stream(self, sql: str, *values: object) -> Iterator[dict[str, Any]]:
        """Rows by column name, read as they are taken. Run no other query until they end."""

    def writing(self) -> contextlib.AbstractContextManager[None]:
        """A transaction. Writers take turns, so they commit in the order in which they began."""

    def reading(self) -> contextlib.AbstractContextManager[None]:
        """A transaction that sees one moment's contents."""

    def close(self) -> None: ...


class Sqlite:
    is_shared = False

    def __init__(self, path: Path) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            needs = "mailfilter needs 3.35 or later, or a PostgreSQL ledger"
            raise ConfigError(f"Python has SQLite {sqlite3.sqlite_version}; {needs}")
        self.name = str(path)
        make_folder(path.parent)
        ensure_file(path)
        with self._translated():
            self._connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
        self.query("PRAGMA secure_delete = ON")  # forgotten mail must not linger in free pages

    def query(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        with self._translated():
            return self._connection.execute(sql.replace("BYTEA", "BLOB"), values).fetchall()

    def query_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self._translated():
            self._connection.executemany(sql, rows)

    def stream(self, sql: str, *values: object) -> Iterator[dict[str, Any]]:
        with self._translated():
            cursor = self._connection.execute(sql, values)
            names = [column[0] for column in cursor.description]
            yield from (dict(zip(names, row, strict=True)) for row in cursor)

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def writing(self) -> contextlib.AbstractContextManager[None]:
        return self._transaction("BEGIN IMMEDIATE")

    def reading(self) -> contextlib.AbstractContextManager[None]:
        return self._transaction("BEGIN")

    def close(self) -> None:
        self._connection.close()

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        self.query(begin)
        with self._translated(), self._connection:
            yield

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            # SQLite says only "disk I/O error" or "unable to open" where a journal finds no room.
            cause = f"{DISK_FULL} ({error})" if _is_full(Path(self.name).parent) else error
            raise TryAgainError(f"{self.name}: {cause}") from error
        except sqlite3.DatabaseError as error:
            advice = "if it is damaged, move it aside, then restore a backup or train again"
            raise DataError(f"{self.name}: {error}; {advice}") from error


def _is_full(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        disk = os.statvfs(folder)
        has_no_inodes = disk.f_files > disk.f_favail == 0
        return has_no_inodes or disk.f_bavail * disk.f_frsize < _FULL_BELOW_BYTES
    return False
