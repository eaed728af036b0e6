"""Learns from what the user does: moves into Junk and out of it, filing, and sending.

The ledger is written before the journal, and learning a message twice changes nothing, so a crash
in between is harmless.
"""

import collections
import contextlib

import msgspec

from mailfilter.errors import describe
from mailfilter.featurize.message import read_message
from mailfilter.history.records import Side
from mailfilter.imap.client import account as commands
from mailfilter.imap.client.account import Download
from mailfilter.imap.client.folders import INBOX, Folders
from mailfilter.imap.control import log
from mailfilter.imap.job import Job, Position, SpentError
from mailfilter.imap.sync.journal import Sighting, Sync
from mailfilter.ledger.intake import entry_of
from mailfilter.ledger.messages import Kind
from mailfilter.ledger.opening import open_ledger
from mailfilter.ledger.senders import remember, sent_digests
from mailfilter.training.labels import teach


def learn_from_user(sync: Sync, folders: Folders, filed: list[Sighting]) -> None:
    job, account, journal = sync
    keys = {uid: journal.junk.copies[uid].key for uid in journal.uids_at(journal.junk, "junked")}
    _correct(sync, journal.junk.position, journal.junk.sizes(keys), keys, "spam")
    for position, rescued in _rescues(sync, folders).items():
        sizes = {seen.uid: seen.size for seen in rescued}
        _correct(sync, position, sizes, {seen.uid: key for seen, key in rescued.items()}, "ham")
    # Filed mail is imported as wanted. It is not journalled, since losing a few does no harm.
    if job.config.learning.automatic and not job.dry_run:
        for position in {seen.position for seen in filed}:
            sizes = {seen.uid: seen.size for seen in filed if seen.position == position}
            for batch in account.download(position, sizes):
                learn(job, position.folder, batch, "ham", "import")
    for folder in folders.sent:
        with account.unless_refused():
            if account.position(folder) != journal.sent.get(folder):
                _read_sent(sync, folder)


def learn(job: Job, folder: str, batch: list[Download], side: Side, kind: Kind) -> list[int]:
    """Returns the UIDs that it took. A message that raises is named in the log, and left out."""
    entries = {}
    for uid, raw, arrived in batch:
        try:
            entry = entry_of(f"imap:{folder}:{uid}", raw, side == "spam", job.engine.examine)
        except Exception as error:
            log("not learned", folder=folder, uid=uid, cause=describe(error))
        else:
            entries[uid] = msgspec.structs.replace(entry, arrived=arrived or entry.arrived)
    if entries and not job.dry_run:
        teach(job.config, entries.values(), job.owner, kind)
    return list(entries)


def _rescues(sync: Sync, folders: Folders) -> dict[Position, dict[Sighting, bytes]]:
    """A message is rescued if it has left Junk and a sighted copy is still where we saw it."""
    sightings = sync.journal.sightings
    due = [key for key in sightings if sync.journal.stage(key) == "gone"]
    present = _presence(sync.account, [seen for key in due for seen in sightings[key]], folders)
    rescues: dict[Position, dict[Sighting, bytes]] = collections.defaultdict(dict)
    for key in due:
        if any(seen not in present for seen in sightings[key]):
            continue
        found = {seen.position.folder: seen for seen in sightings[key] if present[seen]}
        # A virtual folder shows the copy in Trash too.
        is_kept = folders.has_trash and found and found.keys() <= set(folders.keeping)
        if INBOX in found or is_kept:
            seen = found.get(INBOX) or next(iter(found.values()))
            rescues[seen.position][seen] = key
        else:
            del sightings[key]
    return rescues


def _correct(
    sync: Sync, position: Position, sizes: dict[int, int], keys: dict[int, bytes], side: Side
) -> None:
    job, account, journal = sync
    for batch in filter(None, account.download(position, sizes)):
        taken = learn(job, position.folder, batch, side, "correction")
        for download in batch:
            journal.mark([keys[download.uid]], "junk" if side == "spam" else "rescued")
            if side == "ham":
                del journal.sightings[keys[download.uid]]
        sync.advance()
        event = "would learn" if job.dry_run else "learned"
        for uid in taken:
            log(event, label=side, folder=position.folder, uid=uid)


def _presence(
    account: commands.Account, sightings: list[Sighting], folders: Folders
) -> dict[Sighting, bool]:
    """Leaves out those in a folder that the server will not show just now."""
    present: dict[Sighting, bool] = {}
    listed = {INBOX, *folders.keeping, *folders.discarding}
    for folder in {seen.position.folder for seen in sightings}:
        here = [seen for seen in sightings if seen.position.folder == folder]
        with account.unless_refused():
            validity = account.open(folder).validity if folder in listed else None
            valid = {seen for seen in here if seen.position.validity == validity}
            uids = account.still_there([seen.uid for seen in valid])
            present |= {seen: seen in valid and seen.uid in uids for seen in here}
    return present


def _read_sent(sync: Sync, folder: str) -> None:
    """Its newest mail at first, then each new one. Only headers are fetched."""
    job, account, journal = sync
    was, now = journal.sent.get(folder), account.open(folder)
    if was and was.validity == now.validity:
        waiting = account.uids(was.next_uid)
        end = now.at(max(was.next_uid, now.next_uid)).past(waiting)
    else:
        uids = account.uids()
        waiting, end = uids[max(len(uids) - job.settings.train_messages, 0) :], now.past(uids)
    count = 0
    with contextlib.suppress(SpentError):  # a later pass goes on
        while batch := waiting[: commands.BATCH_SUMMARIES]:
            batch = job.allowance.fitting(dict.fromkeys(batch, commands.MAX_HEADER_BYTES))
            if not job.dry_run:
                headers = account.headers(batch)
                if job.fetch_failures.has_postponed(now, batch):
                    break
                _remember(job, folder, headers)
            del waiting[: len(batch)]
            count += len(batch)
            journal.sent[folder] = now.at(batch[-1] + 1)
            sync.advance()
    if not waiting and journal.sent.get(folder) != end:
        journal.sent[folder] = end
        sync.save()
    if count:
        event = "would note correspondents" if job.dry_run else "noted correspondents"
        log(event, folder=folder, messages=count)


def _remember(job: Job, folder: str, headers: dict[int, bytes]) -> None:
    digests = set[int]()
    for uid, header in headers.items():
        try:
            digests |= sent_digests(read_message(header), job.config.site)
        except Exception as error:
            log("not learned", folder=folder, uid=uid, cause=describe(error))
    with open_ledger(job.config) as ledger:
        remember(ledger, job.engine.state, job.owner, digests)
