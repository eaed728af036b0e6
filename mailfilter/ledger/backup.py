"""Copies one ledger into another, of either kind. The copy is whole or does not happen.

Models are not copied: `train` rebuilds them from the ledger.
"""

from collections.abc import Sequence

from mailfilter.errors import DataError
from mailfilter.ledger.messages import Ledger
from mailfilter.ledger.tables import Tables, copy_rows, stored_formats


def copy_ledger(source: Ledger, target: Ledger, others: Sequence[Tables], *, replace: bool) -> int:
    """Returns the number of learned messages. `source` is read as of one moment."""
    reader, writer = source.database, target.database
    with reader.reading(), target.writing():
        if unknown := stored_formats(reader).keys() - {tables.name for tables in others}:
            raise DataError(f"{reader.name} holds tables of a later release: {min(unknown)}")
        if not replace and (target.owners() or any(one.has_rows(writer) for one in others)):
            raise DataError(f"{writer.name} already holds mail; pass --replace to discard that")
        for table in ("mailfilter_messages", "mailfilter_owners", "mailfilter_acquaintance"):
            writer.query(f"DELETE FROM {table}")
            if reader.has_table(table):
                copy_rows(reader, writer, table)
        for tables in others:
            tables.copy(reader, writer)
        # Past both counters, so that hosts following the target see that everything changed.
        revision = max(source.revision(), target.revision()) + 1
        writer.query("UPDATE mailfilter_meta SET revision = ?", revision)
        writer.query("UPDATE mailfilter_owners SET revision = ?", revision)
        writer.query("UPDATE mailfilter_acquaintance SET added = ?", revision)
        return int(writer.query("SELECT COUNT(is_spam) FROM mailfilter_messages")[0][0])
