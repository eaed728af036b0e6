"""Decides what an account's one import is to read."""

from typing import Literal

from mailfilter.imap.client.account import Position
from mailfilter.imap.client.folders import Folders
from mailfilter.imap.control import log
from mailfilter.imap.sync.desk import Desk
from mailfilter.imap.sync.journal import Backlog


def plan_import(desk: Desk, folders: Folders) -> list[Backlog]:
    journal, most = desk.journal, desk.job.settings.train_messages
    if not most:
        journal.mark(journal.at("old_ham"), "kept")
        journal.mark(journal.at("old_spam"), "junk")
        return []
    junk, inbox = journal.junk, journal.inbox
    backlogs = [
        Backlog(inbox.position, min(len(journal.uids_at(inbox, "old_ham")), most), "inbox"),
        Backlog(junk.position, min(len(journal.uids_at(junk, "old_spam")), most), "junk"),
    ]
    if ham := _backlogs(desk, folders.ham, "ham"):
        excluded = [name for name in folders.discarding if name not in folders.ham]
        backlogs += _backlogs(desk, excluded, "excluded") + ham
    return [backlog for backlog in backlogs if backlog.left]


def describe_import(backlogs: list[Backlog]) -> None:
    for backlog in backlogs:
        if backlog.role != "excluded":
            label = "spam" if backlog.role == "junk" else "ham"
            log("would import", folder=backlog.position.folder, label=label, messages=backlog.left)


def _backlogs(desk: Desk, names: list[str], role: Literal["ham", "excluded"]) -> list[Backlog]:
    account, most, backlogs = desk.account, desk.job.settings.train_messages, []
    for name in names:
        backlog = Backlog(Position(name, 0, 0), most, role)  # if refused, it is tried again
        with account.unless_refused():
            backlog = Backlog(account.open(name), min(account.count, most), role)
        if backlog.left:
            backlogs.append(backlog)
    return backlogs
