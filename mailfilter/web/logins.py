"""The console's one password, the limit on guessing it, and who is logged in."""

import collections
import dataclasses
import ipaddress
import secrets
import threading
import time
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from werkzeug.security import check_password_hash, generate_password_hash

from mailfilter.errors import DataError, UsageError
from mailfilter.featurize.sender.networks import parse_ip
from mailfilter.state import files
from mailfilter.state.folder import DamagedError, Stored, read_stored

MIN_LENGTH, MAX_LENGTH = 10, 256
FREE_TRIES = 5
SHARED_TRIES, SHARED_SECONDS = 50, 3600
_FIRST_WAIT, _LONGEST_WAIT = 15, 900
_FORGOTTEN_AFTER = 86_400
LIFETIME_SECONDS = 24 * 3600  # however busy
_MAX_SESSIONS = 100


class _StoredPassword(Stored, frozen=True):
    hash: str


class Password:
    """A salted scrypt hash, read at each use. A damaged file lets nobody in."""

    def __init__(self, state_folder: Path) -> None:
        self.path = state_folder / "console.json"

    def digest(self) -> str | None:
        """None until a password is chosen. It changes with every `set`."""
        try:
            return read_stored(self.path, _StoredPassword).hash
        except FileNotFoundError:
            return None
        except DamagedError as error:
            advice = "`mailfilter web --set-password` replaces it"
            raise DataError(f"{self.path} is damaged; {advice}") from error

    def set(self, password: str) -> str:
        """Returns the new digest."""
        if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
            raise UsageError(f"a password has {MIN_LENGTH} to {MAX_LENGTH} characters")
        if not password.isprintable():
            raise UsageError("a password has only characters that can be typed into a browser")
        digest = generate_password_hash(_normalised(password), method="scrypt")
        files.make_folder(self.path.parent)
        files.write(self.path, msgspec.json.encode(_StoredPassword(digest)) + b"\n")
        return digest


def matches(password: str, digest: str) -> bool:
    return len(password) <= MAX_LENGTH and check_password_hash(digest, _normalised(password))


def _normalised(password: str) -> str:
    """Keyboards differ in how they encode an accent."""
    return unicodedata.normalize("NFKC", password)


class Throttle:
    """Slows guessing, without letting a guesser lock out a browser that has logged in before.

    Each client gets a few free tries, and then waits twice as long after each. Unknown browsers
    also share one allowance, so many addresses gain nothing. The counts live in memory.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._tries: dict[str, tuple[int, float]] = {}  # how many, and when the last was
        self._shared: collections.deque[float] = collections.deque(maxlen=SHARED_TRIES)
        self._lock = threading.Lock()

    def admit(self, client: str, *, is_known: bool) -> float:
        """Seconds still to wait. At 0 the try is counted already, so parallel ones count too."""
        now = self.clock()
        with self._lock:
            self._tries = {c: t for c, t in self._tries.items() if now - t[1] < _FORGOTTEN_AFTER}
            count, last = self._tries.get(client, (0, now))
            wait = 0.0
            if count >= FREE_TRIES:
                wait = last + min(_FIRST_WAIT << (count - FREE_TRIES), _LONGEST_WAIT) - now
            if not is_known and len(self._shared) == SHARED_TRIES:
                wait = max(wait, self._shared[0] + SHARED_SECONDS - now)
            if wait > 0:
                return wait
            self._tries[client] = count + 1, now
            if not is_known:
                self._shared.append(now)
            return 0

    def forgive(self, client: str, *, is_known: bool) -> None:
        """The try was right."""
        with self._lock:
            self._tries.pop(client, None)
            if not is_known and self._shared:
                self._shared.pop()


def network_of(address: str) -> str:
    """One IPv6 customer has a whole /64."""
    ip = parse_ip(address)
    if isinstance(ip, ipaddress.IPv6Address):
        return str(ipaddress.IPv6Network((int(ip), 64), strict=False))
    return str(ip or "local")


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
    samples: dict[str, Any] = dataclasses.field(default_factory=dict)  # of the Check page


class Sessions:
    """They live in memory, so a restart ends them, as does a new password."""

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
