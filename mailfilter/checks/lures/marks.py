"""The marks of a lure in one message: topics of its text, and facts about its links and sender.

Each has a name, by which `kinds.py` weighs it, and a few words that say what was seen.
"""

import base64
from collections.abc import Iterator
from urllib.parse import unquote

from mailfilter.checks.impersonation.brand_table import REDIRECTORS, WITH_TENANTS
from mailfilter.checks.impersonation.sender import Sender
from mailfilter.checks.lures.topics import topics_in
from mailfilter.featurize.links import Link
from mailfilter.featurize.patterns import lazy_pattern
from mailfilter.featurize.sender.addresses import address_in
from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.featurize.sender.networks import is_private

_REACH = 2_500  # characters of the body. A longer document is a real one, and says all sorts
_BARE = 600  # a file with less text is little more than its link
_MUTE = 80  # and a message with less has nothing but its code
_MAX_DOCUMENTS = 5
_ABOUT_MONEY = {"charge", "renewal", "parcel fee", "prize", "false bill", "blackmail"}
_CALLS_TO_CLICK = {"open a document", "click here"}
_IN_TEXT = {  # slow to find, so sought only beside those topics or a file
    "price": lazy_pattern(r"[$€£¥₽₺₩] ?\d+|\d[.,]\d\d\b|\d ?(?i:[€円元원]|usd|eur|zł|руб|tl\b)"),
    "small fee": lazy_pattern(r"(?<![\d.,])[0-4][.,]\d\d(?![.,]?\d)"),
    "telephone": lazy_pattern(
        r"(?<![\w.-])(?!(?:\d+\.){3}\d+\b[^.]|\d{12})[+(]?\d(?:[ ().–-]{0,3}\d){8,13}(?!\w)"
    ),
    "wallet": lazy_pattern(r"\b(?:bc1|[13]|0x)(?=\d*[a-zA-Z])[0-9a-zA-Z]{25,60}\b"),
}
_SIGN_IN_PAGE = lazy_pattern(r"(?i)log-?[io]n|sign-?in|webmail|\b(?:sso|mfa|2fa|owa|o365)\b")
_COUNTS_CLICKS = lazy_pattern(r"(?:clicks?|links?|track\w*|trk|url|email)\d*\.")


def marks_of(sender: Sender, links: list[Link]) -> dict[str, str]:
    message = sender.message
    short = [one.text for one in message.documents if 0 < len(one.text) <= _REACH]
    text = "\n".join([message.subject, message.own_text[:_REACH], *short[:_MAX_DOCUMENTS]])
    marks = {topic: f'"{words}"' for topic, words in topics_in(text).items()}
    if marks.keys() & _ABOUT_MONEY or message.documents:
        marks |= {name: seen[0] for name, form in _IN_TEXT.items() if (seen := form.search(text))}
    if marks or message.documents:
        marks.update(_of_sender(sender))
        marks.update(_of_links(sender, links, "scan" in marks or len(text) < _MUTE))
    return marks


def _of_sender(sender: Sender) -> Iterator[tuple[str, str]]:
    if sender.is_free:
        yield "free mail", "free mail"
    if sender.case.has("NAME_SPOOF"):
        yield "false name", "a borrowed name"
    if registered_domain(sender.reply_host) not in ("", sender.domain) and not sender.is_service:
        yield "replies elsewhere", f"replies to {sender.reply_host}"
    if sender.field("in-reply-to"):
        yield "reply", ""


def _of_links(sender: Sender, links: list[Link], is_to_scan: bool) -> Iterator[tuple[str, str]]:
    owns, reader = sender.case.config.site.owns, address_in(sender.field("to")) or "\0"
    # A bare name, as in a signature or a bounce, is no call to click.
    links = [link for link in links if link.kind != "plain" or "/" in link.url]
    links = [link for link in links if not (owns(link.host) or is_private(link.host))]
    # Any page can carry a harmless address, so only a known redirector stands for what it carries.
    links = [link for link in links if not link.carries or _is_unknown(sender, link.host)]
    shown = {link.host for link in links if not link.source}
    if {registered_domain(link.host) for link in links} == {sender.domain}:
        yield "leads home", ""
    if not links:
        yield "no link", "no link"
    elif shown:
        yield "link", ""
        if all(_is_unknown(sender, host) for host in shown):
            yield "link elsewhere", f"a link to {min(shown)}"
    for link in links:
        if _hides(link, reader):
            yield "reader hidden", "the reader's address hidden in a link"
        elif reader in unquote(link.url):
            yield "made out to the reader", "the reader's address in a link"
        if _is_on_free_host(link.host) and _is_foreign(sender, link.host):
            yield "free host", f"a page at {link.host.partition('.')[2]}"
    bare = {one.name: one for one in sender.message.documents if len(one.text) < _BARE}
    for link in links:
        is_code = link.kind == "qr"
        is_pointed_at = is_to_scan or _hides(link, reader)  # most codes are only part of a form
        if link.host in shown or not (is_pointed_at if is_code else link.source in bare):
            continue
        yield "link in a file", f"{'a QR code in ' * is_code}{link.source} leads to {link.host}"
        if is_code:
            yield "code", ""
        if _is_foreign(sender, link.host):
            yield "file leads elsewhere", ""
            if _SIGN_IN_PAGE.search(link.url):
                yield "sign-in page", "the address of a sign-in page"
            if not (shown or link.kind == "plain"):
                yield "only link", "no link in the body"
    for file in bare.values():  # any forwarded message says "click here"
        if file.format != "mail" and topics_in(file.text).keys() & _CALLS_TO_CLICK:
            yield "file leads on", "little else in the file"


def _hides(link: Link, address: str) -> bool:
    """A false sign-in page is told whom to greet after the "#", or in base64."""
    encoded = base64.b64encode(address.encode(errors="replace")).decode().rstrip("=")
    return address in unquote(link.url.partition("#")[2]) or (
        len(encoded) > 8 and encoded in link.url
    )


def _is_on_free_host(host: str) -> bool:
    """Such as a.pages.dev: its public suffix is a firm's, and not a country's like co.uk."""
    labels = registered_domain(host).split(".")
    return len(labels) > 2 and len(labels[-1]) > 2 and labels[-1].isalpha()


def _is_unknown(sender: Sender, host: str) -> bool:
    return _is_foreign(sender, host) and not _COUNTS_CLICKS.match(host)


def _is_foreign(sender: Sender, host: str) -> bool:
    """Whether this host is neither the sender's nor a known service's."""
    domain = registered_domain(host)
    is_known = sender.directory.owner(domain) and domain not in WITH_TENANTS
    return not (is_known or domain in REDIRECTORS or domain == sender.domain)
