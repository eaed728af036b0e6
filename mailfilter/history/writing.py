"""Changes to the history's tables. Each runs inside its caller's transaction."""

import collections
import time
from collections.abc import Iterable, Sequence

import msgspec

from mailfilter.history.query import COLUMNS, texts_of
from mailfilter.history.records import Kept, Record
from mailfilter.history.stats import counters_of
from mailfilter.ledger.database import Database

META = "mailfilter_history"
WAITING, DISMISSED = 1, 2  # the column `review`; it is 0 for a scan that was never in doubt

_MAX_ROWS_A_STATEMENT = 256
# A scan's share of the indexes and of half-empty pages in SQLite.
_INDEX_BYTES, _SLACK = 1_300, 1.25
_ADD_COUNTS = "ON CONFLICT (day, name) DO UPDATE SET total = old.total + excluded.total"


def day_of(seconds: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(seconds))


def among(ids: Iterable[int]) -> str:
    """Written out, since there may be more of them than a statement can have parameters."""
    return f"IN ({', '.join(f'{number:d}' for number in ids) or 0})"


def append(database: Database, scans: Sequence[Kept]) -> range:
    """Returns their ids, which are never used again."""
    sql = f"UPDATE {META} SET last_id = last_id + ? RETURNING last_id"
    [(last,)] = database.query(sql, len(scans))
    ids = range(last + 1 - len(scans), last + 1)
    records = [msgspec.structs.replace(s.record, id=n) for n, s in enumerate(scans, ids.start)]
    rows = [
        (record.id, float(record.time), msgspec.msgpack.encode(record), scan.packed)
        for record, scan in zip(records, scans, strict=True)
    ]
    _insert(database, "mailfilter_scans", rows)
    index(database, records, [len(row[2]) + len(row[3]) for row in rows])
    count(database, records, +1)
    return ids


def index(database: Database, records: Sequence[Record], lengths: Sequence[int]) -> None:
    """For the newest scans, in order. `lengths` are the bytes of each one's record and extract."""
    sizes = [int(length * _SLACK) + _INDEX_BYTES for length in lengths]
    rows = [
        (one.id, float(one.time), size, one.identity, WAITING * one.is_doubtful, *texts_of(one))
        for one, size in zip(records, sizes, strict=True)
    ]
    _insert(database, "mailfilter_scan_index", rows)
    database.query(f"UPDATE {META} SET bytes = bytes + ?", sum(sizes))
    if records and not database.is_shared:
        names = ", ".join(COLUMNS)
        sql = f"""INSERT INTO mailfilter_scan_search (rowid, {names})
            SELECT id, {names} FROM mailfilter_scan_index WHERE id >= ?"""
        database.query(sql, records[0].id)


def count(database: Database, records: Iterable[Record], step: int) -> None:
    days: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for record in records:
        days[day_of(record.time)].update(counters_of(record))
    rows = [(day, name, step * n) for day, counts in days.items() for name, n in counts.items()]
    _insert(database, "mailfilter_scan_counts", rows, _ADD_COUNTS)


def set_review(database: Database, identity: bytes, old: int, new: int) -> None:
    sql = "UPDATE mailfilter_scan_index SET review = ? WHERE identity = ? AND review = ?"
    database.query(sql, new, identity, old)


def remove(database: Database, ids: Iterable[int]) -> None:
    """The counts stay, since that mail was scanned all the same."""
    listed = among(ids)
    if not database.is_shared:  # first, as FTS5 reads the texts to find their entries
        database.query(f"DELETE FROM mailfilter_scan_search WHERE rowid {listed}")
    sizes = database.query(f"DELETE FROM mailfilter_scan_index WHERE id {listed} RETURNING bytes")
    database.query(f"DELETE FROM mailfilter_scans WHERE id {listed}")
    database.query(f"UPDATE {META} SET bytes = bytes - ?", sum(row[0] for row in sizes))


def shrink(database: Database, max_bytes: int) -> None:
    """Drops the oldest scans."""
    while (excess := database.query(f"SELECT bytes FROM {META}")[0][0] - max_bytes) > 0:
        sql, oldest = "SELECT id, bytes FROM mailfilter_scan_index ORDER BY id LIMIT 500", []
        for number, size in database.query(sql):
            if excess > 0:
                oldest.append(number)
                excess -= size
        if not oldest:
            return
        remove(database, oldest)


def _insert(
    database: Database, table: str, rows: Sequence[Sequence[object]], on_conflict: str = ""
) -> None:
    """Many rows to a statement: each statement is a round trip, or a wait for the GIL.

    Their number is a power of two, since SQLite compiles each distinct statement, and then keeps
    it with a copy of its last values.
    """
    start = 0
    while left := len(rows) - start:
        batch = rows[start : start + min(2 ** (left.bit_length() - 1), _MAX_ROWS_A_STATEMENT)]
        start += len(batch)
        places = ", ".join([f"({', '.join('?' * len(batch[0]))})"] * len(batch))
        sql = f"INSERT INTO {table} AS old VALUES {places} {on_conflict}"
        database.query(sql, *[value for row in batch for value in row])
