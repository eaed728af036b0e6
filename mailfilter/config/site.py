"""What is the site's own: its domains, its relays, its people and their aliases, and its brands."""

import functools
import ipaddress
import re
from collections.abc import Mapping

import msgspec

from mailfilter.config.section import Section
from mailfilter.featurize.sender.domains import ascii_domain

_DOMAIN = r"[^\s@*/:,<>.][^\s@*/:,<>]*"
_ADDRESS = rf"[^\s@,<>]+@{_DOMAIN}"
_MAX_ALIAS_STEPS = 10  # an alias may name another, and the table may hold a loop


class SiteSettings(Section, frozen=True):
    """`protected_names` gives each person's addresses, and `brands` each brand's domains."""

    domains: tuple[str, ...] = ()
    networks: tuple[str, ...] = ()
    protected_names: dict[str, tuple[str, ...]] = msgspec.field(default_factory=dict)
    brands: dict[str, tuple[str, ...]] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        for network in self.networks:
            ipaddress.ip_network(network, strict=False)
        _require(_DOMAIN, "a domain", "`domains`", self.domains)
        for name, addresses in self.protected_names.items():
            _require(_ADDRESS, "an address", f"protected name {name!r}", addresses)
        for name, domains in self.brands.items():
            _require(_DOMAIN, "a domain", f"brand {name!r}", domains or ("",))
        for name in (*self.protected_names, *self.brands):
            if not any(map(str.isalnum, name)):
                raise ValueError(f"{name!r} is not a name")

    def __hash__(self) -> int:
        """Tables have no hash, and what is worked out from these settings is cached."""
        return hash(self.domains)

    def owns(self, domain: str) -> bool:
        """Whether this is one of the site's domains, or lies below one."""
        return bool(self.domains) and f".{ascii_domain(domain)}".endswith(_dotted(self.domains))


def user_behind(name: str | None, aliases: Mapping[str, str]) -> str | None:
    """`aliases` is in lower case. "@old.example" = "@example.org" maps a whole domain."""
    if not (name and aliases):
        return name
    for _ in range(_MAX_ALIAS_STEPS):
        address = name.strip().lower()
        local, at, domain = address.partition("@")
        plain = local.partition("+")[0] or local
        keys = (address, f"{plain}{at}{domain}", f"{at}{domain}")
        target = next((aliases[key] for key in keys if key in aliases), None)
        if not target:
            break
        name = plain + target if target.startswith("@") else target
    return name


def _require(pattern: str, kind: str, setting: str, values: tuple[str, ...]) -> None:
    for value in values:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{setting}: {value!r} is not {kind}")


@functools.lru_cache(maxsize=8)
def _dotted(domains: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f".{ascii_domain(domain)}" for domain in domains)
