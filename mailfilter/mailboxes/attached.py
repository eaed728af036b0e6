"""The messages that a user attached to a report. What is attached to those stays inside them."""

import re
from collections.abc import Iterator

from mailfilter.errors import DataError
from mailfilter.featurize.message import Message
from mailfilter.featurize.mime.decoding import decode_field, decode_transfer
from mailfilter.featurize.mime.structure import Part, top_part
from mailfilter.headers import without_subject_tag
from mailfilter.mailboxes.items import Item

_MESSAGE_TYPES = ("message/rfc822", "message/global", "application/vnd.ms-outlook")
_MESSAGE_SUFFIXES = (".eml", ".emlx", ".msg")  # many mailers send these as octet-stream
_FORWARD_PREFIX = re.compile(r"\W*(?:fwd?|wg|tr|rv|enc|doorst)\s*:", re.IGNORECASE)


def attached_to(report: Item) -> Iterator[Item]:
    """A report with nothing attached gives an Item that fails."""
    report = report.loaded()
    if report.content is None:
        yield report
        return
    try:
        parts = list(_attached(top_part(report.content)))
        contents = [decode_transfer(report.content[p.start : p.end], p.encoding) for p in parts]
    except Exception as error:
        yield report.failing(error)
        return
    if not parts:
        yield report.failing(DataError("no message is attached; forward it as an attachment"))
    for number, content in enumerate(contents, 1):
        yield Item(f"{report.source}#{number}", is_named=True).holding(content)


def doubt_about_report(raw: bytes, is_spam: bool) -> str | None:
    """A warning, if this seems to be a user's report and not the message that they meant."""
    root = top_part(without_subject_tag(raw))
    is_bounce = root.parameters.get("report-type", "").lower() == "delivery-status"
    # What SpamAssassin wrapped in a report of its own is unwrapped for learning.
    if not is_bounce and any("x-spam-type" not in part.parameters for part in _attached(root)):
        return (
            "has a message attached, but was itself learned. If it is a user's report, "
            "`learn --forget` it and learn it again with --attached"
        )
    if is_spam and _FORWARD_PREFIX.match(decode_field(dict(root.fields).get("subject", ""))):
        return (
            "looks forwarded, so it counts against whoever forwarded it. If it is a user's "
            "report, `learn --forget` it, and ask for the spam as an attachment, for --attached"
        )
    return None


def is_forward(message: Message) -> bool:
    """Whether it passes on someone else's mail, which its sender need not vouch for."""
    has_message = any(part[0] in _MESSAGE_TYPES for part in message.parts)
    return has_message or bool(_FORWARD_PREFIX.match(message.subject))


def _attached(part: Part) -> Iterator[Part]:
    name = decode_field(part.parameters.get("filename") or part.parameters.get("name", ""))
    if part.media_type in _MESSAGE_TYPES or name.lower().endswith(_MESSAGE_SUFFIXES):
        yield part
    else:
        for child in part.children:
            yield from _attached(child)
