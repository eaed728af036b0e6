"""Learns from the mail that a server passes: correspondents, and labels that it is sure of.

The ledger is written by a thread, so it never delays mail. While the ledger is out of reach or
slow, lessons are dropped and the cause is logged once.
"""

import collections
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from mailfilter.checks.case import Case
from mailfilter.config.settings import Config
from mailfilter.errors import describe
from mailfilter.ledger.acquaintance import remember, sent_digests
from mailfilter.ledger.extract import Extract, pack
from mailfilter.ledger.messages import Entry
from mailfilter.ledger.opening import open_ledger
from mailfilter.ledger.quotas import add_within_quotas
from mailfilter.scoring.models import TEXT_MODELS
from mailfilter.state.folder import SITE, State, owner_of
from mailfilter.training.automatic import label_of

_GATHER_SECONDS = 0.5  # one transaction for many messages
_MAX_WAITING = 1_000
_REST_SECONDS = 600  # once the day's quota is used up


class Sent(NamedTuple):
    owner: str
    digests: set[int]


class Label(NamedTuple):
    sender: str
    entry: Entry


def lesson_of(case: Case, now: float) -> Sent | Label | None:
    if case.is_outgoing:
        envelope = case.envelope
        # A bounce answers anyone, and spam means that someone's account has been taken over.
        if envelope.mail_from == "" or case.verdict.is_spam:
            return None
        digests = sent_digests(case.message, case.config.site, envelope.recipients)
        return Sent(
            owner_of(envelope.mail_from or envelope.auth_user, case.config.aliases), digests
        )
    if not case.config.learning.automatic or case.config.model not in TEXT_MODELS or case.is_ruled:
        return None
    if (is_spam := label_of(case)) is None or _is_personal(case):
        return None
    extract = pack(Extract(case.message, case.envelope, case.facts))
    return Label(
        case.message.origin.address, Entry(case.identity, is_spam, now, "automatic", extract)
    )


def _is_personal(case: Case) -> bool:
    """Whether a user's own corrections may have swayed it. Their taste is no label for the site."""
    if not case.has("LEARNED", "LEARNED_TEXT", "LEARNED_SENDER"):
        return False
    return len(case.overlays) > len(case.models.overlays(SITE))


def learn(config: Config, lessons: list[Sent | Label]) -> bool:
    """Returns whether there is room for more labels today."""
    sent = collections.defaultdict[str, set[int]](set)
    for lesson in lessons:
        if isinstance(lesson, Sent):
            sent[lesson.owner] |= lesson.digests
    with open_ledger(config) as ledger:
        for owner, digests in sent.items():
            remember(ledger, State(config.state_folder), owner, digests)
        if not (labels := [lesson for lesson in lessons if isinstance(lesson, Label)]):
            return True
        has_room = add_within_quotas(ledger, labels, config.learning.automatic_per_day)
        ledger.trim(SITE, config.learning.max_messages)
    return has_room


class Apprentice:
    """One for each process. Its thread starts with the first lesson, and so after any fork."""

    def __init__(self, log: Callable[..., None]) -> None:
        self._log = log
        self._waiting: list[Sent | Label] = []
        self._lock, self._hurry = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._resting_until = 0.0
        self._failure: str | None = None

    def observe(self, case: Case) -> None:
        """Call it while the message's bytes are still there. It neither waits nor raises."""
        now = time.time()
        if len(self._waiting) >= _MAX_WAITING or (
            now < self._resting_until and not case.is_outgoing
        ):
            return
        try:
            lesson = lesson_of(case, now)
            if lesson is not None:
                self._add(case.config, lesson)
        except Exception as error:
            self._complain(error)

    def flush(self, seconds: float = 5.0) -> None:
        """Waits, for so long at most, until what has been observed is in the ledger."""
        if thread := self._thread:
            self._hurry.set()
            thread.join(seconds)
            self._hurry.clear()

    def _add(self, config: Config, lesson: Sent | Label) -> None:
        with self._lock:
            self._config = config
            self._waiting.append(lesson)
            if self._thread is None:
                thread = threading.Thread(target=self._work, daemon=True)
                thread.start()
                self._thread = thread

    def _work(self) -> None:
        while True:
            self._hurry.wait(_GATHER_SECONDS)
            with self._lock:
                lessons, self._waiting = self._waiting, []
                if not lessons:
                    self._thread = None
                    return
            try:
                if not learn(self._config, lessons):
                    self._resting_until = time.time() + _REST_SECONDS
                self._failure = None
            except Exception as error:
                self._complain(error)

    def _complain(self, error: Exception) -> None:
        if self._failure != (cause := describe(error)):
            self._failure = cause
            self._log("cannot learn from passing mail", cause=cause)
