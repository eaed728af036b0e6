"""A digest that stays the same for every copy of one message.

It covers the author's fields and the body, since a Message-ID alone can be forged. It ignores
what delivery changes: added fields, a subject tag, line ends and mbox quoting. The ledger stores
these digests, so the definition must never change.
"""

import hashlib
import re
import string

from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.mime.structure import Bytes, top_header

IDENTITY_BYTES = 16

_AUTHOR_FIELDS = ("from", "to", "cc", "date", "message-id", "subject")
_CHANGED_IN_TRANSIT = f"{string.whitespace}>".encode()
_CHUNK_BYTES = 1 << 20
_VERDICT = r"(?:(?:possible|probable|probably|suspected|likely)[ _-]|norton anti)?(?:spam|junk)"
_LEVEL = "high|medium|med|low"
_DETAIL = rf"(?:[ _:-]{{0,3}}+(?:e-?mail|mail|score|detected|verdacht|{_LEVEL}))?"
_OPENING = r"(?:[\[{(]\**+|(?<!\*)\*++)[ !?]{0,4}+"
_SCORE = r"[\d ?!:=./%+#-]*+(?:\([\d./]++\) ?)?"
_CLOSING = r"(?:\**+[\]})]|\*++):? *+(?:\(\d++\.\d++\) *+)?"
_ENCLOSED = lazy_pattern(f"{_OPENING}{_VERDICT}{_DETAIL}{_SCORE}{_CLOSING}", re.IGNORECASE)
_LEADING = lazy_pattern(rf"\A(?:{_VERDICT}(?:-(?:{_LEVEL}))?\??: *+)++", re.IGNORECASE)


def message_identity(raw: Bytes) -> bytes:
    fields, body = top_header(raw)
    first = dict(reversed(fields))
    first["subject"] = untagged(first.get("subject", ""))
    author = "\0".join([first.get(name, "") for name in _AUTHOR_FIELDS]) + "\0"
    digest = hashlib.sha256(author.encode("latin-1").translate(None, _CHANGED_IN_TRANSIT))
    for offset in range(body, len(raw), _CHUNK_BYTES):
        digest.update(raw[offset : offset + _CHUNK_BYTES].translate(None, _CHANGED_IN_TRANSIT))
    return digest.digest()[:IDENTITY_BYTES]


def untagged(subject: str) -> str:
    """Without another filter's tag, such as [SPAM] or ***SPAM***. Identities depend on this."""
    lowered = subject.lower()
    if "spam" not in lowered and "junk" not in lowered:
        return subject
    return _LEADING.sub("", _ENCLOSED.sub("", subject).strip())
