"""Runs a server in several forked processes, and replaces any that dies.

The caller must have blocked SIGNALS, so that none is lost around a fork; each worker starts
with them blocked. The parent starts no thread, which keeps forking safe.
"""

import os
import signal
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from mailfilter.errors import describe
from mailfilter.serve.log import log

STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
SIGNALS = STOP_SIGNALS | {signal.SIGHUP, signal.SIGCHLD}
_MIN_LIFE_SECONDS = 1.0  # a worker that crashes at once is not restarted faster than this


class Supervisor:
    def __init__(self, work: Callable[[int], None]) -> None:
        """`work` is given the worker's number, which its replacement inherits."""
        self._work = work
        self._workers: dict[int, tuple[int, float]] = {}  # pid: number, start time
        self._lifeline, self._parents_end = os.pipe()

    def run(self, count: int, reload: Callable[[], bool], stop: Callable[[], None]) -> None:
        """Return once a stop signal has come and every worker has ended."""
        signal.signal(signal.SIGCHLD, lambda *_: None)  # BSD drops a SIGCHLD without a handler
        for number in range(count):
            self._start(number)
        while (received := signal.sigwait(SIGNALS)) not in STOP_SIGNALS:
            if received == signal.SIGCHLD:
                self._replace_dead()
            elif reload():  # the parent reloads too, so that later workers start with it
                self._signal_all(signal.SIGHUP)
        stop()
        self._signal_all(signal.SIGTERM)
        for pid in self._workers:
            os.waitpid(pid, 0)

    def _signal_all(self, number: signal.Signals) -> None:
        for pid in self._workers:
            os.kill(pid, number)

    def _replace_dead(self) -> None:
        for pid, (number, started) in list(self._workers.items()):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                del self._workers[pid]
                log("worker died", pid=pid, status=os.waitstatus_to_exitcode(status))
                time.sleep(max(0.0, started + _MIN_LIFE_SECONDS - time.monotonic()))
                self._start(number)

    def _start(self, number: int) -> None:
        while True:
            try:
                pid = os.fork()
                break
            except OSError as error:  # giving up would take the healthy workers down too
                log("cannot start a worker", cause=describe(error))
                time.sleep(_MIN_LIFE_SECONDS)
                if signal.sigpending() & STOP_SIGNALS:
                    return
        if pid == 0:
            self._be_worker(number)
        self._workers[pid] = number, time.monotonic()
        log("worker started", pid=pid)

    def _be_worker(self, number: int) -> NoReturn:
        status = os.EX_SOFTWARE
        try:
            os.close(self._parents_end)
            threading.Thread(target=self._die_with_parent, daemon=True).start()
            self._work(number)
            status = os.EX_OK
        except Exception as error:
            log("worker failed", cause=describe(error))
        finally:
            os._exit(status)

    def _die_with_parent(self) -> None:
        os.read(self._lifeline, 1)  # returns only when the parent's end closes
        os._exit(os.EX_TEMPFAIL)
