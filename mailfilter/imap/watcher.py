"""Gives each account a thread, which makes a pass when the inbox changes and every `poll_seconds`.

A lost connection is made again, with back-off; with --once, only while that gets the pass further.
A refusal that needs the user, such as a wrong password, stops the account: at once if it has never
logged in, and else after a few tries in a row. A reload starts it again.
"""

import contextlib
import os
import threading
import time
from collections.abc import Callable

from mailfilter.config.imap import AccountSettings
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import ConfigError, MailfilterError, TryAgainError, describe
from mailfilter.history.recorder import Recorder
from mailfilter.imap.client.connection import PATIENCE_SECONDS, DroppedError, backoff
from mailfilter.imap.client.login import check_settings, connected
from mailfilter.imap.control import ACCOUNT_IN_LOG, Control, Signals, Stop, log
from mailfilter.imap.job import Job
from mailfilter.imap.oauth.tokens import LoginNeededError
from mailfilter.imap.sync.journal import load_journal
from mailfilter.imap.sync.session import Session
from mailfilter.state import files

MIN_GAP_SECONDS = 0.5  # between passes, however much the server has to say
_MAX_REFUSALS = 3
_MAX_DROPS = 6  # in a row, with --once
_STOP_SECONDS = 3  # for logging out; a thread that is stuck or training is left to the exit


class Watcher(threading.Thread):
    """`configure` may be called from another thread, and takes effect between two passes."""

    def __init__(self, supervisor: "Supervisor") -> None:
        super().__init__(daemon=True)
        self._supervisor, self._once = supervisor, supervisor.once
        self.control, self.has_ended = Control(), False
        self.failure: BaseException | None = None
        self._failures = self._refusals_left = 0
        self._wanted: list[tuple[Config, AccountSettings]] = []

    def configure(self, config: Config, settings: AccountSettings) -> None:
        self._wanted.append((config, settings))
        self.control.wake()

    def run(self) -> None:
        try:
            self._follow_settings()
        except Stop:
            pass
        except BaseException as error:
            self.failure = error
            if ACCOUNT_IN_LOG.get():  # a sole account's failure is printed at the exit
                log("account stopped", cause=describe(error))
        finally:
            self.control.close()
            self.has_ended = True
            self._supervisor.signals.wake()

    def _follow_settings(self) -> None:
        with contextlib.ExitStack() as lock:
            while self._wanted:
                self.control.wait(0)  # takes the wake-up that came with them
                config, settings = self._wanted.pop(0)
                several = len(config.imap.all_accounts()) > 1
                ACCOUNT_IN_LOG.set(settings.label if several else None)
                check_settings(settings)
                job = Job(config, settings, self.control, dry_run=self._supervisor.dry_run)
                lock.close()
                if not job.dry_run:
                    files.make_folder(config.state_folder)
                    busy = f"another `mailfilter imap` is looking after {settings.name}"
                    lock.enter_context(files.locked(job.file(".lock"), busy))
                self._watch(job)

    def _watch(self, job: Job) -> None:
        """Returns when there are new settings, or after the one pass of --once."""
        while not self._wanted:
            if asked := job.allowance.seconds_to_stay_away():
                if self._once and asked > PATIENCE_SECONDS:
                    raise TryAgainError(f"the server has asked us to wait {asked:.0f} s more")
                self.control.wait(asked)
                continue
            try:
                return self._session(job)
            except (TryAgainError, ConfigError) as error:
                self._back_off(job, error)
        return None

    def _back_off(self, job: Job, error: MailfilterError) -> None:
        if job.has_advanced:
            self._failures, job.has_advanced = 0, False
        if isinstance(error, ConfigError):
            self._refusals_left -= 1
            if self._once or self._refusals_left <= 0 or isinstance(error, LoginNeededError):
                raise error
        elif self._once and not (isinstance(error, DroppedError) and self._failures < _MAX_DROPS):
            raise error
        delay = max(backoff(self._failures), job.allowance.seconds_to_stay_away())
        self._failures += 1
        log("disconnected", cause=error, retry_seconds=f"{delay:.1f}")
        self.control.wait(delay)

    def _session(self, job: Job) -> None:
        journal = load_journal(job)  # afresh, since a failed pass may have left half its changes
        with connected(job) as client:
            session = Session(job, client, journal, self._supervisor.recorder)
            while not self._wanted:
                started = time.monotonic()
                session.run_pass()
                self._refusals_left = _MAX_REFUSALS
                if self._once and not session.is_importing:
                    return session.require_complete()
                if session.refused_move:
                    log("not moved", cause=session.refused_move)
                # After a change, look again, since the user may be in the middle of a move.
                if not (session.saw_change or session.is_importing or self._wanted):
                    session.wait_for_mail()
                    self._failures = 0
                self.control.sleep(started + MIN_GAP_SECONDS - time.monotonic())
        return None


class Supervisor:
    """`run` returns when no account is left, and raises the gravest failure among them."""

    def __init__(
        self,
        load: Callable[[], tuple[Config, list[AccountSettings]]],
        signals: Signals,
        *,
        once: bool,
        dry_run: bool,
    ) -> None:
        self._load, self.signals, self.once, self.dry_run = load, signals, once, dry_run
        self._watchers: dict[str, Watcher] = {}
        self.recorder = Recorder(lambda: self._config, log)

    def run(self) -> None:
        config, accounts = self._load()
        Engine(config).load()
        try:
            self._apply(config, accounts)
            while not all(watcher.has_ended for watcher in self._watchers.values()):
                self.signals.wait(None)
                if self.signals.reload_wanted:
                    self.signals.reload_wanted = False
                    self._reload()
        finally:
            _stop(list(self._watchers.values()))
            self.recorder.close()
        if failures := [watcher.failure for watcher in self._watchers.values() if watcher.failure]:
            raise min(failures, key=lambda e: getattr(e, "exit_code", 0) == os.EX_TEMPFAIL)

    def _reload(self) -> None:
        """Changes nothing unless all of the new settings are sound."""
        try:
            config, accounts = self._load()
            for settings in accounts:
                check_settings(settings)
            Engine(config).load()
        except (MailfilterError, OSError) as error:
            log("reload failed; keeping the old settings", cause=describe(error))
        else:
            self._apply(config, accounts)
            log("reloaded")

    def _apply(self, config: Config, accounts: list[AccountSettings]) -> None:
        self._config, wanted = config, {settings.name.lower(): settings for settings in accounts}
        _stop([self._watchers.pop(name) for name in self._watchers.keys() - wanted.keys()])
        for name, settings in wanted.items():
            watcher = self._watchers.get(name)
            if watcher is None or watcher.has_ended:
                watcher = self._watchers[name] = Watcher(self)
            watcher.configure(config, settings)
            if watcher.ident is None:
                watcher.start()


def _stop(watchers: list[Watcher]) -> None:
    for watcher in watchers:
        watcher.control.stop()
    deadline = time.monotonic() + _STOP_SECONDS
    for watcher in filter(Watcher.is_alive, watchers):
        watcher.join(max(deadline - time.monotonic(), 0))
