"""Counts what a run over many messages left out, and puts that into words."""

import collections

from mailfilter.errors import DataError, warn
from mailfilter.mailboxes.items import NotMailError, SkippedError

_MAX_WARNINGS = 10


class Tally:
    def __init__(self) -> None:
        self.skipped: collections.Counter[str] = collections.Counter()  # messages, by reason
        self.not_mail: collections.Counter[str] = collections.Counter()  # files, by format
        self.unreadable: list[str] = []
        self.doubts: list[str] = []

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
