"""The ledger's rows as something to learn from. One row that fails never stops the others."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from mailfilter.errors import describe, warn
from mailfilter.ledger.extract import Extract, unpack
from mailfilter.ledger.messages import Ledger, Row
from mailfilter.state.folder import SITE
from mailfilter.training.agreement import agreed_rows

T = TypeVar("T")


def site_rows(ledger: Ledger) -> list[Row]:
    """What the site's model learns from, by arrival: its own mail, and what its users agree on."""
    rows = {row.identity: row for row in agreed_rows(ledger)}
    for row in ledger.rows(SITE):
        if not (row.automatic and row.identity in rows):
            rows[row.identity] = row
    return sorted(rows.values(), key=lambda row: (row.arrived, row.revision))


def usable(
    stored: Iterable[tuple[Row, bytes]], read: Callable[[Extract], T]
) -> Iterator[tuple[Row, T]]:
    """Each row with what `read` makes of its extract. A row that raises is named and left out."""
    for row, packed in stored:
        try:
            result = read(unpack(packed))
        except Exception as error:
            warn(f"skipped the learned message from {row.source}: {describe(error)}")
        else:
            yield row, result
