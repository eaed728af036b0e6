"""LINK_MISMATCH: a link that shows one site and leads to another.

Click tracking does just that, so the sign is strong only where the site shown is worth forging
and the link does not look tracked.
"""

import re
from collections.abc import Iterator

from mailfilter.checks.impersonation.directory import REDIRECTORS
from mailfilter.checks.impersonation.sender import Sender, Sign
from mailfilter.envelope import is_outside
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.links import Link
from mailfilter.featurize.sender.domains import is_free_mail, is_top_level_domain, registered_domain
from mailfilter.featurize.sender.lookalikes import unaccented
from mailfilter.featurize.sender.networks import parse_ip

_SHOWN = lazy_pattern(r"(?<![\w@.-])(https?://|www\.)?((?:[\w-]++\.)++[\w-]++)(?!@)(/\S*)?", re.I)
_BEFORE_AT = r"(?i)https?://([\w-]++(?:\.[\w-]++)++)[^/?#@\\]*+@"
_TRACKER = r"(?:cl(?:ic)?ks?|links?|track\w*|trk|url|e?mail|news\w*|go|[a-z]{1,2})[\d-]*\."
_SIGN_IN = r"(?i)log-?[io]n|sign-?in|account|secur|verif|auth|password|billing|portal|webmail"
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "å": "aa", "ø": "oe", "æ": "ae"})
_MAX_TEXT = 200
_MAX_COMPARED = 50


def signs(sender: Sender) -> Iterator[Sign]:
    links, owner, site = sender.links, sender.directory.owner, sender.case.config.site
    for link in [link for link in links if "." in link.text or "@" in link.url][:_MAX_COMPARED]:
        if "@" in link.target and (decoy := re.match(_BEFORE_AT, link.target)):
            is_site = is_top_level_domain(decoy[1].rpartition(".")[2]) or owner(decoy[1])
            if is_site and registered_domain(decoy[1]) != registered_domain(link.host):
                yield "site before an @", f"a link starts {decoy[1]}, but leads to {link.host}"
        if link.text != link.target and (shown := _shown(sender, link.text)):
            yield from _compared(sender, link, shown)
    for host in [host for host in sender.link_hosts if host[-1].isdigit() or ":" in host]:
        if parse_ip(host) and is_outside(host, site) and not sender.is_list_post:
            yield "link to a bare address", f"a link leads to the bare address {host}"


def _shown(sender: Sender, text: str) -> re.Match[str] | None:
    """Without a scheme, "setup.py" and "Booking.com hotels" are words, and no promise."""
    text = text[:_MAX_TEXT].strip()
    for shown in _SHOWN.finditer(text):
        suffix = shown[2].rpartition(".")[2].lower()
        is_whole = len(shown[0]) >= len(text) - 2
        if shown[1] or (is_whole and suffix in ("com", "org", "net")):
            return shown
        is_listed = sender.directory.owner(shown[2])
        if (is_listed and is_whole) or (shown[3] and (is_listed or is_top_level_domain(suffix))):
            return shown
    return None


def _compared(sender: Sender, link: Link, shown: re.Match[str]) -> Iterator[Sign]:
    seen, real = registered_domain(shown[2]), registered_domain(link.host)
    owner = sender.directory.owner(seen)
    if seen == real or (owner and owner.has(real)):
        return
    if link.unwrapped and link.url.partition("//")[2].startswith(f"{shown[2]}/"):
        return  # it shows the wrapper that it does go through
    # A sender may send its own readers wherever it likes, but a trusted name needs proof.
    if owner.has(sender.host) if owner else seen == sender.domain:
        is_itself = sender.passed or not (owner or sender.failed)
        if is_itself and not sender.is_free:
            return
    detail = f"a link shows {shown[2].lower()}, but leads to {link.host}"
    is_webmail = is_free_mail(seen) and shown[2].count(".") <= 2
    is_trusted = owner or is_webmail or sender.case.acquaintance.knows_domain(seen)
    if not is_trusted and real in _without_accents(shown[2]):
        return
    # Anyone can put the address shown into a query, so that excuses only a proven sender's reply.
    is_carried = registered_domain(link.carries) == seen
    is_quoted = is_carried and sender.case.authentication.passed and sender.field("in-reply-to")
    if is_quoted or _is_known_tracker(sender, real):
        yield "tracked link", detail
    elif is_carried or _looks_tracked(sender, link, is_trusted=bool(is_trusted)):
        is_sign_in = is_trusted and re.search(_SIGN_IN, shown[0])
        yield "sign-in link, seemingly tracked" if is_sign_in else "tracked link", detail
    else:
        yield "link shows a trusted site" if is_trusted else "link shows another site", detail


def _without_accents(host: str) -> tuple[str, str]:
    """The domains that a firm with this name would register."""
    spelt_out = host.lower().translate(_SPELT_OUT)
    return registered_domain(unaccented(host)), registered_domain(unaccented(spelt_out))


def _is_known_tracker(sender: Sender, real: str) -> bool:
    """A correspondent's gateway rewrites the links that its answers quote."""
    return bool(
        real in REDIRECTORS
        or (sender.owner and sender.owner.has(real) and not sender.failed)
        or (sender.is_known and sender.case.authentication.passed)
    )


def _looks_tracked(sender: Sender, link: Link, *, is_trusted: bool) -> bool:
    """By marks that a forger can copy. `is_trusted` says that the site shown is worth forging."""
    real = registered_domain(link.host)
    unsubscribe = sender.field("list-unsubscribe")
    looks_like_one = real != link.host and re.match(_TRACKER, link.host)
    if looks_like_one and sender.passed and not is_trusted:
        return True
    if unsubscribe and (looks_like_one or real == sender.domain or real in unsubscribe.lower()):
        return True
    # A tracker takes every link, each under an address of its own.
    tracked = {other.url for other in sender.message.links if other.host == link.host}
    return len(tracked) >= (2 if looks_like_one else 4)
