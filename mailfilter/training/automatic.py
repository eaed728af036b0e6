"""Learns from the mail that a server passes: correspondents, and labels that need no person.

A label rests on evidence that owes nothing to the text model, which would otherwise teach itself
its own mistakes. A sample of the other mail that passed is kept too, for `train` to hold in place.

The ledger is written by a thread, so it never delays mail. While the ledger is out of reach or
slow, lessons are dropped and the cause is logged once.
"""

import collections
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from mailfilter.checks.case import Case
from mailfilter.checks.combinations import is_borrowed
from mailfilter.config.settings import Config
from mailfilter.errors import describe
from mailfilter.featurize.sender.addresses import addresses_in
from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.ledger.extract import Extract, pack
from mailfilter.ledger.messages import PASSED, Entry, Ledger
from mailfilter.ledger.opening import open_ledger
from mailfilter.ledger.senders import remember, sent_digests
from mailfilter.mailboxes.attached import is_forward
from mailfilter.scoring.models import TEXT_MODELS
from mailfilter.scoring.text.model import starter
from mailfilter.state.folder import State, owner_of
from mailfilter.state.senders import digest
from mailfilter.training.labels import teach

_TRUST = ("REPLY_TO_SENT", "KNOWN_CORRESPONDENT", "GOOD_RECORD")
_CLEARLY_LISTED = 2  # points; lists give fewer for mail that is only suspect
_GATHER_SECONDS = 0.5  # one transaction for many messages
_MAX_WAITING = 1_000
PER_ADDRESS, PER_DOMAIN = 10, 200  # labels a day
_PASSED_SHARE = 0.02  # of a day's labels
_EVERYONE, _ALL_PASSED = 0, 1
_COUNT = """INSERT INTO mailfilter_quotas VALUES (?, ?, 1)
    ON CONFLICT (day, digest) DO UPDATE SET used = mailfilter_quotas.used + 1"""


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
    if (evidence := evidence_in(case)) is None:
        return None
    is_spam, reason = evidence
    # spamc names a user and no recipient, and `ledger erase --user` must find their mail.
    recipients = case.envelope.recipients or ((case.owner,) if case.owner else ())
    extract = pack(Extract(case.message, replace(case.envelope, recipients=recipients), case.facts))
    entry = Entry(case.identity, is_spam, now, f"automatic:{reason}", extract)
    return Label(case.message.origin.address, entry)


def evidence_in(case: Case) -> tuple[bool, str] | None:
    """Whether it is spam, and what shows that, or "passed". Evidence for both sides gives None."""
    if is_forward(case.message):  # anyone may pass on a scam, to ask or to warn
        return None
    trust = [name for name in _TRUST if case.has(name) and case.config.points.get(name) != 0]
    lists = {listing.name for listing in case.lookups.listings if listing.points >= _CLEARLY_LISTED}
    if (is_trapped := _is_trapped(case)) or len(lists) > 1:
        return None if trust else (True, "spam-trap" if is_trapped else "blocklists")
    if lists or is_borrowed(case.findings) or case.verdict.is_spam:
        return None
    if not trust:
        return False, "passed"
    # A correspondent's account may have been stolen, and their good record excuses its wording.
    is_suspect = starter().margin(case.features) >= starter().manifest.threshold
    if is_suspect or case.verdict.verdict != "ham":
        return None
    return False, "reply" if "REPLY_TO_SENT" in trust else "correspondent"


def _is_trapped(case: Case) -> bool:
    """Wanted mail may be copied to a former colleague's address, but is not sent to it alone.

    The header counts too, since a mail server may hand over one recipient at a time.
    """
    traps = {trap.lower() for trap in case.config.learning.spam_traps}
    if not (traps and case.envelope.recipients):
        return False
    domains = tuple(f"@{trap.rpartition('@')[2]}" for trap in traps)
    domains += tuple(f"@{domain}" for domain in case.config.site.domains)
    named = (one for name in ("to", "cc") for one in addresses_in(case.message.field(name)))
    recipients = [*case.envelope.recipients, *(one for one in named if one.endswith(domains))]
    # A trap with a +tag must not make a trap of its owner's plain address.
    return all(one.lower() in traps or owner_of(one) in traps for one in recipients)


def learn(config: Config, lessons: list[Sent | Label]) -> None:
    sent = collections.defaultdict[str, set[int]](set)
    for lesson in lessons:
        if isinstance(lesson, Sent):
            sent[lesson.owner] |= lesson.digests
    with open_ledger(config) as ledger:
        for owner, digests in sent.items():
            remember(ledger, State(config.state_folder), owner, digests)
        if labels := [lesson for lesson in lessons if isinstance(lesson, Label)]:
            entries = _within_quotas(ledger, labels, config.learning.automatic_per_day)
            teach(config, entries, kind="automatic")


def _within_quotas(ledger: Ledger, labels: list[Label], per_day: int) -> list[Entry]:
    """So that no flood crowds out other mail. In the ledger, the counts hold for all hosts."""
    database, day, taken = ledger.database, int(labels[-1].entry.arrived // 86_400), []
    sql = "SELECT 1 FROM mailfilter_quotas WHERE day = ? AND digest = ? AND used >= ?"
    with ledger.writing():
        database.query("DELETE FROM mailfilter_quotas WHERE day < ?", day - 1)
        for sender, entry in labels:
            limits = _limits(sender, entry.source == PASSED, per_day)
            if not any(database.query(sql, day, key, limit) for key, limit in limits.items()):
                database.query_many(_COUNT, [(day, key) for key in limits])
                taken.append(entry)
    return taken


def _limits(sender: str, is_passed: bool, per_day: int) -> dict[int, int]:
    """Mail that merely passed has counts of its own, or it would use up those of evidence."""
    if is_passed:
        own = {_ALL_PASSED: int(_PASSED_SHARE * per_day), digest("passed", sender): PER_ADDRESS}
    else:
        domain = registered_domain(sender.rpartition("@")[2])
        own = {digest("domain", domain): PER_DOMAIN, digest("address", sender): PER_ADDRESS}
    return {_EVERYONE: per_day} | own


class AutoLearner:
    """One for each process. Its thread starts with the first lesson, and so after any fork."""

    def __init__(self, log: Callable[..., None]) -> None:
        self._log = log
        self._waiting: list[Sent | Label] = []
        self._lock, self._hurry = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._failure: str | None = None

    def observe(self, case: Case) -> None:
        """Call it while the message's bytes are still there. It neither waits nor raises."""
        if len(self._waiting) >= _MAX_WAITING:
            return
        try:
            lesson = lesson_of(case, time.time())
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
                learn(self._config, lessons)
                self._failure = None
            except Exception as error:
                self._complain(error)

    def _complain(self, error: Exception) -> None:
        if self._failure != (cause := describe(error)):
            self._failure = cause
            self._log("cannot learn from passing mail", cause=cause)
