"""Finds the message inside an opaque S/MIME signature (RFC 8551 3.5.2). It is not verified.

Only the path to the content is walked (RFC 5652 5.1, in BER), so a signature that was cut short
for its size still gives its beginning. Nothing here raises.
"""

from mailfilter.featurize.budget import Budget

_SIGNED_DATA = bytes.fromhex("2a864886f70d010702")  # the object identifier 1.2.840.113549.1.7.2
_OCTETS, _IDENTIFIER, _CONSTRUCTED = 0x04, 0x06, 0x20
_SEQUENCE, _EXPLICIT = 0x30, 0xA0
_MAX_LEADING = 64  # values before the content: a version, and a few for each digest algorithm


def signed_content(signature: bytes, budget: Budget) -> bytes:
    """Empty for anything else, such as encrypted mail or a detached signature."""
    at, tags = 0, list[int]()
    while tags[-3:] != [_SEQUENCE, _IDENTIFIER, _EXPLICIT] or len(tags) == 3:
        if len(tags) == _MAX_LEADING:
            return b""
        tag, value, at = _next_value(signature, at)
        tags.append(tag)
        if len(tags) == 2 and value != _SIGNED_DATA:
            return b""
    chunks = []
    while budget.spend(2, "S/MIME"):  # a signer that streams writes the content in chunks
        tag, value, at = _next_value(signature, at)
        if tag & ~_CONSTRUCTED != _OCTETS:
            break
        chunks.append(value)
    return b"".join(chunks)


def _next_value(data: bytes, at: int) -> tuple[int, bytes, int]:
    """A tag, its value, and where the next starts. A constructed value is entered, not skipped."""
    tag, length = data[at : at + 2].ljust(2, b"\0")
    at += 2
    if length & 0x80:
        width = length & 0x7F
        length, at = int.from_bytes(data[at : at + width]), at + width
    if tag & _CONSTRUCTED:
        return tag, b"", at
    return tag, data[at : at + length], min(at + length, len(data))
