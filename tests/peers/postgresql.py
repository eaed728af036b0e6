"""A private PostgreSQL server on loopback."""

import contextlib
import itertools
import os
import shutil
import subprocess
from pathlib import Path

import psycopg

from tests.peers.base import open_folder, reserved_port
from tests.support import unavailable


class Postgresql:
    def __enter__(self):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")) or [shutil.which("pg_ctl")]
        self._control = found[-1] or unavailable("PostgreSQL is not installed")
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._numbers = itertools.count()
        with contextlib.ExitStack() as stack:
            self._folder = stack.enter_context(open_folder())
            self.port = stack.enter_context(reserved_port())
            if self._user:
                shutil.chown(self._folder, self._user)
            self._run("init", "-o", "--auth=trust --username=test --no-sync --no-locale -E UTF8")
            self.start()
            stack.callback(self.stop, check=False)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off"
        self._run("start", "-l", self._folder / "log", "-o", options)

    def stop(self, check=True):
        """As abruptly as a crash."""
        self._run("stop", "-m", "immediate", check=check)

    def new_database(self):
        """Returns its URL."""
        server, name = (
            f"postgresql://test:hunter2@127.0.0.1:{self.port}",
            f"db{next(self._numbers)}",
        )
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, *arguments, check=True):
        command = [self._control, "-D", self._folder / "data", "--silent", *arguments]
        subprocess.run(command, check=check, user=self._user, cwd=self._folder)
