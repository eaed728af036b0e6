"""Reads many messages, counts what it took and left out, and puts that into words."""

import collections
from collections.abc import Callable, Iterator
from typing import TypeVar

from mailfilter.errors import DataError, plural, warn
from mailfilter.mailboxes.items import Item, Jobs, Mailbox, NotMailError, SkippedError
from mailfilter.mailboxes.mbox import looks_like_mbox
from mailfilter.mailboxes.parallel import batches, map_batches

R = TypeVar("R")
_Job = tuple[Mailbox, Item]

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
        return self.read_together(lambda batch: [read(*batch[0])], jobs, workers, most=1)

    def read_together(
        self, read: Callable[[list[_Job]], list[R]], jobs: Jobs, workers: int, most: int = 128
    ) -> Iterator[R]:
        """`read` takes many messages. If it raises, it is given them again one by one."""

        def attempt(batch: list[_Job]) -> list[tuple[Mailbox, R | DataError, list[str]]]:
            try:
                for _, item in batch:
                    if item.failure:
                        raise item.failure
                    if not self._takes_deleted and (reason := item.why_gone):
                        raise SkippedError(reason)
                results = zip(batch, read(batch), strict=True)
                return [(box, result, _doubts_about(item)) for (box, item), result in results]
            except Exception as error:
                if len(batch) > 1:
                    return [outcome for job in batch for outcome in attempt([job])]
                [(box, item)] = batch
                named = error if isinstance(error, SkippedError) else item.error_from(error)
                return [(box, item.failure or named, [])]

        def attempt_all(some: list[_Job]) -> Iterator[tuple[Mailbox, R | DataError, list[str]]]:
            for batch in batches(((box, item.loaded()) for box, item in some), _size, most):
                yield from attempt(batch)

        for box, result, doubts in map_batches(attempt_all, jobs, workers, _size):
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


def _size(job: _Job) -> int:
    return job[1].held_bytes


def _doubts_about(item: Item) -> list[str]:
    is_doubtful = not item.in_mbox and looks_like_mbox(item.read())
    return [f"{item.source}: {_LIKE_MBOX}"] if is_doubtful else []
