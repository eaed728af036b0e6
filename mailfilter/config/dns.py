"""The resolver, and the DNS lists that it is asked about. Without a resolver nothing is asked."""

import ipaddress
import re
from typing import Annotated, Literal

from msgspec import Meta, field

from mailfilter.config.section import Points, Section, matching

SYSTEM = "system"
_DNS_PORT = 53
_LISTS_OF_HOSTS = (".dbl.spamhaus.org", ".dbl.dq.spamhaus.net", ".surbl.org")
_HOST_NAME = r"(?a:(?=.{1,180}\Z)(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?)"
_HostName = Annotated[str, matching(_HOST_NAME, "a host name such as mx.example.org")]


class DnsList(Section, frozen=True):
    """`codes` gives points by return code; `points` is for any code that it does not cover."""

    name: Annotated[str, matching("[A-Za-z][A-Za-z0-9_]{0,63}", "letters, digits and _")]
    zone: str
    kind: Literal["ip", "domain"] = "ip"
    points: Points | None = None
    codes: dict[str, Points] = field(default_factory=dict)
    whole_hosts: bool | None = None  # by default, for the lists that are known to hold hosts

    def __post_init__(self) -> None:
        if not re.fullmatch(_HOST_NAME, self.zone):
            raise ValueError(f"the zone of {self.name} is not a domain name such as bl.example")
        if self.points is None and not self.codes:
            raise ValueError(f"the list {self.name} needs `points` or `codes`")
        for code in self.codes:
            try:
                _covers(code, "127.0.0.2")
            except ValueError:
                raise ValueError(
                    f"{code!r} in the codes of {self.name} is not a return code; write it like "
                    '"127.0.0.2", "127.0.0.4-7", "127.0.*.3" or, for a bit, "&8"'
                ) from None

    @property
    def takes_hosts(self) -> bool:
        is_known = f".{self.zone}".lower().rstrip(".").endswith(_LISTS_OF_HOSTS)
        return is_known if self.whole_hosts is None else self.whole_hosts

    def points_for(self, code: str) -> list[float]:
        """The points of each entry in `codes` that covers this answer, or else `points`."""
        covering = [points for pattern, points in self.codes.items() if _covers(pattern, code)]
        return covering or ([] if self.points is None else [self.points])


class DnsSettings(Section, frozen=True):
    resolver: str | None = None
    timeout_seconds: Annotated[float, Meta(gt=0, le=60)] = 3.0
    max_lookups: Annotated[int, Meta(ge=10, le=1_000)] = 100
    cache_entries: Annotated[int, Meta(ge=0, le=10_000_000)] = 10_000
    lists: tuple[DnsList, ...] = ()
    results_name: _HostName | None = None  # starts the Authentication-Results field that we add

    def __post_init__(self) -> None:
        if self.resolver not in (None, SYSTEM):
            self.address()
        if self.results_name and self.resolver is None:
            raise ValueError("`results_name` needs `resolver`, or there is nothing to report")

    def address(self) -> tuple[str, int]:
        """A host name is refused, since finding it would take another resolver."""
        host, port = self.resolver or "", str(_DNS_PORT)
        if parts := re.fullmatch(r"\[(.+)\](?::(\d{1,5}))?|([^:]+):(\d{1,5})", host):
            host, port = parts[1] or parts[3], parts[2] or parts[4] or port
        try:
            if 0 < int(port) < 1 << 16:
                return str(ipaddress.ip_address(host)), int(port)
        except ValueError:
            pass
        raise ValueError(
            f'`resolver` is {self.resolver!r}; write "{SYSTEM}", or an IP address with an '
            'optional port, like "127.0.0.1:53" or "[::1]:53"'
        )


def _covers(pattern: str, code: str) -> bool:
    """Raises ValueError if the pattern is malformed."""
    octets = [int(octet) for octet in code.split(".")]
    if pattern.startswith("&"):
        return bool(octets[-1] & _octet(pattern[1:]))
    ranges = [part.replace("*", "0-255").partition("-") for part in pattern.split(".")]
    bounds = [(_octet(low), _octet(high if dash else low)) for low, dash, high in ranges]
    pairs = list(zip(bounds, octets, strict=True))
    return all(low <= octet <= high for (low, high), octet in pairs)


def _octet(text: str) -> int:
    if not 0 <= int(text) <= 255:
        raise ValueError(text)
    return int(text)
