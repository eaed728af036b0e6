"""Who handed a message over, and for whom: what a protocol tells us, completed from Received.

Received fields are believed from the top down to the first that names a client outside the site,
since our own servers wrote those. One that a client's words have made unreadable ends the search,
because the next is that client's own. Nothing in a message makes this raise.
"""

import contextlib
import functools
import ipaddress
import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from mailfilter.config.site import SiteSettings
from mailfilter.featurize.message import Message
from mailfilter.featurize.mime.fields import Bytes, header_start, read_header
from mailfilter.featurize.patterns import lazy_pattern
from mailfilter.featurize.sender.origin import address_in

IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address

_MAX_HOPS = 20
_TOP_BYTES = 16_384
_MAX_TRACE_CHARACTERS = 1_000
# Not `is_private`, which also covers the ranges that are kept for examples and tests.
_PRIVATE = (
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16"),
    *("172.16.0.0/12", "192.168.0.0/16", "::/127", "fc00::/7", "fe80::/10"),
)
_PRIVATE_IPV4_STARTS = tuple(f"{net.partition('.')[0]}." for net in _PRIVATE if "." in net)
_OCTET = r"(?:25[0-5]|(?:2[0-4]|1[0-9]|[1-9])?[0-9])"
_STANDARD_IPV4 = lazy_pattern(rf"(?:{_OCTET}\.){{3}}{_OCTET}")
_LOOPBACK = ("127.0.0.0/8", "::1/128")
_TRACE = lazy_pattern(r"from ++(\S++)(.*?) by (.*)", re.IGNORECASE)
_STATED_HELO = lazy_pattern(r"\b(?:helo=|[HE][EH]LO )([^\s)]*+)")  # Exim and qmail
_STATED_USER = lazy_pattern(r"\bident=.*")  # Exim; the client's word, and the last remark
_LITERAL = lazy_pattern(r"[\[(@](?:IPv6:)?([\dA-Fa-f]*+[.:][\dA-Fa-f.:]++)[\])]", re.IGNORECASE)
_PROTOCOL = lazy_pattern(r"\S++(?: *+\([^()]*+\))*+ ++with ++(\w++)", re.IGNORECASE)
_LOGGED_IN = lazy_pattern(r"(?:E|UTF8)SMTPS?A", re.IGNORECASE)  # RFC 3848
_FETCHED = ("POP", "IMAP")  # such a line names our own provider, not a client


class Envelope(msgspec.Struct, frozen=True):
    """What the mail server knew of a message. None is unknown; "" is the null sender."""

    ip: str | None = None
    helo: str | None = None
    mail_from: str | None = None
    recipients: tuple[str, ...] = ()
    auth_user: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.recipients, str):  # it would be read as one recipient a letter
            raise TypeError("recipients is a tuple of addresses, not one string")
        if self.ip is not None and _standard_ip(str(self.ip)) is None:
            raise ValueError(f"{self.ip!r} is not an IP address")
        if self.mail_from:
            msgspec.structs.force_setattr(self, "mail_from", self.mail_from.strip("<>"))
        recipients = tuple([address.strip("<>") for address in self.recipients])
        msgspec.structs.force_setattr(self, "recipients", recipients)

    @property
    def sole_recipient(self) -> str | None:
        return self.recipients[0] if len(self.recipients) == 1 else None


NO_ENVELOPE = Envelope()


class _Hop(NamedTuple):
    ip: str
    helo: str
    logged_in: bool


@functools.lru_cache(maxsize=1024)
def parse_ip(text: str) -> IpAddress | None:
    """Takes SMTP's forms too: in brackets, after "IPv6:", or IPv4 mapped into IPv6."""
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(text.strip("[]").lower().removeprefix("ipv6:"))
        return getattr(address, "ipv4_mapped", None) or address
    return None


@functools.lru_cache(maxsize=1024)
def _standard_ip(text: str) -> str | None:
    """As `parse_ip` and back, which is slow, and changes nothing in the usual case."""
    if _STANDARD_IPV4.fullmatch(text):
        return text
    return None if (address := parse_ip(text)) is None else str(address)


def completed(given: Envelope, message: Message, site: SiteSettings) -> Envelope:
    """With the client that reached the site from outside, if any did, in its standard form."""
    ip = _standard_ip(str(given.ip)) if given.ip else None
    helo, mail_from, user = given.helo, given.mail_from, given.auth_user
    if mail_from is None and (bounce_address := message.field("return-path")):
        mail_from = address_in(bounce_address)
    if not user and not (ip and is_outside(ip, site)):
        # A merely private client may be a gateway that hides a stranger, who wrote the next line.
        is_vouched = ip is None or _is_among(ip, _LOOPBACK + site.networks)
        for hop in _hops(message):
            if is_outside(hop.ip, site):
                ip, helo = hop.ip, hop.helo if ip else helo or hop.helo
                user = (
                    _site_sender(mail_from, message, site) if hop.logged_in and is_vouched else None
                )
                break
            is_vouched &= _is_among(hop.ip, _LOOPBACK + site.networks)
            if ip is None:
                ip, helo = hop.ip, helo or hop.helo
    return Envelope(ip, helo, mail_from, given.recipients, user or None)


def login_in_trace(envelope: Envelope, raw: Bytes, site: SiteSettings) -> str | None:
    """For XFORWARD, which cannot name a user. The server that sent it wrote the top Received."""
    if not site.domains:
        return None
    start = header_start(raw)
    message = Message("", "", read_header(raw, start, min(len(raw), start + _TOP_BYTES))[0])
    top = next(_hops(message), None)
    if top and top.logged_in and parse_ip(top.ip) == parse_ip(envelope.ip or ""):
        return _site_sender(envelope.mail_from, message, site)
    return None


def is_outside(ip: str | None, site: SiteSettings) -> bool:
    return not (ip is None or _is_private(ip) or (site.networks and _is_among(ip, site.networks)))


def is_outgoing(envelope: Envelope, message: Message, site: SiteSettings) -> bool:
    """Whether one of the site's own users sent it. `envelope` has been completed."""
    return bool(envelope.auth_user) or (
        bool(envelope.ip and site.networks and _is_among(envelope.ip, site.networks))
        and _site_sender(envelope.mail_from, message, site) is not None
    )


def as_delivered(message: Message, given: Envelope) -> Message:
    """With the fields that delivery would add, so that mail reads the same in transit."""
    added = []
    if given.mail_from is not None and not message.field("return-path"):
        added.append(("return-path", f"<{_as_field(given.mail_from)}>"))
    if given.ip and (ip := _standard_ip(str(given.ip))) and not _is_private(ip):
        top = next(_hops(message), None)
        if top is None or top.ip != ip:
            added.append(("received", f"from {_as_field(given.helo or 'unknown')} ([{ip}])"))
    return msgspec.structs.replace(message, fields=added + message.fields) if added else message


def _as_field(text: str) -> str:
    return text.encode(errors="replace").decode("latin-1")


def _site_sender(mail_from: str | None, message: Message, site: SiteSettings) -> str | None:
    sender = mail_from or address_in(message.field("from"))
    return sender if site.owns(sender.rpartition("@")[2]) else None


def _hops(message: Message) -> Iterator[_Hop]:
    traces = [value for name, value in message.fields if name == "received"]
    for trace in traces[:_MAX_HOPS]:
        if len(trace) > _MAX_TRACE_CHARACTERS:  # a long HELO must not hide the address
            trace = " ".join(word[:255] for word in trace[:_TOP_BYTES].split())
        parts = _TRACE.match(trace, 0, _MAX_TRACE_CHARACTERS)
        if not parts and len(trace) > _MAX_TRACE_CHARACTERS and trace[:5].lower() == "from ":
            return
        if parts:
            name, remarks, receiver = parts.groups()
            remarks = _STATED_USER.sub("", remarks)
            # A HELO or a certificate's name can hold a "by" and a "with" of its own.
            is_plain = " by " not in trace[parts.start(3) - 1 :].lower()
            stated = _STATED_HELO.search(remarks)
            # The name may be the client's own word, so an address in the remarks outranks it.
            literal = _LITERAL.search(_STATED_HELO.sub("", remarks)) or _LITERAL.match(
                f"[{name}]" if stated and name[0] != "[" else name  # Yahoo writes it bare
            )
            protocol = (_PROTOCOL.match(receiver) or ("", ""))[1].upper() if is_plain else ""
            if not literal and not is_plain:
                return
            if literal and (ip := _standard_ip(literal[1])) and not protocol.startswith(_FETCHED):
                helo = stated[1] if stated else name
                yield _Hop(ip, helo, _LOGGED_IN.fullmatch(protocol) is not None)


def _is_private(ip: str) -> bool:
    if not ip.startswith(_PRIVATE_IPV4_STARTS) and _STANDARD_IPV4.fullmatch(ip):
        return False
    return _is_among(ip, _PRIVATE)


@functools.lru_cache(maxsize=1024)
def _is_among(ip: str, networks: tuple[str, ...]) -> bool:
    address = parse_ip(ip)
    return address is not None and any(address in network for network in _parsed(networks))


@functools.lru_cache(maxsize=8)
def _parsed(networks: tuple[str, ...]) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
    return [ipaddress.ip_network(network, strict=False) for network in networks]
