"""One finding for each DNS list that holds the client, the sender's domain or a link's."""

from collections.abc import Iterator

from mailfilter.checks.case import Case
from mailfilter.verdict import Finding


def check(case: Case) -> Iterator[Finding]:
    """A list counts once, by its strongest entry. A domain earns a discount only if proven."""
    by_name: dict[str, Finding] = {}
    for listing in sorted(case.lookups.listings, key=lambda listing: -abs(listing.points)):
        is_claim = listing.kind == "domain" and listing.subject not in case.authentication.domains
        if listing.points >= 0 or not is_claim:
            sign = "blocklist" if listing.points > 0 else ""
            finding = Finding(listing.name, listing.points, f"{listing.subject} is listed", sign)
            by_name.setdefault(listing.name, finding)
    return iter(by_name.values())
