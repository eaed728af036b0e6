"""The allow and block lists, matched against the From address: a user's own, then the site's."""

import functools
from collections.abc import Iterable, Iterator, Mapping

from mailfilter.checks import authentication, impersonation
from mailfilter.checks.case import Case
from mailfilter.checks.combinations import is_borrowed
from mailfilter.checks.points import found
from mailfilter.config.senders import SenderSettings, canonical_entry
from mailfilter.featurize.sender.addresses import domain_of
from mailfilter.state.folder import SITE, state_at
from mailfilter.state.senders import SenderLists
from mailfilter.verdict import Finding

_LIST_OF = {"ALLOWED": "allow", "BLOCKED": "block"}


def check(case: Case) -> Iterator[Finding]:
    stored = SenderLists.load(state_at(case.config.state)).by_owner
    if case.owner != SITE and (name := _ruling(case, stored.get(case.owner, {}), {})):
        yield found(name, f"sender on the recipient's {_LIST_OF[name]} list")
    elif name := _ruling(case, stored.get(SITE, {}), _configured(case.config.senders)):
        yield found(name, f"sender on the {_LIST_OF[name]} list")


def listing_the_sender(case: Case, owners: Iterable[str]) -> set[str]:
    """Those of these users whose own lists have an entry for the message."""
    stored = SenderLists.load(state_at(case.config.state)).by_owner
    levels = [level for one in case.message.origin.addresses for level in _entries_that_cover(one)]
    entries = set[str]().union(*levels)
    return {owner for owner in owners if stored.get(owner, {}).keys() & entries}


def _ruling(case: Case, stored: Mapping[str, str], configured: Mapping[str, set[str]]) -> str:
    """The most specific entry decides; between equals, allowing does."""
    if not (stored or configured) or case.is_outgoing:
        return ""
    addresses = case.message.origin.addresses
    for address in addresses:
        for entries in _entries_that_cover(address):
            lists = {stored.get(entry) for entry in entries}
            keys = {key for entry in entries for key in configured.get(entry, ())}
            # With two authors, a reader may be shown the one that is not allowed.
            if len(addresses) == 1 and (
                "allow" in keys
                or ("allow_authenticated" in keys and case.authentication.passed)
                or ("allow" in lists and not _is_forged(case))
            ):
                return "ALLOWED"
            if "block" in lists | keys:
                return "BLOCKED"
    return ""


def _is_forged(case: Case) -> bool:
    """Only the address counts. Whoever allows it vouches for its name, and for where replies go."""
    spoof = [finding for finding in impersonation.check(case) if finding.name == "OWN_DOMAIN_SPOOF"]
    return case.authentication.failed or is_borrowed([*authentication.check(case), *spoof])


@functools.lru_cache(maxsize=4)
def _configured(settings: SenderSettings) -> dict[str, set[str]]:
    """For each entry of the config file, the keys that list it."""
    keys: dict[str, set[str]] = {}
    for key in ("allow", "allow_authenticated", "block"):
        for entry in getattr(settings, key):
            keys.setdefault(canonical_entry(entry), set()).add(key)
    return keys


def _entries_that_cover(address: str) -> Iterator[set[str]]:
    """From the most specific to the least."""
    local, domain = address.rpartition("@")[0], domain_of(address)
    parents = [domain[place + 1 :] for place, letter in enumerate(domain) if letter == "."]
    yield {address}
    yield {f"{local}@*.{parent}" for parent in parents}
    yield {f"*@{domain}", domain}
    for parent in parents:
        yield {f"*.{parent}", parent}
