"""The marks of a lure in one message: topics of its text, and facts about its links and sender.

Each has a name, by which `kinds.txt` weighs it, and a few words that say what was seen.
"""

import base64
import re
from collections.abc import Iterator
from urllib.parse import unquote

from mailfilter.checks.impersonation.directory import MAX_NAME, REDIRECTORS, WITH_TENANTS, words_of
from mailfilter.checks.impersonation.sender import Sender
from mailfilter.checks.lures.topics import topics_in
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.links import Link
from mailfilter.featurize.sender.addresses import address_in, addresses_in
from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.featurize.sender.networks import is_private

_REACH = 2_500  # characters of the body. A longer document is a real one, and says all sorts
_BARE = 600  # a file with less text is little more than its link
_MUTE = 80  # and a message with less has nothing but its code
_MAX_DOCUMENTS = 5
_MIN_NAME = 5  # letters of a domain's name, to be known again inside another
_NOBODY = "nobody@nowhere.invalid"  # the reader of mail without a To address
_PRICE = r"[$€£¥₽₺₩] ?\d+|\d[.,]\d\d\b|\d ?(?i:[€円元원]|usd|eur|zł|руб|tl\b)"
_TELEPHONE = r"(?<![\w.-])(?!(?:\d+\.){3}\d+\b[^.]|\d{12})[+(]?\d(?:[ ().–-]{0,3}\d){8,13}(?!\w)"
_ACCOUNT = r"\b[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){3}|\d-\d\d-\d\d\D{1,20}\d{8}"
_IN_TEXT = (  # slow to find, so each is sought only beside the marks that give it a meaning
    ("small fee", r"(?<![\d.,])[0-4][.,]\d\d(?![.,]?\d)", {"parcel fee", "prize"}),
    ("telephone", _TELEPHONE, {"charge", "renewal"}),
    ("wallet", r"\b(?:bc1|[13]|0x)(?=\d*[a-zA-Z])[0-9a-zA-Z]{25,60}\b", {"blackmail"}),
    ("account number", _ACCOUNT, {"salary", "new bank details", "replies elsewhere", "telephone"}),
    ("price", _PRICE, {"telephone", "false bill", "salary", "replies elsewhere", "link in a file"}),
)
_SIGN_IN_PAGE = lazy_pattern(r"log-?[io]n|sign-?in|webmail|\b(?:sso|mfa|2fa|owa|o365|auth)\b")
_ANSWER = lazy_pattern(r"(?i)(?:re|aw|sv|r|odp|res|ynt|回复) ?[:：]")
_COUNTS_CLICKS = lazy_pattern(r"(?:clicks?|links?|track\w*|trk|url|email)\d*\.")
# No line of a signature: the first, a long one, a sentence, or one that leads on, like "Thanks,".
_PROSE = lazy_pattern(r"(?m)^(\A.*|.{50,}|.*(?:[,:!?]|\w{4}\.(?: .*)?)[ \r]*$)")
_Marks = Iterator[tuple[str, str]]


def marks_of(sender: Sender) -> dict[str, str]:
    message, reader = sender.message, address_in(sender.field("to")) or _NOBODY
    short = [one.text for one in message.documents if 0 < len(one.text) <= _REACH]
    text = "\n".join([message.subject, message.own_text[:_REACH], *short[:_MAX_DOCUMENTS]])
    marks = {topic: f'"{words}"' for topic, words in topics_in(text).items()}
    marks.pop("department", None)  # only the sender's name counts for that
    has_mail = any(one.format == "mail" for one in message.documents)
    if has_mail and "warning" in topics_in(message.own_text[:_BARE]):
        return {}  # someone asks about a lure that they were sent
    marks.update(_of_sender(sender))
    marks.update(_of_links(sender, reader, "scan" in marks or len(text) < _MUTE))
    if "link elsewhere" in marks or "link in a file" in marks:
        marks.update(_of_name(sender))
    elif "no link" in marks and not (message.attachments or sender.is_automatic):
        marks.update(_of_signature(sender))
    for name, form, beside in _IN_TEXT:
        if not beside.isdisjoint(marks) and (seen := re.search(form, text)):
            marks[name] = seen[0]
    return marks


def _of_sender(sender: Sender) -> _Marks:
    if sender.is_free:
        yield "free mail", "free mail"
    if sender.case.has("NAME_SPOOF"):
        yield "false name", "a borrowed name"
    if registered_domain(sender.reply_host) not in ("", sender.domain) and not sender.is_service:
        yield "replies elsewhere", f"replies to {sender.reply_host}"
    if sender.field("in-reply-to"):
        yield "reply", ""
    elif _ANSWER.match(sender.message.subject) and not sender.field("references"):
        yield "false reply", "a reply to nothing"


def _of_name(sender: Sender) -> _Marks:
    site, name = sender.case.config.site, sender.name[:MAX_NAME]
    if _names(name, *site.domains) and not (site.owns(sender.host) or sender.names_itself()):
        yield "site's name", "the site's name as the sender's"
    if not _names(name, sender.domain) and "department" in topics_in(name):
        yield "department", "a department's name, and no firm's"


def _of_signature(sender: Sender) -> _Marks:
    """A protected name under a short letter that quotes nobody, unless that person reads it."""
    if len(body := sender.message.body) < _REACH and "@" not in body and ">" not in body:
        *_, above, rest = _PROSE.split(body)
        lines = [] if above.rstrip().endswith(":") else rest.splitlines()  # a list, or a form
        names = [words_of(line.partition(",")[0]) for line in lines if " " in line]
        present = [sender.address, *addresses_in(f"{sender.field('to')}, {sender.field('cc')}")]
        for name, parts, addresses in sender.directory.people:
            if parts[1:] and parts in names and addresses.isdisjoint(present):
                yield "signed as a colleague", f"signed as {name}"


def _names(text: str, *domains: str) -> bool:
    """Whether it holds the name of one of these domains, however spaced."""
    text = text.lower().replace("-", "").replace(" ", "")
    names = [domain.partition(".")[0].replace("-", "") for domain in domains]
    return any(len(name) >= _MIN_NAME and name in text for name in names)


def _of_links(sender: Sender, reader: str, is_to_scan: bool) -> _Marks:
    owns = sender.case.config.site.owns
    # A bare name, as in a signature or a bounce, is no call to click.
    links = [link for link in sender.links if link.kind != "plain" or "/" in link.url]
    links = [link for link in links if not (owns(link.host) or is_private(link.host))]
    foreign = {host for host in {link.host for link in links} if _is_foreign(sender, host)}
    unknown = {host for host in foreign if not _COUNTS_CLICKS.match(host)}
    # Any page can carry a harmless address, so only a known redirector stands for what it carries.
    links = [link for link in links if not link.carries or link.host in unknown]
    hosts, shown = {link.host for link in links}, {link.host for link in links if not link.source}
    if not links:
        yield "no link", "no link"
    elif not hosts & foreign:
        yield "known site" if all(map(sender.directory.owner, hosts)) else "leads home", ""
    if shown:
        yield "link", ""
        if shown <= unknown:
            yield "link elsewhere", f"a link to {min(shown)}"
    sizes = {one.name: len(one.text) for one in sender.message.documents}
    # A mailing's own links all name their reader.
    for link in [one for one in links if one.source or one.host in foreign or not sender.is_bulk]:
        marks = dict(_of_address(sender, link, reader, link.host in foreign))
        if link.host in shown:
            yield from marks.items()
            continue
        # Most codes are only part of a form or a signature, and most links of a long document.
        is_code, size = link.kind == "qr", sizes.get(link.source, _REACH)
        is_prominent = (is_to_scan or 0 < size < _BARE) if is_code else size < _BARE
        if not (is_prominent or "reader hidden" in marks or (marks and size < _REACH)):
            continue
        yield from marks.items()
        yield "link in a file", f"{'a QR code in ' * is_code}{link.source} leads to {link.host}"
        if is_code:
            yield "code", ""
        if link.host in foreign:
            yield "file leads elsewhere", ""
            if (is_prominent or is_code) and not (shown & foreign or link.kind == "plain"):
                yield "only link", "no such link in the body"
    for file in sender.message.documents:  # any forwarded message says "click here"
        is_bare = len(file.text) < _BARE and file.format != "mail"
        if is_bare and topics_in(file.text).keys() & {"open a document", "click here"}:
            yield "file leads on", "little else in the file"


def _of_address(sender: Sender, link: Link, reader: str, is_foreign: bool) -> _Marks:
    # A false sign-in page is told whom to greet after the "#", or in base64. So is a calendar.
    encoded = base64.b64encode(reader.encode(errors="replace")).decode().rstrip("=")
    is_hidden = reader in unquote(link.url.partition("#")[2]) or encoded in link.url
    if is_hidden and (is_foreign or not sender.directory.owner(link.host)):
        yield "reader hidden", "the reader's address hidden in a link"
    elif reader in unquote(link.url):
        yield "made out to the reader", "the reader's address in a link"
    if (is_foreign or link.source) and _names(link.host, *sender.case.config.site.domains):
        yield "site in the link", f"the site's name in {link.host}"
    if is_foreign and _is_on_free_host(link.host):
        yield "free host", f"a page at {link.host.partition('.')[2]}"
    if is_foreign and _SIGN_IN_PAGE.search(link.url.lower()):
        yield "sign-in page", "the address of a sign-in page"


def _is_on_free_host(host: str) -> bool:
    """Such as a.pages.dev: its public suffix is a firm's, and not a country's like co.uk."""
    labels = registered_domain(host).split(".")
    return len(labels) > 2 and len(labels[-1]) > 2 and labels[-1].isalpha()


def _is_foreign(sender: Sender, host: str) -> bool:
    """Whether this host is neither the sender's nor a known service's."""
    domain = registered_domain(host)
    is_known = sender.directory.owner(domain) and domain not in WITH_TENANTS
    # A firm's portal is often a service's, under the firm's name.
    is_portal = _names(host.rpartition(".")[0], sender.domain) and not _is_on_free_host(host)
    return not (is_known or is_portal or domain in REDIRECTORS or domain == sender.domain)
