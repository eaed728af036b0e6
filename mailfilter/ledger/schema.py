"""The ledger's tables, as the steps that lead from each format to the next.

An earlier format is read as it is, and upgraded by the first write. A later one is refused.
"""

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


def format_of(database: Database) -> int:
    """0 if it holds no ledger."""
    if not database.has_table("mailfilter_meta"):
        return 0
    [(found,)] = database.query("SELECT format FROM mailfilter_meta")
    if not 0 < found <= FORMAT:
        raise DataError(f"{database.name} has format {found}; this release reads up to {FORMAT}")
    return int(found)


def upgrade(database: Database) -> None:
    with database.writing():
        for step in _STEPS[format_of(database) :]:  # another process may have been quicker
            for statement in step:
                database.query(statement)
        database.query("UPDATE mailfilter_meta SET format = ?", FORMAT)
