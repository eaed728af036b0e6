"""IP addresses as mail servers write them, and those that are no client on the internet."""

import contextlib
import functools
import ipaddress

from mailfilter.featurize.lazy import lazy_pattern

IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address

# How their standard forms start. Not ipaddress's `is_private`, which is slow, and also covers the
# ranges that are kept for examples and tests.
_PRIVATE = lazy_pattern(
    r"(?:0|10|127|169\.254|192\.168)\."
    r"|172\.(?:1[6-9]|2\d|3[01])\.|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7])\."  # a /12 and a /10
    r"|::1?\Z|f[cd]\w\w:|fe[89ab]\w:"  # ::/127, fc00::/7 and fe80::/10
    r"|2603:10[89a-e]6:"  # Microsoft 365 passes mail between its own servers on these
)
_OCTET, _GROUP = r"(?:25[0-5]|(?:2[0-4]|1[0-9]|[1-9])?[0-9])", r"[1-9a-f][0-9a-f]{0,3}+"
_GROUPS = rf"{_GROUP}(?::(?:0:)?{_GROUP})*+"  # "::" stands for two or more zeros, never for one
_USUAL = lazy_pattern(
    rf"(?:{_OCTET}\.){{3}}{_OCTET}"
    rf"|(?=(?:\w*+:){{2,6}}\w*+\Z){_GROUPS}::{_GROUPS}|(?=(?:\w*+:){{7}}\w*+\Z){_GROUPS}"
)


@functools.lru_cache(maxsize=1024)
def parse_ip(text: str) -> IpAddress | None:
    """Takes SMTP's forms too: in brackets, after "IPv6:", or IPv4 mapped into IPv6."""
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(text.strip("[]").lower().removeprefix("ipv6:"))
        return getattr(address, "ipv4_mapped", None) or address
    return None


@functools.lru_cache(maxsize=1024)
def standard_ip(text: str) -> str | None:
    """As `parse_ip` and back, which is slow, and changes nothing in the usual case."""
    if _USUAL.fullmatch(text):
        return text
    return None if (address := parse_ip(text)) is None else str(address)


@functools.lru_cache(maxsize=1024)
def is_private(ip: str) -> bool:
    return _PRIVATE.match((standard_ip(ip) or "").partition("%")[0]) is not None


@functools.lru_cache(maxsize=1024)
def is_among(ip: str, networks: tuple[str, ...]) -> bool:
    address = parse_ip(ip)
    return address is not None and any(address in network for network in _parsed(networks))


@functools.lru_cache(maxsize=8)
def _parsed(networks: tuple[str, ...]) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
    return [ipaddress.ip_network(network, strict=False) for network in networks]
