"""The way that a message came, as its Received fields tell it, from the last server backwards.

Only the site's own servers' fields can be believed, and `mailfilter.envelope` finds where those
end. A field that a client's words have made unreadable ends the route, because the next one is that
client's own. Nothing here raises.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.sender.addresses import address_in
from mailfilter.featurize.sender.networks import is_private, standard_ip

_MAX_HOPS = 20
_MAX_FIELD, _MAX_SHORTENED = 16_384, 1_000
_TRACE = lazy_pattern(r"from ++(\S++)(.*?) by (.*)", re.IGNORECASE)
_STAND_IN = lazy_pattern(r"from (\S++) \(\[([^]]++)\]\)")  # for a client that a protocol named
_STATED_HELO = lazy_pattern(r"\b(?:helo=|[HE][EH]LO )([^\s)]*+)")  # Exim and qmail
_STATED_USER = lazy_pattern(r"\bident=.*")  # Exim; the client's word, and the last remark
_LITERAL = lazy_pattern(r"[\[(@](?:IPv6:)?([\dA-Fa-f]*+[.:][\dA-Fa-f.:]++)[\])]", re.IGNORECASE)
_PROTOCOL = lazy_pattern(r"\S++(?: *+\([^()]*+\))*+ ++with ++(\w++)", re.IGNORECASE)
_LOGGED_IN = lazy_pattern(r"(?:E|UTF8)SMTPS?A", re.IGNORECASE)  # RFC 3848
_FETCHED = ("POP", "IMAP")  # such a line names our own provider, not a client


class Hop(NamedTuple):
    """One Received field that names its client's address."""

    ip: str
    helo: str
    receiver: str  # the name after "by", in lower case; "" in the field that `as_delivered` adds
    logged_in: bool
    place: int  # of the field in the header


def read_route(fields: Sequence[tuple[str, str]], below: int = -1) -> Iterator[Hop]:
    """`below` is the place of a field that has been read already."""
    traces = [(place, value) for place, (name, value) in enumerate(fields) if name == "received"]
    for place, trace in traces[:_MAX_HOPS]:
        if place <= below:
            continue
        if len(trace) > _MAX_SHORTENED:  # a long HELO must not hide the address
            trace = " ".join(word[:255] for word in trace[:_MAX_FIELD].split())
        parts = _TRACE.match(trace, 0, _MAX_SHORTENED)
        if not parts and len(trace) > _MAX_SHORTENED and trace[:5].lower() == "from ":
            break
        if not parts:
            if (given := _STAND_IN.fullmatch(trace)) and (ip := standard_ip(given[2])):
                yield Hop(ip, given[1], "", False, place)
            continue
        name, remarks, rest = parts.groups("")
        if "ident=" in remarks:
            remarks = _STATED_USER.sub("", remarks)
        # A HELO or a certificate's name can hold a "by" and a "with" of its own.
        is_plain = " by " not in trace[parts.start(3) - 1 :].lower()
        stated = _STATED_HELO.search(remarks) if "lo=" in remarks or "LO " in remarks else None
        if stated:
            remarks = _STATED_HELO.sub("", remarks)
        # The name may be the client's own word, so an address in the remarks outranks it.
        literal = _LITERAL.search(remarks) or _LITERAL.match(
            f"[{name}]" if stated and name[0] != "[" else name  # Yahoo writes it bare
        )
        protocol = (_PROTOCOL.match(rest) or ("", ""))[1].upper() if is_plain else ""
        if not literal and not is_plain:
            break
        if literal and (ip := standard_ip(literal[1])) and not protocol.startswith(_FETCHED):
            receiver = rest.lstrip().partition(" ")[0].rstrip(";").lower() or "?"
            logged_in = _LOGGED_IN.fullmatch(protocol) is not None
            yield Hop(ip, stated[1] if stated else name, receiver, logged_in, place)


def up_to_client(route: Iterator[Hop]) -> Iterator[Hop]:
    """Stops after the first server that took the mail from a public address."""
    for hop in route:
        yield hop
        if hop.receiver and not is_private(hop.ip):
            return


def bounce_address(fields: Sequence[tuple[str, str]]) -> str | None:
    """MAIL FROM as the receiving server noted it: "" for a bounce, and None if it noted nothing.

    Exim tells a scanner in X-Envelope-From. That counts only above every Received field, where no
    sender can write. For a bounce it leaves that field out, and starts with X-Envelope-To.
    """
    names = [name for name, _ in fields]
    top = names.index("received") if "received" in names else 0
    for name, value in fields[:top]:
        if name in ("return-path", "x-envelope-from"):
            return address_in(value)
    if names[:top] == ["x-envelope-to"] and "(Exim " in fields[top][1]:
        return ""
    return address_in(fields[names.index("return-path")][1]) if "return-path" in names else None
