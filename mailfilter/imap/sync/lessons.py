"""Learns from what the user does: moves into Junk and out of it, filing, and sending.

The ledger is written before the journal, and learning a message twice changes nothing, so a crash
in between is harmless.
"""

import collections
from collections.abc import Mapping

import msgspec

from mailfilter.errors import describe
from mailfilter.featurize.message import read_message
from mailfilter.history.records import Side
from mailfilter.imap.client import account as commands
from mailfilter.imap.client.account import Download, Position
from mailfilter.imap.client.folders import INBOX, Folders
from mailfilter.imap.control import log
from mailfilter.imap.job import Job
from mailfilter.imap.sync.journal import Sighting, Sync
from mailfilter.imap.sync.reader import past
from mailfilter.ledger.acquaintance import remember, sent_digests
from mailfilter.ledger.intake import entry_of
from mailfilter.ledger.messages import Entry
from mailfilter.ledger.opening import open_ledger
from mailfilter.training.labels import teach


class Lessons:
    def __init__(self, sync: Sync) -> None:
        self._sync, self._account, self._journal = sync, sync.account, sync.journal

    def catch_up(self, folders: Folders, filed: list[Sighting]) -> None:
        self._learn_junked()
        self._learn_rescued(folders)
        self._learn_filed(filed)
        for folder in folders.sent:
            with self._account.unless_refused():
                if self._account.position(folder) != self._journal.sent.get(folder):
                    _read_sent(self._sync, folder)

    def _learn_filed(self, filed: list[Sighting]) -> None:
        """As the first import would have. Any that an interruption loses are not missed."""
        job = self._sync.job
        if job.config.learning.automatic and not job.dry_run:
            for position in {seen.position for seen in filed}:
                sizes = {seen.uid: seen.size for seen in filed if seen.position == position}
                for batch in self._account.download(position, sizes):
                    entries = entries_of(job, position.folder, batch, is_spam=False)
                    teach(job.config, entries.values(), job.owner, "import")

    def _learn_junked(self) -> None:
        junk = self._journal.junk
        keys = {uid: junk.copies[uid].key for uid in self._journal.uids_at(junk, "junked")}
        self._learn(junk.position, junk.sizes(keys), keys, "spam")

    def _learn_rescued(self, folders: Folders) -> None:
        """A message is rescued if it has left Junk and a sighted copy is still where we saw it."""
        journal = self._journal
        due = [key for key in journal.sightings if journal.stage(key) == "gone"]
        present = self._presence([seen for key in due for seen in journal.sightings[key]], folders)
        rescues: dict[Position, dict[Sighting, bytes]] = collections.defaultdict(dict)
        for key in due:
            if any(seen not in present for seen in journal.sightings[key]):
                continue
            found = {seen.position.folder: seen for seen in journal.sightings[key] if present[seen]}
            # A virtual folder shows the copy in Trash too.
            is_kept = folders.has_trash and found and found.keys() <= set(folders.keeping)
            if INBOX in found or is_kept:
                seen = found.get(INBOX) or next(iter(found.values()))
                rescues[seen.position][seen] = key
            else:
                del journal.sightings[key]
        for position, rescued in rescues.items():
            sizes = {seen.uid: seen.size for seen in rescued}
            keys = {seen.uid: key for seen, key in rescued.items()}
            self._learn(position, sizes, keys, "ham")

    def _learn(
        self, position: Position, sizes: Mapping[int, int], keys: Mapping[int, bytes], side: Side
    ) -> None:
        job = self._sync.job
        for batch in filter(None, self._account.download(position, sizes)):
            entries = entries_of(job, position.folder, batch, is_spam=side == "spam")
            if entries and not job.dry_run:
                teach(job.config, entries.values(), job.owner)
            for download in batch:
                self._journal.mark([keys[download.uid]], "junk" if side == "spam" else "rescued")
                if side == "ham":
                    del self._journal.sightings[keys[download.uid]]
            self._sync.advance()
            for uid in entries:
                event = "would learn" if job.dry_run else "learned"
                log(event, label=side, folder=position.folder, uid=uid)

    def _presence(self, sightings: list[Sighting], folders: Folders) -> dict[Sighting, bool]:
        """Leaves out those in a folder that the server will not show just now."""
        present: dict[Sighting, bool] = {}
        listed = {INBOX, *folders.keeping, *folders.discarding}
        for folder in {seen.position.folder for seen in sightings}:
            here = [seen for seen in sightings if seen.position.folder == folder]
            with self._account.unless_refused():
                validity = self._account.open(folder).validity if folder in listed else None
                valid = {seen for seen in here if seen.position.validity == validity}
                uids = self._account.still_there([seen.uid for seen in valid])
                present |= {seen: seen in valid and seen.uid in uids for seen in here}
        return present


def entries_of(job: Job, folder: str, batch: list[Download], *, is_spam: bool) -> dict[int, Entry]:
    """A message that raises is named in the log, and left out."""
    entries = {}
    for uid, raw, arrived in batch:
        try:
            entry = entry_of(f"imap:{folder}:{uid}", raw, is_spam, job.engine.examine)
        except Exception as error:
            log("not learned", folder=folder, uid=uid, cause=describe(error))
        else:
            entries[uid] = msgspec.structs.replace(entry, arrived=arrived or entry.arrived)
    return entries


def _read_sent(sync: Sync, folder: str) -> None:
    """Its newest mail at first, then each new one. Only headers are fetched."""
    job, account, journal = sync.job, sync.account, sync.journal
    was, now = journal.sent.get(folder), account.open(folder)
    if was and was.validity == now.validity:
        waiting = account.uids(was.next_uid)
        end = past(Position(folder, now.validity, max(was.next_uid, now.next_uid)), waiting)
    else:
        uids = account.uids()
        waiting, end = uids[max(len(uids) - job.settings.train_messages, 0) :], past(now, uids)
    count = 0
    while batch := job.allowance.fitting(
        waiting[: commands.BATCH_SUMMARIES], lambda _: commands.MAX_HEADER_BYTES
    ):
        if not job.dry_run:
            headers = account.headers(batch)
            if job.fetch_failures.postponed().intersection(map(account.place, batch)):
                break
            _remember(sync, folder, headers)
        del waiting[: len(batch)]
        count += len(batch)
        journal.sent[folder] = Position(folder, now.validity, batch[-1] + 1)
        sync.advance()
    if not waiting and journal.sent.get(folder) != end:
        journal.sent[folder] = end
        sync.save()
    if count:
        event = "would note correspondents" if job.dry_run else "noted correspondents"
        log(event, folder=folder, messages=count)


def _remember(sync: Sync, folder: str, headers: dict[int, bytes]) -> None:
    job, digests = sync.job, set()
    for uid, header in headers.items():
        try:
            digests |= sent_digests(read_message(header), job.config.site)
        except Exception as error:
            log("not learned", folder=folder, uid=uid, cause=describe(error))
    with open_ledger(job.config) as ledger:
        remember(ledger, job.engine.state, job.owner, digests)
