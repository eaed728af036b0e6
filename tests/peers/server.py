"""One of our own servers, run as the installed command."""

import re
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.peers.base import PATIENCE, wait_for
from tests.support import MAILFILTER


class Server:
    """`with Server("proxy", "--relay", url) as proxy:` gives `proxy.port` and `proxy.log`."""

    def __init__(self, *arguments, listen="127.0.0.1:0", launcher=(MAILFILTER,), **popen):
        self._command = [*launcher, *map(str, arguments)]
        self._command += ["--listen", listen] if listen else []
        self._popen = popen
        self._log = tempfile.NamedTemporaryFile("ab", suffix=".log")  # noqa: SIM115

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        log = self.log
        self._log.close()
        assert "Traceback" not in log, log

    @property
    def log(self):
        return Path(self._log.name).read_text()

    @property
    def workers(self):
        """The ids of all the worker processes started so far."""
        return [int(pid) for pid in re.findall(r"worker started pid=(\d+)", self.log)]

    def start(self):
        earlier = self.log.count("listening on")
        self.process = subprocess.Popen(self._command, stderr=self._log, **self._popen)
        address = self.wait_for_log(r"listening on (.+)\n", earlier + 1)[-1]
        self.port = None if address.startswith("unix:") else int(address.rpartition(":")[2])

    def wait_for_log(self, pattern, count=1):
        """Return the matches of `pattern`, once there are `count`."""

        def matches():
            ended = self.process.poll() is not None
            found = re.findall(pattern, self.log)
            assert len(found) >= count or not ended, self.log
            return found if len(found) >= count else None

        return wait_for(matches, lambda: self.log)

    def reload(self, processes=1):
        """Send SIGHUP and wait until that many processes have tried to reload."""
        earlier = len(re.findall(": reload", self.log))
        self.process.send_signal(signal.SIGHUP)
        self.wait_for_log(": reload", earlier + processes)

    def stop(self):
        """Send SIGTERM and return the exit status."""
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def kill(self):
        self.process.kill()
        self.process.wait()
