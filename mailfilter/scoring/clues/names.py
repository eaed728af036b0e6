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
    ("Wording", r'(no |only a little )?"|the passage|punctuation|no text|words |quotes |subject '),
    ("Wording", r"the (form of the subject|length of the text)|[a-z ]* of capitals"),
    ("Sender", r"From:|Sender:|Reply-To|Return-Path|Organization|from |replies |signed by"),
    ("Addressing", r"To:|Cc:|addressed |recipient|copied |mailing list|a reply|Re: |a new subject"),
    (_OTHER_HEADING, r"[A-Z]"),
    ("Links", r".*\blink"),
    ("Sender", r".*\bsender"),
)
_TECHNICAL_FIELDS = ("content-", "mime-", "x-mimeole", "x-msmail", "x-priority")
_TECHNICAL_TOKEN = re.compile(
    r"has \S+ field|\w+/\S+ (part|as .*)|<.*> tag|(charset|priority|(date|message-id) shaped) .*"
)

_MAX_QUOTED = 40
_MAX_HOPS = 20
_RELAY = re.compile(r"from ([\w.\[\]:-]++)", re.IGNORECASE)
_COUNT_TOKEN = re.compile(r"under (\d+) (link|linked domain)s")
_DOMAIN_TOKEN = re.compile(r"(return-path|reply-to|message-id|to) ((?:at|in|outside|has) .*)")
_FIELD_OF_TOKEN = {
    "from host ": "from",
    "from domain ": "from",
    "from .": "from",
    "return-path of ": "return-path",
    "message-id of ": "message-id",
}
_FORM_OF_SENDER = "the form of the sender's name and address"
_REWORDED = {
    r"\d+ (of \d+ names|dots) in .*|sender's (\w+ (shaped|is|of)) .*": _FORM_OF_SENDER,
    r"(.* links to) own domain, under a traditional .*": r"\1 sender's domain",
    r"first link's path .*": "the form of the first link",
    r"subject shaped .*": "the form of the subject",
    r"text of 0\+.*": "no text",
    r"text of .*": "the length of the text",
    r"hidden text of 0\+.*": "no hidden text",
    r"written with no named.*": "no mail program named",
    r"written with .*": "the mail program that wrote it",
    r"sender under (.*)": r"sender's domain ends in \1",
    r"link under (.*)": r"a link's domain ends in \1",
    r"from a private domain, (.*)": r"from a domain of its own, \1",
    r"unsigned": "no DKIM signature",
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


class Names:
    """The names of one message's header fields and tokens."""

    def __init__(self, message: Message) -> None:
        self._message = message
        self._fields: dict[str, str] = {}
        self.sender = self._of_field("from")

    def of_line(self, line: str) -> str:
        return self._of_field(line.partition(":")[0])

    def of_token(self, token: str) -> str:
        if _TECHNICAL_TOKEN.fullmatch(token):
            return UNLISTED
        if found := _COUNT_TOKEN.fullmatch(token):
            return _count(int(found[1]), found[2])
        if found := _DOMAIN_TOKEN.fullmatch(token):
            field = _title(found[1]) + ("" if found[1] == "message-id" else " address")
            token = f"no {field}" if found[2] == "has no domain" else f"{field} {found[2]}"
        if token.startswith("from ") and " " not in token[5:]:
            return self.sender
        for start, field in _FIELD_OF_TOKEN.items():
            if token.startswith(start):
                return self._of_field(field)
        for pattern, wording in _REWORDED.items():
            if found := re.fullmatch(pattern, token):
                return found.expand(wording)
        return token.replace("own domain", "sender's domain")

    def _of_field(self, name: str) -> str:
        if name not in self._fields:
            self._fields[name] = self._describe(name)
        return self._fields[name]

    def _describe(self, name: str) -> str:
        if name.startswith(_TECHNICAL_FIELDS):
            return UNLISTED
        if name == "received":
            return self._route()
        if name.startswith("list-") and (list_id := self._value("list-id")):
            return f"mailing list {list_id.rpartition('<')[2].rstrip('>')}"
        if name in ("in-reply-to", "references"):
            return "a reply (In-Reply-To, References)"
        value = self._value(name)
        if name == "message-id" and "@" in value:
            return f"Message-ID made at {value.rpartition('@')[2].rstrip('>')}"
        return f"{_title(name)}: {value}" if value else f"no {_title(name)}"

    def _value(self, name: str) -> str:
        return " ".join(decode_field(self._message.field(name)[:MAX_FIELD_CHARACTERS]).split())

    def _route(self) -> str:
        """All Received fields are one clue, or they would crowd out every other."""
        hops = [value for name, value in self._message.fields if name == "received"]
        relays = (found[1] for hop in hops[: -_MAX_HOPS - 1 : -1] if (found := _RELAY.match(hop)))
        named = [relay for relay in dict.fromkeys(relays) if not relay.startswith("localhost")]
        return f"Received: via {', '.join(named)}" if named else "the Received fields"


def _title(name: str) -> str:
    return name.title().replace("-Id", "-ID")


def _count(limit: int, noun: str) -> str:
    """`limit` is the next power of two."""
    if limit <= 2:
        return "no links" if limit == 1 else f"1 {noun}"
    return f"{limit // 2} to {limit - 1} {noun}s"
