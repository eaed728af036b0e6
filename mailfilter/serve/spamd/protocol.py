"""The spamd protocol: its requests, and the answers in the form that each version expects.

A request is a command line, fields, a blank line and a message. How its bytes are cut makes no
difference. A malformed or oversized one raises as soon as that shows, and no more than the size
limit is ever read or inflated.
"""

import asyncio
import contextlib
import json
import os
import re
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass

import msgspec

from mailfilter.engine import Scan
from mailfilter.envelope import NO_ENVELOPE, Envelope
from mailfilter.featurize.mime.structure import Bytes
from mailfilter.headers import splice
from mailfilter.scoring.clues.breakdown import Breakdown
from mailfilter.serve.spool import CHUNK_BYTES, NoRoomError, Spool, TooLargeError
from mailfilter.verdict import SPAM_SCORE, Outcome, Verdict, rounded_down

MAX_HEAD_BYTES = 8192  # the size of spamc's own buffer for it
_EX_TIMEOUT = 79  # spamd's addition to sysexits
_MAX_USER_LENGTH = 320
_OVERRUN_SECONDS = 0.5

_COMMAND = re.compile(
    rb"(CHECK|SYMBOLS|REPORT|REPORT_IFSPAM|PROCESS|HEADERS|TELL|PING|SKIP|FILTER)"
    rb" SPAMC/(1\.[0-9]) *"
)
_FIELD = re.compile(rb"([!-9;-~]+):([^\x00-\x08\n-\x1f\x7f]*)")
_KNOWN_FIELDS = ("user", "content-length", "compress", "message-class", "set", "remove")
_OUR_FIELDS = ("probe", "envelope")
OK = b"SPAMD/1.1 0 EX_OK\r\n"
PONG = b"SPAMD/1.5 0 PONG\r\n"
_UNSCANNED = Verdict(0.0, 0.0, ("UNSCANNED",))
_SPAMC_HEADER_END = re.compile(rb"\r\n\r\n|\n\n")


class Refusal(Exception):
    """Ends a request with a sysexits code. `text` is ours, never the client's."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(text)
        self.code = code

    @classmethod
    def of(cls, error: Exception) -> "Refusal":
        match error:
            case Refusal():
                return error
            case TooLargeError():
                return cls(os.EX_DATAERR, str(error))
            case NoRoomError():
                return cls(os.EX_TEMPFAIL, str(error))
            case TimeoutError():
                return cls(_EX_TIMEOUT, "Timeout: the client stayed silent")
            case ConnectionError():
                return cls(os.EX_IOERR, "The connection broke")
        return cls(os.EX_SOFTWARE, "Local error; the log has the cause")

    def reply(self) -> bytes:
        # spamc ignores the code. It notices a failure only because no blank line follows.
        return f"SPAMD/1.0 {self.code} {self}\r\n".encode()


def malformed(what: str) -> Refusal:
    return Refusal(os.EX_PROTOCOL, f"Bad header line: ({what})")


@dataclass
class Request:
    verb: str
    version: float
    fields: dict[str, str]  # by lower-case name

    @property
    def has_message(self) -> bool:
        return self.verb not in ("PING", "SKIP")

    @property
    def user(self) -> str | None:
        return self.fields.get("user", "").strip() or None

    def envelope(self) -> Envelope:
        """`filter --server` sends it as JSON. spamc and Exim have no way to."""
        if "envelope" not in self.fields:
            return NO_ENVELOPE
        try:
            return msgspec.convert(json.loads(self.fields["envelope"]), Envelope)
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise malformed("the envelope is not valid") from error


class RequestReader:
    def __init__(self, read: Callable[..., Awaitable[bytes]]) -> None:
        self._read = read
        self._buffer = b""
        self._room = MAX_HEAD_BYTES

    async def head(self) -> Request | None:
        """None if the client leaves without a word, as a port check does."""
        self._buffer = await self._read()
        if not self._buffer:
            return None
        command = _COMMAND.fullmatch(await self._line())
        if not command:
            raise malformed("expected a command, such as CHECK SPAMC/1.5")
        request = Request(command[1].decode(), float(command[2]), {})
        if request.has_message and request.version > 1.0:  # 1.0 had no fields
            while line := await self._line():
                _add_field(request.fields, line)
        return request

    async def message(self, request: Request, message: Spool) -> None:
        chunks = self._body(request, message.max_bytes)
        async for chunk in _inflated(chunks) if "compress" in request.fields else chunks:
            message.write(chunk)
            message.require_whole()

    async def _line(self) -> bytes:
        while (end := self._buffer.find(b"\n", 0, self._room)) < 0:
            if len(self._buffer) >= self._room:
                raise malformed("the request's header is too long")
            if not (more := await self._read()):
                raise malformed("the request ends inside its header")
            self._buffer += more
        line, self._buffer = self._buffer[:end], self._buffer[end + 1 :]
        self._room -= end + 1
        return line.removesuffix(b"\r")

    async def _body(self, request: Request, limit: int) -> AsyncIterator[bytes]:
        """Without a Content-length, the message runs until the client closes its side."""
        length = request.fields.get("content-length")
        if length and int(length) > limit:
            raise TooLargeError
        left, last = int(length or limit + 1), b"\n"
        while left and (data := self._buffer or await self._read()):
            last, self._buffer = data[:left], data[left:]
            left -= len(last)
            yield last
        if not (length or left):
            raise TooLargeError
        if length and left:
            raise malformed(f"Content-length is {length}, but {int(length) - left} bytes came")
        # A client that counts characters for bytes would get back a message cut short.
        if length and not ("compress" in request.fields or last.endswith(b"\n")):
            with contextlib.suppress(TimeoutError):
                if self._buffer or await self._read(_OVERRUN_SECONDS):
                    raise malformed(f"Content-length is {length}, but more bytes came")


def _add_field(fields: dict[str, str], line: bytes) -> None:
    match = _FIELD.fullmatch(line)
    if not match:
        raise malformed("expected Name: value")
    name, value = match[1].decode().lower(), match[2].strip().decode(errors="surrogateescape")
    if name not in _KNOWN_FIELDS + _OUR_FIELDS:
        return
    if fields.setdefault(name, value) != value:
        raise malformed(f"two values for {name}")
    if name == "content-length" and not re.fullmatch("[0-9]{1,20}", value):
        raise malformed("Content-length is not a number")
    if name == "compress" and value.lower() != "zlib":
        raise malformed("the only compression is zlib")
    if name == "user" and len(value) > _MAX_USER_LENGTH:
        raise malformed("the user's name is too long")


async def _inflated(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    inflater = zlib.decompressobj()
    broken = Refusal(os.EX_DATAERR, "The message is not one whole zlib stream")
    async for data in chunks:
        try:
            while piece := inflater.decompress(data, CHUNK_BYTES):
                yield piece
                if inflater.eof:
                    break
                data = inflater.unconsumed_tail
                await asyncio.sleep(0)  # one chunk can inflate a thousandfold
        except zlib.error as error:
            raise broken from error
        if inflater.unused_data:
            raise broken
    if not inflater.eof:
        raise broken


def summary(request: Request, outcome: Outcome, breakdown: Breakdown | None) -> bytes:
    """The whole answer to CHECK, SYMBOLS, REPORT or REPORT_IFSPAM."""
    verdict, body = _verdict(outcome), ""
    if request.verb == "SYMBOLS":
        body = ",".join(verdict.tests) + ("\r\n" if request.version < 1.3 else "")
    elif wants_report(request, outcome):
        body = report(verdict, breakdown)
    # Exim speaks 1.2, and cannot read an answer that has both fields.
    has_length = request.version >= 1.3 and request.verb != "CHECK"
    length = _length_field(len(body)) if has_length else b""
    return OK + length + _spam_field(verdict) + b"\r\n" + body.encode("ascii")


def tagged(request: Request, scan: Scan, spool: Spool) -> Iterator[bytes]:
    """The whole answer to PROCESS, HEADERS or FILTER."""
    outcome, top, message = scan.outcome, spool.top(), spool.content()
    text, offset = splice(message, outcome, scan.action)
    if request.verb == "FILTER":  # the client has the rest, and resumes at the offset
        if not isinstance(outcome, Verdict):
            raise Refusal(os.EX_SOFTWARE, "The scan failed; the log has the cause")
        fields = _length_field(len(text)) + b"Offset: %d\r\n" % offset + _spam_field(outcome)
        return spool.with_head(OK + fields + b"\r\n" + text, len(message))
    if request.verb == "HEADERS":
        text += top[offset : _where_spamc_resumes(message, top)]
        offset = len(message)
    if request.version < 1.2:
        return spool.with_head(b"SPAMD/1.0 0 EX_OK\r\n" + text, offset)
    length = _length_field(len(text) + len(message) - offset)
    spam = _spam_field(_verdict(outcome)) if request.version >= 1.3 else b""
    return spool.with_head(OK + length + spam + b"\r\n" + text, offset)


def wants_report(request: Request, outcome: Outcome) -> bool:
    is_spam = _verdict(outcome).is_spam
    return request.verb == "REPORT" or (request.verb == "REPORT_IFSPAM" and is_spam)


def report(verdict: Verdict, breakdown: Breakdown | None) -> str:
    """Printable ASCII with no empty line, since Exim copies it into a header."""
    if breakdown is None:
        return "mailfilter could not scan this message; its log has the cause.\n"
    rows = [(clue.points, clue.text) for clue in breakdown.clues]
    if breakdown.others:
        rows.append((breakdown.rest, f"({breakdown.others:,} weaker clues)"))
    if breakdown.base:
        rows.append((breakdown.base, "(where every message starts)"))
    score = rounded_down(verdict.score)
    lines = [
        f"mailfilter: {verdict.verdict} ({score} points, {SPAM_SCORE} required)",
        "  points  clue",
        *(f"{points:+8.2f}  {text}" for points, text in rows),
    ]
    # A mail reader would decode "=?...?=" (RFC 2047), which can hold a line break.
    text = "\n".join(lines).replace("=?", "= ?")
    return text.encode("ascii", "backslashreplace").decode() + "\n"


def _where_spamc_resumes(message: Bytes, top: bytes) -> int:
    """spamc adds its own copy of the body to our answer, so the two must meet exactly."""
    blank = _SPAMC_HEADER_END.search(top)
    if not blank and len(message) > len(top):
        raise TooLargeError("message's header")
    body = blank.end() if blank else len(top)
    if message.find(b"\0", body) >= 0:  # spamc would blank out everything after it
        raise Refusal(os.EX_DATAERR, "The body holds a NUL byte; use PROCESS")
    return body


def _verdict(outcome: Outcome) -> Verdict:
    return outcome if isinstance(outcome, Verdict) else _UNSCANNED


def _length_field(length: int) -> bytes:
    return b"Content-length: %d\r\n" % length


def _spam_field(verdict: Verdict) -> bytes:
    return f"Spam: {verdict.is_spam} ; {rounded_down(verdict.score)} / {SPAM_SCORE}\r\n".encode()
