"""Goes through a message's parts, and gathers the text, links and files that a reader is shown.

Each part may use half of what is left of the budget and of the room for text, so that padding
leaves room for the next. Nothing here raises.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from mailfilter.featurize.budget import BYTES_A_STEP, Budget
from mailfilter.featurize.documents.attachments import (
    MAX_NAME,
    Attachment,
    extension,
    file_name,
    read_attachment,
)
from mailfilter.featurize.documents.invitations import shown_properties, unfolded
from mailfilter.featurize.letters import plain_letters
from mailfilter.featurize.links import MAX_URL, Link, read_link, written_links
from mailfilter.featurize.mime.decoding import (
    declared_charset,
    decode_field,
    decode_text,
    decode_transfer,
    visible,
)
from mailfilter.featurize.mime.fields import header_start
from mailfilter.featurize.mime.smime import signed_content
from mailfilter.featurize.mime.structure import MAX_DEPTH, Part, Walker
from mailfilter.featurize.patterns import lazy_pattern

if TYPE_CHECKING:
    from mailfilter.featurize.html.markup import Rendered

MAX_SUBJECT_CHARACTERS = 2_000
MAX_BODY_CHARACTERS = 198_000
MAX_LISTED = 200  # links, tags and parts
MAX_EMBEDDED_BYTES = 16 << 20  # searched for images that are pasted into HTML
_TEXT_STEPS, _HTML_STEPS, _FILE_STEPS = 15, 80, 30  # however short the part

_MESSAGES = ("message/rfc822", "message/global")
_SIGNED = ("application/pkcs7-mime", "application/x-pkcs7-mime")
_CALENDARS = ("text/calendar", "text/x-vcalendar", "application/ics")
_NOT_SHOWN = ("css", "rfc822-headers", "vcard", "watch-html", "x-amp-html", "x-vcard")
_EMBEDDED_FILE = lazy_pattern(rb"base64,[A-Za-z0-9+/\r\n]{200}[A-Za-z0-9+/\r\n]*+")
_FLOWED_BREAK = " \n"  # RFC 3676 4.2


def subject_of(part: Part) -> str:
    # Encoded words take up to twelve bytes a character.
    subject = visible(decode_field(part.subject[: 12 * MAX_SUBJECT_CHARACTERS]))
    return " ".join(subject.split())[:MAX_SUBJECT_CHARACTERS]


def _anchor_text(text: str, budget: Budget) -> str:
    if text.isascii() and text.isprintable():
        return " ".join(text.split())
    return plain_letters(" ".join(visible(text).split())[:MAX_URL], budget)[0]


@functools.cache
def _renderer() -> Callable[[str, Budget], "Rendered"]:
    from mailfilter.featurize.html.markup import render  # which plain mail need not wait for

    return render


class Contents:
    def __init__(self, budget: Budget) -> None:
        self.walker = Walker(budget.half())
        self.hidden: list[str] = []
        self.links: list[Link] = []
        self.tags: set[str] = set()
        self.parts: list[tuple[str, str, str, str]] = []
        self.attachments: list[Attachment] = []
        self._budget = budget
        self._characters_left = MAX_BODY_CHARACTERS
        self._embedded_bytes_left = MAX_EMBEDDED_BYTES
        self._targets: dict[tuple[str, str, str, str], None] = {}  # `read_link`'s arguments
        self._files: list[tuple[Part, str]] = []

    def read(self, root: Part) -> str:
        """The text of the body. The other attributes are complete after this."""
        self._list(root, is_own=True)
        root.is_attachment = False  # there is nothing for it to be attached to
        body = self._text(root, 0)
        for part, name in self._files:
            if part.media_type in _CALENDARS or (name and extension(name) == "ics"):
                body = self._with_invitation(body, part)
        if self._targets:
            self._read_links(self._budget.half())
        for part, name in self._files:
            is_file = name or part.is_attachment or part.media_type not in _CALENDARS
            if is_file and self._budget.spend(_FILE_STEPS + len(name), "attachments"):
                self.attachments.append(read_attachment(part, name, self._budget.half()))
        return body

    def _list(self, part: Part, is_own: bool) -> None:
        name = file_name(part, self.walker.budget)
        if is_own and len(self.parts) < MAX_LISTED:
            charset = part.parameters.get("charset", "")[:MAX_NAME].lower()
            kind, encoding = part.media_type[:MAX_NAME], part.encoding[:MAX_NAME]
            self.parts.append((kind, charset, encoding, name and visible(name[-MAX_NAME:])))
        for child in part.children:
            self._list(child, is_own)
        is_text = part.media_type.startswith(("text/", "message/")) and not part.is_attachment
        if not part.children and (name or not is_text or part.media_type in _CALENDARS):
            self._files.append((part, name))

    def _text(self, part: Part, depth: int) -> str:
        if part.media_type == "multipart/alternative":  # the last is best (RFC 2046 5.1.4)
            texts = (self._text(child, depth + 1) for child in reversed(part.children))
            return next(filter(None, texts), "")
        if part.children:
            return "\n".join(filter(None, [self._text(c, depth + 1) for c in part.children]))
        kind, _, subtype = part.media_type.partition("/")
        if kind != "text":
            is_signed = part.media_type in _SIGNED or part.parameters.get("name") == "smime.p7m"
            is_message = is_signed or part.media_type in _MESSAGES
            return self._enclosed(part, depth, is_signed) if is_message else ""
        if subtype in _NOT_SHOWN or part.is_attachment or part.media_type in _CALENDARS:
            return ""
        budget = self._budget.half()
        if not budget.spend(_TEXT_STEPS, "MIME parts"):
            return ""
        content, is_whole = self._content(part, budget)
        charset = part.parameters.get("charset", "").strip("' ").partition(" ")[0]
        if subtype == "html":
            text = self._render(decode_text(content, charset or declared_charset(content)), budget)
        else:
            text = visible(decode_text(content, charset))
            if part.parameters.get("delsp", "").lower() == "yes":
                text = text.replace(_FLOWED_BREAK, "")
        text, room = text.strip(), self._characters_left // 2
        if not is_whole and len(text) < room:
            budget.give_up("text")
        text = text[:room]
        self._characters_left -= len(text)
        if subtype != "html":
            self._find_links(text, budget)
        return text

    def _enclosed(self, part: Part, depth: int, is_signed: bool) -> str:
        source, start, end, is_whole = part.source, part.start, part.end, True
        budget = self._budget.half()
        if depth >= MAX_DEPTH or not budget.spend(_HTML_STEPS, "MIME parts"):
            budget.give_up("MIME parts")
            return ""
        if is_signed or part.encoding in ("base64", "quoted-printable"):
            source, is_whole = self._content(part, budget)
            source = signed_content(source, budget) if is_signed else source
            start, end = 0, len(source)
        inner = self.walker.walk(source, min(header_start(source, start), end), end, depth + 1)
        self._list(inner, is_own=False)
        subject = "" if is_signed else subject_of(inner)
        text = self._text(inner, depth + 1)
        if source and not (is_whole or text):  # usually the text comes before what is cut off
            budget.give_up("text")
        return "\n".join(filter(None, (subject, text)))

    def _with_invitation(self, body: str, part: Part) -> str:
        """Invitations usually repeat the text, and come twice, so only what is new is added."""
        budget = self._budget.half()
        content = unfolded(self._content(part, budget)[0])
        if not budget.spend(_TEXT_STEPS + len(body) // 32 + content.count(b"\n"), "invitations"):
            return body
        known, added = " ".join(body.split()), []
        for kind, value in shown_properties(
            decode_text(content, part.parameters.get("charset", ""))
        ):
            if not budget.spend(_TEXT_STEPS + len(known) // 128, "invitations"):
                break
            if kind == "link":
                self._targets[value, "", "anchor", ""] = None
                continue
            text = self._render(value, budget) if kind == "html" else visible(value)
            text = text.strip()[: self._characters_left // 2]
            if (words := " ".join(text.split())) not in known:
                known += f" {words}"
                added.append(text)
                self._characters_left -= len(text)
                if kind == "text":
                    self._find_links(text, budget)
        return "\n".join(filter(None, (body, *added)))

    def _content(self, part: Part, budget: Budget) -> tuple[bytes, bool]:
        """Decoded, and whether that is all of it."""
        length, allowed = part.end - part.start, budget.left // 2 * BYTES_A_STEP
        if allowed < min(length, self._embedded_bytes_left) and part.media_type == "text/html":
            taken = min(length, self._embedded_bytes_left)
            self._embedded_bytes_left -= taken
            content = decode_transfer(part.content(taken), part.encoding)
            content = _EMBEDDED_FILE.sub(b"base64,", content, MAX_LISTED)
        else:
            taken = min(length, allowed)
            content = decode_transfer(part.content(taken), part.encoding)
        budget.spend(min(taken, allowed) // BYTES_A_STEP, "text")
        return content[:allowed], taken == length and len(content) <= allowed

    def _render(self, html: str, budget: Budget) -> str:
        if not budget.spend(_HTML_STEPS, "MIME parts"):
            return ""
        page = _renderer()(html, budget)
        if page.hidden:
            self.hidden.append(page.hidden[:MAX_BODY_CHARACTERS])
        base = read_link(page.base, budget=budget).host if page.base and budget.left else ""
        for target, text, kind in page.links:
            self._targets[target, text, kind, base] = None
        self._find_links(page.unlinked[:MAX_BODY_CHARACTERS], self._budget.half())
        self.tags |= page.tags
        return page.text

    def _find_links(self, text: str, budget: Budget) -> None:
        for target in written_links(text, budget):
            self._targets[target, "", "plain", ""] = None

    def _read_links(self, budget: Budget) -> None:
        links: dict[Link, None] = {}
        for target, text, kind, base in self._targets:
            if not budget.spend(8 + len(target) // 12 + len(text) // 8, "links"):
                break
            link = read_link(target, text and _anchor_text(text, budget), kind, base, budget)
            if link.host or kind != "plain":
                links[link] = None
        self.links = list(links)
