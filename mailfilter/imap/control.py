"""How an account's thread waits, is woken and is stopped, and how it names itself in the log.

A stop unwinds from the next command or wait, which is safe because every step survives a crash.
"""

import contextlib
import contextvars
import selectors
import signal
import socket
import threading
from collections.abc import Iterator
from typing import Self

from mailfilter.serve import log as plain

ACCOUNT_IN_LOG: contextvars.ContextVar[str | None] = contextvars.ContextVar("account", default=None)


def log(event: str, **fields: object) -> None:
    plain.log(event, **fields, account=ACCOUNT_IN_LOG.get())


class Stop(BaseException):
    """Not an Exception, so that no handler takes it for a failure."""


class Control:
    """`wake` and `stop` are for other threads."""

    def __init__(self) -> None:
        self._stopping, self._holding = threading.Event(), threading.Lock()
        self._held = False
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)

    def close(self) -> None:
        self._woken.close()
        self._waker.close()

    def wake(self) -> None:
        with contextlib.suppress(OSError):  # woken already, or ended
            self._waker.send(b"!")

    def stop(self) -> None:
        """Returns once the thread is outside `held`, which it then never enters again."""
        self._stopping.set()
        self.wake()
        with self._holding:
            pass

    def check(self) -> None:
        if self._stopping.is_set() and not self._held:
            raise Stop

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Puts off a stop until the block has ended or has to wait."""
        with self._holding:
            self.check()
            self._held = True
            try:
                yield
            finally:
                self._held = False

    def sleep(self, seconds: float) -> None:
        if seconds > 0 and self._stopping.wait(seconds):
            raise Stop

    def wait(self, seconds: float | None, *sockets: socket.socket) -> None:
        """Returns early on `wake`, or if one of the sockets has something to read."""
        self.check()
        with selectors.DefaultSelector() as selector:
            for source in (self._woken, *sockets):
                selector.register(source, selectors.EVENT_READ)
            if any(key.fileobj is self._woken for key, _ in selector.select(seconds)):
                self._woken.recv(4096)
        self.check()


class Signals(Control):
    """The main thread's: SIGTERM or SIGINT ends the `with` block cleanly, and SIGHUP is noted."""

    reload_wanted = _is_leaving = False

    def __enter__(self) -> Self:
        self._old_waker = signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        numbers = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
        self._old_handlers = {number: signal.signal(number, self._receive) for number in numbers}
        return self

    def __exit__(self, *_: object) -> bool:
        self._is_leaving = True
        for number, handler in self._old_handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(self._old_waker)
        self.close()
        if self._stopping.is_set():
            log("stopped")
        return self._stopping.is_set()

    def _receive(self, number: int, _frame: object) -> None:
        if number == signal.SIGHUP:
            self.reload_wanted = True
        elif not self._is_leaving:  # a second signal must not cut short a move
            self._is_leaving = True
            self._stopping.set()  # for `wait`, should Python drop the exception inside a finalizer
            raise Stop
