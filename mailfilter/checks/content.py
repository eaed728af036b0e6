"""What the message itself holds: the test string, odd writing, and the administrator's patterns."""

from collections.abc import Iterator

from mailfilter.checks.case import Case
from mailfilter.checks.points import found
from mailfilter.featurize.message import Message
from mailfilter.featurize.mime.decoding import decode_field, visible
from mailfilter.verdict import Finding

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
_RAW_REACH = 1 << 20  # bytes of the raw message, besides its decoded text
_SHOWN_WORDS = 3
_MAX_FIELDS, _MAX_FIELD_CHARACTERS = 100, 24_000


def gtube(case: Case) -> Iterator[Finding]:
    if GTUBE in case.message.body or case.raw.find(GTUBE.encode(), 0, _RAW_REACH) >= 0:
        yield found("GTUBE", "the GTUBE test string")


def reading(case: Case) -> Iterator[Finding]:
    message = case.message
    if message.unread:
        yield found("PARTLY_READ", f"too much work to read it all: {message.unread}")
    if message.mixed_words:
        words = ", ".join(message.mixed_words[:_SHOWN_WORDS])
        yield found("MIXED_SCRIPTS", f"words that mix alphabets: {words}")


def rules(case: Case) -> Iterator[Finding]:
    """Each of `[[rules]]` is searched for in decoded text, and counts once."""
    texts: dict[tuple[str, str], list[bytes]] = {}
    for rule in case.config.rules:
        where = rule.place, rule.header.lower()
        if where not in texts:
            texts[where] = [text.encode(errors="replace") for text in _texts(case.message, *where)]
        if (match := rule.first_match(texts[where])) is not None:
            detail = rule.description or f'"{match[:80]}" in the {rule.header or rule.place}'
            yield Finding(rule.name, rule.points, detail)


def _texts(message: Message, place: str, field: str) -> list[str]:
    if place == "body":
        return [message.body]
    if place == "link":
        return [text for link in message.links for text in (link.target, link.url, link.host)]
    if place == "attachment":
        return [name for file in message.attachments for name in (file.name, *file.members)]
    values = [value for name, value in message.fields if name == field][:_MAX_FIELDS]
    texts = [visible(decode_field(value[:_MAX_FIELD_CHARACTERS])).strip() for value in values]
    return [message.subject, *texts] if field == "subject" and texts else texts
