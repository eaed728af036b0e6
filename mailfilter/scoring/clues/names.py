"""What clues are called, and under which heading they stand.

Features that say the same thing get one name, and so add up. A token with no rule here keeps its
own wording, which `featurize.tokens` makes readable.
"""

import re

from mailfilter.featurize.links import read_link
from mailfilter.featurize.message import Message
from mailfilter.featurize.mime.decoding import decode_field
from mailfilter.featurize.tokens.groups import MAX_FIELD_CHARACTERS

# What only a specialist could read counts under its heading, and is never listed by itself.
UNLISTED = "technical details"

_OTHER_HEADING = "Header and format"
# The first that matches the start of a clue's name is its heading.
_HEADINGS = (
    ("Wording", r'(no |only a little )?"|punctuation|no text|words |quotes |subject '),
    ("Wording", r"the (form of the subject|length of the text)|[a-z ]* of capitals"),
    ("Sender", r"From:|Sender:|Reply-To|Return-Path|Organization|from |replies |signed by"),
    ("Addressing", r"To:|Cc:|addressed |recipient|copied |mailing list|a reply|Re: |a new subject"),
    (_OTHER_HEADING, r"[A-Z]"),
    ("Links", r".*\blink"),
    ("Sender", r".*\bsender"),
)
_TECHNICAL_FIELDS = ("content-", "mime-", "x-mimeole", "x-msmail", "x-priority")

_MAX_QUOTED = 40
_MAX_HOPS = 20
_RELAY = re.compile(r"from ([\w.\[\]:-]++)", re.IGNORECASE)
_COUNT_TOKEN = re.compile(r"under (\d+) (link|linked domain)s")
_FIELD_TOKEN = re.compile(r"(from) (?:host |domain )?\S*|(return-path|message-id) of .*")
_FORM_OF_SENDER = "the form of the sender's name and address"
# The first that matches the whole of a token gives its name.
_REWORDED = {
    r"has \S+ field|\w+/\S+ (part|as .*)|<.*> tag": UNLISTED,
    r"(charset|priority|(date|message-id) shaped) .*": UNLISTED,
    r"reply-to has no domain": "no Reply-To address",
    r"reply-to (.*)": r"Reply-To address \1",
    r"message-id has no domain": "no Message-ID",
    r"message-id (.*)": r"Message-ID \1",
    r"\d+ (of \d+ names|dots) in .*|sender's (\w+ (shaped|is|of)) .*": _FORM_OF_SENDER,
    r"(.* links to sender's domain), under a traditional .*": r"\1",
    r"first link's path .*": "the form of the first link",
    r"subject shaped .*": "the form of the subject",
    r"text of 0\+.*": "no text",
    r"text of .*": "the length of the text",
    r"written with .*": "the mail program that wrote it",
    r"sender under (.*)": r"sender's domain ends in \1",
    r"link under (.*)": r"a link's domain ends in \1",
    r"from a private domain, (.*)": r"from a domain of its own, \1",
}


def heading_of(clue: str) -> str:
    return next((heading for heading, start in _HEADINGS if re.match(start, clue)), _OTHER_HEADING)


def quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= _MAX_QUOTED else f'"{text[: _MAX_QUOTED - 3]}..."'


def link_name(link: str) -> str:
    link = f"://{link}" if link.startswith("www.") else link
    if host := read_link(link).host:
        return f"link to {host}"
    return "mailto: link" if link.lower().startswith("mailto:") else "link without a host"


def token_name(message: Message, token: str) -> str:
    if found := _COUNT_TOKEN.fullmatch(token):
        return _count(int(found[1]), found[2])
    if found := _FIELD_TOKEN.fullmatch(token):
        return field_name(message, found[1] or found[2])
    token = token.replace("own domain", "sender's domain")
    for pattern, wording in _REWORDED.items():
        if found := re.fullmatch(pattern, token):
            return found.expand(wording)
    return token


def field_name(message: Message, name: str) -> str:
    if name.startswith(_TECHNICAL_FIELDS):
        return UNLISTED
    if name == "received":
        return _route(message)
    if name.startswith("list-") and (list_id := _value(message, "list-id")):
        return f"mailing list {list_id.rpartition('<')[2].rstrip('>')}"
    if name in ("in-reply-to", "references"):
        return "a reply (In-Reply-To, References)"
    value, title = _value(message, name), name.title().replace("-Id", "-ID")
    if name == "message-id" and "@" in value:
        return f"Message-ID made at {value.rpartition('@')[2].rstrip('>')}"
    return f"{title}: {value}" if value else f"no {title}"


def _value(message: Message, name: str) -> str:
    return " ".join(decode_field(message.field(name)[:MAX_FIELD_CHARACTERS]).split())


def _route(message: Message) -> str:
    """All Received fields are one clue, or they would crowd out every other."""
    hops = [value for name, value in message.fields if name == "received"]
    relays = (found[1] for hop in hops[: -_MAX_HOPS - 1 : -1] if (found := _RELAY.match(hop)))
    named = [relay for relay in dict.fromkeys(relays) if not relay.startswith("localhost")]
    return f"Received: via {', '.join(named)}" if named else "the Received fields"


def _count(limit: int, noun: str) -> str:
    """`limit` is the next power of two."""
    if limit <= 2:
        return "no links" if limit == 1 else f"1 {noun}"
    return f"{limit // 2} to {limit - 1} {noun}s"
