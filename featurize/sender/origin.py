"""Who a message claims to come from. This is the only reading of From.

Everything here is a claim: no signature is checked and no name is looked up.
"""

from collections.abc import Sequence

import msgspec

from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.mime.decoding import decode_field, visible
from mailfilter.featurize.sender.addresses import canonical_address, domain_of, split_field
from mailfilter.featurize.sender.domains import registered_domain

_MAX_FIELD = 1_000
_MAX_ADDRESSES = 4
_DOMAIN = lazy_pattern(r"@([^\s<>,;:\"()]++)")
_SIGNER = lazy_pattern(r";\s*+d=([\w.-]++)")


class Origin(msgspec.Struct):
    """A reader may be shown any of `addresses`, so with several, none can be trusted."""

    addresses: list[str]  # of every From field, in canonical form; "" for a field without one
    address: str  # the first of them
    as_written: str  # the same, with its domain in the sender's own letters
    name: str
    domain: str
    organisation: str  # the registered part of `domain`
    signers: set[str]


def read_origin(fields: Sequence[tuple[str, str]]) -> Origin:
    """`Message.origin` keeps the result."""
    values = _first_and_last([value for name, value in fields if name == "from"])
    names, written = [], list[str]()
    for name, found in map(split_field, values):
        names.append(_display_name(name))
        written += dict.fromkeys(found or [""])
    written = _first_and_last(written)
    first = next(filter(None, written), "")
    address = canonical_address(first)
    signatures = [f";{value[:_MAX_FIELD]}" for name, value in fields if name == "dkim-signature"]
    return Origin(
        list(map(canonical_address, written)),
        address,
        first,
        " ".join(filter(None, names)),
        domain_of(address),
        registered_domain(domain_of(address)),
        {registered_domain(d[1].lower()) for one in signatures if (d := _SIGNER.search(one))},
    )


def domain_in(value: str) -> str:
    """What follows the last @ in a field such as Message-ID."""
    found = _DOMAIN.match(value, value.rfind("@")) if "@" in value else None
    return found[1].lower() if found else ""


def _display_name(text: str) -> str:
    name = text.strip(" \t,;")[:_MAX_FIELD]
    if name[:1] + name[-1:] in ('""', "()"):
        name = name[1:-1].replace('\\"', '"')
    name = decode_field(name)
    return (name if name.isascii() else visible(name)).strip()


def _first_and_last(items: list[str]) -> list[str]:
    return items if len(items) <= _MAX_ADDRESSES else [*items[: _MAX_ADDRESSES - 1], items[-1]]
