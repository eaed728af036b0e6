"""LOOKALIKE_DOMAIN: From, Reply-To or a link, at a domain made to pass for a trusted one."""

from collections.abc import Iterator

from mailfilter.checks.impersonation.likeness import Imitation
from mailfilter.checks.impersonation.sender import Sender, Sign
from mailfilter.featurize.patterns import lazy_pattern
from mailfilter.featurize.sender.addresses import domain_of
from mailfilter.featurize.sender.domains import registered_domain, unicode_domain
from mailfilter.featurize.sender.free_mail import is_free_mail

# A brand's own further domains add "mail" or "support" to its name, and not these.
_ALARMING = lazy_pattern(r"secur|verif|log-?[io]n|sign-?in|unlock|recover|confirm|refund|redeliver")
_MAX_HOSTS = 40
_MIN_DISTINCTIVE = 8  # letters: a shorter name's misspelling is often another firm's name


def signs(sender: Sender) -> Iterator[Sign]:
    imitation, acquaintance = sender.directory.imitation, sender.case.acquaintance
    authors = map(domain_of, sender.message.origin.addresses)
    for host in () if sender.case.is_outgoing else dict.fromkeys([*authors, sender.reply_host]):
        if found := host and imitation(host):
            # Someone may have answered a forger, which must not clear a perfect likeness.
            is_excused = found.likeness != "same look" and acquaintance.knows_domain(host)
            if not (is_excused or (found.likeness == "near" and sender.is_list_post)):
                yield Sign(_kind(found, host), _detail(host, found.of.name))
        elif host and acquaintance and not (sender.directory.owner(host) or is_free_mail(host)):
            yield from _like_a_correspondent(sender, host)
    for host in sender.link_hosts[:_MAX_HOSTS]:
        if (found := imitation(host)) and not acquaintance.knows_domain(host):
            is_close = found.likeness in ("same look", "embedded") or (
                found.likeness == "misspelt" and found.of.is_site
            )
            if is_close or found.likeness in ("misspelt", "with a role"):
                kind = "link to an imitation" if is_close else "link to a loose likeness"
                yield Sign(kind, f"a link to {_detail(host, found.of.name)}")


def _like_a_correspondent(sender: Sender, host: str) -> Iterator[Sign]:
    if resemblance := sender.case.acquaintance.resembled_domain(host):
        kind = "domain imitated" if resemblance == "skeleton" else "domain misspelt"
        yield Sign(kind, _detail(host, "a domain that the site writes to"))


def _kind(found: Imitation, host: str) -> str:
    likeness, identity = found
    if likeness in ("same look", "embedded"):
        return "site's domain imitated" if identity.is_site else "domain imitated"
    if likeness == "misspelt":
        is_distinctive = identity.is_site and identity.name.find(".") >= _MIN_DISTINCTIVE
        return "site's domain imitated" if is_distinctive else "domain misspelt"
    if likeness == "near":
        return "domain that is near"
    if identity.is_site:
        return "site's name in another domain"
    is_alarming = _ALARMING.search(registered_domain(host))
    return "domain imitated" if is_alarming else "brand's name in another domain"


def _detail(host: str, real: str) -> str:
    shown = unicode_domain(host)
    return f"{host if shown == host else f'{shown} ({host})'}, which looks like {real}"
