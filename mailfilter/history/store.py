"""The history of scans: its own SQLite file in the state folder, or tables in the shared ledger.

Corrections are not kept here: they are read from the ledger. A History holds a connection, so it
belongs to one thread. A store that is busy, full or unreachable raises TryAgainError; one that is
damaged or of a later format raises DataError.
"""

import collections
import contextlib
import datetime
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from mailfilter.config.settings import Config
from mailfilter.errors import MissingInputError
from mailfilter.history import tables
from mailfilter.history.query import DISMISSED, MAX_ID, WAITING, Query, Search, among
from mailfilter.history.records import (
    DECODER,
    UNPROVEN,
    Kept,
    Record,
    Stats,
    UnprovenSender,
    stats_of,
)
from mailfilter.history.tables import META, day_of, prepare
from mailfilter.ledger.database import Database
from mailfilter.ledger.messages import Row, any_of
from mailfilter.ledger.opening import database_at
from mailfilter.mailboxes.parallel import batches
from mailfilter.state.folder import SITE
from mailfilter.training.labels import corrections_of

HISTORY_FILE = "history.sqlite"
EVERYTHING = Query()
MOST_COUNTED = 10_000

_DAY = 86_400
_BATCH = 500


class Page(NamedTuple):
    records: list[Record]  # newest first
    older: int | None = None  # the `before` that gives the next page, if there is one
    matches: int = 0  # on all pages together; counting stops just past MOST_COUNTED


@contextlib.contextmanager
def open_history(config: Config, *, create: bool = False) -> Iterator["History"]:
    """Without `create`, a history that does not exist reads as empty."""
    path = config.state_folder / HISTORY_FILE
    if not (create or config.has_shared_ledger or path.exists()):
        yield History(None, config)
        return
    place = str(config.ledger if config.has_shared_ledger else path)
    with contextlib.closing(database_at(place)) as database:
        if is_there := create or database.has_table(META):
            prepare(database)
        yield History(database if is_there else None, config)


def start_of(days: int | None) -> float:
    """The local midnight at which that many days, today included, began."""
    if days is None:
        return 0.0
    return time.mktime((datetime.date.today() - datetime.timedelta(days - 1)).timetuple())


class History:
    def __init__(self, database: Database | None, config: Config) -> None:
        self._database, self.config = database, config

    def add(self, scans: Sequence[Kept]) -> range:
        """Returns their ids. The oldest scans make room. It must have been opened with `create`."""
        assert self._database is not None
        with self._database.writing():
            ids = tables.append(self._database, scans)
            tables.shrink(self._database, self.config.history.max_megabytes << 20)
        return ids

    def expire(self) -> None:
        """Removes scans older than the settings allow, and the counts of days that are all gone."""
        database, before = self._database, time.time() - self.config.history.days * _DAY
        sql = "SELECT id FROM mailfilter_scan_index WHERE time < ? LIMIT ?"
        while database:
            with database.writing():
                if not (rows := database.query(sql, before, 10 * _BATCH)):
                    sql = "DELETE FROM mailfilter_scan_counts WHERE day < ?"
                    database.query(sql, day_of(before))
                    return
                tables.remove(database, [row[0] for row in rows])

    def records(self, query: Query = EVERYTHING) -> Iterator[Record]:
        """Newest first, read as they are taken."""
        for batch in self._batches(query):
            yield from self._with_corrections(self._read(batch))

    def search(self, query: Query = EVERYTHING, before: int | None = None, limit: int = 50) -> Page:
        if (search := self._search(query)) is None:
            return Page([])
        counted = search.ids(MOST_COUNTED + 1)
        ids = [number for number in counted if number < (before or MAX_ID)]
        if len(ids) <= limit and len(counted) > MOST_COUNTED:
            ids = search.ids(limit + 1, before)
        older = ids[limit - 1] if len(ids) > limit else None
        return Page(self._with_corrections(self._read(ids[:limit])), older, len(counted))

    def get(self, scan_id: int) -> Kept:
        """Raises MissingInputError if there is no such scan."""
        for record in self._with_corrections(self._read([scan_id])):
            return Kept(record, self.packed(scan_id))
        raise MissingInputError(f"the history holds no scan {scan_id}; it may have expired")

    def packed(self, scan_id: int) -> bytes:
        """The scan's extract, which is empty if it has just expired."""
        rows = self._query("SELECT extract FROM mailfilter_scans WHERE id = ?", scan_id)
        return bytes(rows[0][0]) if rows else b""

    def to_review(self) -> int:
        """How many messages `Query(review=True)` finds, however many that is."""
        answered = among(record.id for record in self._corrected())
        sql = f"""SELECT COUNT(DISTINCT identity) FROM mailfilter_scan_index
            WHERE review = {WAITING} AND id NOT {answered}"""
        return sum(row[0] for row in self._query(sql))

    def stats(self, days: int | None = None) -> Stats:
        """Of that many days, today included, or of all that are kept.

        A corrected message counts once, on the day of its latest scan.
        """
        first = day_of(start_of(days))
        sql = "SELECT day, name, total FROM mailfilter_scan_counts WHERE day >= ? AND total > 0"
        latest = {
            (record.identity, f"corrected_to_{record.correction}"): day_of(record.time)
            for record in sorted(self._corrected(), key=lambda record: record.time)
        }
        corrections = [(day, name, 1) for (_, name), day in latest.items() if day >= first]
        return stats_of(self._query(sql, first) + corrections)

    def unproven_senders(self, days: int | None = None) -> list[UnprovenSender]:
        """The commonest, among the latest MOST_COUNTED such scans."""
        query = Query(findings=(UNPROVEN,), since=start_of(days), direction="incoming")
        search = self._search(query)
        records = self._read(search.ids(MOST_COUNTED)) if search else []
        seen = collections.Counter((one.sender.lower(), one.envelope.ip or "") for one in records)
        return [UnprovenSender(*sender, scans) for sender, scans in seen.most_common(20)]

    def count_since(self, since: float) -> int:
        """Fewer than `stats` counts, if the size limit has pushed some out."""
        sql = "SELECT COUNT(*) FROM mailfilter_scan_index WHERE time >= ?"
        return sum(row[0] for row in self._query(sql, float(since)))

    def dismiss(self, record: Record, *, undo: bool = False) -> None:
        """Takes every copy of a message off the review queue, or puts it back."""
        assert self._database is not None
        old, new = (DISMISSED, WAITING) if undo else (WAITING, DISMISSED)
        with self._database.writing():
            tables.set_review(self._database, record.identity, old, new)

    def scans_of(self, owner: str) -> Iterator[Kept]:
        """The scans of mail to or from a user, shared or not."""
        records = self.records(Query(person=owner))
        return (Kept(one, self.packed(one.id)) for one in records if owner in one.people)

    def erase(self, owner: str) -> int:
        """Removes the same scans, and returns how many."""
        if (database := self._database) is None:
            return 0
        erased = 0
        for batch in self._batches(Query(person=owner)):
            with database.writing():
                records = [one for one in self._read(batch) if owner in one.people]
                tables.remove(database, [record.id for record in records])
                tables.count(database, records, -1)
            erased += len(records)
        if erased and not database.is_shared:
            # The index holds deleted words until it is rewritten, and the log holds old pages.
            sql = "INSERT INTO mailfilter_scan_search (mailfilter_scan_search) VALUES ('optimize')"
            database.query(sql)
            database.query("PRAGMA wal_checkpoint(TRUNCATE)")
        return erased

    def _query(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        return self._database.query(sql, *values) if self._database else []

    def _search(self, query: Query) -> Search | None:
        is_needed = query.review or query.corrected or query.corrected_to
        corrected = self._corrected() if is_needed else []
        ids = [record.id for record in corrected if query.corrected_to in ("", record.correction)]
        return Search(self._database, query, ids) if self._database else None

    def _batches(self, query: Query) -> Iterator[list[int]]:
        search, before = self._search(query), None
        while search and (ids := search.ids(_BATCH, before)):
            yield ids
            before = ids[-1]

    def _read(self, ids: Sequence[int]) -> list[Record]:
        sql = f"""SELECT record, review FROM mailfilter_scans JOIN mailfilter_scan_index USING (id)
            WHERE id {among(ids)} ORDER BY id DESC"""
        return [
            msgspec.structs.replace(DECODER.decode(encoded), is_dismissed=review == DISMISSED)
            for encoded, review in self._query(sql)
        ]

    def _with_corrections(self, records: list[Record]) -> list[Record]:
        labels = corrections_of(self.config, [one.identity for one in records]) if records else {}
        return [_corrected_by(labels, record) for record in records]

    def _corrected(self) -> list[Record]:
        labels = corrections_of(self.config) if self._database else {}
        ids = []
        for batch in batches(labels, count=_BATCH):
            sql = f"SELECT id FROM mailfilter_scan_index WHERE identity {any_of(batch)}"
            ids += [row[0] for row in self._query(sql, *batch)]
        records = (_corrected_by(labels, record) for record in self._read(ids))
        return [record for record in records if record.corrections]


def _corrected_by(labels: Mapping[bytes, list[Row]], record: Record) -> Record:
    """The site's correction concerns every copy, and a user's their own, or the one they named."""
    corrections = {
        row.owner: "spam" if row.is_spam else "ham"
        for row in labels.get(record.identity, ())
        if row.owner in (SITE, *record.people) or row.source == f"history:{record.id}"
    }
    return msgspec.structs.replace(record, corrections=corrections)
