"""Reads many messages, counts what it took and left out, and puts that into words."""

import collections
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from mailfilter.errors import DataError, warn
from mailfilter.mailboxes.items import Item, NotMailError, SkippedError
from mailfilter.mailboxes.parallel import map_batches

B = TypeVar("B", bound=Hashable)
R = TypeVar("R")

_MAX_WARNINGS = 10


class Tally:
    def __init__(self) -> None:
        self.taken: collections.Counter[Hashable] = collections.Counter()  # by mailbox
        self.skipped: collections.Counter[str] = collections.Counter()  # messages, by reason
        self.not_mail: collections.Counter[str] = collections.Counter()  # files, by format
        self.unreadable: list[str] = []
        self.doubts: list[str] = []

    def read_all(
        self, read: Callable[[B, Item], R], jobs: Iterable[tuple[B, Item]], workers: int
    ) -> Iterator[R]:
        """Each job is a mailbox and one of its messages. `read` runs in a worker, and may raise."""

        def attempt(job: tuple[B, Item]) -> tuple[B, R | DataError]:
            box, item = job[0], job[1].loaded()
            try:
                return box, item.failure or read(box, item)
            except Exception as error:
                return box, error if isinstance(error, SkippedError) else item.error_from(error)

        batch = functools.partial(map, attempt)
        for box, result in map_batches(batch, jobs, workers, lambda job: job[1].held_bytes):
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

    def report(self) -> None:
        for line in self.skipped_lines():
            print(line)
        for cause in self.warnings:
            warn(cause)

    @property
    def warnings(self) -> list[str]:
        """The first few of each kind."""
        lines = []
        for causes in (self.unreadable, self.doubts):
            lines += causes[:_MAX_WARNINGS]
            if len(causes) > _MAX_WARNINGS:
                lines.append(f"and {len(causes) - _MAX_WARNINGS:,} more")
        return lines

    def skipped_lines(self) -> list[str]:
        lines = [
            f"Skipped {count:,} message{'s' * (count != 1)}: {reason}."
            for reason, count in self.skipped.items()
        ]
        if total := self.not_mail.total():
            files = "1 file that is" if total == 1 else f"{total:,} files that are"
            kinds = ", ".join(f"{kind} ({count:,})" for kind, count in self.not_mail.most_common())
            lines.append(f"Skipped {files} not mail: {kinds}.")
        return lines
