"""Learns from the Sent folder whom the user writes to: its newest mail at first, then each new one.

Only headers are fetched, within the day's allowance, and the ledger keeps only digests.
"""

from mailfilter.errors import describe
from mailfilter.featurize.message import read_message
from mailfilter.imap.client import account as commands
from mailfilter.imap.client.account import Position
from mailfilter.imap.control import log
from mailfilter.imap.sync.desk import Desk
from mailfilter.imap.sync.reader import past
from mailfilter.ledger.acquaintance import remember, sent_digests
from mailfilter.ledger.opening import open_ledger


def follow_sent(desk: Desk, folders: list[str]) -> None:
    for folder in folders:
        with desk.account.unless_refused():
            if desk.account.position(folder) != desk.journal.sent.get(folder):
                _read(desk, folder)


def _read(desk: Desk, folder: str) -> None:
    job, account, journal = desk.job, desk.account, desk.journal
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
            _remember(desk, folder, headers)
        del waiting[: len(batch)]
        count += len(batch)
        journal.sent[folder] = Position(folder, now.validity, batch[-1] + 1)
        desk.advance()
    if not waiting and journal.sent.get(folder) != end:
        journal.sent[folder] = end
        desk.save()
    if count:
        event = "would note correspondents" if job.dry_run else "noted correspondents"
        log(event, folder=folder, messages=count)


def _remember(desk: Desk, folder: str, headers: dict[int, bytes]) -> None:
    job, digests = desk.job, set()
    for uid, header in headers.items():
        try:
            digests |= sent_digests(read_message(header), job.config.site)
        except Exception as error:
            log("not learned", folder=folder, uid=uid, cause=describe(error))
    with open_ledger(job.config) as ledger:
        remember(ledger, job.engine.state, job.owner, digests)
