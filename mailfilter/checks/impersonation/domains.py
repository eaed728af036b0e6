"""LOOKALIKE_DOMAIN: From, Reply-To or a link, at a domain made to pass for a trusted one."""

from collections.abc import Iterator

from mailfilter.checks.impersonation.likeness import Imitation
from mailfilter.checks.impersonation.sender import Sender, Sign
from mailfilter.featurize.sender.domains import unicode_domain
from mailfilter.featurize.sender.free_mail import is_free_mail

_MAX_HOSTS = 40
_MIN_DISTINCTIVE = 8  # letters: a shorter name's misspelling is often another firm's name


def signs(sender: Sender) -> Iterator[Sign]:
    imitation, acquaintance = sender.directory.imitation, sender.case.acquaintance
    for host in dict.fromkeys([sender.host, sender.reply_host]):
        if found := host and imitation(host):
            # Someone may have answered a forger, which must not clear a perfect likeness.
            is_excused = found.likeness != "same look" and acquaintance.knows_domain(host)
            if not (is_excused or (found.likeness == "near" and sender.is_list_post)):
                yield Sign(_kind(found), _detail(host, found.of.name))
        elif host and acquaintance and not (sender.directory.owner(host) or is_free_mail(host)):
            yield from _like_a_correspondent(sender, host)
    hosts = dict.fromkeys([link.host for link in sender.message.links if link.kind != "image"])
    hosts.pop("", None)
    for host in list(hosts)[:_MAX_HOSTS]:
        if (found := imitation(host)) and not acquaintance.knows_domain(host):
            is_close = found.likeness in ("same look", "embedded") or (
                found.likeness == "misspelt" and found.of.is_site
            )
            if is_close or found.likeness in ("misspelt", "with a role"):
                kind = "link to a close likeness" if is_close else "link to a loose likeness"
                yield Sign(kind, f"a link to {_detail(host, found.of.name)}")


def _like_a_correspondent(sender: Sender, host: str) -> Iterator[Sign]:
    if resemblance := sender.case.acquaintance.resembled_domain(host):
        kind = "domain with the same look" if resemblance == "skeleton" else "domain misspelt"
        yield Sign(kind, _detail(host, "a domain that the site writes to"))


def _kind(found: Imitation) -> str:
    likeness, identity = found
    if likeness == "misspelt" and identity.is_site:
        is_distinctive = len(identity.name.partition(".")[0]) >= _MIN_DISTINCTIVE
        return "site's domain misspelt" if is_distinctive else "domain misspelt"
    if likeness == "with a role" and identity.is_site:
        return "site's domain with a role"
    return {
        "same look": "domain with the same look",
        "embedded": "domain inside another",
        "misspelt": "domain misspelt",
        "with a role": "brand's domain with a role",
        "other suffix": "domain under another suffix",
        "near": "domain that is near",
    }[likeness]


def _detail(host: str, real: str) -> str:
    shown = unicode_domain(host)
    return f"{host if shown == host else f'{shown} ({host})'}, which looks like {real}"
