"""The signs of each finding. The topics are those of `phrases.txt`."""

from collections.abc import Iterator
from urllib.parse import unquote

from mailfilter.checks.impersonation.sender import Sign
from mailfilter.checks.impersonation.words import words_of
from mailfilter.checks.lures.letter import Letter
from mailfilter.checks.lures.topics import topics_in
from mailfilter.featurize.patterns import lazy_pattern
from mailfilter.featurize.sender.addresses import address_in
from mailfilter.featurize.sender.networks import is_private

_SIGN_IN_URL = lazy_pattern(
    r"(?i)log-?[io]n|sign-?in|webmail|password|\b(?:sso|mfa|2fa|owa|o365)\b"
)
_TELEPHONE = lazy_pattern(r"(?<![\w-])[+(]?\d(?:[ ().–-]{0,3}\d){8,13}(?!\w)")
_AMOUNT = lazy_pattern(r"[$€£¥₽₺₩円元원]|\d[.,]\d\d\b|(?i:\b(?:usd|eur|gbp|zł|руб|tl)\b)")
_WALLET = lazy_pattern(r"\b(?:bc1[a-z0-9]{25,60}|[13][1-9A-Za-z]{25,34}|0x[0-9a-fA-F]{40})\b")
_COUNTS_CLICKS = lazy_pattern(r"(?:clicks?|links?|track\w*|trk|url|email)\d*\.")
_MAX_LINKS = 20
_BARE = 600  # characters: a file with less is little more than its link


def link_in_file(letter: Letter) -> Iterator[Sign]:
    """Genuine files link to their sender and have more to say, and a signature's code is mute."""
    texts = {document.name: document.text for document in letter.message.documents}
    shown = {link.host for link in letter.body_links}
    recipient = address_in(letter.message.field("to")) or "\0"
    for link in letter.file_links[:_MAX_LINKS]:
        is_code, text = link.kind == "qr", texts.get(link.source, "")
        is_bait = letter.says("scan") or len(letter.text) < _BARE if is_code else len(text) < _BARE
        if link.host in shown or not is_bait:
            continue
        is_foreign = letter.is_foreign(link)
        where = f"{'a QR code in ' * is_code}{link.source} leads to {link.host}"
        if letter.says("paperwork") and not (is_foreign and letter.says("mailbox|threat")):
            continue
        said = letter.says("sign in|mailbox")
        if (is_foreign or is_code) and said:
            yield Sign("sign-in link in a file", f"{where}, and {said}")
        elif is_foreign and (_SIGN_IN_URL.search(link.url) or recipient in unquote(link.url)):
            yield Sign("sign-in link in a file", f"{where}, which seems to be a sign-in page")
        is_told = is_code and letter.says("open a document|parcel fee")
        if is_told or "open a document" in topics_in(text[:_BARE]):
            sign = "file that only leads on" if is_foreign else "file that leads to its sender"
            yield Sign(sign, f"{where}, and says little but to go there")
        elif is_foreign and is_code and not letter.body_links:
            yield Sign("only link in a code", where)


def account(letter: Letter) -> Iterator[Sign]:
    sender, site = letter.sender, letter.sender.case.config.site
    links = [
        link
        for link in letter.body_links
        if "/" in link.url and not (link.carries or site.owns(link.host) or is_private(link.host))
    ]
    if not links or sender.field("in-reply-to"):
        return
    is_foreign, where = all(map(letter.is_foreign, links)), f"it leads to {links[0].host}"
    if said := letter.says("mailbox", "pressure|threat|sign in"):
        names = f"{sender.name} {letter.text}".lower()
        if is_foreign or any(domain in names for domain in site.domains):
            yield Sign("notice about the reader's mailbox", f"{where}, and {said}")
    if is_foreign and not _COUNTS_CLICKS.match(links[0].host):
        if said := letter.says("sign in|parcel fee", "pressure|threat"):
            yield Sign("threat, with a link elsewhere", f"{where}, and {said}")
        elif not sender.passed and (said := letter.says("mailbox|sign in|parcel fee")):
            yield Sign("request, with a link elsewhere", f"{where}, and {said}")
    if not sender.owner and (said := letter.says("mailbox|sign in|parcel fee", "threat")):
        yield Sign("threat from an unknown firm", f"{where}, and {said}")


def callback(letter: Letter) -> Iterator[Sign]:
    """A false bill, whose victim rings to cancel it. A real one asks to be paid."""
    sender = letter.sender
    if letter.body_links or letter.file_links:
        return
    if not (said := letter.says("charge|renewal", "cancel|not you", "call")):
        return
    if not ((number := _TELEPHONE.search(letter.text)) and _AMOUNT.search(letter.text)):
        return
    detail = f"it has no link, only the number {number[0]}, and {said}"
    headings = [f"{sender.name} {letter.text}", *[one.text for one in letter.message.documents]]
    is_borrowed = sender.is_free or sender.case.has("NAME_SPOOF")
    is_borrowed |= any(
        not (brand.is_site or brand.is_ordinary or brand.has(sender.host))
        for heading in headings
        for brand, _ in sender.directory.named_in(words_of(heading))
    )
    if is_borrowed and letter.says("not you|pressure|renewal"):
        yield Sign("bill to cancel by telephone, under a false name", detail)
    elif letter.says("not you|pressure", "cancel"):
        yield Sign("bill to cancel by telephone", detail)


def payment(letter: Letter) -> Iterator[Sign]:
    sender = letter.sender
    if (said := letter.says("blackmail")) and _WALLET.search(letter.text):
        yield Sign("blackmail", said)
    if not letter.body_links and (said := letter.says("gift cards", "send the codes|secrecy")):
        yield Sign("gift cards", said)
    if said := letter.says("transfer|new bank details", "secrecy", "pressure|favour|salary"):
        yield Sign("secret payment", said)
    if said := letter.new_bank_details:
        if letter.says("secrecy") or (letter.replies_elsewhere and not sender.is_service):
            yield Sign("new bank details that cannot be checked", said)
        elif sender.is_free and (said := letter.says("new bank details", "salary|pressure")):
            yield Sign("new bank details from free mail", said)
        elif said := letter.says("new bank details", "salary|pressure"):
            yield Sign("new bank details in haste", said)
    if not letter.body_links and (said := letter.says("favour", "secrecy")):
        yield Sign("secret favour", said)
    if (sender.is_free or letter.replies_elsewhere) and (said := letter.says("windfall")):
        yield Sign("windfall", said)
    if _AMOUNT.search(letter.text) and (said := letter.says("false bill")):
        yield Sign("bill for a listing", said)


def pitch(letter: Letter) -> Iterator[Sign]:
    if letter.sender.field("in-reply-to") or letter.message.documents:  # such as a CV or a quote
        return
    if said := letter.says("sales pitch", "offer", "reply to stop"):
        yield Sign("pitch sent in bulk", said)
    if said := letter.says("sales pitch", "offer|reply to stop"):
        yield Sign("pitch", said)
