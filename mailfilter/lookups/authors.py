"""The addresses that a message claims to be from, in the form that lists and DNS are asked in.

A reader may be shown any one of several, so all of them are found. Nothing here raises.
"""

import re

from mailfilter.featurize.message import Message
from mailfilter.featurize.patterns import lazy_pattern
from mailfilter.featurize.sender.domains import ascii_domain
from mailfilter.featurize.sender.origin import address_in

MAX_AUTHORS = 4

_MAX_FIELD = 8_000
_TOKEN = lazy_pattern(r'\\.|[()",]|[^\\()",]+', re.DOTALL)


def authors(message: Message) -> list[str]:
    """One for each mailbox in each From field. A field that holds none gives ""."""
    values = _first_and_last([value for name, value in message.fields if name == "from"])
    # Past the limit, a field's end is read too: a long name must not hide the address.
    pieces = [piece for value in values for piece in _ends(value)]
    return _first_and_last([address for piece in pieces for address in _mailboxes(piece) or [""]])


def canonical_address(address: str) -> str:
    local, at, domain = address.rpartition("@")
    return f"{local.lower()}{at}{ascii_domain(domain)}"


def domain_of(address: str) -> str:
    return address.rpartition("@")[2]


def _first_and_last(items: list[str]) -> list[str]:
    return items if len(items) <= MAX_AUTHORS else [*items[: MAX_AUTHORS - 1], items[-1]]


def _ends(value: str) -> list[str]:
    return [value] if len(value) <= _MAX_FIELD else [value[:_MAX_FIELD], value[-_MAX_FIELD:]]


def _mailboxes(value: str) -> list[str]:
    text = value.encode("latin-1", "replace").decode(errors="replace")
    mailboxes: list[list[str]] = [[]]
    depth, quoted = 0, False
    for token in _TOKEN.findall(text):
        if token == "," and not (depth or quoted):
            mailboxes.append([])
        elif token in "()" and not quoted:
            depth = max(0, depth + (1 if token == "(" else -1))
        elif not depth:
            quoted ^= token == '"'
            mailboxes[-1].append(token)
    found = [address_in(_without_name("".join(tokens))) for tokens in mailboxes if tokens]
    if not any(found):  # a comment that never ends, as in "Ada :-( <ada@example.com>"
        found = [address_in(_without_name(text))]
    return list(dict.fromkeys(map(canonical_address, filter(None, found))))


def _without_name(mailbox: str) -> str:
    start = mailbox.rfind("<")
    is_address = start > mailbox.rfind('"') and "@" in mailbox[start:]
    return mailbox[start:] if is_address else mailbox
