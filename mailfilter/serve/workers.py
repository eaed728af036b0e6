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


def supervise(
    count: int, work: Callable[[int], None], reload: Callable[[], bool], stop: Callable[[], None]
) -> None:
    """Returns once a stop signal has come and every worker has ended.

    `work` is given the worker's number, which its replacement inherits.
    """
    signal.signal(signal.SIGCHLD, lambda *_: None)  # BSD drops a SIGCHLD without a handler
    workers: dict[int, tuple[int, float]] = {}  # pid: number, start time
    lifeline = os.pipe()

    def start(number: int) -> None:
        while not signal.sigpending() & STOP_SIGNALS:
            try:
                pid = os.fork() or _be_worker(work, number, *lifeline)
            except OSError as error:  # giving up would take the healthy workers down too
                log("cannot start a worker", cause=describe(error))
                time.sleep(_MIN_LIFE_SECONDS)
            else:
                workers[pid] = number, time.monotonic()
                log("worker started", pid=pid)
                return

    for number in range(count):
        start(number)
    while (received := signal.sigwait(SIGNALS)) not in STOP_SIGNALS:
        # The parent reloads too, so that later workers start with the new settings.
        is_reloaded = received == signal.SIGHUP and reload()
        for pid, (number, started) in list(workers.items()):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                del workers[pid]
                log("worker died", pid=pid, status=os.waitstatus_to_exitcode(status))
                time.sleep(max(0.0, started + _MIN_LIFE_SECONDS - time.monotonic()))
                start(number)
            elif is_reloaded:
                os.kill(pid, signal.SIGHUP)
    stop()
    for pid in workers:
        os.kill(pid, signal.SIGTERM)
    for pid in workers:
        os.waitpid(pid, 0)


def _be_worker(work: Callable[[int], None], number: int, lifeline: int, other_end: int) -> NoReturn:
    def die_with_parent() -> None:
        os.read(lifeline, 1)  # returns only when the parent's end closes
        os._exit(os.EX_TEMPFAIL)

    try:
        os.close(other_end)
        threading.Thread(target=die_with_parent, daemon=True).start()
        work(number)
        os._exit(os.EX_OK)
    except Exception as error:
        log("worker failed", cause=describe(error))
    finally:
        os._exit(os.EX_SOFTWARE)
