"""PROVEN_SENDER: a discount for mail that really is from the site or from a known brand.

Forgers copy the words of just this mail, so the text model doubts it most.
"""

from collections.abc import Iterator

from mailfilter.checks.case import Case
from mailfilter.checks.impersonation import brand_table
from mailfilter.checks.impersonation.directory import directory_of
from mailfilter.checks.points import found
from mailfilter.featurize.sender.addresses import domain_of
from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.verdict import Finding

_WITH_TENANTS = frozenset(brand_table.WITH_TENANTS.split())


def discount(case: Case) -> Iterator[Finding]:
    if not case.authentication.passed or len(addresses := case.message.origin.addresses) != 1:
        return
    site, host = case.config.site, domain_of(addresses[0])
    owner, domain = directory_of(site).owner(host), registered_domain(host)
    # Under a country's suffix, a brand's name may be anyone's.
    is_listed = owner and (domain in owner.domains or domain.endswith(".com"))
    if site.owns(host):
        yield found("PROVEN_SENDER", "really from the site's own domain")
    elif owner and is_listed and not owner.is_site and domain not in _WITH_TENANTS:
        yield found("PROVEN_SENDER", f"really from {owner.name}")
