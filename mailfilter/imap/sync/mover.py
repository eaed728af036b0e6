"""Scans the inbox's new mail and moves its spam to Junk. A trial only says what it would move.

The intent to move is saved first, so a move is known for ours wherever we are interrupted. If the
server refuses a move, the mail stays and the next pass tries again. A scan enters the history when
its message is settled, so one that has to be repeated is recorded once.
"""

import collections
from collections.abc import Iterator

from mailfilter.engine import Scan
from mailfilter.history.recorder import Recorder
from mailfilter.imap.client import account as commands
from mailfilter.imap.client.folders import INBOX
from mailfilter.imap.control import log
from mailfilter.imap.sync.journal import Sync
from mailfilter.mailboxes.parallel import batches
from mailfilter.verdict import Unscanned, Verdict, rounded_down


class Mover:
    def __init__(self, sync: Sync, recorder: Recorder) -> None:
        self._sync, self._job, self._recorder = sync, sync.job, recorder
        self._account, self._journal = sync.account, sync.journal
        self._moves_nothing = self._job.dry_run or self._job.config.actions.runs_beside_another

    def sort_new_mail(self) -> None:
        """Raises RefusedError if the server would not move the spam."""
        self._resume()
        job, journal, inbox = self._job, self._journal, self._journal.inbox
        keys = {uid: inbox.copies[uid].key for uid in journal.uids_at(inbox, "new")}
        unscanned = collections.Counter(keys.values())
        spam: dict[int, Scan] = {}
        for batch in filter(None, self._account.download(inbox.position, inbox.sizes(keys))):
            scans = {d.uid: job.engine.scan(d.raw, user=job.owner) for d in batch}
            unscanned.subtract(keys[uid] for uid in scans)
            spam |= {uid: scan for uid, scan in scans.items() if _is_spam(scan)}
            if kept := [uid for uid in scans if uid not in spam or self._moves_nothing]:
                journal.mark((keys[uid] for uid in kept), "kept")
                self._sync.advance()
            for uid in kept:
                self._report("would move" if spam.pop(uid, None) else "kept", uid, scans[uid])
            # Of two messages with one key, neither moves unless both are spam.
            self._settle({uid: spam.pop(uid) for uid in list(spam) if not unscanned[keys[uid]]})
        self._settle(spam)

    def _settle(self, spam: dict[int, Scan]) -> None:
        journal, movable = self._journal, []
        for uid, scan in spam.items():
            if journal.stage(journal.inbox.copies[uid].key) == "new":
                movable.append(uid)
            else:
                self._report("kept", uid, scan)
        for uids in self._batches(movable):
            with self._job.control.held():
                self._move(uids)
                for uid in uids:
                    self._report("moved", uid, spam[uid], journal.junk.position.folder)
                self._record(uids)

    def _report(self, event: str, uid: int, scan: Scan, to: str | None = None) -> None:
        outcome, case = scan.outcome, scan.case
        fields: dict[str, object] = {"folder": INBOX, "uid": uid}
        if isinstance(outcome, Unscanned):
            fields |= {"verdict": "unscanned", "cause": outcome.cause}
        else:
            fields |= {"verdict": outcome.verdict, "score": rounded_down(outcome.score)}
        if case:
            fields["message_id"] = case.message.field("message-id").strip() or None
        log(event, **fields, to=to)
        if not self._job.dry_run:
            self._recorder.record(scan, "imap", action="junk" if to else "deliver")

    def _move(self, uids: list[int]) -> None:
        account, journal = self._account, self._journal
        account.reopen(journal.inbox.position, writable=True)
        journal.mark((journal.inbox.copies[uid].key for uid in uids), "moving")
        self._sync.save()
        account.mark_as_ours(uids)
        if account.has("MOVE"):
            account.move(uids, journal.junk.position.folder)
        else:
            account.copy(uids, journal.junk.position.folder)
            self._remove_copied(uids)

    def _remove_copied(self, uids: list[int]) -> None:
        self._journal.copied = self._journal.inbox.position, uids
        self._sync.save()
        self._account.mark_deleted(uids)
        self._account.expunge(uids)
        self._journal.copied = None

    def _record(self, uids: list[int]) -> None:
        inbox = self._journal.inbox
        self._journal.mark([inbox.copies[uid].key for uid in uids], "junk")
        self._job.has_advanced = True
        # Keep listing any that the server left in the inbox, or it would later look like a rescue.
        for uid in set(uids) - self._account.still_there(uids):
            del inbox.copies[uid]
        self._sync.save()

    def _resume(self) -> None:
        """Settles moves that were begun and whose source is still in the inbox."""
        account, journal, inbox = self._account, self._journal, self._journal.inbox
        if self._moves_nothing:
            journal.copied = None
        elif journal.copied:
            position, uids = journal.copied
            if account.open(INBOX, writable=True).validity == position.validity:
                account.expunge(uids)  # takes only those that we came as far as marking
            journal.copied = None
            self._sync.save()
        if not (uids := journal.uids_at(inbox, "moving")):
            return
        junk, copied = journal.junk, []
        in_junk, junk_keys = collections.Counter(junk.copies.values()), junk.keys()
        for uid in uids:
            copy = inbox.copies[uid]
            if copy.key not in junk_keys:
                # While the server withholds part of Junk, copying again could make a duplicate.
                if not self._job.fetch_failures.has_postponed(junk.position, junk.unread):
                    journal.mark([copy.key], "new")
            elif in_junk[copy] and not (account.has("MOVE") or self._moves_nothing):
                in_junk[copy] -= 1
                copied.append(uid)
            else:  # the copy in Junk may not be ours, so both stay
                journal.mark([copy.key], "junk")
        for batch in self._batches(copied):
            account.reopen(inbox.position, writable=True)
            self._remove_copied(batch)
            for uid in batch:
                log("moved", folder=INBOX, uid=uid, to=journal.junk.position.folder)
            self._record(batch)

    def _batches(self, uids: list[int]) -> Iterator[list[int]]:
        return batches(uids, count=min(commands.BATCH_MESSAGES, self._account.limit))


def _is_spam(scan: Scan) -> bool:
    return isinstance(scan.outcome, Verdict) and scan.outcome.is_spam
