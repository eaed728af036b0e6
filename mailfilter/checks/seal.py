"""RELEASED and DIGEST: mail that we sent ourselves, on its way back through the filter.

A seal is a keyed digest of the author, the subject and the body, so it fits no other message. That
of released mail is for one user only. It leaves out fields that a mail server may add or complete.
"""

import hmac
import time
from collections.abc import Iterator

from mailfilter.checks.case import Case
from mailfilter.checks.points import found
from mailfilter.featurize.message import Message, read_message
from mailfilter.featurize.mime.fields import Bytes, header_end, header_start
from mailfilter.featurize.patterns import lazy_pattern
from mailfilter.state.folder import SITE, state_at
from mailfilter.state.sender_lists import load_lists
from mailfilter.verdict import Finding

SEAL_FIELD, DIGEST_SUBJECT = "x-mailfilter-seal", "Your spam summary: "
_VALUE = lazy_pattern(r"([0-9]{1,12}) ([0-9a-f]{32})")
_LIFETIME_SECONDS = 7 * 86_400  # longer than a mail server goes on trying
_CHUNK_BYTES = 1 << 20


def check(case: Case) -> Iterator[Finding]:
    seal = _VALUE.fullmatch(case.message.field(SEAL_FIELD).strip())
    key = seal and load_lists(state_at(case.config.state)).seal_key
    if not (seal and key) or int(seal[1]) < time.time():
        return
    for owner in {case.owner, SITE}:
        if hmac.compare_digest(seal[2], _code(key, seal[1], owner, case.raw, case.message)):
            yield found("DIGEST" if owner == SITE else "RELEASED", "sealed by this site")


def seal_field(key: bytes, raw: bytes, released_to: str = SITE) -> bytes:
    expires = str(int(time.time()) + _LIFETIME_SECONDS)
    code = _code(key, expires, released_to, raw, read_message(raw))
    return f"{SEAL_FIELD.title()}: {expires} {code}\r\n".encode()


def _code(key: bytes, expires: str, owner: str, raw: Bytes, message: Message) -> str:
    author = message.origin.addresses, message.origin.name, message.field("reply-to").split()
    code = hmac.new(
        key, ascii((expires, owner, author, message.subject.split())).encode(), "sha256"
    )
    for offset in range(header_end(raw, header_start(raw)), len(raw), _CHUNK_BYTES):
        code.update(
            raw[offset : offset + _CHUNK_BYTES].translate(None, b" \t\r\n")
        )  # may be folded
    return code.hexdigest()[:32]
