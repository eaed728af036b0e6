"""Turns a query into SQL that finds the ids of its scans, newest first.

LIKE decides what matches, on both databases. PostgreSQL uses its trigram index by itself; on SQLite
the same conditions are also put to FTS5, which names the rows worth looking at.
"""

from collections.abc import Collection

from mailfilter.history.query import Part, Query, conditions_of
from mailfilter.history.writing import WAITING, among
from mailfilter.ledger.database import Database

MAX_ID = 2**63 - 1


class Search:
    def __init__(self, database: Database, query: Query, corrected: Collection[int] = ()) -> None:
        """`corrected` are the scans that a query for corrections takes, and a review leaves out."""
        self._database, self._first, self._last = database, 0, MAX_ID
        conditions = list(conditions_of(query))
        clauses, self._values = ["TRUE"], list[object]()
        for parts in conditions:
            clauses.append(f"({' OR '.join(f'{part.column} LIKE ?' for part in parts)})")
            self._values += [f"%{part.text}%" for part in parts]
        if query.since is not None or query.until is not None:
            span = float(query.since or 0), float(1e18 if query.until is None else query.until)
            sql = "SELECT MIN(id), MAX(id) FROM mailfilter_scan_index WHERE time >= ? AND time < ?"
            self._first, self._last = (number or 0 for number in database.query(sql, *span)[0])
            clauses.append("time + 0 >= ? AND time + 0 < ?")  # the sum keeps the order of ids
            self._values += span
        wants_corrected = query.corrected or query.corrected_to
        if query.review:
            clauses.append(f"review = {WAITING} AND id NOT {among(corrected)}")
        if wants_corrected:
            clauses.append(f"id {among(corrected)}")
        self._where = " AND ".join(clauses)
        if query.review or query.once:
            self._where += f""" AND NOT EXISTS (SELECT 1 FROM mailfilter_scan_index later
                WHERE later.identity = scan.identity AND later.id > scan.id AND {self._where})"""
            self._values *= 2
        is_narrow = wants_corrected or (query.review and not query.text)
        match = " AND ".join(f"({_either(parts)})" for parts in conditions)
        self._match = "" if database.is_shared or is_narrow else match

    def ids(self, limit: int, before: int | None = None) -> list[int]:
        source, key, values = "mailfilter_scan_index scan", "id", self._values
        if self._match:
            source = f"""(SELECT rowid AS hit FROM mailfilter_scan_search
                WHERE mailfilter_scan_search MATCH ?) CROSS JOIN {source} ON id = hit"""
            key, values = "hit", [self._match, *values]
        sql = f"""SELECT id FROM {source} WHERE {self._where} AND {key} BETWEEN ? AND ?
            ORDER BY {key} DESC LIMIT ?"""
        last = min(self._last, before - 1) if before else self._last
        return [row[0] for row in self._database.query(sql, *values, self._first, last, limit)]


def _either(parts: list[Part]) -> str:
    ways = dict.fromkeys(" ".join(f'"{one}"' for one in part.trigrams) for part in parts)
    return " OR ".join(f"({way})" for way in ways)
