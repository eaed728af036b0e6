"""Lists the inbox or Junk, and fetches a summary of each message that is new there.

With CONDSTORE, an unchanged folder costs one command. A long reading is saved as it goes, and
changes nothing else in the journal. The first one raises TryAgainError when the day's allowance
runs out.
"""

import time
from typing import NamedTuple

from mailfilter.errors import TryAgainError
from mailfilter.imap.client import account as commands
from mailfilter.imap.client.summary import MAX_SUMMARY_BYTES, Summary
from mailfilter.imap.control import log
from mailfilter.imap.job import Position
from mailfilter.imap.sync.journal import Copy, Listing, ReadAhead, Sync

_SAVE_SECONDS = 5


class Reading(NamedTuple):
    listing: Listing
    arrivals: dict[int, Summary]
    renumbered: bool
    first_new_uid: int  # an arrival below it was there before: unread, hidden or marked \Deleted
    skipped_uids: int  # messages may have come and gone since the last look


class Reader:
    def __init__(self, sync: Sync) -> None:
        self._sync, self._account = sync, sync.account
        self._opened: dict[str, tuple[Position, int]] = {}
        self._deleted: dict[str, list[int]] = {}

    def has_changed(self, folder: str) -> bool:
        """Opens it. True if mail has come or gone since `read`."""
        return (self._account.open(folder), self._account.count) != self._opened[folder]

    def read(self, folder: str, known: Listing) -> Reading:
        account, was = self._account, known.position
        now = account.open(folder)
        renumbered = (now.folder, now.validity) != (was.folder, was.validity)
        if renumbered and was.folder:
            log("renumbered", folder=folder)
        if self._is_unchanged(now, known):
            if not known.unread:
                return Reading(known, {}, False, was.next_uid, 0)
            uids = sorted([*known.copies, *known.unread])
        else:
            uids = account.uids()
            if not renumbered:  # asked after by number, since a listing may have been cut short
                uids = sorted({*uids, *account.still_there(sorted(known.copies.keys() - uids))})
        before = {} if renumbered else known.copies
        arrivals = self._summaries(now, [uid for uid in uids if uid not in before])
        copies = {uid: before[uid] for uid in uids if uid in before}
        copies |= {uid: Copy(summary.key, summary.size) for uid, summary in arrivals.items()}
        unread = [uid for uid in uids if uid not in copies]
        listing = Listing(now.past(uids), copies, unread, account.count, account.modseq)
        if renumbered:
            return Reading(listing, arrivals, True, 1, 0)
        issued = listing.position.next_uid - was.next_uid
        skipped = max(issued - sum(uid >= was.next_uid for uid in uids), 0)
        return Reading(listing, arrivals, False, was.next_uid, skipped)

    def _is_unchanged(self, now: Position, known: Listing) -> bool:
        account, folder = self._account, now.folder
        self._opened[folder] = now, account.count
        same_mail = (now, account.count) == (known.position, known.count)
        if account.modseq:
            return same_mail and account.modseq == known.modseq
        deleted, self._deleted[folder] = self._deleted.get(folder), account.uids(1, "DELETED")
        return same_mail and deleted == self._deleted[folder]

    def _summaries(self, opened: Position, uids: list[int]) -> dict[int, Summary]:
        sync, folder = self._sync, opened.folder
        is_first = sync.journal.looked_at is None
        if len(uids) <= commands.BATCH_SUMMARIES and not is_first:
            return self._account.summaries(uids)
        ahead = sync.journal.read_ahead.get(folder)
        if ahead is None or ahead.validity != opened.validity:
            ahead = sync.journal.read_ahead[folder] = ReadAhead(opened.validity)
        waiting, saved_at = [uid for uid in uids if uid not in ahead.summaries], time.monotonic()
        try:
            while batch := waiting[: commands.BATCH_SUMMARIES]:
                batch = self._affordable(batch) if is_first else batch
                found = self._account.summaries(batch)
                ahead.summaries |= found
                sync.job.has_advanced |= bool(found)
                del waiting[: len(batch)]
                if time.monotonic() > saved_at + _SAVE_SECONDS:
                    sync.save()
                    log("reading", folder=folder, done=len(uids) - len(waiting), of=len(uids))
                    saved_at = time.monotonic()
        finally:
            if waiting:
                sync.save()
        return {uid: ahead.summaries[uid] for uid in uids if uid in ahead.summaries}

    def _affordable(self, uids: list[int]) -> list[int]:
        allowance = self._sync.job.allowance
        if not (fitting := allowance.fitting(uids, lambda _: MAX_SUMMARY_BYTES)):
            hours = allowance.seconds_until_more() / 3600
            raise TryAgainError(f"import_megabytes_per_day is used up, for {hours:.0f} hours")
        return fitting
