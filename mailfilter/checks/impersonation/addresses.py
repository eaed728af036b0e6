"""Addresses in From and Reply-To: the site's own unproven, a second one, or a free mailbox."""

from collections.abc import Iterator

from mailfilter.checks.impersonation.directory import REDIRECTORS
from mailfilter.checks.impersonation.names import protected_person
from mailfilter.checks.impersonation.sender import Sender, Sign
from mailfilter.envelope import is_outside
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.sender.addresses import address_in, domain_of
from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.featurize.sender.networks import parse_ip
from mailfilter.lookups.auth.authentication import MICROSOFT

# Mail servers turn an unquoted "Reeve, Dana <...>" into "Reeve@their.domain, Dana <...>".
_COMPLETED_NAME = lazy_pattern(r"[^\s<>@]++@[^\s<>,]++,\s*+[^\s<][^<]*+<")
_PROGRAM = lazy_pattern(
    r"\b(?:root|cron|daemon|www|web|apache|wordpress|form|alert|monitor|backup|shop)"
)


def second_sender(sender: Sender) -> Iterator[Sign]:
    """SECOND_SENDER. Mail programs show one address, and servers may have checked another."""
    if len(set(addresses := sender.message.origin.addresses)) > 1:
        yield "several addresses", f"From holds {' and '.join(filter(None, addresses))}"


def reply_to(sender: Sender) -> Iterator[Sign]:
    """REPLY_TO_FREEMAIL. Small firms and contact forms all do this, so alone it adds nothing."""
    address, known = sender.reply_to, sender.case.acquaintance
    if sender.replies_go_elsewhere() and not (
        known.knows(address) or sender.directory.is_protected(address)
    ):
        detail = f"replies go to {address}, not to {sender.address or 'the sender'}"
        yield "through a service" if sender.is_service else "replies to free mail", detail


def own_domain(sender: Sender) -> Iterator[Sign]:
    """OWN_DOMAIN_SPOOF: the site's domain in From, on mail from outside that does not prove it."""
    case, site = sender.case, sender.case.config.site
    claimed = next(filter(site.owns, map(domain_of, case.message.origin.addresses)), None)
    if claimed is None or case.authentication.passed or _stayed_in_tenant(sender):
        return
    ip, authentication = case.envelope.ip, case.authentication
    is_alone = all(site.owns(domain_of(address)) for address in case.message.origin.addresses)
    if not (is_outside(ip, site) if ip else authentication.failed or not is_alone):
        return
    was_asked = case.lookups.unanswered or authentication.results
    if is_alone and was_asked and not authentication.known:
        return  # DNS did not answer, which is never a failure
    detail = f"claims to be from {claimed}, but came from {ip or 'outside'}"
    is_program = sender.is_automatic or _PROGRAM.search(f"{sender.name} {sender.mailbox}".lower())
    kind = "own domain, from a program" if is_program else "own domain, not authenticated"
    is_listed = sender.is_list_post and not site.owns(sender.bounce_host)
    if not (is_alone or _COMPLETED_NAME.match(sender.field("from"), 0, 500)):
        yield "own domain beside another address", f"{detail}, and names a second sender"
    elif agent := "a list" if is_listed else _proven_agent(sender):
        yield "own domain, through a list or service", f"{detail} through {agent}"
    elif authentication.known or case.config.senders.trusted_servers:
        if not _is_mailing(sender) and (person := protected_person(sender)):
            yield "own domain, with a protected name", f"{detail} in the name of {person}"
        if not sender.is_automatic and (host := _foreign_button(sender)):
            yield "own domain, leading elsewhere", f"{detail}, and leads only to {host}"
        yield kind, f"{detail} without authentication"
    elif sender.field("dkim-signature"):
        yield "own domain, signature unchecked", f"{detail}; nothing checked its signature"
    else:
        yield kind, f"{detail} unsigned"


def _is_mailing(sender: Sender) -> bool:
    """A service that passed may send in the director's name. A forger wants the answers."""
    site, authentication = sender.case.config.site, sender.case.authentication
    if sender.is_bulk:
        return bool(authentication.domains) and not sender.replies_go_elsewhere()
    is_signed = any((one.method, one.outcome) == ("dkim", "pass") for one in authentication.results)
    return is_signed and site.owns(sender.reply_host or sender.host)


def _foreign_button(sender: Sender) -> str:
    """Where its links lead, if words hide that, and none leads to the site or its service."""
    services, site = REDIRECTORS | sender.case.authentication.domains, sender.case.config.site
    if any(site.owns(host) or registered_domain(host) in services for host in sender.link_hosts):
        return ""
    hidden = (link.host for link in sender.links if link.text and link.host not in link.text)
    return next((host for host in hidden if not parse_ip(host) or is_outside(host, site)), "")


def _stayed_in_tenant(sender: Sender) -> bool:
    """Microsoft 365 reports SPF for all mail from outside, and none for mail between colleagues."""
    outcomes = {(result.method, result.outcome) for result in sender.case.authentication.results}
    is_unchecked = outcomes == {("dkim", "none"), ("dmarc", "none")}
    return is_unchecked and sender.case.config.senders.trusts(MICROSOFT)


def _proven_agent(sender: Sender) -> str | None:
    """The brand that Sender names, if it passed: a calendar invites in its users' addresses."""
    domain = registered_domain(domain_of(address_in(sender.field("sender"))))
    owner = sender.directory.owner(domain)
    is_proven = domain in sender.case.authentication.domains
    return owner.name if owner and is_proven and not owner.is_site else None
