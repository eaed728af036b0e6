"""What the work on one account needs, and keeps from one connection to the next."""

import collections
import hashlib
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from mailfilter.config.imap import AccountSettings
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.imap.allowance import Allowance
from mailfilter.imap.control import Control
from mailfilter.state.folder import owner_of

MAX_MESSAGE_BYTES = 4 << 20  # only this much of a longer message is read
FIRST_REST_SECONDS, _MAX_REST_SECONDS = 60.0, 3600.0

Place = tuple[str, int, int]  # folder, UIDVALIDITY, UID


class _Rest(NamedTuple):
    until: float
    seconds: float
    is_to_blame: bool  # else no other message could show that the server was working


class FetchFailures:
    """Messages whose FETCH has failed, and those that are set aside for a while.

    It outlives a connection, because Dovecot hangs up when asked for a damaged message. Nothing is
    set aside for good, or across a restart, since the fault may have been the server's.
    """

    def __init__(self) -> None:
        self.counts: collections.Counter[Place] = collections.Counter()
        self.last_cause = ""
        self._rests: dict[Place, _Rest] = {}

    def note_failure(self, places: Iterable[Place], cause: object) -> None:
        self.counts.update(places)
        self.last_cause = str(cause)

    def clear(self, places: Iterable[Place]) -> None:
        for place in places:
            self.counts.pop(place, None)
            self._rests.pop(place, None)

    def set_aside(self, place: Place, *, is_to_blame: bool) -> bool:
        """Returns whether that is news. After its rest it gets one more try."""
        last = self._rests.get(place)
        seconds = min(2 * last.seconds, _MAX_REST_SECONDS) if last else FIRST_REST_SECONDS
        self._rests[place] = _Rest(time.monotonic() + seconds, seconds, is_to_blame)
        self.counts[place] -= 1
        return last is None or last.is_to_blame != is_to_blame

    def is_resting(self, place: Place) -> bool:
        return place in self._rests and self._rests[place].until > time.monotonic()

    def postponed(self) -> set[Place]:
        """Those set aside through what may be the server's fault."""
        return {place for place, rest in self._rests.items() if not rest.is_to_blame}


class Job:
    def __init__(
        self, config: Config, settings: AccountSettings, control: Control, *, dry_run: bool
    ) -> None:
        trusted = (*config.senders.trusted_servers, *(settings.trusted_servers or ()))
        senders = msgspec.structs.replace(config.senders, trusted_servers=trusted)
        self.config = msgspec.structs.replace(config, senders=senders)
        self.settings, self.control, self.dry_run = settings, control, dry_run
        self.owner = owner_of(settings.user, config.aliases)
        self.engine = Engine(self.config, cut_at=MAX_MESSAGE_BYTES)
        self.fetch_failures = FetchFailures()
        self.allowance = Allowance(
            self.file(".usage"), settings.import_megabytes_per_day, dry_run=dry_run
        )
        self.message_limit = 1 << 32  # the most that one command may touch (RFC 9738)
        self.has_advanced = False  # set by any step that need not be done again

    def file(self, suffix: str) -> Path:
        name = hashlib.sha256(self.settings.name.lower().encode()).hexdigest()[:32]
        return self.config.state_folder / "imap" / f"{name}{suffix}"
