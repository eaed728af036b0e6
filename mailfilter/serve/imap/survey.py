"""Compares the server with the journal, and notes there what each change calls for.

It changes nothing on the server. Messages are matched by key, so a changed UIDVALIDITY only means
reading a folder's summaries again. If it fails, the journal in memory must be thrown away.
"""

import contextlib
import time
from typing import NamedTuple

from mailfilter.serve.imap import origins
from mailfilter.serve.imap.account import Account, RefusedError
from mailfilter.serve.imap.folders import INBOX, Folders
from mailfilter.serve.imap.journal import Copy, Journal, Listing, Position, Sighting, Stage
from mailfilter.serve.imap.summary import Summary
from mailfilter.serve.log import log

MAX_SWEPT = 5_000  # of another folder's arrivals, at one look
_REMEMBERED_SECONDS = 366 * 86_400
_IN_JUNK: tuple[Stage, ...] = ("old_spam", "junked", "junk")
_BEEN_IN_JUNK: tuple[Stage, ...] = (*_IN_JUNK, "moving", "gone")


class _Reading(NamedTuple):
    listing: Listing
    arrivals: dict[int, Summary]
    renumbered: bool
    passed_unseen: int


def survey(account: Account, folders: Folders, journal: Journal) -> bool:
    """Returns whether anything has changed."""
    started, looked_at = time.time(), journal.looked_at
    # Junk first: whatever reaches it later has left its trace in the inbox by then.
    junk = _read(account, folders.junk, journal.junk)
    inbox = _read(account, INBOX, journal.inbox)
    journal.looked_at = started
    if (junk.listing, inbox.listing) == (journal.junk, journal.inbox):
        return False

    in_junk, in_inbox = junk.listing.keys(), inbox.listing.keys()
    journal.mark(journal.at("moving") - in_inbox, "junk")
    if inbox.renumbered:  # a half-done move can no longer be told from a rescue
        journal.mark(journal.at("moving") & in_junk, "junk")
        journal.mark(journal.at("moving"), "kept")
    # After a change of Junk folder, the old one's mail must not pass for rescued.
    same_junk = journal.junk.position.folder == folders.junk
    unseen = inbox.passed_unseen + _sweep(account, folders, journal, in_junk, read=same_junk)
    if looked_at is None:
        journal.mark(in_inbox, "old_ham")
        journal.mark(in_junk, "old_spam")
        journal.mark(in_junk & in_inbox, "junk")
    else:
        explained = _note_junk(journal, junk, looked_at, unseen + journal.passed_unseen)
        journal.passed_unseen = max(unseen - explained, 0)
        _note_inbox(journal, inbox, looked_at, junk.passed_unseen)
    journal.mark(journal.at(*_IN_JUNK) - in_junk, "gone")
    journal.mark(journal.at("old_ham", "new") - in_inbox, "kept")
    journal.junk, journal.inbox = junk.listing, inbox.listing
    _forget_old(journal, in_junk | in_inbox, started - _REMEMBERED_SECONDS)
    return True


def _read(account: Account, folder: str, known: Listing) -> _Reading:
    position = account.open(folder)
    renumbered = (folder, position.validity) != (known.position.folder, known.position.validity)
    if renumbered and known.position.folder:
        log("renumbered", folder=folder)
    before = {} if renumbered else known.copies
    uids = account.all_uids(position)
    arrivals = account.summaries([uid for uid in uids if uid not in before])
    copies = {uid: before[uid] for uid in uids if uid in before}
    copies |= {uid: Copy(summary.key, summary.size) for uid, summary in arrivals.items()}
    position = _past(position, uids)
    unseen = 0 if renumbered else _skipped(known.position, position, uids)
    return _Reading(Listing(position, copies), arrivals, renumbered, unseen)


def _past(position: Position, uids: list[int]) -> Position:
    """Mail may have arrived since the folder was opened."""
    next_uid = max(position.next_uid, uids[-1] + 1 if uids else 1)
    return Position(position.folder, position.validity, next_uid)


def _skipped(before: Position, now: Position, uids: list[int]) -> int:
    return max(now.next_uid - before.next_uid - sum(uid >= before.next_uid for uid in uids), 0)


def _sweep(
    account: Account, folders: Folders, journal: Journal, in_junk: set[bytes], *, read: bool
) -> int:
    """Looks through what has reached the other folders, and returns how much passed unseen.

    It runs before this pass's arrivals in Junk are noted, so that a copy which was elsewhere
    all along, such as in a backup folder, is no sighting.
    """
    been_in_junk, just_left = journal.at(*_BEEN_IN_JUNK), journal.at(*_IN_JUNK) - in_junk
    unseen, names = 0, folders.keeping + folders.discarding
    journal.others = {name: journal.others[name] for name in names if name in journal.others}
    for name in names:
        with contextlib.suppress(RefusedError):  # such as a shared folder that we may not read
            known, now = journal.others.get(name), account.position(name)
            # A new or renumbered folder may be an old one, full of such copies.
            first = known.next_uid if known and known.validity == now.validity else 0
            if read and now != known and (first or just_left):
                now = account.open(name)
                uids = account.uids(first or 1)
                now = _past(now, uids)
                for uid, summary in account.summaries(uids[-MAX_SWEPT:]).items():
                    if summary.key in (been_in_junk if first else just_left):
                        _sight(journal, now, uid, summary)
                    elif summary.key not in journal.notes and name in folders.keeping:
                        journal.mark([summary.key], "filed")
                if known and first and name in folders.keeping:
                    unseen += _skipped(known, now, uids)
            journal.others[name] = now
    return unseen


def _note_junk(journal: Journal, junk: _Reading, looked_at: float, passed_unseen: int) -> int:
    """Returns how many of the messages that passed unseen have turned up here."""
    strangers = {}
    for uid, summary in junk.arrivals.items():
        stage = journal.stage(summary.key)
        if stage == "gone" or (stage is None and junk.renumbered):
            journal.mark([summary.key], "junk")
        elif stage not in _BEEN_IN_JUNK:
            by_user = origins.user_junked(stage, summary, looked_at)
            journal.mark([summary.key], "junked" if by_user else "junk")
            if by_user is None:
                strangers[uid] = summary
            elif not by_user:
                _log_not_learned(junk, uid)
    junked = {
        summary.key for summary in origins.junked_unseen([*strangers.values()], passed_unseen)
    }
    journal.mark(junked, "junked")
    for uid, summary in strangers.items():
        if summary.key not in junked:
            _log_not_learned(junk, uid)
    return len(junked)


def _log_not_learned(junk: _Reading, uid: int) -> None:
    log("not learned", folder=junk.listing.position.folder, uid=uid, cause="filed by a filter")


def _note_inbox(journal: Journal, inbox: _Reading, looked_at: float, left_junk: int) -> None:
    there_before = journal.inbox.keys() if inbox.renumbered else set()
    for uid, summary in inbox.arrivals.items():
        stage = journal.stage(summary.key)
        if stage in _BEEN_IN_JUNK:
            # An earlier sighting here has lost its UID, and is renewed.
            earlier = journal.sightings.get(summary.key, [])
            if summary.key not in there_before or any(s.position.folder == INBOX for s in earlier):
                _sight(journal, inbox.listing.position, uid, summary)
        elif stage in (None, "filed"):
            reason = origins.reason_to_keep(summary, looked_at, left_junk)
            journal.mark([summary.key], "kept" if reason else "new")
            if reason:
                log("kept", folder=INBOX, uid=uid, cause=reason)


def _sight(journal: Journal, position: Position, uid: int, summary: Summary) -> None:
    journal.sightings.setdefault(summary.key, []).append(Sighting(position, uid, summary.size))


def _forget_old(journal: Journal, present: set[bytes], before: float) -> None:
    for key, note in list(journal.notes.items()):
        if note.since < before and note.stage != "rescued" and key not in present:
            del journal.notes[key]
            journal.sightings.pop(key, None)
