"""What a provider still lets us do: the bytes left for importing, and when we may next ask.

It is stored, so that neither a restart nor a run from cron starts the count again. Every download
is counted, after it has come, and only imports are held back. A damaged file counts as empty.
"""

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from mailfilter.state import files
from mailfilter.state.folder import DamagedError, Stored, read_stored

REPLY_BYTES = 300  # what the protocol wraps around one message
MAX_SUGGESTED_SECONDS = 86_400  # the longest that a server can ask us to stay away
_HOUR = 3600


class _Usage(Stored, frozen=True):
    bytes_by_hour: dict[int, int] = msgspec.field(default_factory=dict)
    not_before: float = 0


class Allowance:
    def __init__(self, path: Path, megabytes: float | None, *, dry_run: bool) -> None:
        self._path, self._dry_run = path, dry_run
        self.daily_bytes = megabytes * 1e6 if megabytes else math.inf
        usage = _Usage()
        with contextlib.suppress(FileNotFoundError, DamagedError):
            usage = read_stored(path, _Usage)
        self._spent = usage.bytes_by_hour
        self._not_before = min(usage.not_before, time.time() + MAX_SUGGESTED_SECONDS)

    def spend(self, count: int) -> None:
        if count and self.daily_bytes < math.inf:
            hour = int(time.time() // _HOUR)
            self._spent = self._last_day() | {hour: self._spent.get(hour, 0) + count}
            self._save()

    def fitting(self, uids: Iterable[int], size: Callable[[int], int]) -> list[int]:
        """As many of the first as there is room for."""
        uids, room = list(uids), self.daily_bytes - sum(self._last_day().values())
        totals = itertools.accumulate(size(uid) + REPLY_BYTES for uid in uids)
        return [uid for uid, total in zip(uids, totals, strict=True) if total <= room]

    def seconds_until_more(self) -> float:
        oldest = min(self._last_day(), default=time.time() // _HOUR)
        return (oldest + 25) * _HOUR - time.time()

    def stay_away(self, seconds: float) -> None:
        if seconds > self.seconds_to_stay_away():
            self._not_before = time.time() + seconds
            self._save()

    def seconds_to_stay_away(self) -> float:
        return max(self._not_before - time.time(), 0)

    def _last_day(self) -> dict[int, int]:
        now = time.time() // _HOUR
        return {hour: count for hour, count in self._spent.items() if now - 24 <= hour <= now + 1}

    def _save(self) -> None:
        if not self._dry_run:
            with files.replacing(self._path, shareable=False) as file:
                file.write(msgspec.json.encode(_Usage(self._spent, self._not_before)))
