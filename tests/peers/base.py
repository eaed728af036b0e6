"""Waiting, ports, folders and certificates."""

import contextlib
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support import program, unavailable

PATIENCE = 60


def wait_for(condition, explain=lambda: "", seconds=PATIENCE):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain\n{explain()}"
        time.sleep(0.01)
    return value


@contextlib.contextmanager
def reserved_port():
    """A port that refuses connections, and goes to nobody but a server that asks for it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def open_folder():
    """A folder that other users can enter, with a path short enough for Unix sockets."""
    with tempfile.TemporaryDirectory(prefix="mf-", ignore_cleanup_errors=True) as name:
        Path(name).chmod(0o755)
        yield Path(name)


def need_root(name):
    if os.geteuid() != 0:
        unavailable(f"only root can start {name}")


def adapted(example, replacements):
    """An example file's text, with its ports and paths moved. Each must be there to move."""
    text = example.read_text()
    for old, new in replacements.items():
        assert old in text, f"{example} no longer holds {old!r}"
        text = text.replace(old, str(new))
    return text


def make_certificate(folder, name="IP:127.0.0.1"):
    """Return the paths of a new self-signed certificate and its key."""
    folder.mkdir(exist_ok=True)
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    files = ["-addext", f"subjectAltName={name}", "-out", certificate, "-keyout", key]
    subprocess.run([program("openssl"), *command.split(), *files], check=True, capture_output=True)
    return certificate, key
