"""Clients of spamd and the milter that send exactly the bytes given, and share no code with us."""

import re
import socket
import struct
import subprocess

from tests.peers.base import PATIENCE
from tests.support import program

ALL_ACTIONS, ALL_OPTIONS = 0x1FF, 0x1FFFFF


def connect(server, source="127.0.0.1"):
    return socket.create_connection(("127.0.0.1", server.port), PATIENCE, (source, 0))


def rest_of(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


def request(verb, message, *fields, version="1.5", has_length=True):
    length = [f"Content-length: {len(message)}"] if has_length else []
    return "\r\n".join([f"{verb} SPAMC/{version}", *fields, *length, "", ""]).encode() + message


def ask(server, data, source="127.0.0.1"):
    with connect(server, source) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return rest_of(connection)


def spamc(server, message, *flags):
    """`server` is one of ours, or the path of its socket."""
    where = ["-d", "127.0.0.1", "-p", server.port] if hasattr(server, "port") else ["-U", server]
    command = [program("spamc"), "-F", "/dev/null", "-l", "-s", 1 << 24, *where, *flags]
    return subprocess.run(
        list(map(str, command)), input=message, capture_output=True, timeout=PATIENCE
    )


def packet(code, data=b""):
    return struct.pack("!I", len(data) + 1) + code + data


def offer(version=6, actions=ALL_ACTIONS, options=ALL_OPTIONS):
    return packet(b"O", struct.pack("!III", version, actions, options))


class MailServer:
    """The other end of the milter protocol. `options` is None if it was turned away."""

    def __init__(self, server, source="127.0.0.1", **offered):
        self.socket = connect(server, source)
        self._stream = self.socket.makefile("rb")
        self.socket.sendall(offer(**offered))
        code, data = self.reply()
        self.version, _, self.options = struct.unpack("!III", data) if code else (None,) * 3

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stream.close()
        self.socket.close()

    def reply(self):
        """The next packet's code and data, both empty once the milter has closed."""
        try:
            content = self._stream.read(int.from_bytes(self._stream.read(4)))
        except ConnectionResetError:
            content = b""
        return content[:1], content[1:]

    def tell(self, code, data=b"", unless=0):
        """Send a command, and expect "continue" unless that option is in force."""
        self.socket.sendall(packet(code, data))
        if not self.options & unless:
            assert self.reply() == (b"c", b"")

    def begin(self, message, *recipients):
        """Send everything but the end of the message."""
        self.tell(b"M", b"<ada@example.com>\0SIZE=1\0")
        for recipient in recipients or ["ben@example.org"]:
            self.tell(b"R", f"<{recipient}>\0".encode())
        header, _, body = message.partition(b"\n\n")
        for field in re.split(rb"\n(?![ \t])", header):
            name, _, value = field.partition(b":")
            value = value if self.options & 0x100000 else value.removeprefix(b" ")
            self.tell(b"L", name + b"\0" + value + b"\0", unless=0x80)
        body = body.replace(b"\n", b"\r\n")
        for start in range(0, len(body), 65535):
            self.tell(b"B", body[start : start + 65535], unless=0x80000)

    def end(self):
        """Return the fields added, by name; the (name, number) of each removal; the last word."""
        self.socket.sendall(packet(b"E"))
        added, removed = {}, []
        while (reply := self.reply())[0] in (b"i", b"m"):
            name, value, _ = reply[1][4:].decode().split("\0")
            if reply[0] == b"i":
                added[name] = value
            else:
                removed.append((name, int.from_bytes(reply[1][:4])))
        return added, removed, b"".join(reply)

    def verdict(self, message, *recipients):
        self.begin(message, *recipients)
        return self.end()[0]["X-Spam-Verdict"].strip()
