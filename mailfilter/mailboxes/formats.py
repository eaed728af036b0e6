"""Tells mail from other files by their first bytes, and names what the others are.

A mail header makes a file mail, whatever it is called. Nothing here raises.
"""

import contextlib
import os
import plistlib
import re

from mailfilter.featurize.mime.structure import header_end, header_start

# Of an .emlx file.
_COUNT = re.compile(rb"(\d{1,10})[ \t]*\r?\n")
_LIST_START = b"<?xml"
_MAX_LIST_BYTES = 1 << 16
_DELETED = 1 << 1

COMPRESSIONS = ("gzip", "bzip2", "xz", "zstd")
_PACKINGS = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](?:1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\0",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # pzstd starts with a skippable frame
    "zip": rb"PK\x03\x04|PK\x05\x06",
    "tar": rb".{148}[0-7 ]{6}[0-7\0 ][\0 ].{101}ustar[\0 ]",
}
_PACKED = re.compile(b"|".join(b"(%b)" % magic for magic in _PACKINGS.values()), re.DOTALL)

OUTLOOK_MESSAGE = "an Outlook .msg file"
APPLE_ATTACHMENT = "an Apple Mail attachment"
PLAIN_TEXT = "text with no mail header"
_SETTINGS = "a mail program's settings or index"
_OFFICE = "an Office document"
_BY_CONTENT = {
    rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": OUTLOOK_MESSAGE,
    rb"!BDN": "an Outlook .pst or .ost file",
    rb"\xcf\xad\x12\xfe": "an Outlook Express .dbx file",
    rb"\x78\x9f\x3e\x22": "an Outlook winmail.dat (TNEF) file",
    rb"\s*%PDF-": "a PDF document",
    rb"\{\\rtf": "an RTF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive",
    rb"Dovecot-LZ4|\x04\x22\x4d\x18": "LZ4-compressed data",
    rb"2 M[0-9a-f]+ C[0-9a-f]+\n": "a Dovecot dbox file",
    rb"SQLite format 3\0": "an SQLite database",
    rb"\xff\xfe|\xfe\xff": "UTF-16 text",
    rb"BEGIN:V(?:CARD|CALENDAR)": "an address book or calendar",
    rb"// <!-- <mdb:mork|(?://|#) Mozilla User Pref|user_pref\(|version=\"\d+\"\s+logging="
    rb"|# POP3 State File|bplist0|<\?xml[^>]*>\s*<(?:!DOCTYPE )?plist": _SETTINGS,
}
_BY_SUFFIX = {
    ".olm": "an Outlook for Mac .olm file",
    ".emlxpart": APPLE_ATTACHMENT,
    **dict.fromkeys((".doc", ".docx", ".xls", ".xlsx", ".ppt", ".pptx", ".odt", ".ods"), _OFFICE),
    **dict.fromkeys((".msf", ".dat", ".js", ".json", ".ini", ".plist", ".xpi"), _SETTINGS),
    **dict.fromkeys((".conf", ".cf", ".cfg", ".toml", ".yaml", ".yml", ".sieve"), _SETTINGS),
    **dict.fromkeys((".html", ".htm", ".xml"), "an HTML or XML document"),
}
_SETTINGS_NAME = re.compile(
    r"dovecot[.-].*|courierimap.*|maildir(folder|size)|subscriptions|table_of_contents|\.?\w+rc"
)
_FIELD = re.compile(rb"[!-9;-~]++[ \t]*+:")
_MAIL_FIELD = re.compile(
    rb"^(?:received|return-path|delivered-to|from|to|subject|date|message-id|mime-version"
    rb"|content-type|x-mozilla-status|x-gmail-labels)[ \t]*+:",
    re.IGNORECASE | re.MULTILINE,
)
_BINARY_BYTES = 1024
_HEADER_BYTES = 1 << 16


def packing_of(head: bytes) -> str:
    """The kind of archive or compression, or ""."""
    found = _PACKED.match(head)
    return list(_PACKINGS)[found.lastindex - 1] if found and found.lastindex else ""


def has_mail_header(head: bytes, start: int = 0) -> bool:
    start = header_start(head, start)
    if _MAIL_FIELD.match(head, start):
        return True
    end = header_end(head, start, min(len(head), start + _HEADER_BYTES))
    first = _MAIL_FIELD.search(head, start, end)
    if first is None or head.find(b"\0", start, first.start()) >= 0:
        return False
    # After a first line that is no field, one "Date:" could be anybody's notes.
    return bool(_FIELD.match(head, start) or _MAIL_FIELD.search(head, first.end(), end))


def stored_field(raw: bytes, name: bytes) -> bytes | None:
    """A field that the mail program put on top. One below a Received field is the sender's."""
    end = header_end(raw, 0, min(len(raw), _HEADER_BYTES))
    pattern = re.compile(rb"^(?:received:|%b:(.*+(?:\n[ \t].*+)*+))" % name, re.I | re.M)
    found = pattern.search(raw, 0, end)
    return found[1] if found else None


def named_format(path: str) -> str | None:
    """What a file without a mail header is, going by its name. Some such files are zips."""
    return _BY_SUFFIX.get(os.path.splitext(path)[1].lower())


def is_settings(name: str) -> bool:
    return bool(_SETTINGS_NAME.fullmatch(name))


def other_format(path: str, head: bytes) -> str | None:
    """What the file is, in words for a user, or None if it is mail."""
    if packing := packing_of(head):
        return named_format(path) or f"a {packing} archive"
    if head.startswith(b"\1\1\1\1"):  # it would pass for one message
        return "an MMDF mailbox"
    if has_mail_header(head):
        return None
    by_name = named_format(path)
    for magic, name in _BY_CONTENT.items():
        if re.match(magic, head):
            return _OFFICE if by_name == _OFFICE else name  # .doc and .msg share a container
    if by_name or is_settings(os.path.basename(path)):
        return by_name or _SETTINGS
    return "a binary file" if b"\0" in head[:_BINARY_BYTES] else PLAIN_TEXT


def is_emlx(head: bytes) -> bool:
    count = _COUNT.match(head)
    return count is not None and has_mail_header(head, count.end())


def read_emlx(content: bytes) -> tuple[bytes, bool]:
    """The message, and whether it is marked deleted.

    Apple's file has a line with a byte count, the message, and a property list.
    """
    count, _, rest = content.partition(b"\n")
    end = int(count)
    if end != len(rest) and not rest[end:].lstrip().startswith(_LIST_START):
        # Something has changed the line ends since the bytes were counted.
        end = rest.rfind(_LIST_START) if rest.rstrip().endswith(b"</plist>") else -1
        end = len(rest) if end < 0 else end
    is_deleted = False
    with contextlib.suppress(Exception):  # plistlib raises many kinds
        properties = plistlib.loads(rest[end : end + _MAX_LIST_BYTES].lstrip())
        is_deleted = bool(properties["flags"] & _DELETED)
    return rest[:end], is_deleted
