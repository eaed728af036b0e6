"""Fetches from the open folder, and tells a message that is at fault from a server that is.

One unreadable message fails a whole FETCH, in the same words that a struggling server may use. So
a batch that keeps failing is asked for singly, and a message is set aside only if it goes on
failing while others, fetched between its tries, succeed. If they fail too, BusyError is raised.
"""

from collections.abc import Callable, Sequence

from mailfilter.imap.client.connection import (
    BusyError,
    Connection,
    CutShortError,
    DroppedError,
    ExpiredError,
    RefusedError,
    is_busy,
)
from mailfilter.imap.client.summary import Fetched, section
from mailfilter.imap.control import log
from mailfilter.imap.job import REPLY_BYTES, Position

_FAILURES_TOGETHER, _FAILURES_IN_ALL = 2, 4
_WITNESSES = 3


class Fetcher:
    def __init__(
        self,
        connection: Connection,
        folder: Position,
        items: Sequence[str],
        sample: Callable[[], list[int]],
    ) -> None:
        """`sample` gives a few of the folder's UIDs at random."""
        self._connection, self._folder, self._items = connection, folder, items
        self._sample, self._place = sample, folder.place
        self._fetch_failures = connection.job.fetch_failures

    def fetch(self, uids: Sequence[int]) -> dict[int, Fetched]:
        """Leaves out messages that have gone or are set aside."""
        found: dict[int, Fetched] = {}
        wanted = [uid for uid in uids if not self._fetch_failures.is_resting(self._place(uid))]
        while wanted:
            together = [uid for uid in wanted if self._failures(uid) < _FAILURES_TOGETHER]
            batch = together[: self._connection.limit] or wanted[:1]
            fetched = self._try(batch, 2) if together or self._deserves_a_try(batch[0]) else {}
            if fetched is not None:
                found |= fetched
                # Ask again for those left out, until an answer is empty.
                settled = set(fetched or batch)
                wanted = [uid for uid in wanted if uid not in settled]
        return dict(sorted(found.items()))

    def _try(self, uids: list[int], tries: int) -> dict[int, Fetched] | None:
        """None if it failed."""
        connection, places = self._connection, list(map(self._place, uids))
        try:
            answer = connection.ask(lambda: connection.fetch(uids, self._items), tries=tries)
        except CutShortError:
            return None
        except DroppedError as error:
            if not (isinstance(error, ExpiredError) or is_busy(str(error))):
                self._fetch_failures.note_failure(places, error)
            raise
        except (RefusedError, BusyError) as error:
            self._fetch_failures.note_failure(places, error)
            if isinstance(error, RefusedError):
                connection.slow_down()
            return None
        self._fetch_failures.clear(places)
        parts = [part for item in answer.values() for part in item.values()]
        size = sum(len(part) for part in parts if isinstance(part, bytes))
        connection.job.allowance.spend(size + REPLY_BYTES * len(answer))
        # News of a changed flag comes in the same form, without content.
        return {uid: item for uid, item in answer.items() if section(item, b"BODY[") is not None}

    def _deserves_a_try(self, uid: int) -> bool:
        """Sets the message aside if it has failed too often."""
        cause, others_work = self._fetch_failures.last_cause, self._others_work(uid)
        if self._failures(uid) < _FAILURES_IN_ALL:
            return True
        if self._fetch_failures.set_aside(self._place(uid), is_to_blame=others_work):
            self._connection.job.has_advanced = True
            event = "unreadable" if others_work else "postponed"
            log(event, folder=self._folder.folder, uid=uid, cause=cause)
        return False

    def _others_work(self, suspect: int) -> bool:
        """False if the folder has too few other messages to tell."""
        others = [uid for uid in self._sample() if uid != suspect]
        # Leave out those that have failed alone, since asking for one may drop the connection.
        others = [uid for uid in others if self._failures(uid) <= _FAILURES_TOGETHER]
        witnesses = sorted(others, key=self._failures)[:_WITNESSES]
        if any(self._try([uid], 1) for uid in witnesses):
            return True
        if len(witnesses) == _WITNESSES:
            raise BusyError(f"the server gives out no mail: {self._fetch_failures.last_cause}")
        return False

    def _failures(self, uid: int) -> int:
        return self._fetch_failures.counts[self._place(uid)]
