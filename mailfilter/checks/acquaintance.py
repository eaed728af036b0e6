"""What the site knows of a sender: whom it has written to, and whose mail its people kept.

A From address is the sender's own word, so it earns a good record only once it has passed.
"""

from collections.abc import Iterator

from mailfilter.checks.case import Case
from mailfilter.checks.combinations import is_imitation
from mailfilter.checks.impersonation.directory import FOR_CUSTOMERS, WITH_TENANTS
from mailfilter.checks.points import found
from mailfilter.featurize.sender.domains import is_free_mail
from mailfilter.verdict import Finding

_SHARED = FOR_CUSTOMERS | WITH_TENANTS  # as at free mail, their addresses are unrelated people's


def check(case: Case) -> Iterator[Finding]:
    known, message, origin = case.acquaintance, case.message, case.message.origin
    if not (known or case.authentication.passed):
        return
    if case.is_outgoing or case.authentication.failed or len(origin.addresses) != 1:
        return
    if is_imitation(case.findings) or case.has("OWN_DOMAIN_SPOOF"):
        return
    is_correspondent = known.knows(origin.address)
    if is_correspondent and case.standing is not False:
        yield found("KNOWN_CORRESPONDENT", "the site has written to this sender")
    if known.sent_any_of(f"{message.field('references')} {message.field('in-reply-to')}"):
        yield found("REPLY_TO_SENT", "a reply to mail that the site sent")
    if not case.authentication.passed or case.standing is False:
        return
    if is_correspondent or case.standing:
        how = "the site has written to" if is_correspondent else "earlier mail was kept from"
        yield found("GOOD_RECORD", f"{how} {origin.address}")
    elif not (is_free_mail(domain := origin.organisation) or domain in _SHARED):
        standing = case.record.standing("domain", domain, case.owner)
        if standing or (standing is None and known.knows_domain(domain)):
            how = "earlier mail was kept from" if standing else "the site has written to"
            yield found("GOOD_RECORD", f"{how} others at {domain}")
