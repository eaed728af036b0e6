"""Runs passes over one account: when the inbox changes, and every `poll_seconds`.

A lost connection is made again, with back-off. A refusal that needs the user, such as a wrong
password, ends the program: at once if we have never got in, else after a few tries in a row.
"""

import contextlib
import functools
import random
import time
from collections.abc import Callable

from imapclient import IMAPClient

from mailfilter.config import Config
from mailfilter.engine import Engine
from mailfilter.errors import ConfigError, MailfilterError, TryAgainError, describe
from mailfilter.serve.imap.account import Account, RefusedError
from mailfilter.serve.imap.connection import check_settings, connected
from mailfilter.serve.imap.folders import INBOX, Folders, sort_folders
from mailfilter.serve.imap.journal import Journal, JournalFile
from mailfilter.serve.imap.lessons import Lessons
from mailfilter.serve.imap.mover import Mover
from mailfilter.serve.imap.signals import Signals
from mailfilter.serve.imap.survey import survey
from mailfilter.serve.log import log

_FIRST_DELAY_SECONDS, _MAX_DELAY_SECONDS = 1, 300
_MAX_REFUSALS = 3
_MIN_GAP_SECONDS = 0.5  # between passes, however much the server has to say


class Watcher:
    def __init__(
        self, load: Callable[[], Config], signals: Signals, *, once: bool, dry_run: bool
    ) -> None:
        self._load, self._signals, self._once, self._dry_run = load, signals, once, dry_run
        self._lock = contextlib.ExitStack()
        self._file: JournalFile | None = None
        self._failures = self._refusals_left = 0

    def run(self) -> None:
        with self._lock:
            file = self._configure()
            while True:
                try:
                    self._session(file)
                except (TryAgainError, ConfigError) as error:
                    self._back_off(error)
                if self._once:
                    return
                if self._signals.reload_wanted:
                    file = self._reload(file)

    def _configure(self) -> JournalFile:
        """Changes nothing unless all of it succeeds."""
        config = self._load()
        check_settings(config.imap)
        engine = Engine(config)
        engine.load()
        file = JournalFile(config, dry_run=self._dry_run)
        if self._file is None or self._file.path != file.path:
            with contextlib.ExitStack() as lock:
                lock.enter_context(file.locked())
                self._lock.close()
                self._lock.push(lock.pop_all())
        self._config, self._engine, self._file = config, engine, file
        return file

    def _reload(self, current: JournalFile) -> JournalFile:
        self._signals.reload_wanted = False
        try:
            current = self._configure()
        except (MailfilterError, OSError) as error:
            log("not reloaded", cause=describe(error))
        else:
            log("reloaded")
        return current

    def _back_off(self, error: MailfilterError) -> None:
        if isinstance(error, ConfigError):
            self._refusals_left -= 1
        if self._once or (isinstance(error, ConfigError) and self._refusals_left <= 0):
            raise error
        longest = min(_FIRST_DELAY_SECONDS * 2**self._failures, _MAX_DELAY_SECONDS)
        self._failures += longest < _MAX_DELAY_SECONDS
        delay = random.uniform(longest / 2, longest)
        log("disconnected", cause=error, retry_seconds=f"{delay:.1f}")
        self._signals.wait(delay)

    def _session(self, file: JournalFile) -> None:
        """Returns when a reload is wanted, or after the one pass of --once."""
        settings = self._config.imap
        journal = file.load()  # afresh, since a failed pass may have left half its changes
        with connected(settings) as client:
            account = Account(client)
            folders = sort_folders(client.list_folders(), settings)
            log("connected", host=settings.host, user=settings.username, junk=folders.junk)
            announced = False
            while True:
                started = time.monotonic()
                changed = self._pass(account, folders, journal, file)
                self._refusals_left = _MAX_REFUSALS
                if self._once:
                    return
                if not changed:  # else look again, since the user may be in the middle of a move
                    self._wait(account, journal, announce=not announced)
                    announced = True
                self._signals.wait(started + _MIN_GAP_SECONDS - time.monotonic())
                if self._signals.reload_wanted:
                    return
                folders = sort_folders(client.list_folders(), settings)
                if not changed:
                    self._failures = 0

    def _pass(
        self, account: Account, folders: Folders, journal: Journal, file: JournalFile
    ) -> bool:
        save = functools.partial(file.save, journal)
        if changed := survey(account, folders, journal):
            save()
        lessons = Lessons(self._config, account, journal, save, dry_run=self._dry_run)
        lessons.import_old_mail()
        lessons.learn_junked()
        lessons.learn_rescued(folders)
        lessons.train_if_due()
        mover = Mover(self._engine, account, journal, save, self._signals, dry_run=self._dry_run)
        try:
            mover.sort_new_mail()
        except RefusedError as error:
            if self._once:
                raise
            log("not moved", cause=error)
        return changed

    def _wait(self, account: Account, journal: Journal, *, announce: bool) -> None:
        client: IMAPClient = account.client
        can_idle = client.has_capability("IDLE")
        if can_idle:
            if account.open(INBOX).next_uid > journal.inbox.position.next_uid:
                return
            client.idle()
        if announce:
            log("watching", by="IDLE" if can_idle else "polling")
        try:
            # Whatever the server says is a reason to look, so it need not be read here.
            self._signals.wait(self._config.imap.poll_seconds, *[client.socket()] * can_idle)
        finally:
            if can_idle:
                client.idle_done()
