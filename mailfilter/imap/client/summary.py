"""The little that is fetched of every message: enough to know it again in another folder.

Its key covers the Received lines, so a moved message keeps its key and a second delivery of the
same text gets another. The journal stores keys, so their definition must never change.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

import msgspec

from mailfilter.featurize.mime.structure import read_header
from mailfilter.featurize.sender.other_filter import VERDICT_FIELDS, other_verdict

MOVED_KEYWORD = "mailfilter-moved"
MAX_SUMMARY_BYTES = 8192 + 512

_KEY_FIELDS = ("received", "from", "to", "cc", "date", "message-id", "subject")
_KEY_BYTES = 16

SUMMARY_ITEMS = (
    "FLAGS",
    "INTERNALDATE",
    "RFC822.SIZE",
    f"BODY.PEEK[HEADER.FIELDS ({' '.join(_KEY_FIELDS + VERDICT_FIELDS)})]<0.8192>",
    "BODY.PEEK[TEXT]<0.512>",
)

Fetched = Mapping[bytes, Any]


class Summary(msgspec.Struct, frozen=True, gc=False):
    key: bytes
    size: int
    arrived: float | None
    flags: frozenset[str]  # in lower case
    tagged_spam: bool  # by a filter on the way

    @property
    def moved_by_us(self) -> bool:
        """By any mailfilter, whatever its state folder."""
        return MOVED_KEYWORD in self.flags


def summary_of(fetched: Fetched) -> Summary | None:
    """None if the server gave no content, as it may for a message that has just been expunged."""
    header, text = section(fetched, b"BODY[HEADER"), section(fetched, b"BODY[TEXT")
    if header is None:
        return None
    fields, _ = read_header(header, 0, len(header))
    named = sorted(f"{name}:{value}" for name, value in fields if name in _KEY_FIELDS)
    content = "\0".join([*named, ""]).encode("latin-1") + (text or b"")
    return Summary(
        hashlib.sha256(b"".join(content.split())).digest()[:_KEY_BYTES],
        fetched.get(b"RFC822.SIZE") or 0,
        arrival(fetched),
        # IMAPClient reads a keyword made of digits as a number.
        frozenset(
            flag.decode("latin-1").lower()
            for flag in fetched.get(b"FLAGS") or ()
            if isinstance(flag, bytes)
        ),
        other_verdict(fields) == "spam",
    )


def section(fetched: Fetched, prefix: bytes) -> bytes | None:
    """Servers echo a section's name in their own spelling, so only its start is compared."""
    values = (value for name, value in fetched.items() if name.startswith(prefix))
    return next((value for value in values if isinstance(value, bytes)), None)


def arrival(fetched: Fetched) -> float | None:
    date = fetched.get(b"INTERNALDATE")
    return date.timestamp() if date else None
