"""A brand or the site, and the domains that are its own or anyone's."""

import functools
from typing import NamedTuple

from mailfilter.checks.impersonation import brand_table
from mailfilter.featurize.sender.domains import registered_domain

_COUNTRIES = frozenset(brand_table.COUNTRY_SUFFIXES.split())
REDIRECTORS = frozenset(brand_table.REDIRECTORS.split())
_FREE_MAIL = frozenset(brand_table.FREE_MAIL.split())


class Identity(NamedTuple):
    """A brand under one of its names, or the site itself."""

    name: str
    domains: tuple[str, ...]
    is_ordinary: bool = False  # the name is a common word or surname too
    is_site: bool = False

    def has(self, host: str) -> bool:
        return any(form in self.domains for form in listed_forms(registered_domain(host)))

    def is_at_home(self, domain: str) -> bool:
        """Whether this may well be the brand's own name under a country's suffix."""
        label, _, suffix = domain.partition(".")
        return is_country(suffix) and label == self.domains[0].partition(".")[0]


@functools.lru_cache(maxsize=4096)
def is_free_mail(domain: str) -> bool:
    return not _FREE_MAIL.isdisjoint(listed_forms(domain))


def is_country(suffix: str) -> bool:
    return suffix in _COUNTRIES or suffix[:-2] in ("co.", "com.")


def listed_forms(domain: str) -> tuple[str, str]:
    """The two ways in which a table may list a registered domain."""
    label, _, suffix = domain.partition(".")
    return domain, f"{label}.*" if suffix == "com" or is_country(suffix) else domain
