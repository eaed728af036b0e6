"""Who is worth imitating, with their names and domains: the site, its people, and brands.

It is built once for each `[site]` table, and remembers its answers for the commonest domains.
"""

import functools
from collections.abc import Iterator

from mailfilter.checks.impersonation import brand_table
from mailfilter.checks.impersonation.likeness import Guarded, Identity, Imitation, entries_for
from mailfilter.checks.impersonation.words import words_of
from mailfilter.config.site import SiteSettings
from mailfilter.featurize.sender.addresses import canonical_address, without_tag
from mailfilter.featurize.sender.domains import registered_domain, unicode_domain
from mailfilter.featurize.sender.free_mail import is_free_mail
from mailfilter.featurize.sender.lookalikes import skeleton

_RESERVED = ("example.com", "example.net", "example.org")  # RFC 2606: no forger can have them
_INNOCENT = frozenset([*_RESERVED, *brand_table.REDIRECTORS, *brand_table.FOR_CUSTOMERS])
# These show another site's pages, under a host that spells that site's name.
_PROXIES = (".translate.goog", ".ampproject.org")
_CACHED = 4096


class Directory:
    def __init__(self, site: SiteSettings) -> None:
        own = tuple(map(registered_domain, site.domains))
        self.people = [
            (name, words_of(name), frozenset(map(without_tag, map(canonical_address, addresses))))
            for name, addresses in site.protected_names.items()
        ]
        self._owners: dict[str, Identity] = {}
        self._names: dict[str, Identity] = {}
        self._labels: dict[str, Identity] = {}
        for names, domains in _brands(site):
            self._add(names, domains)
        for domain in own:
            identity = Identity(unicode_domain(domain), (domain, *own), is_site=True)
            label = skeleton(domain.partition(".")[0])
            self._owners[domain] = self._names[label] = self._labels[label] = identity
        self._starts = {name[:end] for name in self._names for end in range(1, len(name) + 1)}
        self._guarded = Guarded(self._labels, self._owners)
        self.owner = functools.lru_cache(_CACHED)(self._owner)
        self.imitation = functools.lru_cache(_CACHED)(self._imitation)

    def _add(self, names: list[str], domains: tuple[str, ...]) -> None:
        brands = [Identity(name.rstrip("?"), domains, name.endswith("?")) for name in names]
        self._owners |= dict.fromkeys(domains, brands[0])
        named = {_spelling(brand.name): brand for brand in brands}
        self._names |= named
        self._labels |= {skeleton(domains[0].partition(".")[0]): brands[0]} | named

    def _owner(self, host: str) -> Identity | None:
        return next(filter(None, map(self._owners.get, entries_for(host))), None)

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

    def _imitation(self, host: str) -> Imitation | None:
        domain = registered_domain(host)
        if domain in _INNOCENT or host.endswith(_PROXIES):
            return None
        if self.owner(domain) or is_free_mail(domain):
            return None
        return self._guarded.imitated_by(host, domain)


@functools.lru_cache(maxsize=4)
def directory_of(site: SiteSettings) -> Directory:
    return Directory(site)


def _spelling(name: str) -> str:
    return "".join(words_of(name))


def _brands(site: SiteSettings) -> Iterator[tuple[list[str], tuple[str, ...]]]:
    """The table's, with the domains that the site adds to them, and then the site's own."""
    added = {
        _spelling(name): (name, tuple(map(registered_domain, domains)))
        for name, domains in site.brands.items()
    }
    for entry, listed in brand_table.BRANDS.items():
        names, domains = entry.split("|"), tuple(listed.split())
        for name in names if added else ():
            domains += added.pop(_spelling(name), ("", ()))[1]
        yield names, domains
    for name, domains in added.values():
        yield [name], domains
