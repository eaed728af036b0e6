"""Messages whose FETCH has failed, and those that are set aside for a while.

It outlives a connection, because Dovecot answers a FETCH of a damaged message by hanging up. It
does not outlive the process, and nothing is set aside for good: a judgement here may be wrong.
"""

import collections
import time
from collections.abc import Iterable
from typing import NamedTuple

FIRST_REST_SECONDS, _MAX_REST_SECONDS = 60.0, 3600.0

Place = tuple[str, int, int]  # folder, UIDVALIDITY, UID


class _Rest(NamedTuple):
    until: float
    seconds: float
    is_to_blame: bool  # else no other message could show that the server was working


class Troubles:
    def __init__(self) -> None:
        self.failures: collections.Counter[Place] = collections.Counter()
        self.last_cause = ""
        self._rests: dict[Place, _Rest] = {}

    def note_failure(self, places: Iterable[Place], cause: object) -> None:
        self.failures.update(places)
        self.last_cause = str(cause)

    def clear(self, places: Iterable[Place]) -> None:
        for place in places:
            self.failures.pop(place, None)
            self._rests.pop(place, None)

    def set_aside(self, place: Place, *, is_to_blame: bool) -> bool:
        """Returns whether that is news. After its rest it gets one more try."""
        last = self._rests.get(place)
        seconds = min(2 * last.seconds, _MAX_REST_SECONDS) if last else FIRST_REST_SECONDS
        self._rests[place] = _Rest(time.monotonic() + seconds, seconds, is_to_blame)
        self.failures[place] -= 1
        return last is None or last.is_to_blame != is_to_blame

    def is_resting(self, place: Place) -> bool:
        return place in self._rests and self._rests[place].until > time.monotonic()

    def postponed(self) -> set[Place]:
        """Those set aside through what may be the server's fault."""
        return {place for place, rest in self._rests.items() if not rest.is_to_blame}
