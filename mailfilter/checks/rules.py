"""The administrator's `[[rules]]`, each searched for in decoded text. A rule counts once."""

from collections.abc import Iterator

from mailfilter.checks.case import Case
from mailfilter.featurize.message import Message
from mailfilter.featurize.mime.decoding import decode_field, visible
from mailfilter.verdict import Finding

_MAX_FIELDS, _MAX_FIELD_CHARACTERS = 100, 24_000


def check(case: Case) -> Iterator[Finding]:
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
