"""Has PDFs, pictures and Office files read by `decoder_process`, and keeps it for the next file.

Each thread that is reading has a process to itself, so a slow file holds up no other. A crash or a
time-out costs that file's reading, and the next file gets a new process. Nothing here raises.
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

import msgspec

from mailfilter.featurize.mime.decoding import decode_transfer

MAX_FILE_SECONDS = 6.0  # on the clock; the process limits its own CPU time
_IDLE_SECONDS = 60  # after which a process ends, to give its memory back
_MAX_ANSWER_BYTES = 4 << 20
_MAX_REMEMBERED = 1_000
_PROGRAM = Path(__file__).with_name("decoder_process.py")


class Decoded(msgspec.Struct, frozen=True):
    text: str = ""
    links: list[str] = []
    codes: list[str] = []  # what its QR codes hold
    note: str = ""  # why it was not read, or not all of it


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

    def ask(self, kind: str, content: bytes, deadline: float) -> Decoded:
        self._socket.settimeout(max(deadline - time.monotonic(), 0.001))
        self._socket.sendall(f"{len(content)} {kind}\n".encode())
        self._socket.sendall(content)
        answer = b""
        while not answer.endswith(b"\n"):
            self._socket.settimeout(max(deadline - time.monotonic(), 0.001))
            answer += (received := self._socket.recv(1 << 20))
            if not received or len(answer) > _MAX_ANSWER_BYTES:
                raise ConnectionError
        self._used_at = time.monotonic()
        return msgspec.json.decode(answer, type=Decoded)

    def end(self) -> None:
        self._socket.close()
        self._child.kill()
        self._child.wait()


_idle: list[_Process] = []
os.register_at_fork(after_in_child=_idle.clear)  # they answer to the parent
_blank: set[bytes] = set()  # digests of files that held nothing: the same logos come all day


def decode(kind: str, content: bytes, encoding: str, seconds: float) -> Decoded:
    """`kind` is from `format_of`, and `content` is still in its transfer encoding."""
    if (digest := hashlib.sha256(content).digest() + f"{kind} {encoding}".encode()) in _blank:
        return Decoded()
    deadline = time.monotonic() + min(seconds, MAX_FILE_SECONDS)
    try:
        process = _take()
    except OSError as error:
        return Decoded(note=f"not read: no process could be started ({error.strerror})")
    try:
        decoded = process.ask(kind, decode_transfer(content, encoding), deadline)
    except (OSError, ValueError):
        process.end()
        return Decoded(note="not read: it took too long, or crashed the decoder")
    _idle.append(process)
    if decoded == Decoded():
        if len(_blank) >= _MAX_REMEMBERED:
            _blank.clear()
        _blank.add(digest)
    return decoded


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
