"""Who is logged in. Sessions live in memory, so a restart ends them, as does a new password."""

import dataclasses
import secrets
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from mailfilter.web.samples import Sample

LIFETIME_SECONDS = 24 * 3600  # however busy
_MAX_SESSIONS = 100


class Notice(NamedTuple):
    """What the last form did, shown once."""

    text: str
    undo: dict[str, str] | None = None  # the fields of a form that takes it back
    undo_url: str | None = None  # where the notice's own Undo button posts them, if it has one
    scan_id: int = 0  # a list shows the notice where this scan's row was


@dataclasses.dataclass
class Session:
    password_digest: str
    started: float
    last_used: float
    key: str = dataclasses.field(default_factory=secrets.token_urlsafe)  # in the cookie
    form_token: str = dataclasses.field(default_factory=secrets.token_urlsafe)
    notice: Notice | None = None
    samples: dict[str, Sample] = dataclasses.field(default_factory=dict)


class Sessions:
    def __init__(self, idle_seconds: float, clock: Callable[[], float] = time.time) -> None:
        self._idle_seconds, self.clock = idle_seconds, clock
        self._by_key: dict[str, Session] = {}
        self._lock = threading.Lock()

    def start(self, password_digest: str) -> Session:
        session = Session(password_digest, self.clock(), self.clock())
        with self._lock:
            self._by_key[session.key] = session
            if len(self._by_key) > _MAX_SESSIONS:
                del self._by_key[min(self._by_key.values(), key=lambda one: one.last_used).key]
        return session

    def resume(self, key: str, password_digest: str | None, *, touch: bool) -> Session | None:
        """Without `touch`, the request does not count as use."""
        now = self.clock()
        with self._lock:
            self._by_key = {
                one.key: one
                for one in self._by_key.values()
                if now <= min(one.last_used + self._idle_seconds, one.started + LIFETIME_SECONDS)
            }
            session = self._by_key.get(key)
            if session is None or session.password_digest != password_digest:
                return None
            if touch:
                session.last_used = now
            return session

    def end(self, key: str) -> None:
        with self._lock:
            self._by_key.pop(key, None)
