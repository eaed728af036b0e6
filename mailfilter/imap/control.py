"""How an account's thread waits, is woken and is stopped, and how it names itself in the log.

A stop unwinds from the next command or wait, which is safe because every step survives a crash.
"""

import contextlib
import contextvars
import select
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

    def wait(self, seconds: float, *sockets: socket.socket) -> None:
        """Returns early on `wake`, or if one of the sockets has something to read."""
        self.check()
        with selectors.DefaultSelector() as selector:
            for source in (self._woken, *sockets):
                selector.register(source, selectors.EVENT_READ)
            if any(key.fileobj is self._woken for key, _ in selector.select(seconds)):
                self._woken.recv(4096)
        self.check()


class Signals:
    """For the main thread: SIGTERM or SIGINT ends the `with` block cleanly; SIGHUP is noted."""

    def __init__(self) -> None:
        self.reload_wanted = False
        self._stop_wanted = self._is_leaving = False

    def __enter__(self) -> Self:
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._old_waker = signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        self._old_handlers = {
            number: signal.signal(number, self._receive)
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
        }
        return self

    def __exit__(self, *_: object) -> bool:
        self._is_leaving = True
        for number, handler in self._old_handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(self._old_waker)
        self._woken.close()
        self._waker.close()
        if self._stop_wanted:
            log("stopped")
        return self._stop_wanted

    def wake(self) -> None:
        """From any thread."""
        with contextlib.suppress(OSError):
            self._waker.send(b"!")

    def wait(self) -> None:
        """Until a signal comes, or `wake`."""
        if self._stop_wanted:  # Python drops an exception that is raised inside a finalizer
            raise Stop
        if not self.reload_wanted:
            select.select([self._woken], [], [])
            self._woken.recv(4096)

    def _receive(self, number: int, _frame: object) -> None:
        if number == signal.SIGHUP:
            self.reload_wanted = True
        elif not (self._stop_wanted or self._is_leaving):  # a second must not cut short a move
            self._stop_wanted = True
            raise Stop
