"""What the work on one account needs, and keeps from one connection to the next."""

import collections
import contextlib
import hashlib
import itertools
import math
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from mailfilter.config.imap import AccountSettings
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import TryAgainError
from mailfilter.featurize.sender.domains import is_free_mail
from mailfilter.imap.control import Control
from mailfilter.state import files
from mailfilter.state.folder import DamagedError, Stored, owner_of, read_stored

MAX_MESSAGE_BYTES = 4 << 20  # only this much of a longer message is read
REPLY_BYTES = 300  # what the protocol wraps around one message
MAX_SUGGESTED_SECONDS = 86_400  # the longest that a server can ask us to stay away
NO_LIMIT = 1 << 32
_HOUR = 3600
FIRST_REST_SECONDS, _MAX_REST_SECONDS = 60.0, 3600.0

Place = tuple[str, int, int]  # folder, UIDVALIDITY, UID


class Position(msgspec.Struct, frozen=True, array_like=True):
    """How far a folder has been read."""

    folder: str
    validity: int
    next_uid: int

    def place(self, uid: int) -> Place:
        return self.folder, self.validity, uid

    def at(self, next_uid: int) -> "Position":
        return Position(self.folder, self.validity, next_uid)

    def past(self, uids: list[int]) -> "Position":
        """A server need not give UIDNEXT."""
        return self.at(max(self.next_uid, uids[-1] + 1 if uids else 1))


class _Rest(NamedTuple):
    until: float
    seconds: float
    is_to_blame: bool  # False if no other message could show that the server was working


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

    def has_postponed(self, folder: Position, uids: Iterable[int]) -> bool:
        return not self.postponed().isdisjoint(map(folder.place, uids))


class SpentError(TryAgainError):
    """The day's allowance has no room for the next message."""


class _Usage(Stored, frozen=True):
    bytes_by_hour: dict[int, int] = msgspec.field(default_factory=dict)
    not_before: float = 0


class Allowance:
    """The bytes that an import may still download today, and when the server may next be asked.

    It is stored, so that a restart or a run from cron does not start the count again. Every
    download counts, but only imports are held back. A damaged file counts as empty.
    """

    def __init__(self, path: Path, megabytes: float | None, *, dry_run: bool) -> None:
        self._path, self._dry_run = path, dry_run
        self.daily_bytes = megabytes * 1e6 if megabytes else math.inf
        usage = _Usage()
        with contextlib.suppress(FileNotFoundError, DamagedError):
            usage = read_stored(path, _Usage)
        self._spent = usage.bytes_by_hour
        self._not_before = min(usage.not_before, time.time() + MAX_SUGGESTED_SECONDS)

    def spend(self, count: int) -> None:
        if count and self.daily_bytes < math.inf:
            hour = int(time.time() // _HOUR)
            self._spent = self._last_day() | {hour: self._spent.get(hour, 0) + count}
            self._save()

    def fitting(self, sizes: dict[int, int]) -> list[int]:
        """As many of the first UIDs as there is room for. Raises SpentError if that is none."""
        room = self.daily_bytes - sum(self._last_day().values())
        totals = itertools.accumulate(size + REPLY_BYTES for size in sizes.values())
        uids = [uid for uid, total in zip(sizes, totals, strict=True) if total <= room]
        if sizes and not uids:
            hours = self.seconds_until_more() / _HOUR
            raise SpentError(f"import_megabytes_per_day is used up, for {hours:.0f} hours")
        return uids

    def seconds_until_more(self) -> float:
        oldest = min(self._last_day(), default=time.time() // _HOUR)
        return (oldest + 25) * _HOUR - time.time()

    def stay_away(self, seconds: float) -> None:
        if seconds > self.seconds_to_stay_away():
            self._not_before = time.time() + seconds
            self._save()

    def seconds_to_stay_away(self) -> float:
        return max(self._not_before - time.time(), 0)

    def _last_day(self) -> dict[int, int]:
        now = time.time() // _HOUR
        return {hour: count for hour, count in self._spent.items() if now - 24 <= hour <= now + 1}

    def _save(self) -> None:
        if not self._dry_run:
            with files.replacing(self._path, shareable=False) as file:
                file.write(msgspec.json.encode(_Usage(self._spent, self._not_before)))


class Job:
    def __init__(
        self, config: Config, settings: AccountSettings, control: Control, *, dry_run: bool
    ) -> None:
        trusted = (*config.senders.trusted_servers, *(settings.trusted_servers or ()))
        senders = msgspec.structs.replace(config.senders, trusted_servers=trusted)
        self.config = msgspec.structs.replace(config, senders=senders)
        self.settings, self.control, self.dry_run = settings, control, dry_run
        self.owner = owner_of(settings.user or _colleague(config, settings), config.aliases)
        self.engine = Engine(self.config, cut_at=MAX_MESSAGE_BYTES)
        self.fetch_failures = FetchFailures()
        self.allowance = Allowance(
            self.file(".usage"), settings.import_megabytes_per_day, dry_run=dry_run
        )
        self.message_limit = NO_LIMIT  # the most that one command may touch (RFC 9738)
        self.has_advanced = False  # some work was done, so a lost connection is worth retrying

    def file(self, suffix: str) -> Path:
        name = hashlib.sha256(self.settings.name.lower().encode()).hexdigest()[:32]
        return self.config.state_folder / "imap" / f"{name}{suffix}"


def _colleague(config: Config, settings: AccountSettings) -> str | None:
    """Several logins at one organisation are several people, each with a taste of their own."""

    def organisation(account: AccountSettings) -> str | None:
        own_host = None if account.preset else account.host
        return str(account.username).lower().partition("@")[2] or own_host

    ours, everyones = organisation(settings), list(map(organisation, config.imap.all_accounts()))
    is_shared = ours and everyones.count(ours) > 1 and not is_free_mail(ours)
    return settings.username if is_shared else None
