"""Listening addresses: `HOST:PORT`, `[IPV6]:PORT`, a port alone (loopback) or `unix:PATH`.

An address that is malformed, taken or forbidden raises ConfigError, which names it.
"""

import errno
import ipaddress
import os
import re
import socket
from pathlib import Path
from typing import NamedTuple

from mailfilter.errors import ConfigError

_HOST_AND_PORT = re.compile(r"(?:(?:\[([^\]]+)\]|([^:/\[\]]+)):)?([0-9]{1,5})")
# As with Postfix's own sockets, the folder's permissions decide who may connect.
_SOCKET_MODE = 0o666


class Address(NamedTuple):
    """`host` is an IP address, or the path of a Unix socket if `port` is None."""

    host: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> "Address":
        if text.startswith("unix:") and (path := text.removeprefix("unix:")):
            return cls(path, None)
        match = _HOST_AND_PORT.fullmatch(text)
        if not match or int(match[3]) > 0xFFFF:
            raise ConfigError(f"cannot listen on {text!r}: expected HOST:PORT or unix:PATH")
        try:
            found = socket.getaddrinfo(match[1] or match[2] or "127.0.0.1", None)
        except (OSError, UnicodeError) as error:
            raise ConfigError(f"cannot listen on {text}: {error}") from error
        ipv4_first = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return cls(str(ipv4_first[4][0]), int(match[3]))

    @classmethod
    def of(cls, listener: socket.socket) -> "Address":
        name = listener.getsockname()
        return cls(name, None) if isinstance(name, str) else cls(*name[:2])

    @property
    def is_local(self) -> bool:
        """Whether only programs on this host can connect."""
        return self.port is None or ipaddress.ip_address(self.host).is_loopback

    def __str__(self) -> str:
        if self.port is None:
            return f"unix:{self.host}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def listening(address: Address) -> socket.socket:
    host, port = address
    try:
        if port is None:
            _remove_if_stale(Path(host))
            listener = socket.create_server(host, family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
            Path(host).chmod(_SOCKET_MODE)
        else:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # clients inherit it
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error.__context__ or error
        raise ConfigError(f"cannot listen on {address}: {cause}") from error
    return listener


def _remove_if_stale(path: Path) -> None:
    """Remove an earlier run's socket, but neither a live one nor any other kind of file."""
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)  # a live one's backlog may be full
            if probe.connect_ex(str(path)) == errno.ECONNREFUSED:
                path.unlink()
