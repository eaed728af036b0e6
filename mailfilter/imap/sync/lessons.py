"""Learns the corrections that the journal says are due: moves into Junk, and out of it.

The ledger is written before the journal, and learning a message twice changes nothing, so a crash
in between is harmless.
"""

import collections
from collections.abc import Mapping

import msgspec

from mailfilter.errors import describe
from mailfilter.history.corrections import note_learned
from mailfilter.history.records import Side
from mailfilter.imap.client.account import Download, Position
from mailfilter.imap.client.folders import INBOX, Folders
from mailfilter.imap.control import log
from mailfilter.imap.job import Job
from mailfilter.imap.sync.desk import Desk
from mailfilter.imap.sync.journal import Sighting
from mailfilter.ledger.intake import entry_of
from mailfilter.ledger.messages import Entry
from mailfilter.training.labels import teach


class Lessons:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._account, self._journal = desk, desk.account, desk.journal

    def catch_up(self, folders: Folders) -> None:
        self._learn_junked()
        self._learn_rescued(folders)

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
            if INBOX in found or (found and found.keys() <= set(folders.keeping)):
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
        job = self._desk.job
        for batch in filter(None, self._account.download(position, sizes)):
            entries = entries_of(job, position.folder, batch, is_spam=side == "spam")
            if entries and not job.dry_run:
                teach(job.config, entries.values(), job.owner)
                note_learned(job.config, [e.identity for e in entries.values()], side, job.owner)
            for download in batch:
                self._journal.mark([keys[download.uid]], "junk" if side == "spam" else "rescued")
                if side == "ham":
                    del self._journal.sightings[keys[download.uid]]
            self._desk.advance()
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
