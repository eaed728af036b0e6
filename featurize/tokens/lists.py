"""Takes off what a mailing list adds to every post: its subject tag, its footer and their links.

A list adds them to spam and wanted mail alike, and anyone can copy them. Only lines of a fixed
wording go, so that a false footer hides no message. Time is bounded, and nothing here raises.
"""

import re

import msgspec

from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.message import Message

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


def as_posted(message: Message) -> Message:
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
