"""Gives each account a thread, which makes a pass when the inbox changes and every `poll_seconds`.

A lost connection is made again, with back-off; with --once, only while that gets the pass further.
A refusal that needs the user, such as a wrong password, stops the account: at once if it has never
logged in, and else after a few tries in a row.
"""

import contextlib
import itertools
import os
import queue
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from mailfilter.config.imap import AccountSettings
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import ConfigError, MailfilterError, TryAgainError, describe
from mailfilter.history.recorder import Recorder
from mailfilter.imap.client.connection import PATIENCE_SECONDS, DroppedError, RefusedError, backoff
from mailfilter.imap.client.folders import INBOX, Folders
from mailfilter.imap.client.login import check_settings, connected
from mailfilter.imap.control import ACCOUNT_IN_LOG, Control, Stop, log
from mailfilter.imap.job import Job
from mailfilter.imap.oauth.tokens import LoginNeededError
from mailfilter.imap.sync.importer import Importer
from mailfilter.imap.sync.journal import Sync, load_journal
from mailfilter.imap.sync.lessons import learn_from_user
from mailfilter.imap.sync.mover import Mover
from mailfilter.imap.sync.retraining import train_if_due
from mailfilter.imap.sync.survey import Survey
from mailfilter.state import files

MIN_GAP_SECONDS = 0.5  # between passes, however much the server has to say
_MAX_REFUSALS = 3
_MAX_DROPS = 6  # in a row, with --once
_STOP_SECONDS = 3  # for logging out; a thread that is stuck or training is left to the exit
_ENDED = 0  # what a thread adds to the queue of signals


@dataclass
class Supervisor:
    """Gives each account a Watcher. A reload replaces them all, including any that has stopped."""

    load: Callable[[], tuple[Config, list[AccountSettings]]]
    signals: queue.SimpleQueue[int]
    once: bool
    dry_run: bool

    def run(self) -> None:
        """Returns when no account is left, and raises the gravest failure among them."""
        config, accounts = self.load()
        Engine(config).load()
        self.recorder, received = Recorder(lambda: self._config, log), _ENDED
        self._watchers: dict[str, Watcher] = {}
        try:
            self._start(config, accounts)
            while not all(watcher.has_ended for watcher in self._watchers.values()):
                # A signal that lands on another thread is handled only once this one wakes.
                with contextlib.suppress(queue.Empty):
                    if (received := self.signals.get(timeout=1)) == signal.SIGHUP:
                        self._reload()
                    elif received != _ENDED:
                        break
        finally:
            _stop(list(self._watchers.values()))
            self.recorder.close()
        if received in (signal.SIGTERM, signal.SIGINT):
            log("stopped")
        elif failures := [one.failure for one in self._watchers.values() if one.failure]:
            raise min(failures, key=lambda e: getattr(e, "exit_code", 0) == os.EX_TEMPFAIL)

    def _reload(self) -> None:
        """Changes nothing unless all of the new settings are sound."""
        try:
            config, accounts = self.load()
            for settings in accounts:
                check_settings(settings)
            Engine(config).load()
        except (MailfilterError, OSError) as error:
            log("reload failed; keeping the old settings", cause=describe(error))
        else:
            self._start(config, accounts)
            log("reloaded")

    def _start(self, config: Config, accounts: list[AccountSettings]) -> None:
        _stop(list(self._watchers.values()))
        self._config, earlier, self._watchers = config, self._watchers, {}
        for settings in accounts:
            name = settings.name.lower()
            self._watchers[name] = watcher = Watcher(self, config, settings, earlier.get(name))
            watcher.start()


def _stop(watchers: "list[Watcher]") -> None:
    for watcher in watchers:
        watcher.control.stop()
    deadline = time.monotonic() + _STOP_SECONDS
    for watcher in filter(Watcher.is_alive, watchers):
        watcher.join(max(deadline - time.monotonic(), 0))


class Watcher(threading.Thread):
    def __init__(
        self,
        supervisor: Supervisor,
        config: Config,
        settings: AccountSettings,
        earlier: "Watcher | None",
    ) -> None:
        """`earlier` had this account before a reload, and may still be stuck or training."""
        super().__init__(daemon=True)
        self._supervisor, self._config, self._settings = supervisor, config, settings
        self._earlier, self.control, self.has_ended = earlier, Control(), False
        self.failure: BaseException | None = None
        self._failures = 0
        self._refusals_left: int = earlier._refusals_left if earlier else 0

    def run(self) -> None:
        config, settings = self._config, self._settings
        ACCOUNT_IN_LOG.set(settings.label if len(config.imap.all_accounts()) > 1 else None)
        try:
            if self._earlier:
                self._earlier.join()
                self._earlier = None
            check_settings(settings)
            job = Job(config, settings, self.control, dry_run=self._supervisor.dry_run)
            with contextlib.ExitStack() as lock:
                if not job.dry_run:
                    files.make_folder(config.state_folder)
                    busy = f"another `mailfilter imap` is looking after {settings.name}"
                    lock.enter_context(files.locked(job.file(".lock"), busy))
                self._watch(job)
        except Stop:
            pass
        except BaseException as error:
            self.failure = error
            if ACCOUNT_IN_LOG.get():  # a sole account's failure is printed at the exit
                log("account stopped", cause=describe(error))
        finally:
            self.has_ended = True
            self._supervisor.signals.put(_ENDED)

    def _watch(self, job: Job) -> None:
        once = self._supervisor.once
        while True:
            if (asked := job.allowance.seconds_to_stay_away()) > PATIENCE_SECONDS and once:
                raise TryAgainError(f"the server has asked us to wait {asked:.0f} s more")
            self.control.sleep(asked)
            self.control.check()
            try:
                return self._make_passes(job)
            except (TryAgainError, ConfigError) as error:
                if job.has_advanced:
                    self._failures, job.has_advanced = 0, False
                if isinstance(error, ConfigError):
                    self._refusals_left -= 1
                    if once or self._refusals_left <= 0 or isinstance(error, LoginNeededError):
                        raise
                elif once and not (isinstance(error, DroppedError) and self._failures < _MAX_DROPS):
                    raise
                delay = max(backoff(self._failures), job.allowance.seconds_to_stay_away())
                self._failures += 1
                log("disconnected", cause=error, retry_seconds=f"{delay:.1f}")
            self.control.sleep(delay)

    def _make_passes(self, job: Job) -> None:
        """Over one connection. It returns only with --once, when all the work is done."""
        journal = load_journal(job)  # afresh, since a failed pass may have left half its changes
        with connected(job) as account:
            sync = Sync(job, account, journal)
            survey, importer = Survey(sync), Importer(sync)
            for number in itertools.count():
                started, folders = time.monotonic(), account.folders(journal.junk.position.folder)
                if number == 0:
                    _log_folders(job.settings, folders)
                saw_change = survey.look(folders)
                learn_from_user(sync, folders, survey.filed)
                if not ((is_importing := importer.work(folders)) or job.dry_run):
                    train_if_due(sync)
                is_last = self._supervisor.once and not is_importing
                try:
                    Mover(sync, self._supervisor.recorder).sort_new_mail()
                except RefusedError as error:
                    if is_last:
                        raise
                    log("not moved", cause=error)
                self._refusals_left = _MAX_REFUSALS
                if is_last:
                    _require_complete(job, importer)
                    return
                # After a change, look again, since the user may be in the middle of a move.
                if not (saw_change or is_importing):
                    if not (account.has("IDLE") and survey.has_changed(INBOX)):
                        account.wait_for_news(job.settings.poll_seconds)
                    self._failures = 0
                self.control.sleep(started + MIN_GAP_SECONDS - time.monotonic())


def _log_folders(settings: AccountSettings, folders: Folders) -> None:
    log(
        "connected",
        host=settings.host,
        user=settings.username,
        junk=folders.junk,
        discarding=",".join(sorted(folders.discarding)),
        sent=",".join(folders.sent) or None,
        skipped_as_doubtful=",".join(folders.doubtful) or None,
    )


def _require_complete(job: Job, importer: Importer) -> None:
    if count := len(job.fetch_failures.postponed()):
        cause = job.fetch_failures.last_cause
        raise TryAgainError(f"the server would not give out {count} message(s): {cause}")
    if importer.is_held_up:
        raise TryAgainError("the server is holding up the import; the next run goes on with it")


def try_account(config: Config, settings: AccountSettings) -> Folders:
    """For `doctor`: logs in and sorts the folders, and changes nothing on the server."""
    check_settings(settings)
    with connected(job := Job(config, settings, Control(), dry_run=True)) as account:
        return account.folders(load_journal(job).junk.position.folder)
