"""Slows password guessing, without letting a guesser lock out a browser that has logged in before.

Each client gets a few free tries, and then waits twice as long after each. Unknown browsers also
share one allowance, so many addresses gain nothing. The counts live in memory.
"""

import collections
import ipaddress
import threading
import time
from collections.abc import Callable

from mailfilter.featurize.sender.networks import parse_ip

FREE_TRIES = 5
SHARED_TRIES, SHARED_SECONDS = 50, 3600
_FIRST_WAIT, _LONGEST_WAIT = 15, 900
_FORGOTTEN_AFTER = 86_400


class Throttle:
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
