"""The addresses in a field such as From, and the one form in which they are compared.

Mail programs disagree about a malformed field, so every address that one of them might show is
found. Nothing here raises, and time is linear in the length of the field.
"""

import itertools

from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.sender.domains import ascii_domain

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
