"""Runs programs and servers on loopback, and reads their time and memory from the kernel."""

import contextlib
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

Command = Sequence[str | Path | int]


class Cost(NamedTuple):
    cpu: float  # seconds, children included
    wall: float
    peak: float  # MB, of the largest process

    def __str__(self) -> str:
        unit, scale = ("ms", 1000) if self.wall < 1 else ("s", 1)
        times = f"{self.cpu * scale:.1f} {unit} CPU, {self.wall * scale:.1f} {unit} wall"
        return f"{times}, {self.peak:.0f} MB"


def program(name: str) -> str:
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return found or sys.exit(f"{name} is not installed")


def measure(command: Command, stdin: Path | None = None, highest_status: int = 0) -> Cost:
    """The peak is never less than this process's own size, which a child starts from."""
    with (stdin or Path(os.devnull)).open("rb") as source, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdin=source, stdout=subprocess.DEVNULL, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if not 0 <= process.returncode <= highest_status:
            errors.seek(0)
            sys.exit(f"{command[0]} exited with {process.returncode}: {errors.read().decode()}")
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024)


def side_by_side(rounds: int, *contenders: Callable[[int], Cost]) -> list[Cost]:
    """Takes turns, so that noise hits all alike, and gives each one's medians."""
    runs = [[contender(number) for contender in contenders] for number in range(rounds)]
    columns = zip(*runs, strict=True)
    return [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in columns]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def serving(command: Command, port: int) -> Iterator[int]:
    """Gives the process id, once the port answers."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet) as process:
        try:
            while not _answers(port):
                if process.poll() is not None:
                    sys.exit(f"{command[0]} did not start")
                time.sleep(0.05)
            yield process.pid
        finally:
            process.terminate()


def resident_mb(pid: int) -> float:
    return (
        int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20
    )


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
