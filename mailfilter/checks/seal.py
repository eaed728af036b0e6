"""Mail that we sent ourselves, on its way back through the filter, and imitations of the digest.

A seal is a keyed digest of the author, the subject and the body, so it fits no other message. That
of released mail is for one user only. It leaves out fields that a mail server may add or complete.
"""

import hmac
import time
from collections.abc import Iterator

from mailfilter.checks.case import Case
from mailfilter.checks.points import found
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.message import Message, read_message
from mailfilter.featurize.mime.structure import Bytes, header_end, header_start
from mailfilter.state.folder import SITE, state_at
from mailfilter.state.senders import SenderLists
from mailfilter.verdict import Finding

SEAL_FIELD, DIGEST_SUBJECT = "x-mailfilter-seal", "Your spam summary: "
_VALUE = lazy_pattern(r"([0-9]{1,12}) ([0-9a-f]{32})")
_LIFETIME_SECONDS = 7 * 86_400  # longer than a mail server goes on trying
_CHUNK_BYTES = 1 << 20
# Every field of these names, since a mail program may go by the last.
_SEALED = ("subject", "reply-to", "content-type", "content-transfer-encoding")


def check(case: Case) -> Iterator[Finding]:
    owner, expires = _seal_of(case)
    if expires > time.time():
        yield found("DIGEST" if owner == SITE else "RELEASED", "sealed by this site")


def imitation(case: Case) -> Iterator[Finding]:
    """A real digest stays one after its seal expires. An extract has no body to check."""
    is_claimed = case.raw and case.message.subject.startswith(DIGEST_SUBJECT)
    has_key = is_claimed and SenderLists.load(state_at(case.config.state)).seal_key
    if has_key and not _seal_of(case)[1]:
        yield found("FAKE_DIGEST", "it lacks this site's seal")


def seal_field(key: bytes, raw: bytes, owner: str) -> bytes:
    expires = int(time.time()) + _LIFETIME_SECONDS
    code = _code(key, expires, owner, raw, read_message(raw))
    return f"{SEAL_FIELD.title()}: {expires} {code}\r\n".encode()


def _seal_of(case: Case) -> tuple[str, int]:
    """For whom it is sealed, and until when: 0 unless the seal is ours and fits."""
    seal = _VALUE.fullmatch(case.message.field(SEAL_FIELD).strip())
    if seal and (key := SenderLists.load(state_at(case.config.state)).seal_key):
        for owner in {case.owner, SITE}:
            code = _code(key, int(seal[1]), owner, case.raw, case.message)
            if hmac.compare_digest(seal[2], code):
                return owner, int(seal[1])
    return SITE, 0


def _code(key: bytes, expires: int, owner: str, raw: Bytes, message: Message) -> str:
    """White space does not count, since a server may fold a long line."""
    fields = [(name, value.split()) for name, value in message.fields if name in _SEALED]
    facts = expires, owner, message.origin.addresses, message.origin.name, fields
    code = hmac.new(key, ascii(facts).encode(), "sha256")
    for offset in range(header_end(raw, header_start(raw)), len(raw), _CHUNK_BYTES):
        code.update(raw[offset : offset + _CHUNK_BYTES].translate(None, b" \t\r\n"))
    return code.hexdigest()[:32]
