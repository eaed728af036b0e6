"""Tells which reader a file needs, by its first bytes where they say: a sender picks its label."""

import re
import struct

from mailfilter.featurize.documents.attachments import PAGE_EXTENSIONS, PAGE_TYPES, extension
from mailfilter.featurize.patterns import lazy_pattern

MESSAGE_TYPES = ("message/rfc822", "message/global")
START_BYTES = 3_200  # enough, in any encoding, for the first 1,024, where a PDF's mark may lie

_PICTURE = lazy_pattern(rb"(?s)\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*")
_OFFICE_EXTENSION = lazy_pattern(r"(?:do[ct]|xl[st]|p[op][st])[xm]?|od[tspg]")
_OFFICE_START = lazy_pattern(rb"\[Content_Types\]\.xml|_rels/|mimetypeapplication/vnd\.oasis")
_MARKUP = lazy_pattern(rb"(?is)\W{0,9}(?:<\?xml.*?|<!--.*?)?<(?:!doctype html|html|svg)[\s>]")
_TAG = lazy_pattern(rb"(?i)<(?:html|svg|head|body|script|meta|form|div|a href)")
_MAIL_FIELD = lazy_pattern(rb"(?im)^(?:from|to|subject|received|message-id|mime-version):")
_MIN_SIDE, _MIN_SQUARE_SIDE = 64, 21  # pixels; the smallest QR code has 21 dots a side


def format_of(start: bytes, name: str, media_type: str) -> str:
    """ "mail", "page", a format that the decoder process reads, or "" for none of them."""
    ending = extension(name)
    # A browser or a PDF reader gets a file by its name, and skips a start that poses as another.
    if ending in PAGE_EXTENSIONS and _TAG.search(start):
        return "page"
    if start.startswith(b"%PDF-") or (ending == "pdf" and b"%PDF-" in start):
        return "pdf"
    if _PICTURE.match(start):
        return "" if _is_too_small_for_a_code(start) else "picture"
    if start.startswith(b"PK\x03\x04"):
        is_office = _OFFICE_EXTENSION.fullmatch(ending) or _OFFICE_START.search(start)
        return "office" if is_office else ""
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return "old office"
    if start.startswith(b"{\\rt"):
        return "rtf"
    if media_type in MESSAGE_TYPES or ending in ("eml", "mht", "mhtml"):
        return "mail"
    if ending in PAGE_EXTENSIONS or media_type in PAGE_TYPES:
        return "page"
    if b"%PDF-" in start or ending == "pdf":
        return "pdf"
    if _MARKUP.match(start):
        return "page"
    is_header = re.match(rb"From |[\w-]+:", start) and len(_MAIL_FIELD.findall(start)) > 1
    return "mail" if is_header and "headers" not in media_type else ""


def _is_too_small_for_a_code(start: bytes) -> bool:
    """So that icons and most logos start no process. A tiny code can be shown enlarged."""
    if len(start) < 24 or not start.startswith((b"\x89PNG", b"GIF8")):
        return False
    sides = struct.unpack_from("<6xHH" if start.startswith(b"GIF8") else ">16xII", start)
    return bool(min(sides) < (_MIN_SQUARE_SIDE if sides[0] == sides[1] else _MIN_SIDE))
