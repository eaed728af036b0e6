"""A discount for replies to the site's own mail, and for people whom it has written to."""

from collections.abc import Iterator

from mailfilter.checks.case import Case
from mailfilter.checks.combinations import is_imitation
from mailfilter.checks.points import found
from mailfilter.verdict import Finding


def check(case: Case) -> Iterator[Finding]:
    known, message = case.acquaintance, case.message
    if not known or case.is_outgoing or case.authentication.failed:
        return
    if is_imitation(case.findings):
        return
    # As authentication reads them. With two, a reader may be shown the one that was not checked.
    if len(addresses := message.origin.addresses) != 1:
        return
    if known.knows(addresses[0]):
        yield found("KNOWN_CORRESPONDENT", "the site has written to this sender")
    if known.sent_any_of(f"{message.field('references')} {message.field('in-reply-to')}"):
        yield found("REPLY_TO_SENT", "a reply to mail that the site sent")
