"""LOOKALIKE_DOMAIN: From, Reply-To or a link, at a domain made to pass for a trusted one."""

import functools
from collections.abc import Iterator
from typing import Literal, NamedTuple

from mailfilter.checks.impersonation.directory import (
    FOR_CUSTOMERS,
    REDIRECTORS,
    Directory,
    Identity,
    is_official,
)
from mailfilter.checks.impersonation.sender import Sender, Sign
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.sender.addresses import domain_of
from mailfilter.featurize.sender.domains import (
    is_country,
    is_free_mail,
    registered_domain,
    unicode_domain,
)
from mailfilter.featurize.sender.lookalikes import is_misspelling, is_one_edit, skeleton

Likeness = Literal["same look", "embedded", "misspelt", "with a role", "near", "other suffix"]

# A brand's own further domains add "mail" or "support" to its name, and not these.
_ALARMING = lazy_pattern(r"secur|verif|log-?[io]n|sign-?in|unlock|recover|confirm|refund|redeliver")
_RESERVED = {"example.com", "example.net", "example.org"}  # RFC 2606: no forger can have them
_INNOCENT = REDIRECTORS | FOR_CUSTOMERS | _RESERVED
# These show another site's pages, under a host that spells that site's name.
_PROXIES = (".translate.goog", ".ampproject.org")
_MAX_HOSTS = 40
_MIN_FOLDED = 4  # shorter names look alike by chance
_MIN_JOINED = 5  # these turn up inside other words
_MIN_EDITED = 6  # and these are one letter apart
_MIN_DISTINCTIVE = 8  # letters: a shorter name's misspelling is often another firm's name


class Imitation(NamedTuple):
    likeness: Likeness
    of: Identity


def signs(sender: Sender) -> Iterator[Sign]:
    directory, acquaintance = sender.directory, sender.case.acquaintance
    authors = map(domain_of, sender.message.origin.addresses)
    for host in () if sender.case.is_outgoing else filter(None, [*authors, sender.reply_host]):
        if found := imitation(directory, host):
            # Someone may have answered a forger, which must not clear a perfect likeness.
            is_excused = found.likeness != "same look" and acquaintance.knows_domain(host)
            if not (is_excused or (found.likeness == "near" and sender.is_list_post)):
                yield _kind(found, host), _detail(host, found.of.name)
        elif not (directory.owner(host) or is_free_mail(host)) and (
            resemblance := acquaintance.resembled_domain(host)
        ):
            kind = "domain imitated" if resemblance == "skeleton" else "domain misspelt"
            yield kind, _detail(host, "a domain that the site writes to")
    for host in sender.link_hosts[:_MAX_HOSTS]:
        if (found := imitation(directory, host)) and not acquaintance.knows_domain(host):
            is_sites = found.likeness == "misspelt" and found.of.is_site
            if is_sites or found.likeness in ("same look", "embedded"):
                yield "domain imitated", f"a link to {_detail(host, found.of.name)}"


@functools.lru_cache(maxsize=4096)
def imitation(directory: Directory, host: str) -> Imitation | None:
    domain = registered_domain(host)
    is_innocent = domain in _INNOCENT or host.endswith(_PROXIES) or is_free_mail(domain)
    # The public suffix list lacks some countries' suffixes, such as that of amazon.com.be.
    if is_innocent or directory.owner(domain) or is_country(domain):
        return None
    label, _, suffix = domain.partition(".")
    look = skeleton(label)
    if (namesake := directory.labels.get(look)) and (found := _same_name(label, suffix, namesake)):
        return Imitation(found, namesake)
    # A whole domain in front of the real one, as in bank.example.evil.example.
    dotted = "." + unicode_domain(host).removesuffix(suffix).replace("-", ".")
    if inner := next(filter(dotted.__contains__, directory.dotted), None):
        return Imitation("embedded", directory.dotted[inner])
    return None if namesake else _edited(directory, look) or _with_role(directory, label, look)


def _same_name(label: str, suffix: str, identity: Identity) -> Likeness | None:
    spellings = {domain.partition(".")[0] for domain in identity.domains}
    if label not in spellings and label != identity.name.lower().replace(" ", ""):
        if identity.is_site or "-" not in label:
            # In a short name, only a digit or a foreign letter is surely meant to mislead.
            is_meant = len(label) >= (_MIN_EDITED if label.isalpha() else _MIN_FOLDED)
            return "same look" if is_meant else "near"
        return None if identity.is_ordinary else "with a role"
    if identity.is_site:
        real = identity.domains[0].partition(".")[2]
        return "same look" if skeleton(suffix) == skeleton(real) else "other suffix"
    return None if identity.is_ordinary or is_country(suffix) else "other suffix"


@functools.lru_cache(maxsize=256)
def _of_like_length(directory: Directory, length: int) -> list[tuple[str, Identity]]:
    lengths = range(max(length - 1, _MIN_EDITED), length + 2)
    return [pair for pair in directory.labels.items() if len(pair[0]) in lengths]


def _edited(directory: Directory, look: str) -> Imitation | None:
    start, end = look[:3], look[-2:]  # one edit leaves one of them whole
    for real, identity in _of_like_length(directory, len(look)):
        if (real[:3] == start or real[-2:] == end) and is_one_edit(look, real):
            reads_alike = is_misspelling(look, real)
            if reads_alike and not identity.is_ordinary:
                return Imitation("misspelt", identity)
            if reads_alike or not identity.is_ordinary:
                return Imitation("near", identity)
    return None


def _with_role(directory: Directory, label: str, look: str) -> Imitation | None:
    """A name joined to words such as "secure" or "payroll"."""
    pieces = skeleton(label.replace("-", " ")).split()
    for name in filter(look.__contains__, directory.labels):
        identity = directory.labels[name]
        if (len(name) >= _MIN_JOINED or name in pieces) and is_official(look.replace(name, "", 1)):
            return Imitation("with a role", identity)
        if len(name) >= _MIN_EDITED and not identity.is_ordinary:
            return Imitation("near", identity)
    return None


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
