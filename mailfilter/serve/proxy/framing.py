"""The DATA section of SMTP and LMTP (RFC 5321 4.1.1.4, 4.5.2), in chunks of any size.

Only CRLF.CRLF ends a message. A bare CR or LF becomes CRLF on the way in, so that we, the
filter and the next hop all see the same lines, and nobody sees a second message or a hidden
field. Lines may have any length. Nothing here raises.
"""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from mailfilter.serve.spool import joined

_END = b"\r\n.\r\n"
_STARTS_OF_END = (_END[:4], _END[:3], _END[:2], _END[:1])
# `bytes.replace` would search twice, first to count.
_STUFFED_DOT, _LEADING_DOT = re.compile(rb"\r\n\."), re.compile(rb"\n\.")


class DataDecoder:
    """Feed it until `rest` is not None; that is what the client sent after the message."""

    def __init__(self) -> None:
        self.rest: bytes | None = None
        # The line end of the DATA command, so that the first line needs no case of its own.
        self._held = b"\r\n"
        self._skip = len(self._held)

    def feed(self, chunk: bytes) -> bytes:
        """The next piece of the message."""
        data = self._held + chunk
        first_dot = data.find(b"\r\n.")  # in most mail, that of the end
        end = data.find(_END, first_dot) if first_dot >= 0 else -1
        if end >= 0:
            cut, self.rest = end + 2, data[end + len(_END) :]
        else:
            self._held = next(filter(data.endswith, _STARTS_OF_END), b"")
            cut = len(data) - len(self._held)
        piece = data[:cut]
        if first_dot not in (-1, end):
            piece = _STUFFED_DOT.sub(b"\r\n", piece)
        if piece:
            piece, self._skip = piece[self._skip :], 0
        return with_crlf(piece)


def with_crlf(text: bytes) -> bytes:
    codes = np.frombuffer(text, np.uint8)  # several times quicker than counting with bytes
    is_paired = (codes[:-1] == ord("\r")).tobytes() == (codes[1:] == ord("\n")).tobytes()
    if is_paired and not (text.startswith(b"\n") or text.endswith(b"\r")):
        return text
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\n", b"\r\n")


def encode_data(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Dot-stuff a message of whole CRLF lines and end it. A small one comes out in one piece."""

    def stuffed() -> Iterator[bytes]:
        at_line_start = True
        for chunk in filter(None, chunks):
            if at_line_start and chunk.startswith(b"."):
                yield b"."
            yield _LEADING_DOT.sub(b"\n..", chunk)
            at_line_start = chunk.endswith(b"\n")
        yield b".\r\n"

    return joined(stuffed())
