"""What clues are called. Features that say the same thing get one name, and so add up.

A token with no rule here keeps its own wording, which `featurize.tokens` makes readable.
"""

import re

from mailfilter.featurize.links import read_link
from mailfilter.featurize.message import Message
from mailfilter.featurize.mime.decoding import decode_field
from mailfilter.featurize.tokens.groups import MAX_FIELD_CHARACTERS
from mailfilter.scoring.clues.breakdown import UNLISTED

_USUAL_FIELDS = ("date", "from", "message-id", "received", "return-path", "to")

_MAX_QUOTED = 40
_MAX_HOPS = 20
_RELAY = re.compile(r"from ([\w.\[\]:-]++)", re.IGNORECASE)
_FIELD_TOKEN = re.compile(r"has (\S+) field")
_COUNT_TOKEN = re.compile(r"under (\d+) (link|linked domain)s")
_PART_TOKEN = re.compile(r"(\w+/\S+) (?:part|as .*)")
_DOMAIN_TOKEN = re.compile(r"(return-path|reply-to|message-id|to) ((?:at|in|outside|has) .*)")
_NOISE = re.compile(r';? ?boundary=(?:"[^"]*+"?|[^;]*+)|(?<=://)([^/>]*+)/[^>]*+', re.IGNORECASE)
_FIELD_OF_TOKEN = {
    "from host ": "from",
    "from domain ": "from",
    "from .": "from",
    "return-path of ": "return-path",
    "message-id of ": "message-id",
}
_REWORDED_START = {
    "date shaped ": "the Date field's format",
    "message-id shaped ": "the Message-ID field's format",
    "subject shaped ": "the subject's form",
    "sender's mailbox ": "the sender's mailbox name",
    "sender's name shaped ": "the form of the sender's name",
    "sender's domain shaped ": "the form of the sender's domain",
    "sender's domain of ": "the form of the sender's domain",
    "written with no named": "no mail program named",
    "sender under ": "sender's domain ends in {}",
    "link under ": "a link's domain ends in {}",
    "hidden text of 0+": "no hidden text",
    "text of 0+": "no text",
    "0 dots in host": "no dot in sender's host",
    "1 dots in host": "1 dot in sender's host",
    "unsigned": "no DKIM signature",
    "charset unnamed": "no charset named",
}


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
        """Call it after `of_line`: a field's value is shown only if the model read it."""
        if found := _FIELD_TOKEN.fullmatch(token):
            if found[1] in _USUAL_FIELDS:
                return UNLISTED
            return self._fields.get(found[1], f"has the field {_title(found[1])}")
        if found := _COUNT_TOKEN.fullmatch(token):
            return _count(int(found[1]), found[2])
        if found := _PART_TOKEN.fullmatch(token):
            return f"{found[1]} part"
        if found := _DOMAIN_TOKEN.fullmatch(token):
            field = _title(found[1]) + ("" if found[1] == "message-id" else " address")
            token = f"no {field}" if found[2] == "has no domain" else f"{field} {found[2]}"
        if token.startswith("from ") and " " not in token[5:]:
            return self.sender
        for start, field in _FIELD_OF_TOKEN.items():
            if token.startswith(start):
                return self._of_field(field)
        for start, wording in _REWORDED_START.items():
            if token.startswith(start):
                return wording.format(token.removeprefix(start))
        return token.replace("own domain", "sender's domain").replace("in host", "in sender's host")

    def _of_field(self, name: str) -> str:
        if name not in self._fields:
            self._fields[name] = self._describe(name)
        return self._fields[name]

    def _describe(self, name: str) -> str:
        if name == "received":
            return self._route()
        if name.startswith("list-") and (list_id := self._value("list-id")):
            return f"mailing list {list_id.rpartition('<')[2].rstrip('>')}"
        if name in ("in-reply-to", "references"):
            return "a reply (In-Reply-To, References)"
        value = _NOISE.sub(r"\1", self._value(name))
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
    return name.title().replace("-Id", "-ID").replace("Mime-", "MIME-").replace("Dkim", "DKIM")


def _count(limit: int, noun: str) -> str:
    """`limit` is the next power of two."""
    if limit <= 2:
        return "no links" if limit == 1 else f"1 {noun}"
    return f"{limit // 2} to {limit - 1} {noun}s"
