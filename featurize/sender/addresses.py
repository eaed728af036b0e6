"""The addresses in a field, the one form in which they are compared, and the only reading of From.

Mail programs disagree about a malformed field, so every address that one of them might show is
found. All are claims: nothing is verified. Nothing raises, and time is linear in a field's length.
"""

import itertools
from collections.abc import Sequence

import msgspec

from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.mime.decoding import decode_field, visible
from mailfilter.featurize.sender.domains import ascii_domain, registered_domain

_MAX_FIELD = 8_000
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_COMMENT = r"\((?:[^()\\]|\\.|\((?:[^()\\]|\\.)*+\))*+\)"
_LETTER = r'[^\s<>,;:()"\\]'
_TOKEN = lazy_pattern(
    rf"(?a)(?P<word>(?:{_QUOTED}(?=@))?{_LETTER}++)|{_QUOTED}|{_COMMENT}|\\.|[<>,]"
)
_USUAL = lazy_pattern(  # one plain address, bare or after a name
    r'(?a)(?:("[^"\\]*+" *+|[^"\\()<>@]*+)<)?([\w.+=-]++@[\w.-]++)(?(1)>)\s*+'
)
_MAX_NAME, _MAX_SIGNATURE, _MAX_ADDRESSES = 1_000, 1_000, 4
_DOMAIN = lazy_pattern(r"@([^\s<>,;:\"()]++)")
_SIGNER = lazy_pattern(r";\s*+d=([\w.-]++)")


def split_field(value: str) -> tuple[str, list[str]]:
    """The text around the addresses, still encoded, and the addresses in lower case.

    An address in quotes, in a comment or before a bracketed one is part of the display name.
    """
    if usual := _USUAL.fullmatch(value):
        return usual[1] or "", [usual[2].lower()]
    if len(value) > 2 * _MAX_FIELD:  # a long name must not hide the address after it
        name, first = split_field(value[:_MAX_FIELD])
        return name, first + split_field(value[-_MAX_FIELD:])[1]
    spans: list[tuple[int, int]] = []
    bare: list[tuple[int, int]] = []  # of this mailbox, so far outside brackets
    in_brackets = has_bracketed = False
    for token in _TOKEN.finditer(value):
        if token[0] == ",":
            spans += bare
            bare, has_bracketed = [], False
        elif token[0] in "<>":
            in_brackets = token[0] == "<"
        elif "@" in (token["word"] or "").rstrip("@"):
            if in_brackets:
                bare, has_bracketed = [], True
            (spans if has_bracketed else bare).append(token.span())
    spans += bare
    gaps = itertools.pairwise([(0, 0), *spans, (len(value), 0)])
    around = [value[end:start].strip("<> ") for (_, end), (start, _) in gaps]
    addresses = [address for start, end in spans for address in _readings(value[start:end])]
    return " ".join(around), addresses


def addresses_in(value: str) -> list[str]:
    return list(dict.fromkeys(map(canonical_address, split_field(value)[1])))


def address_in(value: str) -> str:
    """The first address of a field, or ""."""
    found = split_field(value)[1] if "@" in value else None
    return canonical_address(found[0]) if found else ""


def canonical_address(address: str) -> str:
    """In lower case, with the domain as DNS has it."""
    local, at, domain = address.rpartition("@")
    return f"{local.lower()}{at}{ascii_domain(domain)}"


def without_tag(address: str) -> str:
    """The mailbox that ada+shop@example.com is delivered to."""
    local, at, domain = address.rpartition("@")
    return f"{local.partition('+')[0]}{at}{domain}"


def domain_of(address: str) -> str:
    return address.rpartition("@")[2]


def _readings(word: str) -> list[str]:
    """A reader takes ada@bank.example@evil.example for one address, and a server for another."""
    try:
        word = word.encode("latin-1").decode()  # a field holds one character a byte (RFC 6532)
    except UnicodeError:
        word = word.encode(errors="replace").decode()
    local, *domains = word.lower().replace('"', "").split("@")
    return [f"{local}@{domain}" for domain in dict.fromkeys(domains[:1] + domains[-1:]) if domain]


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
    signatures = [
        f";{value[:_MAX_SIGNATURE]}" for name, value in fields if name == "dkim-signature"
    ]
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
    name = text.strip(" \t,;")[:_MAX_NAME]
    if name[:1] + name[-1:] in ('""', "()"):
        name = name[1:-1].replace('\\"', '"')
    name = decode_field(name)
    return (name if name.isascii() else visible(name)).strip()


def _first_and_last(items: list[str]) -> list[str]:
    return items if len(items) <= _MAX_ADDRESSES else [*items[: _MAX_ADDRESSES - 1], items[-1]]
