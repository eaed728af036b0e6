"""Compares the server with the journal, and notes there what each change calls for.

It changes nothing on the server. Messages are matched by key, so a changed UIDVALIDITY only means
reading a folder's summaries again. If it fails, the journal in memory must be thrown away.

IMAP does not say who moved a message. In doubt, one in Junk is not learned and one in the inbox is
not moved. Servers may leave gaps in a folder's UIDs, so a gap only ever adds to the doubt.
"""

import time
from typing import NamedTuple

from mailfilter.imap.client import account as commands
from mailfilter.imap.client.folders import INBOX, Folders
from mailfilter.imap.client.summary import MAX_SUMMARY_BYTES, Summary
from mailfilter.imap.control import log
from mailfilter.imap.job import Position
from mailfilter.imap.sync.journal import (
    BEEN_IN_JUNK,
    IN_JUNK,
    Beginning,
    Copy,
    Listing,
    ReadAhead,
    Sighting,
    Stage,
    Sync,
)

MAX_SWEPT = 5_000  # of another folder's arrivals, at one look
_SAVE_SECONDS = 5
_REMEMBERED_SECONDS = 366 * 86_400
# How long before our last look a message must have arrived. Both allow for the server's clock.
_SURELY_EARLIER_SECONDS = 15 * 60
_NO_LONGER_NEW_SECONDS = 86_400

_UNFIT = {"$junk", "junk", "$phishing", "\\draft"}
_NOT_JUNK = {"$notjunk", "notjunk", "nonjunk"}
_VALUED = {"\\answered", "\\flagged"}


class Reading(NamedTuple):
    listing: Listing
    arrivals: dict[int, Summary]
    renumbered: bool
    first_new_uid: int  # an arrival below it was there before: unread, hidden or marked \Deleted
    skipped_uids: int  # messages may have come and gone since the last look


class Survey:
    def __init__(self, sync: Sync) -> None:
        self._sync, self._account, self._journal = sync, sync.account, sync.journal
        self._opened: dict[str, tuple[Position, int]] = {}
        self._deleted: dict[str, list[int]] = {}
        self.filed: list[Sighting] = []  # moved from the inbox to a folder of wanted mail

    def look(self, folders: Folders) -> bool:
        """Returns whether any mail has come or gone."""
        journal, started = self._journal, time.time()
        if journal.looked_at is None and journal.beginning is None:
            journal.beginning = Beginning(self._account.open(INBOX), started)
            self._sync.save()
        # Junk first: whatever is in it has left its trace in the other folders by then.
        junk = self._read(folders.junk, journal.junk)
        inbox = self._read(INBOX, journal.inbox)
        looked_at, journal.looked_at = journal.looked_at, started
        listings, known = (junk.listing, inbox.listing), (journal.junk, journal.inbox)
        changed = not all(map(_same_mail, listings, known))
        self.filed = []
        if changed:
            self._note(folders, junk, inbox, looked_at)
        if listings != known:
            journal.junk, journal.inbox = listings
            journal.beginning, journal.read_ahead = None, {}
            self._sync.save()
        return changed

    def has_changed(self, folder: str) -> bool:
        """Opens it. True if mail has come or gone since the last look."""
        return (self._account.open(folder), self._account.count) != self._opened[folder]

    def _read(self, folder: str, known: Listing) -> Reading:
        """Lists the inbox or Junk. With CONDSTORE, an unchanged folder costs one command."""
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
        """A long reading is saved as it goes. Only the very first keeps to the allowance."""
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
                if is_first:
                    batch = sync.job.allowance.fitting(dict.fromkeys(batch, MAX_SUMMARY_BYTES))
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

    def _note(
        self, folders: Folders, junk: Reading, inbox: Reading, looked_at: float | None
    ) -> None:
        journal, in_junk, in_inbox = self._journal, junk.listing.keys(), inbox.listing.keys()
        journal.mark(journal.at("moving") - in_inbox, "junk")
        if inbox.renumbered:  # a half-done move can no longer be told from a rescue
            journal.mark(journal.at("moving") & in_junk, "junk")
            journal.mark(journal.at("moving"), "kept")
        # What was filed by the last look and is in the inbox now, the user has moved there.
        journal.mark(journal.at("filed") & in_inbox, "kept")
        self._sweep(folders, in_junk, in_inbox)
        if looked_at is None:
            self._note_first(junk, inbox)
        else:
            # A message that is new in both the inbox and Junk was delivered twice, not rescued.
            twins = (in_junk & in_inbox) - journal.notes.keys()
            alone = {uid: one for uid, one in inbox.arrivals.items() if one.key not in twins}
            self._note_junk(junk, looked_at)
            self._note_inbox(inbox._replace(arrivals=alone), looked_at, junk.skipped_uids)
        journal.mark(journal.at("moving") & journal.sightings.keys(), "junk")  # the user has acted
        journal.mark(journal.at(*IN_JUNK) - in_junk, "gone")
        journal.mark(journal.at("old_ham", "new") - in_inbox, "kept")
        self._forget_old(in_junk | in_inbox, time.time() - _REMEMBERED_SECONDS)

    def _sweep(self, folders: Folders, in_junk: set[bytes], in_inbox: set[bytes]) -> None:
        """Looks through what has reached the other folders.

        It runs before this look's arrivals in Junk are noted, so that a copy which was elsewhere
        all along, such as in a backup folder, is no sighting.
        """
        account, journal = self._account, self._journal
        been_in_junk, just_left = journal.at(*BEEN_IN_JUNK), journal.at(*IN_JUNK) - in_junk
        # After a change of Junk folder, the old one's mail must not pass for rescued.
        same_junk = journal.junk.position.folder == folders.junk
        names = folders.keeping + folders.discarding
        journal.others = {name: journal.others[name] for name in names if name in journal.others}
        for name in names:
            with account.unless_refused():
                was, now = journal.others.get(name), account.position(name)
                if was and was.validity != now.validity:
                    was = None
                # A folder that is new to us may be an old one, renamed and full of such copies.
                wanted = been_in_junk if was else just_left
                if same_junk and now != was and (was or wanted):
                    now = account.open(name)
                    uids = account.uids(max(was.next_uid, 1) if was else 1)
                    for uid, summary in account.summaries(uids[-MAX_SWEPT:]).items():
                        if summary.key in wanted:
                            self._sight(now, uid, summary)
                        # In Junk as well, it is a copy, as a rule on the server may make.
                        elif name in folders.keeping and summary.key not in in_junk:
                            if summary.key not in journal.notes:
                                journal.mark([summary.key], "filed")
                            elif name in folders.ham and self._was_filed(summary, in_inbox):
                                self.filed.append(Sighting(now, uid, summary.size))
                    now = now.past(uids)
                journal.others[name] = now

    def _was_filed(self, summary: Summary, in_inbox: set[bytes]) -> bool:
        has_left = self._journal.stage(summary.key) == "kept" and summary.key not in in_inbox
        return has_left and not may_be_unwanted(summary)

    def _note_first(self, junk: Reading, inbox: Reading) -> None:
        journal, began, in_junk = self._journal, self._journal.beginning, junk.listing.keys()
        new = {}
        if began and began.position.validity == inbox.listing.position.validity:
            first_new = began.position.next_uid
            new = {uid: summary for uid, summary in inbox.arrivals.items() if 0 < first_new <= uid}
            self._note_inbox(inbox._replace(arrivals=new), began.time, 0)
        journal.mark((s.key for uid, s in inbox.arrivals.items() if uid not in new), "old_ham")
        journal.mark(in_junk, "old_spam")
        ours = {summary.key for summary in junk.arrivals.values() if summary.moved_by_us}
        journal.mark(ours | (in_junk & inbox.listing.keys()), "junk")

    def _note_junk(self, junk: Reading, looked_at: float) -> None:
        journal, folder = self._journal, junk.listing.position.folder
        late = set(journal.junk.unread)
        for uid, summary in junk.arrivals.items():
            stage = journal.stage(summary.key)
            if stage == "gone" or (not stage and (junk.renumbered or uid in late)):
                journal.mark([summary.key], "junk")
            elif stage not in BEEN_IN_JUNK:
                # Yahoo shows only a folder's newest mail, so old mail can come into view.
                is_arrival = uid >= junk.first_new_uid or uid in late
                by_user = is_arrival and user_junked(stage, summary, looked_at)
                journal.mark([summary.key], "junked" if by_user else "junk")
                if not by_user:
                    cause = "no sign that the user moved it"
                    log("not learned", folder=folder, uid=uid, cause=cause)

    def _note_inbox(self, inbox: Reading, looked_at: float, left_junk_unseen: int) -> None:
        journal, late = self._journal, set(self._journal.inbox.unread)
        there_before = journal.inbox.keys() if inbox.renumbered else set()
        for uid, summary in inbox.arrivals.items():
            stage = journal.stage(summary.key)
            if stage in BEEN_IN_JUNK:
                sighted = {seen.position.folder for seen in journal.sightings.get(summary.key, ())}
                if summary.key not in there_before or INBOX in sighted:  # that one lost its UID
                    self._sight(inbox.listing.position, uid, summary)
            elif stage in (None, "filed", "new"):
                reason = reason_to_keep(summary, looked_at, left_junk_unseen)
                reason = "old mail" if uid < inbox.first_new_uid and uid not in late else reason
                journal.mark([summary.key], "kept" if reason else "new")
                if reason:
                    log("kept", folder=INBOX, uid=uid, cause=reason)

    def _sight(self, position: Position, uid: int, summary: Summary) -> None:
        sightings = self._journal.sightings.setdefault(summary.key, [])
        sightings.append(Sighting(position, uid, summary.size))

    def _forget_old(self, present: set[bytes], before: float) -> None:
        for key, note in list(self._journal.notes.items()):
            if note.since < before and note.stage != "rescued" and key not in present:
                del self._journal.notes[key]
                self._journal.sightings.pop(key, None)


def _same_mail(one: Listing, other: Listing) -> bool:
    return (one.position, one.copies) == (other.position, other.copies)


def user_junked(stage: Stage | None, summary: Summary, looked_at: float) -> bool:
    """Whether the user put this message into Junk. It must surely have been elsewhere first."""
    if stage == "rescued":  # it may still bear our keyword, but we never move it again
        return True
    if summary.moved_by_us:
        return False
    if stage in ("old_ham", "new", "kept"):
        return True
    # Age alone would not do: a provider dates the mail that it collects or releases late.
    if "\\seen" in summary.flags and _older(summary, looked_at - _SURELY_EARLIER_SECONDS):
        return True
    return stage == "filed" and not summary.tagged_spam


def may_be_unwanted(summary: Summary) -> bool:
    """Whether a message in a folder of wanted mail is unfit to be learned as such."""
    if summary.flags & _NOT_JUNK:
        return False
    return summary.moved_by_us or summary.tagged_spam or bool(summary.flags & _UNFIT)


def reason_to_keep(summary: Summary, looked_at: float, left_junk_unseen: int) -> str | None:
    """Why a message that is new to us, in the inbox, is there by the user's wish."""
    if summary.moved_by_us:
        return "moved once before"
    if summary.flags & _VALUED:
        return "answered or flagged"
    if summary.flags & _NOT_JUNK:
        return "marked as not junk"
    if _older(summary, looked_at - _NO_LONGER_NEW_SECONDS):
        return "old mail"
    if left_junk_unseen and (summary.tagged_spam or "\\seen" in summary.flags):
        return "may have come out of Junk"
    return None


def _older(summary: Summary, moment: float) -> bool:
    return summary.arrived is not None and summary.arrived < moment
