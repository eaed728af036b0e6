"""Reads many messages, counts what it took and left out, and puts that into words."""

import collections
import functools
from collections.abc import Callable, Iterator
from typing import TypeVar

from mailfilter.errors import DataError, plural, warn
from mailfilter.mailboxes.items import Item, Jobs, Mailbox, NotMailError, SkippedError
from mailfilter.mailboxes.mbox import looks_like_mbox
from mailfilter.mailboxes.parallel import map_batches

R = TypeVar("R")

_MAX_WARNINGS = 10
_LIKE_MBOX = "read as one message; if it is an mbox, give it a name that ends in .mbox"


class Tally:
    def __init__(self, *, takes_deleted: bool = False) -> None:
        self._takes_deleted = takes_deleted
        self.taken: collections.Counter[Mailbox] = collections.Counter()
        self.skipped: collections.Counter[str] = collections.Counter()  # messages, by reason
        self.not_mail: collections.Counter[str] = collections.Counter()  # files, by format
        self.unreadable: list[str] = []
        self.doubts: list[str] = []

    def read_all(
        self, read: Callable[[Mailbox, Item], R], jobs: Jobs, workers: int = 1
    ) -> Iterator[R]:
        """`read` runs in a worker, and may raise. The counts are complete once this has ended."""

        def attempt(job: tuple[Mailbox, Item]) -> tuple[Mailbox, R | DataError, list[str]]:
            box, item = job[0], job[1].loaded()
            if item.failure:
                return box, item.failure, []
            try:
                if not self._takes_deleted and (reason := item.why_gone):
                    raise SkippedError(reason)
                is_doubtful = not item.in_mbox and looks_like_mbox(item.read())
                return box, read(box, item), [f"{item.source}: {_LIKE_MBOX}"] if is_doubtful else []
            except Exception as error:
                return box, error if isinstance(error, SkippedError) else item.error_from(error), []

        batch = functools.partial(map, attempt)
        for box, result, doubts in map_batches(batch, jobs, workers, lambda job: job[1].held_bytes):
            self.doubts += doubts
            if isinstance(result, DataError):
                self.leave_out(result)
            else:
                self.taken[box] += 1
                yield result

    def leave_out(self, error: DataError) -> bool:
        """Returns whether it is a fault, and not just something to skip."""
        if not isinstance(error, SkippedError):
            self.unreadable.append(str(error))
            return True
        (self.not_mail if isinstance(error, NotMailError) else self.skipped)[str(error)] += 1
        return False

    def warn(self) -> None:
        """Of the first few causes of each kind."""
        for causes in (self.unreadable, self.doubts):
            for cause in causes[:_MAX_WARNINGS]:
                warn(cause)
            if len(causes) > _MAX_WARNINGS:
                warn(f"and {len(causes) - _MAX_WARNINGS:,} more")

    def report(self) -> None:
        for line in self.skipped_lines():
            print(line)
        self.warn()

    def skipped_lines(self) -> list[str]:
        lines = [f"Skipped {plural(n, 'message')}: {reason}." for reason, n in self.skipped.items()]
        if total := self.not_mail.total():
            files = "1 file that is" if total == 1 else f"{total:,} files that are"
            kinds = ", ".join(f"{kind} ({count:,})" for kind, count in self.not_mail.most_common())
            lines.append(f"Skipped {files} not mail: {kinds}.")
        return lines
