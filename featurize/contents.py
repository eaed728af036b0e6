"""Goes through a message's parts, and gathers the text, links and files that a reader is shown.

Each part may use half of what is left of the budget and of the room for text, so that padding
leaves room for the next. Nothing here raises.
"""

import itertools
import time

from mailfilter.featurize.budget import BYTES_A_STEP, Budget
from mailfilter.featurize.documents import WouldWait, may_wait
from mailfilter.featurize.documents.attachments import (
    MAX_NAME,
    MESSAGE_TYPES,
    START_BYTES,
    Attachment,
    Document,
    extension,
    file_name,
    format_of,
    read_attachment,
)
from mailfilter.featurize.documents.invitations import shown_properties, unfolded
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.letters import plain_letters
from mailfilter.featurize.links import MAX_URL, Link, read_link, read_links, written_links
from mailfilter.featurize.mime.decoding import (
    declared_charset,
    decode_field,
    decode_text,
    decode_transfer,
    visible,
)
from mailfilter.featurize.mime.smime import signed_content
from mailfilter.featurize.mime.structure import (
    MAX_DEPTH,
    MAX_SCANNED_BYTES,
    Bytes,
    Part,
    Walker,
    header_start,
    recode_header,
)

MAX_SUBJECT_CHARACTERS = 2_000
MAX_BODY_CHARACTERS = 198_000
MAX_LISTED = 200  # links, tags and parts
MAX_EMBEDDED_BYTES = 40 << 20  # searched for images that are pasted into HTML
_MAX_PASTED = 20  # of those, in one part, that are searched for QR codes
MAX_FILE_BYTES = 20 << 20  # as it is encoded
MAX_DECODING_SECONDS = 10.0  # for all of one message's files
_TEXT_STEPS, _HTML_STEPS, _FILE_STEPS = 15, 80, 30  # however short the part
_RESERVED_STEPS = 100_000  # documents leave these for the body's links and the list of files

_SIGNED = ("application/pkcs7-mime", "application/x-pkcs7-mime")
_CALENDARS = ("text/calendar", "text/x-vcalendar", "application/ics")
_PASTED = "pasted picture"  # stands for the media type of one inside HTML
_NOT_SHOWN = ("css", "rfc822-headers", "vcard", "watch-html", "x-amp-html", "x-vcard")
_EMBEDDED_FILE = lazy_pattern(rb"base64,[A-Za-z0-9+/\r\n]{200}[A-Za-z0-9+/\r\n]*+")
_STYLES_ALL = lazy_pattern(rb"(?i)<(?:style|body|html)")  # so it may hide the text before it
_PASTED_PICTURE = lazy_pattern(rb"data:image/[\w.+-]++;base64,([A-Za-z0-9+/\r\n]{100,}+)")
# Where a page sends its reader without a click.
_REDIRECT = lazy_pattern(
    r"""(?i)(?:location(?:\.\w++)?\s*+[=(]\s*+["'`]|;\s*+url\s*+=\s*+'?)(https?://[^\s"'`<>]++)"""
)
_CODE_LINK = lazy_pattern(r"(?i)(?:https?://|[\w.-]+\.[a-z]{2,}(?![^/?]))\S*+")
_FLOWED_BREAK = " \n"  # RFC 3676 4.2


def _subject_of(part: Part) -> str:
    # Encoded words take up to twelve bytes a character.
    subject = visible(decode_field(part.subject[: 12 * MAX_SUBJECT_CHARACTERS]))
    return " ".join(subject.split())[:MAX_SUBJECT_CHARACTERS]


def _anchor_text(text: str, budget: Budget) -> str:
    if text.isascii() and text.isprintable():
        return " ".join(text.split())
    return plain_letters(" ".join(visible(text).split())[:MAX_URL], budget)[0]


def _is_signed(part: Part) -> bool:
    return part.media_type in _SIGNED or part.parameters.get("name") == "smime.p7m"


def _is_shown_in_body(part: Part) -> bool:
    if part.media_type in MESSAGE_TYPES:
        return not (part.is_attachment or part.parameters.keys() & {"name", "filename"})
    return _is_signed(part) or (part.media_type.startswith("text/") and not part.is_attachment)


class Contents:
    """Call each of STAGES in turn. The attributes are complete after the last."""

    def __init__(self, raw: Bytes) -> None:
        self.budget = Budget()
        self._walker, end = Walker(self.budget.half()), min(len(raw), MAX_SCANNED_BYTES)
        self.root = self._walker.walk(raw, min(header_start(raw), end), end)
        recode_header(self.root)
        self.subject, self.mixed_words = plain_letters(_subject_of(self.root), self.budget)
        self.body = ""  # its own text, without that of its documents
        self.hidden: list[str] = []
        self.links: list[Link] = []
        self.tags: set[str] = set()
        self.parts: list[tuple[str, str, str, str]] = []
        self.attachments: list[Attachment] = []
        self.documents: list[Document] = []
        self._source = ""  # the document that is being read
        self._seconds_left = MAX_DECODING_SECONDS
        self._characters_left = MAX_BODY_CHARACTERS
        self._embedded_bytes_left = MAX_EMBEDDED_BYTES
        self._targets: dict[tuple[str, str, str, str, str], None] = {}  # for `read_links`
        self._files: list[tuple[Part, str]] = []

    def read_body(self) -> None:
        self._list(self.root, is_own=True)
        self.root.is_attachment = False  # there is nothing for it to be attached to
        self.body = self._text(self.root, 0)

    def read_documents(self) -> None:
        for part, name in self._files:  # attached mail adds its own files to this list
            if part.media_type in _CALENDARS or (name and extension(name) == "ics"):
                self._read_invitation(part)
            elif not _is_shown_in_body(part):
                self._read_document(part, name)

    def read_links(self) -> None:
        links, budget = dict[Link, None](), Budget(self.budget.left // 2)
        for target, text, kind, base, source in self._targets:
            steps = 8 + len(target) // 12 + len(text) // 8
            # A document's many links are no fault of the message's.
            if (source and steps > budget.left) or not budget.spend(steps, "links"):
                break
            text = text and _anchor_text(text, budget)
            for link in read_links(target, text, kind, base, source, budget):
                if link.host or kind != "plain":
                    links[link] = None
        self.links = list(links)
        self.budget.settle(budget, len(self.body))

    def read_attachments(self) -> None:
        for part, name in self._files:
            is_file = name or part.is_attachment or part.media_type not in (*_CALENDARS, _PASTED)
            if is_file and self.budget.spend(_FILE_STEPS + len(name), "attachments"):
                self.attachments.append(read_attachment(part, name, self.budget.half()))

    STAGES = read_body, read_documents, read_links, read_attachments

    def _list(self, part: Part, is_own: bool) -> None:
        name = file_name(part, self._walker.budget)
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
            return self._enclosed(part, depth) if _is_shown_in_body(part) else ""
        if subtype in _NOT_SHOWN or part.is_attachment or part.media_type in _CALENDARS:
            return ""
        budget = self.budget.half()
        if not budget.spend(_TEXT_STEPS, "MIME parts"):
            return ""
        content, is_whole = self._content(part, budget)
        charset = part.charset
        if subtype == "html":
            text = self._render(decode_text(content, charset or declared_charset(content)), budget)
        else:
            text = visible(decode_text(content, charset))
            if part.parameters.get("delsp", "").lower() == "yes":
                text = text.replace(_FLOWED_BREAK, "")
        text, room = text.strip(), self._characters_left // 2
        if not is_whole:
            budget.give_up("text", len(text))
        text = text[:room]
        self._characters_left -= len(text)
        if subtype != "html":
            self._find_links(text, budget)
        return text

    def _read_document(self, part: Part, name: str) -> None:
        if not self.budget.spend(_FILE_STEPS + START_BYTES // BYTES_A_STEP, "attachments"):
            return
        start = decode_transfer(part.content(START_BYTES), part.encoding)
        if not (kind := format_of(start, name, part.media_type)):
            return
        # A long document is no fault of the message's, so running out is only noted.
        whole, share = self.budget, max(self.budget.left - _RESERVED_STEPS, 0) // 2
        self.budget = budget = Budget(share)
        self._source = " ".join(visible(name).split())[-MAX_NAME:] or f"unnamed {kind}"
        note, links = "", len(self._targets)
        if kind == "mail":
            text = self._enclosed(part, 0)
        else:
            text, note = (self._page(part), "") if kind == "page" else self._decoded(part, kind)
            text = text.strip()[: self._characters_left // 2]
            self._characters_left -= len(text)
        note = note or ("only partly read" if budget.is_cut else "")
        if text or note or len(self._targets) > links:
            self.documents.append(Document(self._source, kind, text, note))
        whole.spend(share - budget.left, "attachments")
        self.budget, self._source = whole, ""

    def _page(self, part: Part) -> str:
        """An HTML or SVG file."""
        content = self._content(part, self.budget)[0]
        page = decode_text(content, part.charset or declared_charset(content))
        for target in _REDIRECT.findall(page)[:MAX_LISTED]:
            self._add_link(target, "anchor")
        return self._render(page.replace("</text>", " </text>"), self.budget)

    def _decoded(self, part: Part, kind: str) -> tuple[str, str]:
        """The text of a file that the decoder process reads, and a note."""
        if part.end - part.start > MAX_FILE_BYTES:
            return "", "not read: too large"
        if self._seconds_left <= 0:
            return "", "not read: the files before it took too long"
        if not may_wait.get():
            raise WouldWait
        from mailfilter.featurize.documents.decoder import decode  # which most mail does without

        started, content = time.monotonic(), part.content(MAX_FILE_BYTES)
        found = decode(kind, decode_transfer(content, part.encoding), self._seconds_left)
        self._seconds_left -= time.monotonic() - started
        texts, note = [], ""
        for what, value in found:
            if what == "link" or (what == "code" and _CODE_LINK.fullmatch(value.strip())):
                self._add_link(value, "qr" if what == "code" else "anchor")
            elif what == "note":
                note = value
            else:  # a code too, if it is a ticket or a payment order
                texts.append(value)
        self._find_links(text := visible("\n".join(texts)), self.budget)
        return text, note

    def _enclosed(self, part: Part, depth: int) -> str:
        source, start, end, is_whole = part.source, part.start, part.end, True
        budget, is_signed = self.budget.half(), _is_signed(part)
        if depth >= MAX_DEPTH or not budget.spend(_HTML_STEPS, "MIME parts"):
            budget.give_up("MIME parts")
            return ""
        if is_signed or part.encoding in ("base64", "quoted-printable"):
            source, is_whole = self._content(part, budget)
            source = signed_content(source, budget) if is_signed else source
            start, end = 0, len(source)
        inner = self._walker.walk(source, min(header_start(source, start), end), end, depth + 1)
        self._list(inner, is_own=False)
        recode_header(inner)
        subject = "" if is_signed else _subject_of(inner)
        text = self._text(inner, depth + 1)
        if source and not (is_whole or text):  # usually the text comes before what is cut off
            budget.give_up("text")
        return "\n".join(filter(None, (subject, text)))

    def _read_invitation(self, part: Part) -> None:
        """Invitations usually repeat the text, and come twice, so only what is new is added."""
        body, budget, charset = self.body, Budget(self.budget.left // 2), part.charset
        content = self._content(part, budget)[0]
        known, added = "", dict[str, str]()
        if budget.spend(_TEXT_STEPS + len(body) // 64 + content.count(b"\n") // 8, "invitations"):
            known = " ".join(body.split())
        else:
            content = b""
        for kind, value in dict.fromkeys(shown_properties(decode_text(unfolded(content), charset))):
            if not budget.spend(_TEXT_STEPS + len(known) // 512, "invitations"):
                break
            if kind == "link":
                self._add_link(value, "anchor")
                continue
            text = self._render(value, budget) if kind == "html" else visible(value)
            text = text.strip()[: self._characters_left // 2]
            if (words := " ".join(text.split())) not in added and words not in known:
                added[words] = text
                self._characters_left -= len(text)
                if kind == "text":
                    self._find_links(text, budget)
        self.body = "\n".join(filter(None, (body, *added.values())))
        self.budget.settle(budget, len(self.body))

    def _content(self, part: Part, budget: Budget) -> tuple[bytes, bool]:
        """Decoded, and whether that is all of it."""
        length, allowed = part.end - part.start, budget.left // 2 * BYTES_A_STEP
        if allowed < min(length, self._embedded_bytes_left) and part.media_type == "text/html":
            taken = min(length, self._embedded_bytes_left)
            self._embedded_bytes_left -= taken
            content = decode_transfer(part.content(taken), part.encoding)
            self._list_pasted_pictures(content)
            content = _EMBEDDED_FILE.sub(b"base64,", content)
            if _STYLES_ALL.search(content, allowed):
                budget.give_up("text")
        else:
            taken = min(length, allowed)
            content = decode_transfer(part.content(taken), part.encoding)
            if part.media_type != "text/plain" and b";base64," in content:
                self._list_pasted_pictures(content)
        budget.spend(min(taken, allowed) // BYTES_A_STEP, "text")
        return content[:allowed], taken == length and len(content) <= allowed

    def _list_pasted_pictures(self, content: bytes) -> None:
        for found in itertools.islice(_PASTED_PICTURE.finditer(content), _MAX_PASTED):
            picture = Part(content, *found.span(1), [], "", _PASTED, {}, "base64", False, [])
            self._files.append((picture, ""))

    def _render(self, html: str, budget: Budget) -> str:
        if not budget.spend(_HTML_STEPS, "MIME parts"):
            return ""
        from mailfilter.featurize.html.markup import render  # which plain mail need not wait for

        page = render(html, budget)
        if page.hidden:
            self.hidden.append(page.hidden[:MAX_BODY_CHARACTERS])
        base = read_link(page.base, budget=budget).host if page.base and budget.left else ""
        for target, text, kind in page.links:
            self._add_link(target, kind, text, base)
        self._find_links(page.unlinked[:MAX_BODY_CHARACTERS], self.budget.half())
        if not self._source:
            self.tags |= page.tags
        return page.text

    def _find_links(self, text: str, budget: Budget) -> None:
        for target in written_links(text, budget):
            self._add_link(target, "plain")

    def _add_link(self, target: str, kind: str, text: str = "", base: str = "") -> None:
        self._targets[target, text, kind, base, self._source] = None
