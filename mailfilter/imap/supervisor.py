"""Gives each account a thread, so that none waits for another or ends with it.

It returns when no account is left, and then raises the gravest failure among them. A reload
starts again any account that has failed.
"""

import os
import threading
import time
from collections.abc import Callable

from mailfilter.config.imap import AccountSettings
from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import MailfilterError, describe
from mailfilter.history.recorder import Recorder
from mailfilter.imap.client.login import check_settings
from mailfilter.imap.control import ACCOUNT_IN_LOG, Signals, Stop, log
from mailfilter.imap.watcher import Watcher

_STOP_SECONDS = 3  # for logging out; a thread that is stuck or training is left to the exit


class _Worker(threading.Thread):
    def __init__(self, watcher: Watcher, on_end: Callable[[], None]) -> None:
        super().__init__(daemon=True)
        self.watcher, self._on_end = watcher, on_end
        self.failure: BaseException | None = None
        self.has_ended = False

    def run(self) -> None:
        try:
            self.watcher.run()
        except Stop:
            pass
        except BaseException as error:
            self.failure = error
            if ACCOUNT_IN_LOG.get():  # else it is the program's last word anyway
                log("account stopped", cause=describe(error))
        finally:
            self.watcher.control.close()
            self.has_ended = True
            self._on_end()


class Supervisor:
    def __init__(
        self,
        load: Callable[[], tuple[Config, list[AccountSettings]]],
        signals: Signals,
        *,
        once: bool,
        dry_run: bool,
    ) -> None:
        self._load, self._signals, self._once, self._dry_run = load, signals, once, dry_run
        self._workers: dict[str, _Worker] = {}
        self._recorder = Recorder(lambda: self._config, log)

    def run(self) -> None:
        config, accounts = self._load()
        Engine(config).load()
        try:
            self._apply(config, accounts)
            while not all(worker.has_ended for worker in self._workers.values()):
                self._signals.wait()
                if self._signals.reload_wanted:
                    self._signals.reload_wanted = False
                    self._reload()
        finally:
            _stop(list(self._workers.values()))
            self._recorder.close()
        if failures := [worker.failure for worker in self._workers.values() if worker.failure]:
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
        _stop([self._workers.pop(name) for name in self._workers.keys() - wanted.keys()])
        for name, settings in wanted.items():
            if name in self._workers and not self._workers[name].has_ended:
                self._workers[name].watcher.configure(config, settings)
            else:
                watcher = Watcher(self._recorder, once=self._once, dry_run=self._dry_run)
                watcher.configure(config, settings)
                self._workers[name] = _Worker(watcher, self._signals.wake)
                self._workers[name].start()


def _stop(workers: list[_Worker]) -> None:
    for worker in workers:
        worker.watcher.control.stop()
    deadline = time.monotonic() + _STOP_SECONDS
    for worker in filter(_Worker.is_alive, workers):
        worker.join(max(deadline - time.monotonic(), 0))
