"""Runs `mailfilter train` as a child process, so that pages stay quick while it works.

One job runs at a time. Stopping it at any moment leaves the models in use as they were.
"""

import contextlib
import dataclasses
import os
import signal
import subprocess
import sys
import threading
import time

from mailfilter.config.settings import Config
from mailfilter.serve.log import log

JOBS = {"retrain": ["train"], "force": ["train", "--force"], "rollback": ["train", "--rollback"]}

_PROGRAM = "import os, sys; os.nice(10); from mailfilter.cli import main; sys.exit(main())"
_KEPT_LINES = 200


@dataclasses.dataclass
class Job:
    name: str
    started: float
    before: str = ""  # the text model that was in use then
    process: "subprocess.Popen[str] | None" = None
    lines: list[str] = dataclasses.field(default_factory=list)
    exit_code: int | None = None

    @property
    def output(self) -> str:
        return "".join(self.lines[-_KEPT_LINES:]).strip()

    @property
    def was_cut_short(self) -> bool:
        return not 0 <= (self.exit_code or 0) < 128  # by a signal


class Jobs:
    def __init__(self, config: Config, config_file: str | None) -> None:
        # Not as flags: a ledger's URL may hold a password, and any user can list processes.
        self._settings = {
            "MAILFILTER_STATE": str(config.state_folder),
            "MAILFILTER_LEDGER": config.ledger or "",
        } | ({"MAILFILTER_CONFIG": config_file} if config_file else {})
        self._lock = threading.Lock()
        self.latest: Job | None = None
        # It outlasts a restart of the console, which stops the job.
        self._unfinished = config.state_folder / "console.unfinished"
        with contextlib.suppress(OSError, UnicodeError):
            name, started = self._unfinished.read_text(), self._unfinished.stat().st_mtime
            self.latest = Job(name, started, exit_code=-signal.SIGTERM)
            self._unfinished.unlink()

    @property
    def is_busy(self) -> bool:
        return self.latest is not None and self.latest.exit_code is None

    def start(self, name: str, before: str) -> bool:
        """False if another is still running."""
        with self._lock:
            if self.is_busy:
                return False
            process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", _PROGRAM, *JOBS[name]],
                env=os.environ | self._settings,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                process_group=0,
            )
            self.latest = Job(name, time.time(), before, process)
            with contextlib.suppress(OSError):
                self._unfinished.write_text(name)
            threading.Thread(target=self._follow, args=[self.latest, process], daemon=True).start()
            return True

    def stop(self) -> None:
        if self.is_busy and self.latest and (process := self.latest.process):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)  # its workers too
            process.wait()

    def _follow(self, job: Job, process: "subprocess.Popen[str]") -> None:
        with process:
            for line in process.stdout or ():
                job.lines.append(line)
        if 0 <= process.returncode < 128:
            with contextlib.suppress(OSError):
                self._unfinished.unlink()
        job.exit_code = process.returncode
        log(f"{job.name} ended", exit_code=job.exit_code)
