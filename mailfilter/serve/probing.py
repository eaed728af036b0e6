"""Sends the GTUBE test string through one of our running servers, as a probe.

A probe is scanned, but not delivered, recorded or learned. Any failure raises OSError.
"""

import ipaddress
import re
import socket
from collections.abc import Callable
from typing import IO

from mailfilter.checks.content import GTUBE
from mailfilter.config.settings import Config
from mailfilter.serve.listening import Address
from mailfilter.serve.milter.wire import packet

_PATIENCE_SECONDS = 15
_MAX_ANSWER_BYTES = 1 << 16
_HEADER = b"Subject: mailfilter doctor\r\n"
_BODY = f"{GTUBE}\r\n".encode()
_MESSAGE = _HEADER + b"\r\n" + _BODY
_MILTER_OFFER = bytes.fromhex("00000006 000001ff 00000000")  # version, all actions, no options

_Send = Callable[[bytes], None]


def is_caught(server: str, address: Address, config: Config) -> bool:
    """Whether the "proxy", "milter" or "spamd" at this address calls the test string spam."""
    converse = {"proxy": _ask_proxy, "milter": _ask_milter, "spamd": _ask_spamd}[server]
    with _connect(address) as connection, connection.makefile("rb") as answers:
        return converse(connection.sendall, answers, config)


def _connect(address: Address) -> socket.socket:
    if address.port is None:
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(_PATIENCE_SECONDS)
        connection.connect(address.host)
        return connection
    host = ipaddress.ip_address(address.host)
    reachable = ("::1" if host.version == 6 else "127.0.0.1") if host.is_unspecified else str(host)
    return socket.create_connection((reachable, address.port), _PATIENCE_SECONDS)


def _ask_proxy(send: _Send, answers: IO[bytes], config: Config) -> bool:
    hello = b"LHLO" if config.proxy.protocol == "lmtp" else b"EHLO"
    # With no recipient, nothing could be delivered even by a server that is not ours.
    for command in (None, hello + b" localhost", b"MAIL FROM:<>", b"XPROBE", _MESSAGE + b"."):
        if command:
            send(command + b"\r\n")
        while (line := answers.readline(_MAX_ANSWER_BYTES))[3:4] == b"-":
            pass
        if not line.startswith((b"2", b"354")):
            raise _unexpected(line)
    send(b"QUIT\r\n")
    return b"verdict=spam" in line


def _ask_spamd(send: _Send, answers: IO[bytes], _config: Config) -> bool:
    fields = b"Probe: yes\r\nContent-length: %d\r\n" % len(_MESSAGE)
    send(b"CHECK SPAMC/1.5\r\n" + fields + b"\r\n" + _MESSAGE)
    if b" EX_OK" not in (line := answers.readline(_MAX_ANSWER_BYTES)):
        raise _unexpected(line)
    return b"Spam: True" in answers.read(_MAX_ANSWER_BYTES)


def _ask_milter(send: _Send, answers: IO[bytes], _config: Config) -> bool:
    changes = b""
    for request in (
        packet(b"O", _MILTER_OFFER),
        packet(b"D", b"M{mailfilter_probe}\0yes\0") + packet(b"M", b"<>\0"),
        packet(b"L", _HEADER.strip().replace(b": ", b"\0") + b"\0"),
        packet(b"E", _BODY),
    ):
        send(request)
        while True:
            answer = answers.read(min(int.from_bytes(answers.read(4)), _MAX_ANSWER_BYTES))
            changes += answer
            if not answer.startswith((b"h", b"i", b"m")):  # these add or change a field
                break
        if not answer.startswith((b"O", b"c", b"y550 5.7.1")):
            raise _unexpected(answer)
    send(packet(b"Q"))
    return re.search(rb"-Verdict\0 ?spam|y550 5\.7\.1", changes) is not None


def _unexpected(answer: bytes) -> OSError:
    said = answer.decode(errors="replace").strip()
    return ConnectionError(0, f'it answered "{said}"' if said else "it closed the connection")
