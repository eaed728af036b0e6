"""What we remember of one account: where each message was, and what is still to be done with it.

It holds folder names, UIDs and digests, and no text of any message. The file is replaced whole,
so a crash leaves the last saved one. A damaged file, or a later release's, raises DataError.

A field added to a record with named fields needs a default, which is what older files get.
"""

import time
from collections.abc import Iterable
from typing import Literal, NamedTuple

import msgspec

from mailfilter.errors import DataError
from mailfilter.imap.client.account import Account
from mailfilter.imap.client.summary import Summary
from mailfilter.imap.job import Job, Position
from mailfilter.state import files
from mailfilter.state.folder import DamagedError, Stored, read_stored

Stage = Literal[
    "old_ham",  # in the inbox at the first run; to be imported
    "old_spam",  # in Junk at the first run; to be imported
    "new",  # in the inbox; to be scanned
    "moving",  # we are about to move it, or were when we stopped
    "junked",  # the user put it into Junk; to be learned
    "junk",  # in Junk, with nothing to do
    "gone",  # has left Junk; a sighting makes that a rescue
    "rescued",  # learned as ham
    "kept",  # stays in the inbox
    "filed",  # seen only in some other folder
]
IN_JUNK: tuple[Stage, ...] = ("old_spam", "junked", "junk")
BEEN_IN_JUNK: tuple[Stage, ...] = (*IN_JUNK, "moving", "gone")


class Copy(msgspec.Struct, frozen=True, array_like=True, gc=False):
    key: bytes
    size: int


class Listing(msgspec.Struct):
    """The inbox or Junk, by UID."""

    position: Position
    copies: dict[int, Copy] = {}
    unread: list[int] = []  # there, but the server gave no summary
    count: int = 0  # with `modseq` and the position, it shows that nothing has changed
    modseq: int = 0

    def keys(self) -> set[bytes]:
        return {copy.key for copy in self.copies.values()}

    def sizes(self, uids: Iterable[int]) -> dict[int, int]:
        return {uid: self.copies[uid].size for uid in uids}


class Sighting(msgspec.Struct, frozen=True, array_like=True):
    """A copy that turned up outside Junk after its message had gone in."""

    position: Position
    uid: int
    size: int


class Note(msgspec.Struct, frozen=True, array_like=True, gc=False):
    stage: Stage
    since: int


class Beginning(msgspec.Struct, frozen=True):
    """The inbox at the first run. What comes while we are still reading it is new mail."""

    position: Position
    time: float


class ReadAhead(msgspec.Struct):
    """Summaries from a long survey that has not yet ended."""

    validity: int
    summaries: dict[int, Summary] = {}


class Backlog(msgspec.Struct):
    """What remains to import from one folder, newest first."""

    position: Position  # `next_uid` falls as we go
    left: int
    role: Literal["inbox", "junk", "ham", "excluded"]
    taken: int = 0
    skipped: int = 0
    refusals: int = 0

    @property
    def label(self) -> Literal["spam", "ham"]:
        return "spam" if self.role == "junk" else "ham"


class Journal(msgspec.Struct):
    inbox: Listing = msgspec.field(default_factory=lambda: Listing(Position("", 0, 0)))
    junk: Listing = msgspec.field(default_factory=lambda: Listing(Position("", 0, 0)))
    others: dict[str, Position] = {}
    notes: dict[bytes, Note] = {}
    sightings: dict[bytes, list[Sighting]] = {}
    looked_at: float | None = None  # None until the first survey
    trained_revision: int | None = None  # the ledger's, when we last trained
    beginning: Beginning | None = None
    read_ahead: dict[str, ReadAhead] = {}
    backlogs: list[Backlog] | None = None  # None until the import is planned
    passed: set[bytes] = set()  # by the import in hand, which must not take them (again)
    sent: dict[str, Position] = {}
    copied: tuple[Position, list[int]] | None = None  # to Junk, and not yet expunged from the inbox

    def stage(self, key: bytes) -> Stage | None:
        note = self.notes.get(key)
        return note.stage if note else None

    def mark(self, keys: Iterable[bytes], stage: Stage) -> None:
        self.notes.update(dict.fromkeys(keys, Note(stage, int(time.time()))))

    def at(self, *stages: Stage) -> set[bytes]:
        return {key for key, note in self.notes.items() if note.stage in stages}

    def uids_at(self, listing: Listing, stage: Stage) -> list[int]:
        return sorted(uid for uid, copy in listing.copies.items() if self.stage(copy.key) == stage)


class _Saved(Stored, frozen=True):
    journal: Journal


def load_journal(job: Job) -> Journal:
    path = job.file(".journal")
    try:
        return read_stored(path, _Saved, msgspec.msgpack.decode).journal
    except FileNotFoundError:
        return Journal()
    except DamagedError as error:
        raise DataError(f"{path} is damaged; remove it to start afresh") from error


class Sync(NamedTuple):
    """What every step of a pass over an account works with."""

    job: Job
    account: Account
    journal: Journal

    def save(self) -> None:
        if not self.job.dry_run:
            with files.replacing(self.job.file(".journal"), shareable=False) as file:
                file.write(msgspec.msgpack.encode(_Saved(self.journal)))

    def advance(self) -> None:
        """Saves a step that need not be done again."""
        self.save()
        self.job.has_advanced = True
