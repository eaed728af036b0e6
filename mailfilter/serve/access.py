"""Who may connect, and who may send to whom.

The proxy's next hop usually trusts our address, so whatever we accept it will relay anywhere.
Settings that would open a server to anyone on the network raise ConfigError.
"""

import asyncio
import ipaddress
import re
from typing import NamedTuple

from mailfilter.config.servers import ProxySettings
from mailfilter.errors import ConfigError
from mailfilter.featurize.sender.networks import IpAddress
from mailfilter.serve.listening import Address

_Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_DOMAIN = re.compile(r"[^\s@*/,.]+(\.[^\s@*/,.]+)*\.?")
# Servers read user%host@ours, host!user@ours and "user@host"@ours as routes to another host.
_ROUTING = re.compile(r"[@%!]")


def client_address(transport: asyncio.BaseTransport) -> IpAddress:
    """A Unix socket's client counts as loopback. A TCP client may be gone already."""
    peer = transport.get_extra_info("peername")
    if isinstance(peer, tuple):
        return ipaddress.ip_address(peer[0])
    return ipaddress.ip_address("0.0.0.0" if peer is None else "127.0.0.1")


class Clients:
    """Who may use a server whose protocol has no login."""

    def __init__(self, accept_clients: tuple[str, ...], address: Address) -> None:
        self._networks = _networks("accept_clients", accept_clients)
        if not self._networks and not address.is_local:
            raise ConfigError(f"listening on {address} would serve anyone: set `accept_clients`")

    def __contains__(self, client: IpAddress) -> bool:
        return not self._networks or any(client in network for network in self._networks)


class Rights(NamedTuple):
    any_recipient: bool
    xforward: bool


class Access:
    def __init__(self, settings: ProxySettings, address: Address) -> None:
        self._clients = _networks("accept_clients", settings.accept_clients)
        self._forwarders = _networks("xforward_clients", settings.xforward_clients)
        self._domains = {_canonical(domain) for domain in settings.accept_domains}
        for domain in settings.accept_domains:
            if not _DOMAIN.fullmatch(domain):
                raise ConfigError(f"`accept_domains`: {domain!r} is not a domain name")
        self._unrestricted = not self._clients and not self._domains
        if self._unrestricted and not address.is_local:
            raise ConfigError(
                f"listening on {address} would make an open relay: "
                "set `accept_domains` or `accept_clients`"
            )

    def rights(self, client: IpAddress) -> Rights:
        return Rights(
            self._unrestricted or any(client in network for network in self._clients),
            any(client in network for network in self._forwarders),
        )

    def is_ours(self, recipient: str) -> bool:
        """Whether anyone at all may write to this address."""
        if recipient.lower() == "postmaster":  # RFC 5321 4.5.1
            return bool(self._domains)
        local, at, domain = recipient.rpartition("@")
        return bool(at) and not _ROUTING.search(local) and _canonical(domain) in self._domains


def _canonical(domain: str) -> str:
    # Only ASCII letters fold: str.lower would turn the Kelvin sign into a "k".
    return re.sub("[A-Z]+", lambda match: match[0].lower(), domain).removesuffix(".")


def _networks(key: str, entries: tuple[str, ...]) -> list[_Network]:
    try:
        networks = [ipaddress.ip_network(entry) for entry in entries]
    except ValueError as error:
        raise ConfigError(f"`{key}`: {error}") from error
    for network in networks:
        if network.prefixlen == 0:
            raise ConfigError(f"`{key}`: {network} would trust the whole internet")
    return networks
