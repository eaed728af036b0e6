"""Imports, once, the newest mail of the inbox, Junk and the folders where wanted mail is kept.

Folders take turns, a batch each, so an import that the day's allowance cuts short has some of
everything. Each batch is saved. A message with several labels or copies is downloaded once. A
folder is given up only if it keeps failing while the server gives out other mail.
"""

import random
import time
from typing import Literal

from mailfilter.featurize.mime.structure import read_header
from mailfilter.featurize.sender.addresses import address_in
from mailfilter.imap.client import account as commands
from mailfilter.imap.client.folders import Folders
from mailfilter.imap.client.summary import MAX_SUMMARY_BYTES, Summary
from mailfilter.imap.control import log
from mailfilter.imap.job import REPLY_BYTES, Position, SpentError
from mailfilter.imap.sync.journal import BEEN_IN_JUNK, Backlog, Copy, Listing, Stage, Sync
from mailfilter.imap.sync.lessons import learn
from mailfilter.imap.sync.survey import may_be_unwanted

_TURN_SECONDS = 30  # then new mail is seen to
_PROGRESS_SECONDS = 5
_REST_SECONDS, _MAX_REFUSALS = 600, 5  # of a folder that the server will not give out
_NOT_HAM: tuple[Stage, ...] = (*BEEN_IN_JUNK, "new", "old_ham", "rescued")


class Importer:
    """`is_held_up` says that a turn has failed through what may be the whole server's fault."""

    def __init__(self, sync: Sync) -> None:
        self._sync = sync
        self._job, self._account, self._journal = sync
        self._listed: dict[str, list[int]] = {}
        self._resting_until: dict[str, float] = {}
        self._paused_until = self._shown_at = 0.0
        # All Mail and labels also show unsorted new mail. Until a survey, it would pass for wanted.
        self._needs_survey = False
        self.is_held_up = False

    def work(self, folders: Folders) -> bool:
        """Returns whether there is more that it could do at once."""
        journal, deadline = self._journal, time.monotonic() + _TURN_SECONDS
        self._needs_survey = False
        if journal.backlogs is None:
            journal.backlogs = _plan_import(self._sync, folders)
            self._needs_survey = any(backlog.role == "ham" for backlog in journal.backlogs)
            self._sync.save()
        backlogs = journal.backlogs
        if self._job.dry_run:
            for one in (one for one in backlogs if one.role != "excluded"):
                log("would import", folder=one.position.folder, label=one.label, messages=one.left)
            backlogs.clear()
        while time.monotonic() >= self._paused_until and (backlog := self._next(backlogs)):
            if self._needs_survey or time.monotonic() > deadline:
                return True
            try:
                self._take_turn(backlog, backlogs)
            except SpentError:
                seconds = self._job.allowance.seconds_until_more()
                self._paused_until = time.monotonic() + seconds
                cause = "import_megabytes_per_day is used up"
                log("import paused", cause=cause, left=_left(backlogs), hours=round(seconds / 3600))
        return False

    def _next(self, backlogs: list[Backlog]) -> Backlog | None:
        """Trash and the like come before folders of wanted mail, which may show their mail too."""
        excluding = any(backlog.role == "excluded" for backlog in backlogs)
        for backlog in backlogs:
            is_resting = self._resting_until.get(backlog.position.folder, 0) > time.monotonic()
            if not (is_resting or (excluding and backlog.role == "ham")):
                return backlog
        return None

    def _take_turn(self, backlog: Backlog, backlogs: list[Backlog]) -> None:
        folder, served = backlog.position.folder, False
        with self._account.unless_refused():
            if backlog.role == "inbox":
                served = self._from_listing(backlog, self._journal.inbox, "old_ham", "kept")
            elif backlog.role == "junk":
                served = self._from_listing(backlog, self._journal.junk, "old_spam", "junk")
            else:
                served = self._from_folder(backlog)
        if served:
            backlog.refusals = 0
        else:
            self._put_off(backlog)
        backlogs.remove(backlog)
        if backlog.left and backlog.refusals < _MAX_REFUSALS:
            backlogs.append(backlog)
        elif backlog.role != "excluded" and (backlog.taken or backlog.skipped or backlog.left):
            counts = {"messages": backlog.taken, "skipped": backlog.skipped + backlog.left or None}
            log("imported", folder=folder, label=backlog.label, **counts)
        if not backlogs:
            self._journal.passed, self._journal.trained_revision = set(), None
        elif time.monotonic() > self._shown_at + _PROGRESS_SECONDS:
            self._shown_at = time.monotonic()
            log("importing", left=_left(backlogs))
        self._sync.advance()

    def _put_off(self, backlog: Backlog) -> None:
        folder, until = backlog.position.folder, time.monotonic() + _REST_SECONDS
        self._resting_until[folder] = until
        listings = self._journal.inbox, self._journal.junk
        witnesses = [one for one in listings if one.copies and one.position.folder != folder]
        if any(map(self._gives_mail, witnesses)):
            backlog.refusals += 1
        else:
            self.is_held_up = True
            if witnesses:  # so the other folders would fare no better
                self._paused_until = until
        log("import postponed", folder=folder, left=backlog.left)

    def _gives_mail(self, listing: Listing) -> bool:
        sizes = listing.sizes([random.choice(list(listing.copies))])
        with self._account.unless_refused():
            return any(self._account.download(listing.position, sizes))
        return False

    def _from_listing(self, backlog: Backlog, listing: Listing, due: Stage, done: Stage) -> bool:
        journal = self._journal
        waiting = journal.uids_at(listing, due)[::-1][: backlog.left]
        copies = {uid: listing.copies[uid] for uid in waiting[: commands.BATCH_MESSAGES]}
        if (handled := self._import(backlog, listing.position, copies)) is None:
            return False
        journal.mark((copies[uid].key for uid in handled), done)
        backlog.left = len(waiting) - len(handled)
        if not backlog.left:
            journal.mark(journal.at(due), done)
        return True

    def _from_folder(self, backlog: Backlog) -> bool:
        journal, now = self._journal, self._account.open(backlog.position.folder)
        if now.validity != backlog.position.validity:
            backlog.position, backlog.left = now, self._job.settings.train_messages
            self._listed.pop(now.folder, None)
            self._needs_survey = True
            return True
        waiting = self._waiting_in(backlog)
        most = commands.BATCH_MESSAGES if backlog.role == "ham" else commands.BATCH_SUMMARIES
        batch = self._job.allowance.fitting(dict.fromkeys(waiting[:most], MAX_SUMMARY_BYTES))
        summaries = self._account.summaries(batch)
        if self._job.fetch_failures.has_postponed(backlog.position, batch):
            return False
        if backlog.role == "excluded":
            journal.passed.update(summary.key for summary in summaries.values())
        else:
            copies = self._wanted(summaries)
            if (handled := self._import(backlog, backlog.position, copies)) is None:
                return False
            journal.mark({copies[uid].key for uid in handled} - journal.notes.keys(), "filed")
            unhandled = max(copies.keys() - handled, default=0)
            batch = [uid for uid in batch if uid > unhandled]
            backlog.skipped += sum(uid not in summaries for uid in batch)
        was, backlog.left = backlog.position, len(waiting) - len(batch)
        backlog.position = was.at(min(batch, default=was.next_uid))
        return True

    def _waiting_in(self, backlog: Backlog) -> list[int]:
        """In the open folder. The newest come first."""
        folder = backlog.position.folder
        if folder not in self._listed:
            self._listed[folder] = self._account.uids()[::-1]
        end = backlog.position.next_uid
        return [uid for uid in self._listed[folder] if uid < end or not end][: backlog.left]

    def _wanted(self, summaries: dict[int, Summary]) -> dict[int, Copy]:
        journal, chosen, in_inbox = self._journal, {}, self._journal.inbox.keys()
        for uid, summary in summaries.items():
            key = summary.key
            is_settled = key in journal.passed or key in in_inbox or journal.stage(key) in _NOT_HAM
            if not (is_settled or may_be_unwanted(summary)):
                chosen[key] = uid
        uids = sorted(chosen.values(), reverse=True)
        return {uid: Copy(summaries[uid].key, summaries[uid].size) for uid in uids}

    def _import(
        self, backlog: Backlog, position: Position, copies: dict[int, Copy]
    ) -> list[int] | None:
        """Returns the first of them, as many as there was room for; None if the server failed."""
        job, sizes = self._job, {uid: commands.capped(copy.size) for uid, copy in copies.items()}
        # What would not fit into a whole day must not hold up the rest for ever.
        possible = {u: n for u, n in sizes.items() if n + REPLY_BYTES <= job.allowance.daily_bytes}
        fitting = job.allowance.fitting(possible)
        taken = own = 0
        for batch in self._account.download(position, {uid: sizes[uid] for uid in fitting}):
            received = [d for d in batch if backlog.role != "ham" or not self._is_own(d.raw)]
            taken += len(learn(job, position.folder, received, backlog.label, "import"))
            own += len(batch) - len(received)
        if job.fetch_failures.has_postponed(position, fitting):
            return None
        unhandled = max(possible.keys() - fitting, default=0)
        handled = [uid for uid in copies if uid > unhandled]
        self._journal.passed.update(copies[uid].key for uid in handled)
        backlog.taken += taken
        backlog.skipped += len(handled) - taken - own
        return handled

    def _is_own(self, raw: bytes) -> bool:
        fields, _ = read_header(raw, 0, len(raw))
        authors = (address_in(value) for name, value in fields if name == "from")
        return str(self._job.settings.username).lower() in authors


def _left(backlogs: list[Backlog]) -> int:
    return sum(backlog.left for backlog in backlogs)


def _plan_import(sync: Sync, folders: Folders) -> list[Backlog]:
    journal, most = sync.journal, sync.job.settings.train_messages
    if not most:
        journal.mark(journal.at("old_ham"), "kept")
        journal.mark(journal.at("old_spam"), "junk")
        return []
    junk, inbox = journal.junk, journal.inbox
    backlogs = [
        Backlog(inbox.position, min(len(journal.uids_at(inbox, "old_ham")), most), "inbox"),
        Backlog(junk.position, min(len(journal.uids_at(junk, "old_spam")), most), "junk"),
    ]
    if ham := _backlogs(sync, folders.ham, "ham"):
        excluded = [name for name in folders.discarding if name not in folders.ham]
        backlogs += _backlogs(sync, excluded, "excluded") + ham
    return [backlog for backlog in backlogs if backlog.left]


def _backlogs(sync: Sync, names: list[str], role: Literal["ham", "excluded"]) -> list[Backlog]:
    account, most, backlogs = sync.account, sync.job.settings.train_messages, []
    for name in names:
        backlog = Backlog(Position(name, 0, 0), most, role)  # if refused, it is tried again
        with account.unless_refused():
            backlog = Backlog(account.open(name), min(account.count, most), role)
        if backlog.left:
            backlogs.append(backlog)
    return backlogs
