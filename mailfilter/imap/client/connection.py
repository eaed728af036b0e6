"""Sends commands at a pace and of a size that the server takes.

Every error leaves as one of those in `refusals`. A result that the server has cut short
(RFC 9738) is never returned, since what is missing from it would look deleted.
"""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError

from mailfilter.errors import TryAgainError
from mailfilter.imap.client.refusals import BusyError, backoff, failure_of, suggested_delay
from mailfilter.imap.control import log
from mailfilter.imap.job import Job

PATIENCE_SECONDS = 60  # a longer wait is not spent connected
_TRIES = 6

T = TypeVar("T")


class CutShortError(TryAgainError):
    """The command took in too many messages. `Connection.limit` is lower now."""


class Connection:
    def __init__(self, client: IMAPClient, job: Job) -> None:
        self.client, self.job = client, job
        self._refusals = 0  # in a row
        self._resume_at = 0.0
        for capability in self.ask(client.capabilities):
            if match := re.fullmatch(rb"(?:MESSAGE|SAVE)LIMIT=([1-9]\d{0,9})", capability):
                job.message_limit = min(job.message_limit, int(match[1]))

    @property
    def limit(self) -> int:
        return self.job.message_limit

    def has(self, capability: str) -> bool:
        return bool(self.client.has_capability(capability))

    def ask(self, command: Callable[[], T], subject: str = "", tries: int = _TRIES) -> T:
        """While the server is busy, it waits and asks again."""
        while True:
            self._pause()
            try:
                result = command()
            except (OSError, IMAPClientError) as error:
                self._require_whole()
                failure = failure_of(error, subject)
                is_busy = isinstance(failure, BusyError)
                self.job.allowance.stay_away(suggested_delay(str(error)))
                if is_busy:
                    log("throttled", cause=failure, retry_seconds=f"{self.slow_down():.1f}")
                if not (is_busy and (tries := tries - 1)):
                    raise failure from error
            else:
                self._refusals = 0
                self._require_whole()
                return result

    def in_batches(
        self, items: Sequence[int], most: int, command: Callable[[Sequence[int]], T]
    ) -> Iterator[T]:
        """For a command that can safely be repeated."""
        start = 0
        while batch := items[start : start + min(most, self.limit)]:
            try:
                result = self.ask(lambda: command(batch))
            except CutShortError:
                continue
            start += len(batch)
            yield result

    def slow_down(self) -> float:
        """Puts off the next command, and returns by how many seconds."""
        delay = backoff(self._refusals)
        self._refusals += 1
        self._resume_at = time.monotonic() + delay
        return max(delay, self.job.allowance.seconds_to_stay_away())

    def _pause(self) -> None:
        self.job.control.check()
        asked = self.job.allowance.seconds_to_stay_away()
        if (seconds := max(asked, self._resume_at - time.monotonic())) > PATIENCE_SECONDS:
            # No BusyError, which a caller might lay at the door of one message or folder.
            raise TryAgainError(f"the server is throttling us; trying again in {seconds:.0f} s")
        self.job.control.sleep(seconds)

    def _require_whole(self) -> None:
        # imaplib keeps response codes, and IMAPClient has no way to ask for them.
        codes = self.client._imap.untagged_responses.pop("MESSAGELIMIT", None)
        if codes is None:
            return
        if self.limit == 1:
            raise TryAgainError("the server cuts short even a command on one message")
        stated = re.match(rb"[1-9]\d{0,9}", codes[-1] or b"")
        halved = min(self.limit, 1 << 16) // 2
        self.job.message_limit = (
            int(stated[0]) if stated and int(stated[0]) < self.limit else halved
        )
        raise CutShortError(f"the server takes {self.limit} messages at a time")
