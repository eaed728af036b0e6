"""What the text model looks at in a message, as readable text in named groups.

Header fields are taken from fixed lists. So no other filter's verdict and no mailbox flag can
leak a label into training, whatever its field is called. Dates are left out, and so are results
of authentication, which a sender can write, and hidden text, which newsletters have too.
"""

import re
from typing import NamedTuple

import msgspec

from mailfilter.featurize.identity import untagged
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.message import Message
from mailfilter.featurize.mime.decoding import unusual_characters
from mailfilter.featurize.sender.addresses import Origin, domain_in
from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.featurize.sender.networks import is_private
from mailfilter.featurize.tokens.traits import traits_of

# Each group's part of the vector's squared length. The portable groups add up to 1.
GROUP_SHARES = (0.34, 0.07, 0.18, 0.17, 0.04, 0.2, 0.25, 0.25, 0.1)
# With so many features, a group has half of its part.
GROUP_HALVES = (100, 20, 50, 20, 1, 1, 1, 1, 1)
# The first six mean the same at every site. The others name servers, lists and correspondents.
PORTABLE_GROUPS = 6
WORDING_GROUPS = 4  # of those; the other two are its form

MAX_GRAM_CHARACTERS = 2_000
MAX_WORD_CHARACTERS = 3_000
MAX_FIELD_CHARACTERS = 300
_MAX_HEADER_CHARACTERS = 3_000
_MAX_LINKS, _MAX_LINK_CHARACTERS = 15, 80

# Not To or Cc: the site's own address is in all its mail, and would come to mean its larger class.
_AUTHOR_NAMES = (
    "content-transfer-encoding content-type from in-reply-to list-id message-id mime-version "
    "organization references reply-to sender user-agent x-mailer x-mimeole x-msmail-priority "
    "x-priority"
)
_ROUTE_NAMES = "x-authentication-warning x-originating-ip"
_NAMES_ONLY = (
    "content-disposition content-language dkim-signature domainkey-signature importance "
    "newsgroups thread-index thread-topic"
)
_OTHER_NAMES = (
    "arc-seal authentication-results auto-submitted cc date errors-to feedback-id list-archive "
    "list-help list-post list-unsubscribe list-unsubscribe-post precedence received received-spf "
    "return-path to x-mailman-version"
)
_AUTHOR_FIELDS, _ROUTE_FIELDS = frozenset(_AUTHOR_NAMES.split()), _ROUTE_NAMES.split()
_HAS_FIELD = {name: f"has {name} field" for name in _NAMES_ONLY.split()}
# All that features and checks read: the ledger keeps these.
KNOWN_FIELDS = _AUTHOR_FIELDS.union(_ROUTE_FIELDS, _HAS_FIELD, _OTHER_NAMES.split())

_WORD_BYTES = bytes(
    byte if byte > 127 or chr(byte).isalnum() or byte in b"$'" else ord(" ") for byte in range(256)
).lower()
_LINK_HOST = lazy_pattern(r"://(?:[^/@\s]*+@)?([\w.-]++)")
_PUNCTUATION = lazy_pattern("[\xa0-\xbf\u2000-\u206f\u3000-\u303f\uff01-\uff0f\uff1a-\uff1f]")
# Thai to Myanmar, Khmer, kana, Han and Hangul: scripts whose words spaces do not set apart.
_UNSPACED = lazy_pattern(
    "[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff]{2,}"
)
_MAX_HOPS = 12
# Such a Received field may hold a filter's verdict, or be written only for spam.
_FILTER = lazy_pattern(
    r"spamassassin|spamd|amavis|qmail-scanner|simscan|spam[ _-]?(?:score|status)"
)
_FOOTER_CHARACTERS = 700
_FOOTER_LINE = lazy_pattern(
    r"^(?:_{20,}+|\S++ mailing list(?: -- \S++)?(?:\n[^\s@]++@\S++)?|mailing list \S++"
    r"|https?://\S{1,80}/listinfo/\S++|To view this discussion (?:on the web )?visit \S++"
    r"|To unsubscribe (?:from this group and stop receiving emails from it, )?"
    r"send an email to \S++"
    r"|You received this message because you are subscribed to the Google Groups .{,40} group\."
    r") *$",
    re.MULTILINE,
)
_LIST_LINK = lazy_pattern(r"/listinfo/|//groups\.google\.com/d/|\+unsubscribe@googlegroups\.com")
_TAG = lazy_pattern(r"\[([\w.-]{2,40})\] ?")


class Tokens(NamedTuple):
    """Bytes are read as overlapping 4-grams, apart from `words`; lists token by token."""

    body: bytes
    headline: bytes  # subject and sender's name: what shows in a list of messages
    links: bytes
    words: bytes  # parted by spaces
    structure: list[str]
    traits: list[str]
    author: bytes  # the fields that the author wrote, one a line
    route: bytes  # the fields that servers added
    identity: list[str]


GROUPS = Tokens._fields


def tokenize(message: Message) -> Tokens:
    origin = message.origin
    if (posted := as_posted(message)) is not message:
        message, hosts = posted, {link.host for link in posted.links if link.host}
    else:
        hosts = set(_LINK_HOST.findall(" ".join([link.url for link in message.links]).lower()))
    known = [
        (name, value[:MAX_FIELD_CHARACTERS])
        for name, value in message.fields
        if name in KNOWN_FIELDS
    ]
    first = dict(reversed(known))
    author = [f"{name}:{value}" for name, value in known if name in _AUTHOR_FIELDS]
    bounce_address = first.get("return-path", "").strip("<> ").lower()
    route = [f"return-path:{bounce_address}"] if bounce_address else []
    route += [f"{name}:{first[name]}" for name in _ROUTE_FIELDS if name in first]
    route += route_lines(message)
    subject, body = untagged(message.subject), message.body
    text = f"{subject} {body[:MAX_WORD_CHARACTERS]}"
    words = spaced_words(text)
    links = " ".join([link.target[:_MAX_LINK_CHARACTERS] for link in message.links[:_MAX_LINKS]])
    return Tokens(
        text[:MAX_GRAM_CHARACTERS].encode(),
        f" {subject[:MAX_FIELD_CHARACTERS]} \n{origin.name}<{origin.address}>".encode(),
        links.encode(),
        words,
        _part_tokens(message),
        traits_of(message, origin, hosts, words, first),
        "\n".join(author)[:_MAX_HEADER_CHARACTERS].encode("latin-1"),
        "\n".join(route)[:_MAX_HEADER_CHARACTERS].encode("latin-1"),
        _identity(origin, hosts, domain_in(bounce_address), first),
    )


def spaced_words(text: str) -> bytes:
    if not text.isascii():
        text, unusual = text.lower(), unusual_characters(text)
        for mark in set(_PUNCTUATION.findall(unusual)):
            text = text.replace(mark, " ")
        if _UNSPACED.search(unusual):
            text = _UNSPACED.sub(_character_pairs, text)
    return text.encode().translate(_WORD_BYTES)


def _part_tokens(message: Message) -> list[str]:
    tokens = [f"<{tag}> tag" for tag in message.tags]
    for media_type, charset, encoding, file_name in message.parts:
        tokens += [
            f"{media_type} part",
            f"charset {charset or 'unnamed'}",
            f"{media_type} as {encoding or 'is'}",
        ]
        if file_name:
            tokens.append(f".{file_name.rpartition('.')[2].lower()} file")
    return tokens


def _character_pairs(run: re.Match[str]) -> str:
    return f" {' '.join(map(str.__add__, run[0], run[0][1:]))} "


def _identity(origin: Origin, hosts: set[str], bounces: str, first: dict[str, str]) -> list[str]:
    return [
        f"from {origin.address}",
        f"from host {origin.domain}",
        f"from domain {origin.organisation}",
        f"return-path of {registered_domain(bounces)}",
        f"message-id of {registered_domain(domain_in(first.get('message-id', '')))}",
        *[f"signed by {signer}" for signer in origin.signers],
        *[f"link to {host}" for host in hosts],
        *[_HAS_FIELD[name] for name in first if name in _HAS_FIELD],
    ]


def route_lines(message: Message) -> list[str]:
    """The Received fields from the first public address down.

    Of that hop only the client's name and address count, and the site's own hops above it not at
    all. So a message reads the same in the milter, in the proxy and after delivery.
    """
    client = next((hop for hop in message.arrival if not is_private(hop.ip)), None)
    if client is None:
        return []
    below = [value for name, value in message.fields[client.place + 1 :] if name == "received"]
    # The date follows the semicolon.
    earlier = [line[:MAX_FIELD_CHARACTERS].partition(";")[0] for line in below[:_MAX_HOPS]]
    lines = [line for line in earlier if not _FILTER.search(line.lower())]
    return [f"received:{line}" for line in (f"from {client.helo} [{client.ip}]", *lines)]


def as_posted(message: Message) -> Message:
    """Without the subject tag, footer and links that a list adds to spam and wanted mail alike.

    Anyone can copy them. Only lines of a fixed wording go, so that a false footer hides no message.
    """
    subject, body, links = message.subject, message.body, message.links
    if "[" in subject and (tag := _TAG.search(subject, 0, 100)):
        names = message.field("list-id")[:300] + message.field("list-post")[:300]
        if tag[1].lower() in names.lower():
            subject = subject.replace(tag[0], "")
    end = body[-_FOOTER_CHARACTERS:]
    if "mailing list" in end or "Google Groups" in end:
        body = (body[:-_FOOTER_CHARACTERS] + _FOOTER_LINE.sub("", end)).rstrip("- \n")
        links = [link for link in links if not _LIST_LINK.search(link.url)]
    if subject is message.subject and body is message.body:
        return message
    return msgspec.structs.replace(message, subject=subject, body=body, links=links)
