"""BACKSCATTER: a bounce of mail that a spammer sent in the site's name.

A lost bounce hides that real mail failed, so any trace of the site in the returned header clears
it, although a spammer can write one. A bounce that returns no readable header is never judged.
"""

import re
from collections.abc import Iterator

from mailfilter.checks.case import Case
from mailfilter.checks.impersonation.directory import FOR_CUSTOMERS, REDIRECTORS
from mailfilter.checks.points import found
from mailfilter.envelope import is_outside
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.message import Message
from mailfilter.featurize.mime.structure import Bytes, header_end, header_start, read_header
from mailfilter.featurize.sender.addresses import addresses_in, domain_of
from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.featurize.sender.networks import is_private
from mailfilter.verdict import Finding

_REACH = 200_000  # bytes of the body
_BLANK_LINE = lazy_pattern(rb"\n\r?\n")
_SOFT_BREAK = lazy_pattern(rb"=\r?\n(?![\w-]++:|[ \t])")
_HOST = lazy_pattern(r"(?<![\w@.-])[\w-]++(?:\.[\w-]++)++(?!@)")
# A login, a program on the sending server itself, or a pass at the server that bounced it.
_SUBMITTED = lazy_pattern(
    r"with (?:E|UTF8)SMTPS?A\b|with (?:local|mapi|http)|from userid|invoked by uid|@localhost\)"
    r"|authenticated (?:sender|bits)|\b(?:spf|dmarc)=pass|^pass\b",
    re.IGNORECASE,
)
_TRACES = ("received", "received-spf", "authentication-results")


def check(case: Case) -> Iterator[Finding]:
    site, message = case.config.site, case.message
    if not (site.domains and _is_bounce(case) and is_outside(case.envelope.ip, site)):
        return
    returned = _returned_header(case.raw)
    if returned is None or _was_sent_from_here(returned, case):
        return
    victims = [*case.envelope.recipients, *addresses_in(message.field("to"))]
    clients = [hop.ip for hop in returned.route if is_outside(hop.ip, site)]
    if clients and any(site.owns(domain_of(address)) for address in victims):
        yield found("BACKSCATTER", f"it returns mail from {clients[0]}, which the site never sent")


def _is_bounce(case: Case) -> bool:
    kind = case.message.field("content-type").lower()
    if "feedback-report" in kind:  # a report of abuse is for the administrator to see
        return False
    is_daemon = case.message.origin.address.startswith("mailer-daemon@")
    return case.envelope.mail_from == "" or is_daemon or "delivery-status" in kind


def _returned_header(raw: Bytes) -> Message | None:
    """The first whole header in the body, whether it is attached or quoted in the text."""
    start = header_end(raw, header_start(raw))
    for block in _BLANK_LINE.split(raw[start : start + _REACH]):
        # Quoted-printable may break a line in the middle of the site's name.
        if b"Received:" in block and not _SOFT_BREAK.search(block):
            header = Message("", "", read_header(block.lstrip(), 0, len(block.lstrip()))[0])
            if header.field("received") and header.field("from"):
                return header
    return None


def _was_sent_from_here(returned: Message, case: Case) -> bool:
    site, known = case.config.site, case.acquaintance
    identifier = returned.field("message-id")
    if known.sent_any_of(identifier) or any(map(known.knows, addresses_in(returned.field("to")))):
        return True
    traces = [value for name, value in returned.fields if name in _TRACES]
    if any(map(_SUBMITTED.search, traces)):
        return True
    if any(not (is_private(hop.ip) or is_outside(hop.ip, site)) for hop in returned.route):
        return True  # one of `site.networks`
    if returned.origin.signers & (REDIRECTORS | FOR_CUSTOMERS):
        return True  # a mailing service, which the site may well use
    # The provider that receives the site's mail usually sends it too.
    arrival = next((hop for hop in case.message.route if hop.ip == case.envelope.ip), None)
    servers = [*case.config.senders.trusted_servers, arrival.receiver if arrival else ""]
    ours = {registered_domain(name) for name in (*site.domains, *servers) if "." in name}
    received = [value for name, value in returned.fields if name == "received"]
    hosts = [*_HOST.findall(" ".join(received)), *map(domain_of, addresses_in(identifier))]
    return not ours.isdisjoint([*map(registered_domain, hosts), *returned.origin.signers])
