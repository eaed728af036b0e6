"""Sends commands at a pace and of a size that the server takes, and tells its failures apart.

Providers mostly explain themselves in prose, so this knows RFC 5530's codes and the phrases that
their users report. Other words count as a refusal of that one command. A result that the server has
cut short (RFC 9738) is never returned, since what is missing from it would look deleted.
"""

import contextlib
import random
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError
from imapclient.response_parser import parse_fetch_response

from mailfilter.errors import TryAgainError, describe
from mailfilter.imap.client.summary import Fetched
from mailfilter.imap.control import Stop, log
from mailfilter.imap.job import MAX_SUGGESTED_SECONDS, NO_LIMIT, Job

T = TypeVar("T")

PATIENCE_SECONDS = 60  # for a longer wait we disconnect
LOGOUT_SECONDS = 2
_TRIES = 6
FIRST_DELAY_SECONDS, _MAX_DELAY_SECONDS = 1.0, 300

_BUSY = re.compile(
    r"\[(UNAVAILABLE|INUSE|LIMIT|OVERQUOTA)\]|throttl|unavailable|too many|temporar|rate limit"
    r"|bandwidth|server (is )?busy|system (error|problem)|try (again )?later|back-?off",
    re.IGNORECASE,
)
# In answer to a move, OVERQUOTA has its usual meaning, unless Gmail adds its own.
_FULL = re.compile(r"^(copy|move) failed: \[OVERQUOTA\](?!.*bandwidth)", re.IGNORECASE)
_SESSION_OVER = re.compile(
    r"token ?(has |is )?expired|session (has )?(expired|invalidated)|\[EXPIRED\]"
    r"|\[AUTHENTICATIONFAILED\]|authenticated but not connected|not authenticated",
    re.IGNORECASE,
)
_SUGGESTION = re.compile(
    r"(?:back-?off time|retry[ -]after|(?:try again|retry) in|wait)\W{1,3}(\d{1,12}(?:\.\d+)?) ?"
    r"(ms|millisecond|s\b|sec|min|hour)?",
    re.IGNORECASE,
)
_UNIT_SECONDS = {"ms": 0.001, "millisecond": 0.001, "min": 60, "hour": 3600}


class RefusedError(TryAgainError):
    """The server declined one command. The connection is still good."""


class BusyError(TryAgainError):
    """The server wants to be left alone for a while."""


class DroppedError(TryAgainError):
    """A working session has ended or is in doubt. A new one will get further."""


class ExpiredError(DroppedError):
    """The session or its token has expired, which is no fault of the command."""


class CutShortError(TryAgainError):
    """The command took in too many messages. `Connection.limit` is lower now."""


class Connection:
    def __init__(self, client: IMAPClient, job: Job) -> None:
        self.client, self.job = client, job
        self._refusals = 0  # in a row
        self._resume_at, self._has_waited = 0.0, False
        # imaplib keeps the responses that IMAPClient does not know, and has no public way to them.
        self._imaplib = client._imap
        for capability in self.ask(client.capabilities):
            if match := re.fullmatch(rb"(?:MESSAGE|SAVE)LIMIT=([1-9]\d{0,9})", capability):
                job.message_limit = min(job.message_limit, int(match[1]))
        # Yahoo shows only the newest part of a large folder until UIDONLY (RFC 9586) is on.
        self.is_uid_only = False
        if self.has("UIDONLY") and self.limit < NO_LIMIT:
            with contextlib.suppress(RefusedError):
                self.is_uid_only = b"UIDONLY" in self.ask(lambda: client.enable("UIDONLY"))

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
                may_pass = isinstance(failure, BusyError)
                self.job.allowance.stay_away(suggested_delay(str(error)))
                if may_pass:
                    log("throttled", cause=failure, retry_seconds=f"{self.slow_down():.1f}")
                if not (may_pass and (tries := tries - 1)):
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

    def fetch(self, uids: Sequence[int], items: Sequence[str]) -> dict[int, Fetched]:
        """A command for `ask`."""
        try:
            answer = self.client.fetch(uids, items)
            if self.is_uid_only:
                answer = parse_fetch_response(self._take("UIDFETCH") or [None], False)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            raise RefusedError(f"an answer that cannot be read: {type(error).__name__}") from error
        return {uid: answer[uid] for uid in uids if uid in answer}

    def highest_uids(self, below: int) -> list[int]:
        """As many as the server gives at once. It works from the top down (RFC 9738)."""

        def search() -> list[int]:
            found = self.client.search(["UID", f"1:{below - 1}"])
            self._take("MESSAGELIMIT")
            return sorted(uid for uid in found if uid < below)

        return self.ask(search) if below > 1 else []

    def wait_for_news(self, seconds: float) -> None:
        """Without IDLE it just waits. Whatever the server says is news, so it need not be read."""
        if has_idle := self.has("IDLE"):
            self.ask(self.client.idle, tries=1)
        if not self._has_waited:
            log("watching", by="IDLE" if has_idle else "polling")
        self._has_waited = True
        if not has_idle:
            self.job.control.sleep(seconds)
            return
        try:
            self.job.control.await_reply(self.client.socket(), seconds)
        except Stop:  # a dead server must not hold that up
            self.client.socket().settimeout(LOGOUT_SECONDS)
            with contextlib.suppress(OSError, IMAPClientError):
                self.client.idle_done()
            raise
        self.client.idle_done()

    def slow_down(self) -> float:
        """Puts off the next command, and returns by how many seconds."""
        delay = backoff(self._refusals)
        self._refusals += 1
        self._resume_at = time.monotonic() + delay
        return max(delay, self.job.allowance.seconds_to_stay_away())

    def _take(self, response: str) -> list[Any]:
        return list(self._imaplib.untagged_responses.pop(response, ()))

    def _pause(self) -> None:
        self.job.control.check()
        asked = self.job.allowance.seconds_to_stay_away()
        if (seconds := max(asked, self._resume_at - time.monotonic())) > PATIENCE_SECONDS:
            # Not a BusyError, for which a caller might blame one message or folder.
            raise TryAgainError(f"the server is throttling us; trying again in {seconds:.0f} s")
        self.job.control.sleep(seconds)

    def _require_whole(self) -> None:
        if not (codes := self._take("MESSAGELIMIT")):
            return
        if self.limit == 1:
            raise TryAgainError("the server cuts short even a command on one message")
        stated = re.match(rb"[1-9]\d{0,9}", codes[-1] or b"")
        halved = min(self.limit, 1 << 16) // 2
        is_lower = stated and int(stated[0]) < self.limit
        self.job.message_limit = int(stated[0]) if stated and is_lower else halved
        raise CutShortError(f"the server takes {self.limit} messages at a time")


def failure_of(error: Exception, subject: str = "") -> TryAgainError:
    """What an error from IMAPClient amounts to. The server may echo `subject`, a folder's name."""
    words = describe(error) if isinstance(error, OSError) and error.strerror else str(error)
    text = f"{subject}: {words}" if subject else words
    if isinstance(error, OSError):
        return DroppedError(text)
    words = re.sub(rf"(?<![\w\[]){re.escape(subject)}(?!\w)", "", words) if subject else words
    if _SESSION_OVER.search(words):
        return ExpiredError(text)
    if isinstance(error, IMAPClientAbortError):
        return DroppedError(text)
    return BusyError(text) if is_busy(words) and not _FULL.search(words) else RefusedError(text)


def is_busy(words: str) -> bool:
    return bool(_BUSY.search(words))


def suggested_delay(words: str) -> float:
    """In seconds; 0 if there is none."""
    if not (match := _SUGGESTION.search(words)):
        return 0
    unit = match[2] or ("ms" if match[0].lower().startswith("back") else "s")  # Exchange's habit
    return min(float(match[1]) * _UNIT_SECONDS.get(unit.lower(), 1), MAX_SUGGESTED_SECONDS)


def backoff(failures: int) -> float:
    """The seconds to wait after so many earlier failures in a row."""
    longest = min(FIRST_DELAY_SECONDS * 2 ** min(failures, 30), _MAX_DELAY_SECONDS)
    return random.uniform(longest / 2, longest)
