"""The history's tables on SQLite and on PostgreSQL, the changes to them, and their upgrade.

Scans are numbered in the order of writing. Each has a second, small row that holds what it is
found by, under the database's own index of trigrams. That index only narrows a search, so on a
PostgreSQL that cannot provide one, searches are slower and find the same.

Each change runs inside its caller's transaction.
"""

import collections
import time
from collections.abc import Iterable, Sequence

import msgspec

from mailfilter.errors import DataError
from mailfilter.history.query import COLUMNS, DISMISSED, WAITING, among, texts_of
from mailfilter.history.records import DECODER, Kept, Record, counters_of
from mailfilter.ledger.database import Database

FORMAT = 2
META = "mailfilter_history"

_UPGRADED_AT_ONCE = 2_000
_SINCE_FORMAT_1 = (
    f"CREATE TABLE {META} (format INTEGER NOT NULL, last_id BIGINT NOT NULL)",
    f"INSERT INTO {META} VALUES ({FORMAT}, 0)",
    """CREATE TABLE mailfilter_scans (id {rowid} PRIMARY KEY, time DOUBLE PRECISION NOT NULL,
        record BYTEA NOT NULL, extract BYTEA NOT NULL)""",
    """CREATE TABLE mailfilter_scan_counts (day TEXT NOT NULL, name TEXT NOT NULL,
        total BIGINT NOT NULL, PRIMARY KEY (day, name)) {keyed}""",
)
_SINCE_FORMAT_2 = (
    f"ALTER TABLE {META} ADD COLUMN bytes BIGINT NOT NULL DEFAULT 0",
    """CREATE TABLE mailfilter_scan_index (id {rowid} PRIMARY KEY, time DOUBLE PRECISION NOT NULL,
        bytes BIGINT NOT NULL, identity BYTEA NOT NULL, review INTEGER NOT NULL,
        senders TEXT NOT NULL, recipients TEXT NOT NULL, about TEXT NOT NULL,
        tags TEXT NOT NULL)""",
    "CREATE INDEX mailfilter_scan_times ON mailfilter_scan_index (time)",
    "CREATE INDEX mailfilter_scan_copies ON mailfilter_scan_index (identity, id)",
    f"""CREATE INDEX mailfilter_scan_queue ON mailfilter_scan_index (id, identity, review, tags)
        WHERE review = {WAITING}""",
    "{trigrams}",
)
_SQLITE = {
    "rowid": "INTEGER",
    "keyed": "WITHOUT ROWID",
    "trigrams": f"""CREATE VIRTUAL TABLE mailfilter_scan_search USING fts5({", ".join(COLUMNS)},
        content = mailfilter_scan_index, content_rowid = id, detail = none, columnsize = 0,
        tokenize = 'trigram case_sensitive 1')""",
}
# A database's owner may add pg_trgm. It may also be there already, in another schema.
_POSTGRESQL = {
    "rowid": "BIGINT",
    "keyed": "",
    "trigrams": f"""DO $$ BEGIN
        CREATE EXTENSION IF NOT EXISTS pg_trgm;
        EXECUTE replace('CREATE INDEX mailfilter_scan_search ON mailfilter_scan_index
            USING gin ({", ".join(f"{name} HOME.gin_trgm_ops" for name in COLUMNS)})', 'HOME',
            (SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'pg_trgm'));
        EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR undefined_file THEN NULL;
        END $$""",
}
_MAX_ROWS_A_STATEMENT = 256
# A scan's share of the indexes and of half-empty pages in SQLite.
_INDEX_BYTES, _SLACK = 1_300, 1.25
_ADD_COUNTS = "ON CONFLICT (day, name) DO UPDATE SET total = old.total + excluded.total"


def prepare(database: Database) -> None:
    """Makes or upgrades the tables, and refuses a later format."""
    if not database.has_table(META):
        if not database.is_shared:
            database.query("PRAGMA journal_mode = WAL")  # readers and the writer never wait
        with database.writing():
            if not database.has_table(META):
                _create(database, _SINCE_FORMAT_1 + _SINCE_FORMAT_2)
    if not database.is_shared:
        database.query("PRAGMA synchronous = NORMAL")  # a power cut may cost the latest scans
    while (found := _format_of(database)) == 1:
        with database.writing():
            if _format_of(database) == 1:
                _upgrade_some(database)
    if found != FORMAT:
        raise DataError(f"{database.name}: history has format {found}; this release reads {FORMAT}")


def _format_of(database: Database) -> int:
    return int(database.query(f"SELECT format FROM {META}")[0][0])


def _create(database: Database, statements: tuple[str, ...]) -> None:
    for statement in statements:
        database.query(statement.format(**_POSTGRESQL if database.is_shared else _SQLITE))


def _upgrade_some(database: Database) -> None:
    """In short transactions, so that learning goes on, and an upgrade that is stopped resumes."""
    if not database.has_table("mailfilter_scan_index"):
        _create(database, _SINCE_FORMAT_2)
    rows = database.query(
        """SELECT record, LENGTH(record) + LENGTH(extract) FROM mailfilter_scans
        WHERE id > (SELECT COALESCE(MAX(id), 0) FROM mailfilter_scan_index) ORDER BY id LIMIT ?""",
        _UPGRADED_AT_ONCE,
    )
    if not rows:
        database.query("DROP TABLE mailfilter_scan_terms")
        database.query("DROP TABLE mailfilter_scan_segments")
        database.query("DELETE FROM mailfilter_scan_counts WHERE name LIKE ?", "corrected%")
        database.query(f"UPDATE {META} SET format = {FORMAT}")
        return
    records = [DECODER.decode(row[0]) for row in rows]
    index(database, records, [row[1] for row in rows])
    # Format 1 kept a mark in each record. A correction is in the ledger too; a dismissal is not.
    for record, row in zip(records, rows, strict=True):
        if msgspec.msgpack.decode(row[0]).get("mark") == "dismissed":
            set_review(database, record.identity, WAITING, DISMISSED)
    # It also counted outgoing mail as incoming.
    sent = [record for record in records if record.outgoing]
    count(database, [msgspec.structs.replace(one, outgoing=False) for one in sent], -1)
    count(database, sent, +1)


def day_of(seconds: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(seconds))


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
    sql = """SELECT id FROM (SELECT id, SUM(bytes) OVER (ORDER BY id) - bytes AS before_it
        FROM mailfilter_scan_index ORDER BY id LIMIT 500) oldest WHERE before_it < ?"""
    while (excess := database.query(f"SELECT bytes FROM {META}")[0][0] - max_bytes) > 0:
        if not (oldest := database.query(sql, excess)):
            return
        remove(database, [number for (number,) in oldest])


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
