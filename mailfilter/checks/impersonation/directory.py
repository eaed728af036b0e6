"""Who is worth imitating, with their names and domains: the site, its people, and brands.

The directory is built once for each `[site]` table. brands.txt and lists.txt hold what is built in.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from mailfilter.config.site import SiteSettings
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.sender.addresses import canonical_address, without_tag
from mailfilter.featurize.sender.domains import (
    is_country,
    listed_forms,
    registered_domain,
    unicode_domain,
)
from mailfilter.featurize.sender.lookalikes import skeleton, unaccented
from mailfilter.featurize.tables import entries, word_lists

_MIN_EMBEDDED = 14  # characters of a brand's lesser domain: go.com turns up anywhere
MAX_NAME = 300

_LISTS = word_lists(__file__, "lists.txt")
FOR_CUSTOMERS, WITH_TENANTS = _LISTS["for customers"], _LISTS["with tenants"]
REDIRECTORS = _LISTS["redirectors"]

_WORD = lazy_pattern(r"[^\W_]+")
_HUMP = lazy_pattern(r"(?<=[a-z])(?=[A-Z][a-z])")


class Identity(NamedTuple):
    """A brand under one of its names, or the site itself."""

    name: str
    domains: tuple[str, ...]
    is_ordinary: bool = False  # the name is a common word or surname too
    is_site: bool = False

    def has(self, host: str) -> bool:
        return any(form in self.domains for form in _entries_for(host))

    def may_send_from(self, domain: str) -> bool:
        """Whether the domain is listed, or is the brand's own name under a country's suffix."""
        label, _, suffix = domain.partition(".")
        return self.has(domain) or (is_country(suffix) and self.domains[0].startswith(f"{label}."))


@functools.lru_cache(maxsize=4096)
def _entries_for(host: str) -> tuple[str, ...]:
    """How a table may list this host. An entry may be a public suffix, such as service.gov.uk."""
    domain = registered_domain(host)
    return *listed_forms(domain), domain.partition(".")[2]


class Directory:
    def __init__(self, site: SiteSettings) -> None:
        own = tuple(map(registered_domain, site.domains))
        self.people = [
            (name, words_of(name), frozenset(map(without_tag, map(canonical_address, addresses))))
            for name, addresses in site.protected_names.items()
        ]
        self._owners: dict[str, Identity] = {}
        self._names: dict[str, Identity] = {}
        self.labels: dict[str, Identity] = {}  # by the skeleton of what an imitation would spell
        for names, domains in _brands(site):
            brands = [Identity(name.rstrip("?"), domains, name.endswith("?")) for name in names]
            named = {_spelling(brand.name): brand for brand in brands}
            self._owners |= dict.fromkeys(domains, brands[0])
            self._names |= named
            self.labels |= {skeleton(domains[0].partition(".")[0]): brands[0]} | named
        for domain in own:
            identity = Identity(unicode_domain(domain), (domain, *own), is_site=True)
            label = skeleton(domain.partition(".")[0])
            self._owners[domain] = self._names[label] = self.labels[label] = identity
        self._starts = {name[:end] for name in self._names for end in range(1, len(name) + 1)}
        self.dotted = {  # as each domain would stand inside another
            f".{domain.replace('*', 'com').replace('-', '.')}.": identity
            for domain, identity in self._owners.items()
            if domain == identity.domains[0] or len(domain) >= _MIN_EMBEDDED
        }

    def owner(self, host: str) -> Identity | None:
        return next(filter(None, map(self._owners.get, _entries_for(host))), None)

    def is_protected(self, address: str) -> bool:
        return any(without_tag(address) in addresses for _, _, addresses in self.people)

    def named_in(self, words: list[str]) -> Iterator[tuple[Identity, list[str]]]:
        """Each identity that a run of these words spells, with the other words."""
        for first, run in enumerate(words):
            last = first + 1
            while run in self._starts:
                if run in self._names:
                    yield self._names[run], words[:first] + words[last:]
                if last == len(words):
                    break
                run, last = run + words[last], last + 1


directory_of = functools.lru_cache(maxsize=4)(Directory)


def _spelling(name: str) -> str:
    return "".join(words_of(name))


def _brands(site: SiteSettings) -> Iterator[tuple[list[str], tuple[str, ...]]]:
    """The table's, with the domains that the site adds to them, and then the site's own."""
    added = {
        _spelling(name): (name, tuple(map(registered_domain, domains)))
        for name, domains in site.brands.items()
    }
    for entry, listed in entries(__file__, "brands.txt"):
        names, domains = entry.split("|"), tuple(listed.split())
        for name in names if added else ():
            domains += added.pop(_spelling(name), ("", ()))[1]
        yield names, domains
    for name, domains in added.values():
        yield [name], domains


def words_of(name: str) -> list[str]:
    """The skeleton of each: "PayPa1 Support" gives pay, pal and support."""
    if not name.isalpha() or not name.istitle():
        name = " ".join(_WORD.findall(unaccented(_HUMP.sub(" ", name[:MAX_NAME]))))
    return skeleton(name).split()


def is_official(look: str) -> bool:
    """Whether this skeleton is nothing but official words run together."""
    official, reached = _official(), {0}
    for start in range(len(look)):
        if start in reached:
            ends = range(start + 2, min(start + 15, len(look)) + 1)
            reached.update(end for end in ends if look[start:end] in official)
    return len(look) in reached


@functools.cache
def _official() -> frozenset[str]:
    return frozenset(map(skeleton, _LISTS["official words"]))
