"""The config file's allow and block lists, matched against the From address."""

import functools
from collections.abc import Iterator

from mailfilter.checks.case import Case
from mailfilter.checks.points import found
from mailfilter.config.senders import SenderSettings
from mailfilter.featurize.sender.addresses import canonical_address, domain_of
from mailfilter.featurize.sender.domains import ascii_domain
from mailfilter.verdict import Finding


def check(case: Case) -> Iterator[Finding]:
    """The most specific entry decides; between equals, allowing does."""
    settings = case.config.senders
    if not (settings.allow or settings.allow_authenticated or settings.block) or case.is_outgoing:
        return
    allow, allow_authenticated, block = _lists(settings)
    addresses = case.message.origin.addresses
    # With two authors, a reader may be shown the one that is not allowed.
    single = len(addresses) == 1
    for address in addresses:
        for entries in _entries_that_cover(address):
            if single and (
                entries & allow or (entries & allow_authenticated and case.authentication.passed)
            ):
                yield found("ALLOWED", "sender on the allow list")
                return
            if entries & block:
                yield found("BLOCKED", "sender on the block list")
                return


@functools.lru_cache(maxsize=4)
def _lists(settings: SenderSettings) -> list[frozenset[str]]:
    lists = (settings.allow, settings.allow_authenticated, settings.block)
    return [frozenset(map(_canonical, entries)) for entries in lists]


def _canonical(entry: str) -> str:
    entry = entry.lstrip("@.").replace("*@*.", "*.")
    local, wildcard, parent = entry.partition("*.")
    if wildcard:
        return f"{local.lower()}*.{ascii_domain(parent)}"
    return canonical_address(entry)


def _entries_that_cover(address: str) -> Iterator[set[str]]:
    """From the most specific to the least."""
    local, domain = address.rpartition("@")[0], domain_of(address)
    parents = [domain[place + 1 :] for place, letter in enumerate(domain) if letter == "."]
    yield {address}
    yield {f"{local}@*.{parent}" for parent in parents}
    yield {f"*@{domain}", domain}
    for parent in parents:
        yield {f"*.{parent}", parent}
