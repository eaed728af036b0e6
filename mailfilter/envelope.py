"""Who handed a message over, and for whom: what a protocol tells us, completed from Received.

Received fields are believed from the top down to the first that names a client outside the site,
since our own servers wrote those. Nothing in a message makes this raise.
"""

import msgspec

from mailfilter.config.site import SiteSettings
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.message import Message
from mailfilter.featurize.mime.structure import MAX_HEADER_BYTES, Bytes, top_header
from mailfilter.featurize.sender.addresses import domain_of
from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.featurize.sender.networks import is_among, is_private, parse_ip, standard_ip
from mailfilter.featurize.sender.route import bounce_address

_TOP_BYTES = 16_384
# Postfix writes this with smtpd_sasl_authenticated_header.
_NAMED_LOGIN = lazy_pattern(r"\(Authenticated sender: ([^()]{1,320})\)\s+by ")
LOOPBACK = ("127.0.0.0/8", "::1/128")
_LOCAL = (".lan", ".local", ".localdomain", ".internal", ".home.arpa")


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
        if self.ip is not None and standard_ip(str(self.ip)) is None:
            raise ValueError(f"{self.ip!r} is not an IP address")
        if self.mail_from:
            msgspec.structs.force_setattr(self, "mail_from", self.mail_from.strip("<>"))
        recipients = tuple([address.strip("<>") for address in self.recipients])
        msgspec.structs.force_setattr(self, "recipients", recipients)

    @property
    def sole_recipient(self) -> str | None:
        return self.recipients[0] if len(self.recipients) == 1 else None


NO_ENVELOPE = Envelope()


def completed(given: Envelope, message: Message, site: SiteSettings) -> Envelope:
    """With the client that reached the site from outside, if any did, in its standard form."""
    ip = standard_ip(str(given.ip)) if given.ip else None
    helo, user = given.helo, given.auth_user
    mail_from = bounce_address(message.fields) if given.mail_from is None else given.mail_from
    if user or is_outside(ip, site):
        return Envelope(ip, helo, mail_from, given.recipients, user or None)
    # A merely private client may be a gateway that hides a stranger, who wrote the next line.
    is_vouched = ip is None or is_among(ip, LOOPBACK + site.networks)
    ours = {registered_domain(domain_of(one)) for one in (*site.domains, *given.recipients)}
    above = ""  # the server that wrote the line before; empty for the one that calls us
    route = message.route if site.networks else message.arrival
    for hop in [hop for hop in route if hop.receiver]:
        if not is_vouched and _is_strangers(hop.receiver, above, ours):
            break
        if is_outside(hop.ip, site):
            ip, helo = hop.ip, hop.helo if ip else helo or hop.helo
            user = _site_sender(mail_from, message, site) if hop.logged_in and is_vouched else None
            break
        is_vouched, above = is_vouched and is_among(hop.ip, LOOPBACK + site.networks), hop.receiver
        if ip is None:
            ip, helo = hop.ip, helo or hop.helo
    return Envelope(ip, helo, mail_from, given.recipients, user or None)


def _is_strangers(server: str, above: str, ours: set[str]) -> bool:
    """Whether the site's own server took the mail from one that bears an outsider's name.

    A provider's inner servers bear all sorts of names, so their lines are always followed.
    """
    if not ours or (above and registered_domain(above) not in ours):
        return False
    return "." in server and not server.endswith(_LOCAL) and registered_domain(server) not in ours


def login_in_trace(envelope: Envelope, raw: Bytes, site: SiteSettings) -> str | None:
    """For XFORWARD, which cannot name a user. The server that sent it wrote the top Received."""
    if not site.domains:
        return None
    message = header_of(raw, _TOP_BYTES)
    top = next(iter(message.arrival), None)
    if top and top.logged_in and parse_ip(top.ip) == parse_ip(envelope.ip or ""):
        named = _NAMED_LOGIN.search(message.fields[top.place][1])
        return named[1] if named else _site_sender(envelope.mail_from, message, site)
    return None


def header_of(raw: Bytes, limit: int = MAX_HEADER_BYTES) -> Message:
    return Message("", "", top_header(raw, limit)[0])


def is_outside(ip: str | None, site: SiteSettings) -> bool:
    return not (ip is None or is_private(ip) or (site.networks and is_among(ip, site.networks)))


def is_outgoing(envelope: Envelope, message: Message, site: SiteSettings) -> bool:
    """Whether one of the site's own users sent it. `envelope` has been completed."""
    return bool(envelope.auth_user) or (
        bool(envelope.ip and site.networks and is_among(envelope.ip, site.networks))
        and _site_sender(envelope.mail_from, message, site) is not None
    )


def is_for_colleague(envelope: Envelope, message: Message, site: SiteSettings) -> bool:
    """Whether a recipient is at the site. Without an envelope, Delivered-To names one."""
    recipients = envelope.recipients or filter(None, [message.field("delivered-to").strip()])
    own = (envelope.mail_from or "").rpartition("@")[2].lower()
    parts = [recipient.lower().rpartition("@") for recipient in recipients]
    return any(not at or domain == own or site.owns(domain) for _, at, domain in parts)


def as_delivered(message: Message, given: Envelope) -> Message:
    """With the fields that delivery would add, so that mail reads the same in transit."""
    added = []
    if given.mail_from is not None and not message.field("return-path"):
        added.append(("return-path", f"<{_as_field(given.mail_from)}>"))
    if given.ip and (ip := standard_ip(str(given.ip))) and not is_private(ip):
        top = next(iter(message.arrival), None)
        if top is None or top.ip != ip:
            helo = _as_field("_".join((given.helo or "unknown").split()))
            added.append(("received", f"from {helo} ([{ip}])"))
    return msgspec.structs.replace(message, fields=added + message.fields) if added else message


def _as_field(text: str) -> str:
    return text.encode(errors="replace").decode("latin-1")


def _site_sender(mail_from: str | None, message: Message, site: SiteSettings) -> str | None:
    sender = mail_from or message.origin.address
    return sender if site.owns(domain_of(sender)) else None
