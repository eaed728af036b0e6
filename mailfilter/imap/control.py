"""How an account's thread waits and is stopped, and how it names itself in the log.

A stop unwinds from the next command or wait, which is safe because every step survives a crash.
"""

import contextlib
import contextvars
import queue
import select
import signal
import socket
import threading
import time
from collections.abc import Iterator

from mailfilter.serve import log as plain

ACCOUNT_IN_LOG: contextvars.ContextVar[str | None] = contextvars.ContextVar("account", default=None)


def log(event: str, **fields: object) -> None:
    plain.log(event, **fields, account=ACCOUNT_IN_LOG.get())


class Stop(BaseException):
    """Not an Exception, so that no handler takes it for a failure."""


class Control:
    def __init__(self) -> None:
        self._stopping, self._holding = threading.Event(), threading.Lock()
        self._is_held = False

    def stop(self) -> None:
        """For another thread. Returns once ours is outside `held`, which it never enters again."""
        self._stopping.set()
        with self._holding:
            pass

    def check(self) -> None:
        if self._stopping.is_set() and not self._is_held:
            raise Stop

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Puts off a stop until the block has ended or has to wait."""
        with self._holding:
            self.check()
            self._is_held = True
            try:
                yield
            finally:
                self._is_held = False

    def sleep(self, seconds: float) -> None:
        if seconds > 0 and self._stopping.wait(seconds):
            raise Stop

    def await_reply(self, server: socket.socket, seconds: float) -> None:
        deadline, poll = time.monotonic() + seconds, select.poll()
        poll.register(server, select.POLLIN)
        while (left := deadline - time.monotonic()) > 0 and not poll.poll(min(left, 0.5) * 1000):
            self.check()


@contextlib.contextmanager
def signals() -> Iterator[queue.SimpleQueue[int]]:
    """Meanwhile SIGTERM, SIGINT and SIGHUP only join this queue, so none cuts a move short."""
    received = queue.SimpleQueue[int]()
    numbers = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    earlier = {n: signal.signal(n, lambda number, _: received.put(number)) for n in numbers}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
