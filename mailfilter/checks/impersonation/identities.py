"""A brand or the site, and the domains that are its own or anyone's."""

from typing import NamedTuple

from mailfilter.checks.impersonation import brand_table
from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.featurize.sender.free_mail import is_country, listed_forms

REDIRECTORS = frozenset(brand_table.REDIRECTORS.split())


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
