"""The ledger's connection to PostgreSQL, which several hosts share.

A server that is down, silent or full raises TryAgainError. No message shows a password.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.rows import dict_row

from mailfilter.errors import ConfigError, DataError, TryAgainError

_WRITERS_LOCK = int.from_bytes(b"mailfilt")
# The URL overrides these. Without them, a server that vanishes hangs its clients for hours.
_DEFAULTS = {
    "application_name": "mailfilter",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}
# A host that dies in mid-write must not hold up the others for long.
_WRITE_LIMITS = (
    "SET LOCAL lock_timeout = '60s'; SET LOCAL idle_in_transaction_session_timeout = '60s'"
)


class Postgresql:
    is_shared = True

    def __init__(self, url: str) -> None:
        try:
            given = {key: str(value) for key, value in conninfo_to_dict(url).items()}
        except psycopg.Error:  # its text quotes the URL
            raise ConfigError("the ledger's PostgreSQL URL is not valid") from None
        self.name = f"PostgreSQL database {given.get('dbname', '')}".strip()
        with self._translated():
            self._connection = psycopg.connect(
                make_conninfo("", **(_DEFAULTS | given)),
                autocommit=True,
                prepare_threshold=None,  # behind a pooler, the next transaction has another session
            )

    def query(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        with self._translated():
            cursor = self._connection.execute(sql.replace("?", "%s"), values, binary=True)
            return cursor.fetchall() if cursor.description else []

    def query_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self._translated():
            self._connection.cursor().executemany(sql.replace("?", "%s"), rows)

    def stream(self, sql: str, *values: object) -> Iterator[dict[str, Any]]:
        with self._translated():
            cursor = self._connection.cursor(row_factory=dict_row)
            yield from cursor.stream(sql.replace("?", "%s"), values, binary=True)

    def has_table(self, name: str) -> bool:
        # Not to_regclass, whose cache can miss a table that another host has just made.
        sql = "SELECT 1 FROM pg_tables WHERE tablename = ? AND schemaname = current_schema()"
        return bool(self.query(sql, name))

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        with self._translated(), self._connection.transaction():
            self._connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            self._connection.execute(_WRITE_LIMITS)
            self.query("SELECT 1 FROM pg_advisory_xact_lock(?)", _WRITERS_LOCK)
            yield

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        with self._translated(), self._connection.transaction():
            self._connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield

    def close(self) -> None:
        self._connection.close()

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = f"{self.name}: {' '.join(str(error).split())}"
            if isinstance(error, psycopg.ProgrammingError):  # such as a missing privilege
                raise ConfigError(cause) from error
            if isinstance(error, psycopg.DataError | psycopg.IntegrityError):
                raise DataError(cause) from error
            raise TryAgainError(cause) from error
