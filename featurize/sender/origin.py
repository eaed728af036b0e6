"""Who a message claims to come from, and whether its other parts agree.

Everything here is a claim: no signature is checked and no name is looked up.
"""

import msgspec

from mailfilter.featurize.message import Message
from mailfilter.featurize.mime.decoding import decode_field
from mailfilter.featurize.patterns import lazy_pattern
from mailfilter.featurize.sender.domains import registered_domain

_MAX_FIELD = 1_000
_QUOTED = lazy_pattern(r'"(?:[^"\\]|\\.)*+"(?!@)|\([^()]*+\)')
_ADDRESS = lazy_pattern(r"(?<![^\s<>,;:])([^\s<>,;:@]*+)@([^\s<>,;:@\"()]++)")
_DOMAIN = lazy_pattern(r"@([^\s<>,;:\"()]++)")
_BRACKETED = lazy_pattern(r"<([^<>@]*+@[^<>]*+)>")
_SIGNER = lazy_pattern(r"(?:^|;)\s*+d=([\w.-]++)")
_LINK_HOST = lazy_pattern(r"://(?:[^/@\s]*+@)?([\w.-]++)")


class Origin(msgspec.Struct):
    address: str
    name: str
    domain: str
    organisation: str
    signers: set[str]
    link_hosts: set[str]


def read_origin(message: Message) -> Origin:
    author = message.field("from")[:_MAX_FIELD]
    address = address_in(author)
    domain = address.rpartition("@")[2]
    signatures = [value[:_MAX_FIELD] for name, value in message.fields if name == "dkim-signature"]
    return Origin(
        address,
        decode_field(author.rpartition("<")[0] or author.partition("(")[2]),
        domain,
        registered_domain(domain),
        {registered_domain(found[1].lower()) for s in signatures if (found := _SIGNER.search(s))},
        set(_LINK_HOST.findall(" ".join([link.url for link in message.links]).lower())),
    )


def address_in(value: str) -> str:
    """The first address of a field, in lower case. One in a display name does not count."""
    if '"' in value or "(" in value:
        value = _QUOTED.sub(" ", value[:_MAX_FIELD])
    bracketed = _BRACKETED.search(value, 0, _MAX_FIELD)
    found = _ADDRESS.search(bracketed[1] if bracketed else value, 0, _MAX_FIELD)
    return found[0].lower() if found else ""


def domain_in(value: str) -> str:
    """The domain of a field's last address. Quicker than `address_in`, and easier to mislead."""
    found = _DOMAIN.match(value, value.rfind("@")) if "@" in value else None
    return found[1].lower() if found else ""
