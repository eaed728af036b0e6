"""What every step of a pass works with."""

from collections.abc import Callable
from typing import NamedTuple

from mailfilter.imap.client.account import Account
from mailfilter.imap.job import Job
from mailfilter.imap.sync.journal import Journal


class Desk(NamedTuple):
    job: Job
    account: Account
    journal: Journal
    save: Callable[[], None]

    def advance(self) -> None:
        """Saves a step that need not be done again."""
        self.save()
        self.job.has_advanced = True
