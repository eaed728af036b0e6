"""The source of truth: each learned message's identity, label, time and extract.

Everything else in the state folder can be rebuilt from it. Each change is one transaction, and
takes the next number from one counter, so revisions rise in commit order.
"""

import collections
import contextlib
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, Self

import msgspec

from mailfilter.errors import MissingInputError
from mailfilter.ledger.database import Database
from mailfilter.ledger.tables import FORMAT, format_of, upgrade
from mailfilter.mailboxes.parallel import batches
from mailfilter.state.folder import SITE

AUTOMATIC_DAYS = 90  # nobody chose to keep that mail, and spam moves on
_BATCH = 250
# The `explicit` column. A label yields to one of the same rank or higher.
_AUTOMATIC, _IMPORTED, _EXPLICIT = -1, 0, 1

_PUT = """INSERT INTO mailfilter_messages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)
    ON CONFLICT (owner, identity) DO UPDATE SET is_spam = excluded.is_spam,
    explicit = excluded.explicit, revision = excluded.revision, source = excluded.source,
    extract = excluded.extract, labelled = excluded.labelled,
    imported = CASE WHEN excluded.explicit = 1 AND mailfilter_messages.explicit = 0
        THEN mailfilter_messages.is_spam ELSE mailfilter_messages.imported END"""

Kind = Literal["correction", "import", "automatic"]
PASSED = "automatic:passed"  # the source of a row that is only a sample, and no label
_LABELLED = f"AND source != '{PASSED}'"
Change = Literal["new", "relabelled", "confirmed", "known", "overruled", "dropped", "forwarded"]
_RANKS: dict[Kind, int] = {"correction": _EXPLICIT, "import": _IMPORTED, "automatic": _AUTOMATIC}


class Entry(msgspec.Struct, frozen=True):
    """A labelled message on its way in."""

    identity: bytes
    is_spam: bool
    arrived: float
    source: str
    extract: bytes


class Row(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """What is known of a message, less its extract, which `revision` is the key to."""

    owner: str
    identity: bytes
    is_spam: bool
    explicit: bool
    arrived: float
    revision: int
    source: str
    automatic: bool = False
    labelled: float = 0.0  # when the label was given

    @property
    def kind(self) -> Kind | Literal["passed"]:
        if self.source == PASSED and self.automatic:
            return "passed"
        return "correction" if self.explicit else "automatic" if self.automatic else "import"


class Ledger:
    def __init__(self, database: Database, *, create: bool = True) -> None:
        self.database = database
        self._format = format_of(database) or (upgrade(database) if create else 0)
        if not self._format:
            raise MissingInputError(f"{database.name} holds no ledger")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def writing(self) -> contextlib.AbstractContextManager[None]:
        if self._format < FORMAT:
            self._format = upgrade(self.database)
        return self.database.writing()

    def add(self, owner: str, entries: Iterable[Entry], kind: Kind) -> collections.Counter[Change]:
        """For `training.labels.teach`. A label replaces one of its own kind or of a weaker one."""
        changes = collections.Counter[Change]()
        for batch in batches(entries, count=_BATCH):
            with self.writing():
                changes.update(self._add_batch(owner, batch, _RANKS[kind]))
            identities = [entry.identity for entry in batch]
            # An automatic label yields to any user's, whichever came first. The plus sign keeps
            # SQLite from the index that would read every automatic row.
            theirs = f"""SELECT identity FROM mailfilter_messages
                WHERE owner != '' AND is_spam IS NOT NULL AND identity {any_of(batch)}"""
            self._drop(SITE, f"+explicit = -1 AND identity IN ({theirs})", *identities)
        return changes

    def discard_automatic(self, before: float = math.inf) -> int:
        return self._drop(SITE, "explicit = -1 AND arrived < ?", before)

    def drop_site_copies(self, user: str) -> None:
        """For a mailbox that was once imported as the site's, and has now been as a user's."""
        theirs = "SELECT identity FROM mailfilter_messages WHERE owner = ?"
        self._drop(SITE, f"explicit = 0 AND identity IN ({theirs})", user)

    def uncover_import(self, owner: str, identity: bytes) -> bool:
        """Takes back a correction, if it was made to an imported message."""
        assignments = "is_spam = imported, imported = NULL, explicit = 0"
        return self._revise(owner, identity, assignments, "imported IS NOT NULL") is not None

    def forget(self, owner: str, identity: bytes) -> int | None:
        """Returns the revision that first added the message, or None if it is not known."""
        assignments = "is_spam = NULL, imported = NULL, explicit = 1, source = '', extract = ?"
        return self._revise(owner, identity, assignments, "is_spam IS NOT NULL", b"")

    def erase(self, owner: str, site_rows: Sequence[Row] = ()) -> int:
        """Removes every trace of one owner, and those rows. Returns how many messages that was."""
        count = sum(self._drop(SITE, "identity = ?", row.identity) for row in site_rows)
        with self.writing():
            count += sum(self.counts(owner))
            self._advance(owner, self.revision() + 1)
            for table in ("messages", "owners", "acquaintance"):
                self.database.query(f"DELETE FROM mailfilter_{table} WHERE owner = ?", owner)
        return count

    def trim(self, owner: str, limit: int) -> int:
        """Drops what exceeds `limit`, oldest first: automatic labels, then from the larger class,
        imports before corrections. Automatic labels past their time go too, and are not counted."""
        self.discard_automatic(before=time.time() - AUTOMATIC_DAYS * 86_400)
        if (excess := sum(self.counts(owner, with_sample=True)) - limit) <= 0:
            return 0
        dropped = self._drop_oldest(owner, "explicit = -1", excess)
        counts = self.counts(owner, with_sample=True)
        for is_spam, count in enumerate(counts):
            room = max(limit - counts[1 - is_spam], (limit + 1 - is_spam) // 2)
            dropped += self._drop_oldest(owner, f"is_spam = {is_spam}", max(count - room, 0))
        return dropped

    def rows(self, owner: str, *, explicit_only: bool = False) -> list[Row]:
        """Automatic and imported labels by arrival, then corrections in the order made."""
        order = "explicit = 1, CASE explicit WHEN 1 THEN 0 ELSE arrived END, revision"
        rank = _EXPLICIT if explicit_only else _AUTOMATIC
        return self._rows(f"owner = ? AND explicit >= ? ORDER BY {order}", owner, rank)

    def rows_since(self, revision: int) -> list[Row]:
        """Every owner's, in the order given."""
        return self._rows("revision > ? ORDER BY revision", revision)

    def corrections(self, identities: Iterable[bytes] | None, since: float = 0) -> list[Row]:
        """Every owner's, in the order made: of these messages, or with None of any."""
        if identities is None:
            found = [row for one in self.owners() for row in self.rows(one, explicit_only=True)]
        else:
            found = []
            for batch in batches(set(identities), count=_BATCH):
                found += self._rows(f"explicit = 1 AND identity {any_of(batch)}", *batch)
        return sorted((row for row in found if row.labelled >= since), key=lambda row: row.revision)

    def extracts(self, rows: Sequence[Row]) -> Iterator[tuple[Row, bytes]]:
        """In order, less any row that has changed since. Short queries let writers in between."""
        sql = "SELECT revision, extract FROM mailfilter_messages WHERE revision "
        for batch in batches(rows, count=_BATCH):
            found = dict(self.database.query(sql + any_of(batch), *(row.revision for row in batch)))
            yield from ((row, found[row.revision]) for row in batch if row.revision in found)

    def counts(
        self, owner: str, *, automatic_only: bool = False, with_sample: bool = False
    ) -> tuple[int, int]:
        """Ham and spam."""
        sql = f"""SELECT is_spam, COUNT(*) FROM mailfilter_messages
            WHERE owner = ? AND explicit <= ? {"" if with_sample else _LABELLED} GROUP BY is_spam"""
        found = dict(self.database.query(sql, owner, _AUTOMATIC if automatic_only else _EXPLICIT))
        return found.get(0, 0), found.get(1, 0)

    def count_since(self, owner: str, revision: int) -> int:
        sql = "SELECT COUNT(*) FROM mailfilter_messages WHERE revision > ? AND owner = ? "
        return int(self.database.query(sql + _LABELLED, revision, owner)[0][0])

    def revision(self) -> int:
        return int(self.database.query("SELECT revision FROM mailfilter_meta")[0][0])

    def next_revision(self) -> int:
        """For a change that is no owner's. The caller holds `writing`."""
        sql = "UPDATE mailfilter_meta SET revision = revision + 1 RETURNING revision"
        return int(self.database.query(sql)[0][0])

    def owners(self) -> dict[str, int]:
        """The revision of each owner's latest change."""
        return dict(self.database.query("SELECT owner, revision FROM mailfilter_owners"))

    def _rows(self, condition: str, *values: object) -> list[Row]:
        labelled = "COALESCE(labelled, arrived)" if self._format == FORMAT else "arrived"
        sql = f"""SELECT owner, identity, is_spam = 1, explicit = 1, arrived, revision, source,
            explicit = -1, {labelled} FROM mailfilter_messages WHERE is_spam IS NOT NULL"""
        found = self.database.query(f"{sql} AND {condition}", *values)
        return msgspec.convert(found, list[Row], strict=False)  # SQLite's truth values are numbers

    def _drop(self, owner: str, condition: str, *values: object) -> int:
        """Takes the writers' lock only if there is something to drop."""
        rows = f"FROM mailfilter_messages WHERE owner = ? AND {condition}"
        if not self.database.query(f"SELECT 1 {rows} LIMIT 1", owner, *values):
            return 0
        with self.writing():
            self._advance(owner, self.revision() + 1)
            return len(self.database.query(f"DELETE {rows} RETURNING 1", owner, *values))

    def _drop_oldest(self, owner: str, condition: str, count: int) -> int:
        oldest = f"""SELECT revision FROM mailfilter_messages WHERE owner = ? AND {condition}
            ORDER BY explicit, arrived, revision LIMIT ?"""
        return self._drop(owner, f"revision IN ({oldest})", owner, count)

    def _add_batch(self, owner: str, batch: list[Entry], rank: int) -> list[Change]:
        sql = f"""SELECT identity, is_spam, explicit FROM mailfilter_messages
            WHERE owner = ? AND identity {any_of(batch)}"""
        found = self.database.query(sql, owner, *(entry.identity for entry in batch))
        known = {identity: (is_spam, known_rank) for identity, is_spam, known_rank in found}
        revision, changes, puts = self.revision(), [], []
        for entry in batch:
            change = _change(known.get(entry.identity), entry, rank)
            changes.append(change)
            if change not in ("known", "overruled"):
                revision += 1
                label = known[entry.identity] = int(entry.is_spam), rank
                times = entry.arrived, revision, revision
                kept = entry.source, entry.extract, time.time()
                puts.append((owner, entry.identity, *label, *times, *kept))
        if puts:
            self.database.query_many(_PUT, puts)
            self._advance(owner, revision)
        return changes

    def _revise(
        self, owner: str, identity: bytes, assignments: str, condition: str, *values: bytes
    ) -> int | None:
        """Changes one message if it meets `condition`, and returns the revision that added it."""
        sql = f"""UPDATE mailfilter_messages SET {assignments}, revision = ?
            WHERE owner = ? AND identity = ? AND {condition} RETURNING added"""
        with self.writing():
            revision = self.revision() + 1
            if found := self.database.query(sql, *values, revision, owner, identity):
                self._advance(owner, revision)
        return int(found[0][0]) if found else None

    def _advance(self, owner: str, revision: int) -> None:
        self.database.query("UPDATE mailfilter_meta SET revision = ?", revision)
        sql = """INSERT INTO mailfilter_owners VALUES (?, ?)
            ON CONFLICT (owner) DO UPDATE SET revision = excluded.revision"""
        self.database.query(sql, owner, revision)


def _change(known: tuple[int | None, int] | None, entry: Entry, rank: int) -> Change:
    if known is None:
        return "new"
    label, known_rank = known
    if known_rank == _AUTOMATIC < rank:
        return "new"
    if label == entry.is_spam:
        return "confirmed" if rank > known_rank else "known"
    if known_rank > rank or entry.source == PASSED:
        return "overruled"
    return "new" if label is None else "relabelled"


def any_of(values: Sequence[object]) -> str:
    """A condition with a placeholder for each."""
    return f"IN ({', '.join('?' * len(values))})"
