"""The signs of each finding. The topics are those of `phrases.txt`."""

from collections.abc import Iterator

from mailfilter.checks.impersonation.sender import Sign
from mailfilter.checks.impersonation.words import words_of
from mailfilter.checks.lures.letter import Letter
from mailfilter.checks.lures.topics import topics_in
from mailfilter.featurize.patterns import lazy_pattern
from mailfilter.featurize.sender.networks import is_private

_SIGN_IN_URL = lazy_pattern(
    r"(?i)log-?[io]n|sign-?in|webmail|password|\b(?:sso|mfa|2fa|owa|o365)\b"
)
_TELEPHONE = lazy_pattern(r"(?<![\w-])[+(]?\d(?:[ ().–-]{0,3}\d){8,13}(?!\w)")
_AMOUNT = lazy_pattern(r"[$€£¥₽₺₩円元원]|\d[.,]\d\d\b|(?i:\b(?:usd|eur|gbp|zł|руб|tl)\b)")
_WALLET = lazy_pattern(r"\b(?:bc1[a-z0-9]{25,60}|[13][1-9A-Za-z]{25,34}|0x[0-9a-fA-F]{40})\b")
_COUNTS_CLICKS = lazy_pattern(r"(?:clicks?|links?|track\w*|trk|url|email)\d*\.")
_MAX_LINKS = 20
_MUTE = 80  # characters: a message with less has nothing but its code
_BARE = 600  # characters: a file with less is little more than its link


def link_in_file(letter: Letter) -> Iterator[Sign]:
    """Genuine files link to their sender and have more to say, and a signature's code is mute."""
    texts = {document.name: document.text for document in letter.message.documents}
    forwarded = {one.name for one in letter.message.documents if one.format == "mail"}
    shown = {link.host for link in letter.body_links}
    for link in [link for link in letter.file_links if link.host not in shown][:_MAX_LINKS]:
        is_code, text = link.kind == "qr", texts.get(link.source, "")
        if not (letter.says("scan") or len(letter.text) < _MUTE if is_code else len(text) < _BARE):
            continue
        is_foreign = letter.is_foreign(link)
        is_paper = letter.says("paperwork") or _AMOUNT.search(letter.text if is_code else text)
        if is_paper and not (is_foreign and letter.says("mailbox|threat")):
            continue
        where = f"{'a QR code in ' * is_code}{link.source} leads to {link.host}"
        said = letter.says("sign in|mailbox|about access" if is_code else "sign in|mailbox")
        if said and (is_foreign or (is_code and letter.says("sign in|mailbox|threat"))):
            yield Sign("sign-in link in a file", f"{where}, and {said}")
        elif is_foreign and (_SIGN_IN_URL.search(link.url) or letter.names_reader(link)):
            yield Sign("sign-in link in a file", f"{where}, which seems to be a sign-in page")
        if link.source in forwarded:  # any message says "click here"
            continue
        is_told = is_code and letter.says("open a document|parcel fee|threat")
        if is_told or topics_in(text[:_BARE]).keys() & {"open a document", "click here"}:
            sign = "file that only leads on" if is_foreign else "file that leads to its sender"
            yield Sign(sign, f"{where}, and says little but to go there")
        elif is_foreign and link.kind not in ("plain", "form") and not letter.body_links:
            yield Sign("only link in a file", where)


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
        said = letter.says("sign in|parcel fee", "pressure|threat")
        if said := said or letter.says("threat", "pressure"):
            yield Sign("threat, with a link elsewhere", f"{where}, and {said}")
        elif letter.names_reader(links[0]) and (said := letter.says("open a document|sign in")):
            yield Sign("link elsewhere, made out to the reader", f"{where}, and {said}")
    if not sender.owner and (said := letter.says("mailbox|sign in|parcel fee", "threat")):
        yield Sign("threat from an unknown firm", f"{where}, and {said}")


def callback(letter: Letter) -> Iterator[Sign]:
    """A false bill, whose victim rings to cancel it. A real one asks to be paid."""
    sender = letter.sender
    if any(link.kind != "plain" or "/" in link.url for link in letter.links):
        return
    said = letter.says("charge|renewal", "as a seller", "cancel|not you|pressure")
    if not (said and _AMOUNT.search(letter.text) and (number := _TELEPHONE.search(letter.text))):
        return
    detail = f"it has no link, only the number {number[0]}, and {said}"
    headings = [f"{sender.name} {letter.text}", *[one.text for one in letter.message.documents]]
    names_a_brand = any(
        not (brand.is_site or brand.is_ordinary or brand.has(sender.host))
        for heading in headings
        for brand, _ in sender.directory.named_in(words_of(heading))
    )
    if letter.is_masked or (names_a_brand and letter.says("cancel|not you")):
        yield Sign("bill to cancel by telephone, under a false name", detail)
    elif letter.says("not you|pressure", "cancel", "call"):
        yield Sign("bill to cancel by telephone", detail)


def payment(letter: Letter) -> Iterator[Sign]:
    if (said := letter.says("blackmail")) and _WALLET.search(letter.text):
        yield Sign("blackmail", said)
    if not letter.body_links and (said := letter.says("gift cards", "send the codes|secrecy")):
        yield Sign("gift cards", said)
    if letter.is_masked and (said := letter.says("transfer", "secrecy", "pressure|favour")):
        yield Sign("secret payment", said)
    if said := letter.new_bank_details:
        if letter.says("secrecy") or (letter.replies_elsewhere and not letter.sender.is_service):
            yield Sign("new bank details that cannot be checked", said)
        elif letter.is_masked and (said := letter.says("new bank details", "salary|pressure")):
            yield Sign("new bank details from free mail", said)
    if letter.is_masked and (said := letter.says("windfall")):
        yield Sign("windfall", said)
    if (said := letter.says("false bill")) and _AMOUNT.search(letter.text):
        yield Sign("bill for a listing", said)


def pitch(letter: Letter) -> Iterator[Sign]:
    if letter.sender.field("in-reply-to") or letter.message.documents:  # such as a CV or a quote
        return
    if said := letter.says("sales pitch", "offer", "reply to stop"):
        yield Sign("pitch sent in bulk", said)
    if said := letter.says("sales pitch", "offer|reply to stop"):
        yield Sign("pitch", said)
