"""Signs that mail is not from whom it seems, or is not what it seems.

A finding takes the points of its strongest sign. Nothing here uses the network.
"""

from collections.abc import Iterator

from mailfilter.checks.case import Case
from mailfilter.checks.impersonation import addresses, attachments, domains, links, names
from mailfilter.checks.impersonation.directory import WITH_TENANTS
from mailfilter.checks.impersonation.sender import Sender
from mailfilter.checks.points import GRADES, found, grade_of
from mailfilter.featurize.sender.domains import listed_forms
from mailfilter.verdict import Finding

_OF_SENDER = {
    "OWN_DOMAIN_SPOOF": addresses.own_domain,
    "NAME_SPOOF": names.signs,
    "SECOND_SENDER": addresses.second_sender,
    "REPLY_TO_FREEMAIL": addresses.reply_to,
}
_OF_CONTENT = {
    "LOOKALIKE_DOMAIN": domains.signs,
    "LINK_MISMATCH": links.signs,
    "DANGEROUS_ATTACHMENT": attachments.signs,
}


def check(case: Case) -> Iterator[Finding]:
    sender, findings = Sender(case), []
    for name, signs in (_OF_CONTENT if case.is_outgoing else _OF_SENDER | _OF_CONTENT).items():
        if seen := [found(name, detail, sign) for sign, detail in signs(sender)]:
            findings.append(min(seen, key=lambda finding: list(GRADES).index(grade_of(finding))))
    yield from findings
    is_clean = sender.is_alone and not any(finding.points for finding in findings)
    if is_clean and case.authentication.passed:
        yield from _proven(sender)


def _proven(sender: Sender) -> Iterator[Finding]:
    """Forgers copy the words of just this mail, so the text model doubts it most."""
    owner, domain = sender.owner, sender.domain
    if sender.case.config.site.owns(sender.host):
        yield found("PROVEN_SENDER", "really from the site's own domain")
    elif owner and not owner.is_site and domain not in WITH_TENANTS:
        # Under a country's suffix, a brand's name may be anyone's.
        is_assumed = listed_forms(domain)[1] in owner.domains and not domain.endswith(".com")
        if domain in owner.domains or not is_assumed:
            yield found("PROVEN_SENDER", f"really from {owner.name}")
