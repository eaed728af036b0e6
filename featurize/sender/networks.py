"""IP addresses as mail servers write them, and those that are no client on the internet."""

import contextlib
import functools
import ipaddress

from mailfilter.featurize.patterns import lazy_pattern

IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address

# Not ipaddress's `is_private`, which also covers the ranges that are kept for examples and tests.
_PRIVATE = (
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16"),
    *("172.16.0.0/12", "192.168.0.0/16", "::/127", "fc00::/7", "fe80::/10"),
    # Microsoft 365 passes mail between its own servers on these, one for each region.
    *[f"2603:10{region}6::/32" for region in "89abcde"],
)
_PRIVATE_IPV4_STARTS = tuple(f"{net.partition('.')[0]}." for net in _PRIVATE if "." in net)
_OCTET = r"(?:25[0-5]|(?:2[0-4]|1[0-9]|[1-9])?[0-9])"
_STANDARD_IPV4 = lazy_pattern(rf"(?:{_OCTET}\.){{3}}{_OCTET}")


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
    if _STANDARD_IPV4.fullmatch(text):
        return text
    return None if (address := parse_ip(text)) is None else str(address)


def is_private(ip: str) -> bool:
    if not ip.startswith(_PRIVATE_IPV4_STARTS) and _STANDARD_IPV4.fullmatch(ip):
        return False
    return is_among(ip, _PRIVATE)


@functools.lru_cache(maxsize=1024)
def is_among(ip: str, networks: tuple[str, ...]) -> bool:
    address = parse_ip(ip)
    return address is not None and any(address in network for network in _parsed(networks))


@functools.lru_cache(maxsize=8)
def _parsed(networks: tuple[str, ...]) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
    return [ipaddress.ip_network(network, strict=False) for network in networks]
