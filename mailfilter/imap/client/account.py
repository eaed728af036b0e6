"""The IMAP commands that we use, in bounded batches.

Folders are opened read-only and content is fetched with BODY.PEEK. Only the methods under "Changes"
alter anything. A UID is used only under the UIDVALIDITY that it was read with.
"""

import contextlib
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from imapclient import DELETED, IMAPClient

from mailfilter.errors import TryAgainError, describe
from mailfilter.imap.client.connection import (
    BusyError,
    Connection,
    CutShortError,
    DroppedError,
    RefusedError,
)
from mailfilter.imap.client.fetcher import Fetcher
from mailfilter.imap.client.folders import Folders, sort_folders
from mailfilter.imap.client.summary import (
    MOVED_KEYWORD,
    SUMMARY_ITEMS,
    Fetched,
    Summary,
    arrival,
    section,
    summary_of,
)
from mailfilter.imap.control import log
from mailfilter.imap.job import MAX_MESSAGE_BYTES, NO_LIMIT, Job, Position
from mailfilter.mailboxes.parallel import batches

MAX_HEADER_BYTES = 32 << 10
BATCH_MESSAGES = 100
BATCH_SUMMARIES = 500
_BATCH_BYTES = 16 << 20
_SAMPLE = 20
_SEARCH_WINDOW = 50_000  # imaplib refuses an answer that is longer than 1 MB


class Download(NamedTuple):
    uid: int
    raw: bytes
    arrived: float | None


class Account(Connection):
    """`count` and `modseq` are the open folder's. Without CONDSTORE (RFC 7162) `modseq` is 0."""

    def __init__(self, client: IMAPClient, job: Job) -> None:
        super().__init__(client, job)
        self._opened, self.count, self.modseq = Position("", 0, 0), 0, 0
        self._takes_keyword = False
        self._foreign: tuple[str, ...] = ()  # how shared folders' names, and other users', begin
        if self.has("CONDSTORE"):
            with contextlib.suppress(RefusedError):  # asking once switches it on
                self.ask(lambda: client.folder_status("INBOX", ["HIGHESTMODSEQ"]))
        if self.has("NAMESPACE"):
            with contextlib.suppress(RefusedError):
                _, others, shared = self.ask(client.namespace)
                self._foreign = tuple(n for n, _ in [*(others or ()), *(shared or ())] if n)

    def folders(self, junk_so_far: str) -> Folders:
        listing = self.ask(self.client.list_folders)
        return sort_folders(listing, self.job.settings, self._foreign, junk_so_far)

    def position(self, folder: str) -> Position:
        items = ["UIDVALIDITY", "UIDNEXT"]
        status = self.ask(lambda: self.client.folder_status(folder, items), folder)
        return Position(folder, status.get(b"UIDVALIDITY", 0), status.get(b"UIDNEXT", 0))

    def open(self, folder: str, *, writable: bool = False) -> Position:
        status = self.ask(lambda: self.client.select_folder(folder, not writable), folder)
        self._opened = Position(folder, status.get(b"UIDVALIDITY", 0), status.get(b"UIDNEXT", 0))
        self.count = status.get(b"EXISTS", 0)
        self.modseq = status.get(b"HIGHESTMODSEQ", 0) if self.has("CONDSTORE") else 0
        allowed = {b"\\*", MOVED_KEYWORD.encode()}
        self._takes_keyword = not allowed.isdisjoint(status.get(b"PERMANENTFLAGS", ()))
        return self._opened

    def reopen(self, known: Position, *, writable: bool = False) -> None:
        if self.open(known.folder, writable=writable).validity != known.validity:
            raise TryAgainError(f"{known.folder} was renumbered while we were working on it")

    @contextlib.contextmanager
    def unless_refused(self) -> Iterator[None]:
        """For work on a folder that we can do without, such as a shared one that is not ours."""
        try:
            yield
        except (RefusedError, BusyError):
            self.position("INBOX")  # raises, if the fault is not that folder's alone

    def uids(self, first: int = 1, criterion: str = "UNDELETED") -> list[int]:
        """Those that the folder held when it was opened. \\Deleted counts as gone."""
        while True:
            with contextlib.suppress(CutShortError):
                windows = self._windows(first)
                answers = [self.ask(partial(self._search, criterion, "UID", w)) for w in windows]
                # N:* always takes in the last message.
                return sorted({uid for answer in answers for uid in answer if uid >= first})

    def still_there(self, uids: Sequence[int]) -> set[int]:
        """What an answer leaves out is asked for again, in case it was cut short in silence."""
        missing = set(uids)
        while True:
            answers = self.in_batches(
                sorted(missing),
                BATCH_SUMMARIES,
                lambda batch: self._search("UNDELETED", "UID", _set(batch)),
            )
            if not (found := missing.intersection(itertools.chain.from_iterable(answers))):
                return set(uids) - missing
            missing -= found

    def summaries(self, uids: Sequence[int]) -> dict[int, Summary]:
        """Leaves out messages that have gone or cannot be read, as every fetch does."""
        found, failures = {}, self.job.fetch_failures
        for batch in batches(uids, count=BATCH_SUMMARIES):
            for uid, fetched in self._fetch(batch, SUMMARY_ITEMS).items():
                try:
                    if summary := summary_of(fetched):
                        found[uid] = summary
                except Exception as error:
                    failures.set_aside(self._opened.place(uid), is_to_blame=True)
                    log("unreadable", folder=self._opened.folder, uid=uid, cause=describe(error))
        return found

    def headers(self, uids: Sequence[int]) -> dict[int, bytes]:
        fetched = self._fetch(uids, [f"BODY.PEEK[HEADER]<0.{MAX_HEADER_BYTES}>"])
        return {uid: section(item, b"BODY[") or b"" for uid, item in fetched.items()}

    def download(self, known: Position, sizes: Mapping[int, int]) -> Iterator[list[Download]]:
        items = ("INTERNALDATE", f"BODY.PEEK[]<0.{MAX_MESSAGE_BYTES}>")
        uids = sorted(sizes)
        for batch in batches(uids, lambda uid: capped(sizes[uid]), BATCH_MESSAGES, _BATCH_BYTES):
            self.reopen(known)
            yield [
                Download(uid, raw, arrival(fetched))
                for uid, fetched in self._fetch(batch, items).items()
                if (raw := section(fetched, b"BODY[]")) is not None
            ]

    # Changes, to at most `limit` messages of the open folder.

    def mark_as_ours(self, uids: Sequence[int]) -> None:
        if self._takes_keyword:
            with contextlib.suppress(RefusedError, BusyError, CutShortError):
                self.ask(lambda: self.client.add_flags(uids, [MOVED_KEYWORD], silent=True), tries=3)

    def move(self, uids: Sequence[int], target: str) -> None:
        self._change(lambda: self.client.move(uids, target), target)

    def copy(self, uids: Sequence[int], target: str) -> None:
        self._change(lambda: self.client.copy(uids, target), target)

    def mark_deleted(self, uids: Sequence[int]) -> None:
        self._change(lambda: self.client.add_flags(uids, [DELETED], silent=True))

    def expunge(self, uids: Sequence[int]) -> None:
        """Without UIDPLUS they stay, marked: a plain EXPUNGE would take the user's mail too."""
        if self.has("UIDPLUS"):
            list(self.in_batches(uids, BATCH_MESSAGES, self.client.uid_expunge))

    def _change(self, command: Callable[[], object], subject: str = "") -> None:
        """Never repeated blindly: a struggling server may have done part of what it refuses."""
        try:
            self.ask(command, subject, tries=1)
        except (BusyError, CutShortError) as error:
            raise DroppedError(str(error)) from error

    def _search(self, *criteria: str) -> list[int]:
        return list(self.client.search(list(criteria)))

    def _windows(self, first: int) -> list[str]:
        """Ranges of UIDs from `first` on, each with few enough messages for one SEARCH."""
        size, end = min(_SEARCH_WINDOW, self.limit), self._opened.next_uid
        if not self.count or 0 < end <= first:
            return []
        steps = range(0) if 0 < end <= first + size else range(size + 1, self.count + 1, size)
        cuts = sorted(uid for uid in self._uids_at(steps) if uid > first)
        bounds = itertools.pairwise([first, *cuts, end])
        return [f"{low}:{high - 1 if high else '*'}" for low, high in bounds]

    def _uids_at(self, numbers: Sequence[int]) -> list[int]:
        """Those of the messages with these sequence numbers."""
        if not (numbers and self.is_uid_only):
            answers = self.in_batches(
                numbers, BATCH_SUMMARIES, lambda batch: self._search(_set(batch))
            )
            return list(itertools.chain.from_iterable(answers))
        uids: list[int] = []  # the server takes no sequence numbers, so we count for ourselves
        while page := self.highest_uids(uids[0] if uids else NO_LIMIT):
            uids = page + uids
        return [uids[number - 1] for number in numbers if number <= len(uids)]

    def _fetch(self, uids: Sequence[int], items: Sequence[str]) -> dict[int, Fetched]:
        def sample() -> list[int]:
            return self._uids_at(random.sample(range(1, self.count + 1), min(self.count, _SAMPLE)))

        return Fetcher(self, self._opened, items, sample).fetch(uids)


def capped(size: int) -> int:
    return min(size, MAX_MESSAGE_BYTES)


def _set(numbers: Iterable[int]) -> str:
    return ",".join(map(str, numbers))
