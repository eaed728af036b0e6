"""Starts the process that rebuilds an earlier release's models, and tells how that went.

Scanning never waits for it. The lock file is locked while it runs, and holds the cause if it fails.
"""

import contextlib
import fcntl
import os
import sys
import time

import msgspec

from mailfilter.config.settings import Config
from mailfilter.state import files
from mailfilter.state.folder import State

SETTINGS_VARIABLE = "MAILFILTER_REBUILD"  # not a flag: a ledger's URL may hold a password
LOCK = "rebuild.lock"

_RETRY_SECONDS = 3_600


def start_rebuild(config: Config) -> None:
    """Does nothing if one is running, has lately failed, or could not write. `doctor` says so."""
    import subprocess  # slow to import, and seldom needed

    path = config.state_folder / LOCK
    settings = str(config.state_folder.absolute()), config.ledger, config.learning
    with contextlib.suppress(OSError):
        if os.geteuid() == 0 != config.state_folder.stat().st_uid:
            return  # the servers could not read what root wrote
        files.ensure_file(path)
        with path.open("r+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if lock.read() and time.time() - path.stat().st_mtime < _RETRY_SECONDS:
                return
            path.write_text("it has not finished")
            # The shell exits at once, so nothing is left for a server to reap.
            program = sys.executable, "-P", "-m", "mailfilter.training.rebuild"
            subprocess.run(
                ["/bin/sh", "-c", '"$@" >/dev/null 2>&1 &', "sh", *program],
                env=os.environ | {SETTINGS_VARIABLE: msgspec.json.encode(settings).decode()},
                stdin=subprocess.DEVNULL,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )


def wait_for_rebuild(state: State) -> None:
    if (state.folder / LOCK).exists():
        with files.locked(state.folder / LOCK):
            pass


def rebuild_status(state: State) -> str:
    if not os.access(state.folder, os.W_OK):
        return f"it cannot be rebuilt, since {state.folder} cannot be written"
    with contextlib.suppress(OSError):
        return f"the rebuild was started, but {(state.folder / LOCK).read_text()}"
    return "the rebuild has not started"
