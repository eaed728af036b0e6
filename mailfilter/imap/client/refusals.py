"""Tells from a server's words whether a failure will pass, and how long to wait.

Providers mostly explain themselves in prose, so this knows RFC 5530's codes and the phrases that
their users report. Words that it does not know count as a refusal of that one command.
"""

import random
import re

from imapclient.exceptions import IMAPClientAbortError

from mailfilter.errors import TryAgainError, describe
from mailfilter.imap.allowance import MAX_SUGGESTED_SECONDS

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
# An alert that only the user can end. Any other, such as "Web login required", may pass.
_LASTING_ALERT = re.compile(
    r"invalid credentials|password|not enabled|disabled|\[AUTHENTICATIONFAILED\]", re.IGNORECASE
)


class RefusedError(TryAgainError):
    """The server declined one command. The connection is still good."""


class BusyError(TryAgainError):
    """The server wants to be left alone for a while."""


class DroppedError(TryAgainError):
    """A working session has ended or is in doubt. A new one will get further."""


class ExpiredError(DroppedError):
    """It ended of old age, as when its token ran out, whatever we were asking."""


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


def login_may_pass(words: str) -> bool:
    if is_busy(words) or "[SERVERBUG]" in words.upper():
        return True
    return bool(re.search(r"\[(WEB)?ALERT", words.upper())) and not _LASTING_ALERT.search(words)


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
