"""The hash of a message's body as DKIM sees it (RFC 6376 3.4.3, 3.4.4 and 3.7).

dkimpy's own takes several copies of the body for each signature, and quadratic time on a long run
of spaces. This one takes linear time and a block of memory. Lines may end in LF or CRLF.
"""

import hashlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from mailfilter.featurize.mime.fields import Bytes

_BLOCK = 1 << 18
_SPACES = re.compile(rb"  +")


class BodyHash(NamedTuple):
    digest: bytes
    length: int  # of the whole canonical body


def body_hash(raw: Bytes, start: int, *, relaxed: bool) -> BodyHash:
    hasher, length, held_lines = hashlib.sha256(), 0, 0
    for block in _blocks(raw, start, relaxed):
        text = block.rstrip(b"\n")
        if text:  # empty lines count only once something follows them
            for done in range(0, held_lines, _BLOCK):
                hasher.update(b"\r\n" * min(_BLOCK, held_lines - done))
            hasher.update(text.replace(b"\n", b"\r\n"))
            length += 2 * held_lines + len(text) + text.count(b"\n")
            held_lines = 0
        held_lines += len(block) - len(text)
    if length or not relaxed:
        hasher.update(b"\r\n")
        length += 2
    return BodyHash(hasher.digest(), length)


def _blocks(raw: Bytes, start: int, relaxed: bool) -> Iterator[bytes]:
    """With LF line ends and, if relaxed, white space reduced."""
    carried = b""
    for place in range(start, len(raw), _BLOCK):
        block = (carried + raw[place : place + _BLOCK]).replace(b"\r\n", b"\n")
        if relaxed:
            block = _SPACES.sub(b" ", block.replace(b"\t", b" ")).replace(b" \n", b"\n")
        # What these become depends on the next block.
        kept = block.removesuffix(b"\r").removesuffix(b" " if relaxed else b"")
        carried = block[len(kept) :]
        yield kept
    yield b"" if carried == b" " else carried
