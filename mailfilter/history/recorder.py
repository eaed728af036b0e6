"""Writes scans to the history from a thread of its own, a batch at a time.

`record` touches no file and never raises. While the store is locked, full or unreachable, scans
wait in memory up to a limit, and later ones are dropped and counted: mail never waits for them.
"""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any

from mailfilter.config.settings import Config
from mailfilter.engine import Scan
from mailfilter.errors import TryAgainError, describe
from mailfilter.history.records import Kept, kept_of
from mailfilter.history.store import History, open_history

_GATHER_SECONDS, _BUSY_GATHER_SECONDS = 0.1, 1.0
_BUSY_SCANS = 10  # in one batch
_RETRY_SECONDS = 2.0
_EXPIRE_SECONDS = 600.0
_CLOSE_SECONDS = 3.0
_MAX_WAITING_BYTES = 16 << 20
_RECORD_BYTES, _RECIPIENT_BYTES = 2_000, 200


class Recorder:
    """It may be made before a fork, but records only after. It follows a change of settings."""

    def __init__(self, current_config: Callable[[], Config], log: Callable[..., None]) -> None:
        self._current_config, self._log = current_config, log
        self._lock = threading.Lock()
        self._waiting: list[Kept] = []
        self._waiting_bytes = self._dropped = 0
        self._has_work, self._closing = threading.Event(), threading.Event()
        self._thread: threading.Thread | None = None
        self._history: History | None = None
        self._connection = contextlib.ExitStack()
        self._failure: str | None = None
        self._next_expiry = 0.0

    def record(self, scan: Scan, front_end: str, **details: Any) -> None:
        """The arguments are those of `kept_of`. The message's bytes are not needed afterwards."""
        config = self._current_config()
        if not config.history.enabled:
            return
        try:
            kept = kept_of(scan, config, front_end, **details)
            with self._lock:
                if self._waiting_bytes > _MAX_WAITING_BYTES:
                    self._dropped += 1
                    return
                self._waiting.append(kept)
                self._waiting_bytes += _weight(kept)
            self.start()
        except Exception as error:
            self._log("cannot record a scan", cause=describe(error))
        self._has_work.set()

    def start(self) -> None:
        """The first scan does this too. Once started, it removes expired scans while idle."""
        with self._lock:
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, daemon=True)
                self._thread.start()

    def close(self) -> None:
        """Writes what is waiting, unless the store takes more than a few seconds."""
        self._closing.set()
        self._has_work.set()
        if self._thread:
            self._thread.join(_CLOSE_SECONDS)
        if lost := len(self._waiting) + self._dropped:
            self._log("scans left out of the history", count=lost)

    def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._closing.is_set()
            self._has_work.clear()
            is_busy = len(self._waiting) >= _BUSY_SCANS
            try:
                self._write()
            except Exception as error:
                self._disconnect()
                if self._failure != (cause := describe(error)):
                    self._log("cannot write the history; mail is not affected", cause=cause)
                self._failure = cause
                self._closing.wait(_RETRY_SECONDS)
            if not (self._waiting or self._closing.is_set()):
                self._has_work.wait(_EXPIRE_SECONDS)
            self._closing.wait(_BUSY_GATHER_SECONDS if is_busy else _GATHER_SECONDS)
        self._disconnect()

    def _write(self) -> None:
        config, batch = self._current_config(), self._waiting[:]
        if batch:
            if self._history is None or self._history.config is not config:
                self._disconnect()
                self._history = self._connection.enter_context(open_history(config, create=True))
            try:
                self._history.add(batch)
            except Exception as error:
                if not isinstance(error, TryAgainError):  # it would hold up all later scans
                    self._take(batch, dropped=len(batch))
                raise
            self._take(batch)
            with self._lock:
                dropped, self._dropped = self._dropped, 0
            if self._failure or dropped:
                self._log("the history is being written again", dropped=dropped)
                self._failure = None
        if time.monotonic() >= self._next_expiry:
            self._next_expiry = time.monotonic() + _EXPIRE_SECONDS
            self._disconnect()  # so that a file that was moved aside is noticed
            with open_history(config) as history:
                history.expire()

    def _take(self, batch: list[Kept], dropped: int = 0) -> None:
        with self._lock:
            del self._waiting[: len(batch)]
            self._waiting_bytes -= sum(map(_weight, batch))
            self._dropped += dropped

    def _disconnect(self) -> None:
        self._history = None
        with contextlib.suppress(Exception):
            self._connection.close()


def _weight(kept: Kept) -> int:
    return len(kept.packed) + _RECORD_BYTES + _RECIPIENT_BYTES * len(kept.record.people)
