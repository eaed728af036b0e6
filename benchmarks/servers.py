"""The servers' rates on the modern corpus, with their default settings. Linux only.

Each has one worker and one client, on loopback, and keeps its history. Run by itself, this is
`benchmarks.speed --only servers`.
"""

import contextlib
import os
import re
import shutil
import smtplib
import socket
import struct
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.corpora import Labelled, copies
from benchmarks.processes import (
    Row,
    children,
    compared,
    free_port,
    program,
    resident_mb,
    serving,
    tree_cpu,
)

_MESSAGES_A_TURN = 32
_RECORDING_SECONDS = 1.5  # the history is written after the reply
_MILTER_OFFER = struct.pack("!III", 6, 0x1FF, 0x1FFFFF)
_MILTER_CHUNK = 65_535

Send = Callable[[bytes], object]


@contextlib.contextmanager
def smtp_client(port: int) -> Iterator[Send]:
    with smtplib.SMTP("127.0.0.1", port, "localhost") as client:
        client.ehlo()

        def send(wire: bytes) -> None:
            client.mail("a@example.com")
            client.rcpt("b@example.org")
            client.docmd("DATA")
            client.send(wire)
            assert client.getreply()[0] == 250

        yield send


@contextlib.contextmanager
def spamd_client(port: int) -> Iterator[Send]:
    def send(wire: bytes) -> None:
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(wire)
            with connection.makefile("rb") as answer:
                assert b"EX_OK" in answer.read()[:30]

    yield send


@contextlib.contextmanager
def milter_client(port: int) -> Iterator[Send]:
    with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rb") as answers:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def ask(wire: bytes) -> None:
            link.sendall(wire)
            while answers.read(int.from_bytes(answers.read(4)))[0] not in b"cO":
                pass

        def send(wire: bytes) -> None:
            ask(_packet(b"M<a@example.com>\0"))
            ask(_packet(b"R<b@example.org>\0"))
            ask(wire)

        ask(_packet(b"O" + _MILTER_OFFER))
        yield send


def _packet(content: bytes) -> bytes:
    return len(content).to_bytes(4) + content


def _for_milter(raw: bytes) -> bytes:
    header, _, body = raw.partition(b"\r\n\r\n")
    fields = [b"L%b\0" % f.replace(b":", b"\0", 1) for f in re.split(rb"\r\n(?![ \t])", header)]
    chunks = [b"B" + body[i : i + _MILTER_CHUNK] for i in range(0, len(body), _MILTER_CHUNK)]
    return b"".join(map(_packet, [*fields, *chunks, b"E"]))


# Each server's client, and a message in its protocol, made beforehand to keep the client cheap.
PROTOCOLS = {
    "proxy": (smtp_client, lambda raw: re.sub(rb"(?m)^\.", b"..", raw) + b".\r\n"),
    "milter": (milter_client, _for_milter),
    "spamd": (
        spamd_client,
        lambda raw: b"PROCESS SPAMC/1.5\r\nContent-length: %d\r\n\r\n%b" % (len(raw), raw),
    ),
}


def rows(commands: dict[str, Path], modern: Labelled, rounds: int) -> Iterator[Row]:
    """`commands` gives each installation's state folder, and ours is the first."""
    raws = copies(modern, rounds * len(modern))
    mail = [b"\r\n".join([*raw.splitlines(), b""]) for raw, _ in raws]
    sink, as_user = free_port(), ["-u", "nobody"] if os.geteuid() == 0 else []
    with serving([program("smtp-sink"), *as_user, f"127.0.0.1:{sink}", 256], sink):
        for name in PROTOCOLS:
            relay = ["--relay", f"smtp://127.0.0.1:{sink}"] if name == "proxy" else []
            yield _row(name, commands, mail, relay)


def _row(name: str, commands: dict[str, Path], mail: list[bytes], relay: list[str]) -> Row:
    client, encode = PROTOCOLS[name]
    wires = list(map(encode, mail))
    with contextlib.ExitStack() as stack:
        pids, senders = [], []
        for command, trained in commands.items():
            scratch, port = stack.enter_context(tempfile.TemporaryDirectory()), free_port()
            state = shutil.copytree(trained, Path(scratch, "state"))
            words = [command, name, "--state", state, "--listen", f"127.0.0.1:{port}", *relay]
            pids.append(stack.enter_context(serving(words, port)))
            senders.append(stack.enter_context(client(port)))
            senders[-1](wires[0])  # so that start-up is over
        before = list(map(tree_cpu, pids))
        for first in range(0, len(wires), _MESSAGES_A_TURN):
            for send in senders:
                for wire in wires[first : first + _MESSAGES_A_TURN]:
                    send(wire)
        time.sleep(_RECORDING_SECONDS)
        rates = [len(wires) / (tree_cpu(pid) - cpu) for pid, cpu in zip(pids, before, strict=True)]
        memory = f"{resident_mb(pids[0]):.0f} MB"
        if helpers := sum(map(resident_mb, children(pids[0]))):
            memory += f", and {helpers:.0f} in its decoder"
    return compared(f"`{name}`, modern, a CPU-second", rates, "{:,.0f}", memory)


if __name__ == "__main__":
    speed = [sys.executable, "-m", "benchmarks.speed", *sys.argv[1:], "--only", "servers"]
    os.execv(sys.executable, speed)
