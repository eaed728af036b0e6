"""Has PDFs, pictures and Office files read by `decoder_process`, and keeps it for the next file.

Each thread that is reading has a process to itself, so a slow file holds up no other. A crash or a
time-out costs the rest of that file, and the next gets a new process. Nothing here raises.
"""

import atexit
import contextlib
import hashlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

MAX_FILE_SECONDS = 6.0  # on the clock; the process limits its own CPU time
_IDLE_SECONDS = 60  # after which a process ends, to give its memory back
_MAX_ANSWER_BYTES = 8 << 20
_MAX_REMEMBERED = 1_000
_PROGRAM = Path(__file__).with_name("decoder_process.py")


class _Process:
    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        # It gets no secrets from the environment, and no modules from the current folder.
        command = [sys.executable, "-ISB", str(_PROGRAM), str(_IDLE_SECONDS)]
        command += [folder for folder in sys.path if folder not in ("", os.curdir)]
        with theirs:
            self._child = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={name: os.environ[name] for name in os.environ.keys() & {"LD_LIBRARY_PATH"}},
                start_new_session=True,
            )
        self._used_at = time.monotonic()

    def is_usable(self) -> bool:
        return time.monotonic() - self._used_at < _IDLE_SECONDS - 5 and self._child.poll() is None

    def ask(self, kind: str, content: bytes, deadline: float) -> tuple[bytes, bool]:
        """The answer, as far as it came in time, and whether that is all of it."""
        answer = bytearray(b"\0")
        with contextlib.suppress(OSError):
            self._socket.settimeout(max(deadline - time.monotonic(), 0.001))
            self._socket.sendall(f"{len(content)} {kind}\n".encode() + content)
            while len(answer) < _MAX_ANSWER_BYTES and (received := self._socket.recv(1 << 20)):
                answer += received
                if answer.endswith(b"\0\0"):
                    self._used_at = time.monotonic()
                    return bytes(answer), True
                self._socket.settimeout(max(deadline - time.monotonic(), 0.001))
        return bytes(answer), False

    def end(self) -> None:
        self._socket.close()
        self._child.kill()
        self._child.wait()


_idle: list[_Process] = []
os.register_at_fork(after_in_child=_idle.clear)  # they answer to the parent
_blank: set[bytes] = set()  # digests of files that held nothing: the same logos come all day


def decode(kind: str, content: bytes, seconds: float) -> list[tuple[str, str]]:
    """What a file of this format holds: each is "text", "link", "code" or "note", and a value."""
    if (digest := hashlib.sha256(content).digest() + kind.encode()) in _blank:
        return []
    deadline = time.monotonic() + min(seconds, MAX_FILE_SECONDS)
    try:
        process = _take()
    except OSError as error:
        return [("note", f"not read: no process could be started ({error.strerror})")]
    answer, is_whole = process.ask(kind, content, deadline)
    items = [item.partition(" ") for item in answer.decode(errors="replace").split("\0")[:-1]]
    found = [(what, value) for what, _, value in items if value]
    if not is_whole:
        process.end()
        return [*found, ("note", "not all read: it took too long, or crashed the decoder")]
    _idle.append(process)
    if len(_blank) >= _MAX_REMEMBERED:
        _blank.clear()
    if not found:
        _blank.add(digest)
    return found


def _take() -> _Process:
    with contextlib.suppress(IndexError):
        while not (process := _idle.pop()).is_usable():
            process.end()
        return process
    return _Process()


@atexit.register
def end_idle_processes() -> None:
    while _idle:
        _idle.pop().end()
