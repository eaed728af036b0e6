"""The passes over one account that one connection makes."""

import contextlib

from imapclient import IMAPClient

from mailfilter.config.imap import AccountSettings
from mailfilter.config.settings import Config
from mailfilter.errors import TryAgainError
from mailfilter.history.recorder import Recorder
from mailfilter.imap.client.account import Account
from mailfilter.imap.client.connection import Connection, RefusedError
from mailfilter.imap.client.folders import INBOX, Folders, sort_folders
from mailfilter.imap.client.login import check_settings, connected, idling
from mailfilter.imap.control import Control, log
from mailfilter.imap.job import Job
from mailfilter.imap.sync.importer import Importer
from mailfilter.imap.sync.journal import Journal, Sync, load_journal
from mailfilter.imap.sync.lessons import learn_from_user
from mailfilter.imap.sync.mover import Mover
from mailfilter.imap.sync.reader import Reader
from mailfilter.imap.sync.retraining import train_if_due
from mailfilter.imap.sync.survey import Survey


class Session:
    """After a pass, `saw_change`, `is_importing` and `refused_move` say how it went."""

    def __init__(self, job: Job, client: IMAPClient, journal: Journal, recorder: Recorder) -> None:
        self._job, self._connection = job, Connection(client, job)
        self._sync = sync = Sync(job, Account(self._connection), journal)
        self._reader = Reader(sync)
        self._survey = Survey(sync, self._reader)
        self._importer, self._mover = Importer(sync), Mover(sync, recorder)
        self._foreign = _foreign_prefixes(self._connection)
        self._announced: set[str] = set()
        self.saw_change = self.is_importing = False
        self.refused_move: RefusedError | None = None

    def run_pass(self) -> None:
        folders = self._folders()
        self.saw_change = self._survey.look(folders)
        learn_from_user(self._sync, folders, self._survey.filed)
        self.is_importing = self._importer.work(folders)
        if not (self.is_importing or self._job.dry_run):
            train_if_due(self._sync)
        self.refused_move = None
        try:
            self._mover.sort_new_mail()
        except RefusedError as error:
            self.refused_move = error

    def require_complete(self) -> None:
        """Raises TryAgainError if the server has kept us from part of the work."""
        failures = self._job.fetch_failures
        if self.refused_move:
            raise self.refused_move
        if postponed := failures.postponed():
            count = len(postponed)
            raise TryAgainError(
                f"the server would not give out {count} message(s): {failures.last_cause}"
            )
        if self._importer.is_held_up:
            raise TryAgainError("the server is holding up the import; the next run goes on with it")

    def wait_for_mail(self) -> None:
        client, control = self._connection.client, self._job.control
        if not self._connection.has("IDLE"):
            self._announce("watching", by="polling")
            control.wait(self._job.settings.poll_seconds)
        elif not self._reader.has_changed(INBOX):
            with idling(self._connection):
                self._announce("watching", by="IDLE")
                # Whatever the server says is a reason to look, so it need not be read here.
                control.wait(self._job.settings.poll_seconds, client.socket())

    def _folders(self) -> Folders:
        settings = self._job.settings
        listing = self._connection.ask(self._connection.client.list_folders)
        junk_so_far = self._sync.journal.junk.position.folder
        folders = sort_folders(listing, settings, self._foreign, junk_so_far)
        self._announce(
            "connected",
            host=settings.host,
            user=settings.username,
            junk=folders.junk,
            discarding=",".join(sorted(folders.discarding)),
            sent=",".join(folders.sent) or None,
            skipped_as_doubtful=",".join(folders.doubtful) or None,
        )
        return folders

    def _announce(self, event: str, **fields: object) -> None:
        if event not in self._announced:
            log(event, **fields)
        self._announced.add(event)


def try_account(config: Config, settings: AccountSettings) -> Folders:
    """For `doctor`: logs in and sorts the folders, and changes nothing on the server."""
    check_settings(settings)
    with contextlib.closing(Control()) as control:
        job = Job(config, settings, control, dry_run=True)
        with connected(job) as client:
            connection = Connection(client, job)
            junk = load_journal(job).junk.position.folder
            listing = connection.ask(client.list_folders)
            return sort_folders(listing, settings, _foreign_prefixes(connection), junk)


def _foreign_prefixes(connection: Connection) -> tuple[str, ...]:
    if connection.has("NAMESPACE"):
        with contextlib.suppress(RefusedError):
            _, others, shared = connection.ask(connection.client.namespace)
            return tuple(prefix for prefix, _ in (*(others or ()), *(shared or ())) if prefix)
    return ()
