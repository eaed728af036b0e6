"""Runs programs and servers on loopback, and reads their time and memory from the kernel."""

import contextlib
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

Command = Sequence[str | Path | int]
Row = tuple[str, str, str, str, str, str]  # path, ours, the baseline's, ratio, memory and peers
_VERDICT = re.compile(rb"^X-Spam-Verdict: (ham|unsure|spam)", re.MULTILINE)


class Cost(NamedTuple):
    cpu: float  # seconds, children included
    wall: float
    peak: float  # MB, of the largest process

    def __str__(self) -> str:
        return f"{self.cpu:.1f} s CPU, {self.wall:.1f} s wall, {self.peak:.0f} MB"


def compared(path: str, figures: list[float], form: str, memory: str, peers: str = "") -> Row:
    """`figures` holds ours, and then the baseline's if there is one."""
    ours, *other = figures
    beside = (form.format(other[0]), f"{ours / other[0]:.2f}") if other else ("", "")
    return path, form.format(ours), *beside, memory, peers


def program(name: str) -> str:
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return found or sys.exit(f"{name} is not installed")


def measure(
    command: Command, stdin: Path | None = None, highest_status: int = 0, *, tags: bool = False
) -> Cost:
    """With `tags`, the output must carry a verdict: a failed scan is quick, and exits with 0.

    GNU time gives the peak, because a child of ours would start from our own size.
    """
    with (
        (stdin or Path(os.devnull)).open("rb") as source,
        tempfile.TemporaryFile() as output,
        tempfile.TemporaryFile() as errors,
    ):
        timed = [program("time"), "-f", "%M", *map(str, command)]
        # An installation has its bytecode. Without it, a third of a `filter` run is compiling.
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
        started = time.perf_counter()
        process = subprocess.Popen(timed, stdin=source, stdout=output, stderr=errors, env=env)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        output.seek(0)
        *complaints, peak = errors.read().decode().splitlines()
        if process.returncode > highest_status or (tags and not _VERDICT.search(output.read(2000))):
            sys.exit(f"{command[0]} failed, with status {process.returncode}: {complaints}")
    return Cost(usage.ru_utime + usage.ru_stime, wall, int(peak) / 1024)


def side_by_side(rounds: int, *contenders: Callable[[int], Cost]) -> list[Cost]:
    """Takes turns, so that noise hits all alike, and gives each one's medians."""
    return _medians([[contender(number) for contender in contenders] for number in range(rounds)])


def together(rounds: int, *contenders: Callable[[int], Cost]) -> list[Cost]:
    """For long runs, during which a shared machine's speed drifts: all go at once."""
    with ThreadPoolExecutor(len(contenders)) as pool:
        runs = [
            list(pool.map(lambda run, number=number: run(number), contenders))
            for number in range(rounds)
        ]
    return _medians(runs)


def _medians(runs: list[list[Cost]]) -> list[Cost]:
    columns = zip(*runs, strict=True)
    return [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in columns]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def serving(command: Command, port: int | Path) -> Iterator[int]:
    """Gives the process id, once the port or Unix socket answers.

    The server must leave no mail unscanned.
    """
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log) as process,
    ):
        try:
            while not _answers(port):
                if process.poll() is not None:
                    sys.exit(f"{command[0]} did not start")
                time.sleep(0.05)
            yield process.pid
        finally:
            process.terminate()
        process.wait()
        log.seek(0)
        if failure := next((line for line in log if b"verdict=unscanned" in line), None):
            sys.exit(failure.decode())


def resident_mb(pid: int) -> float:
    return (
        int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20
    )


def tree_cpu(pid: int) -> float:
    """The seconds that a running process and all its descendants have used."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(tree_cpu, children(pid)))


def children(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


def _answers(port: int | Path) -> bool:
    is_unix = isinstance(port, Path)
    with socket.socket(socket.AF_UNIX if is_unix else socket.AF_INET) as probe:
        return probe.connect_ex(str(port) if is_unix else ("127.0.0.1", port)) == 0
