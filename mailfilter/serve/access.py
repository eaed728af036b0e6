"""Who may connect, and who may send to whom.

The proxy's next hop usually trusts our address, so whatever we accept it will relay anywhere.
Settings that would open a server to anyone on the network raise ConfigError.
"""

import asyncio
import ipaddress
import re

from mailfilter.errors import ConfigError
from mailfilter.featurize.sender.networks import IpAddress
from mailfilter.serve.listening import Address

_DOMAIN = re.compile(r"[^\s@*/,.]+(\.[^\s@*/,.]+)*\.?")
# Servers read user%host@ours, host!user@ours and "user@host"@ours as routes to another host.
_ROUTING = re.compile(r"[@%!]")


def client_address(transport: asyncio.BaseTransport) -> IpAddress:
    """A Unix socket's client counts as loopback. A TCP client may be gone already."""
    peer = transport.get_extra_info("peername")
    if isinstance(peer, tuple):
        return ipaddress.ip_address(peer[0])
    return ipaddress.ip_address("0.0.0.0" if peer is None else "127.0.0.1")


class Networks:
    def __init__(self, key: str, entries: tuple[str, ...]) -> None:
        try:
            self._networks = list(map(ipaddress.ip_network, entries))
        except ValueError as error:
            raise ConfigError(f"`{key}`: {error}") from error
        for network in self._networks:
            if network.prefixlen == 0:
                raise ConfigError(f"`{key}`: {network} would trust the whole internet")

    def __contains__(self, client: IpAddress) -> bool:
        return any(client in network for network in self._networks)


class Access:
    """`domains` is the proxy's `accept_domains`, and None for a server that has no such key."""

    def __init__(
        self, address: Address, clients: tuple[str, ...], domains: tuple[str, ...] | None = None
    ) -> None:
        self._clients = Networks("accept_clients", clients)
        self._domains = set(map(_canonical, domains or ()))
        for domain in domains or ():
            if not _DOMAIN.fullmatch(domain):
                raise ConfigError(f"`accept_domains`: {domain!r} is not a domain name")
        self._trusts_all = not (clients or domains)
        if self._trusts_all and not address.is_local:
            harm = "serve anyone" if domains is None else "make an open relay"
            keys = "`accept_clients`" + ("" if domains is None else " or `accept_domains`")
            raise ConfigError(f"listening on {address} would {harm}: set {keys}")

    def trusts(self, client: IpAddress) -> bool:
        return self._trusts_all or client in self._clients

    def is_ours(self, recipient: str) -> bool:
        """Whether anyone at all may write to this address."""
        if recipient.lower() == "postmaster":  # RFC 5321 4.5.1
            return bool(self._domains)
        local, at, domain = recipient.rpartition("@")
        return bool(at) and not _ROUTING.search(local) and _canonical(domain) in self._domains


def _canonical(domain: str) -> str:
    # Only ASCII letters fold: str.lower would turn the Kelvin sign into a "k".
    return re.sub("[A-Z]+", lambda match: match[0].lower(), domain).removesuffix(".")
