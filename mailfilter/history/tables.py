"""The history's tables on SQLite and on PostgreSQL, and the upgrade from format 1.

Scans are numbered in the order of writing. Each has a second, small row that holds what it is
found by, under the database's own index of trigrams. That index only narrows a search, so on a
PostgreSQL that cannot provide one, searches are slower and find the same.
"""

import msgspec

from mailfilter.errors import DataError
from mailfilter.history import writing
from mailfilter.history.query import COLUMNS
from mailfilter.history.records import DECODER
from mailfilter.history.writing import META
from mailfilter.ledger.database import Database

FORMAT = 2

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
        WHERE review = {writing.WAITING}""",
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
    writing.index(database, records, [row[1] for row in rows])
    # Format 1 kept a mark in each record. A correction is in the ledger too; a dismissal is not.
    for record, row in zip(records, rows, strict=True):
        if msgspec.msgpack.decode(row[0]).get("mark") == "dismissed":
            writing.set_review(database, record.identity, writing.WAITING, writing.DISMISSED)
    # It also counted outgoing mail as incoming.
    sent = [record for record in records if record.outgoing]
    writing.count(database, [msgspec.structs.replace(one, outgoing=False) for one in sent], -1)
    writing.count(database, sent, +1)
