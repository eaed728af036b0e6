"""Writes spamd's answers to a scan, in the form that each version of the protocol expects.

A report is printable ASCII with no empty line, since Exim copies it into a header.
"""

import os
import re

from mailfilter.featurize.mime.fields import Bytes, header_end, header_start
from mailfilter.headers import splice
from mailfilter.policy import Action
from mailfilter.scoring.clues.breakdown import Breakdown
from mailfilter.serve.spamd.request import Refusal, Request
from mailfilter.verdict import SPAM_SCORE, Outcome, Verdict, rounded_down

OK = b"SPAMD/1.1 0 EX_OK\r\n"
PONG = b"SPAMD/1.5 0 PONG\r\n"
MAX_HEADER_BYTES = 1 << 20  # the header is rewritten in memory

_UNSCANNED = Verdict(0.0, 0.0, ("UNSCANNED",))
_SPAMC_HEADER_END = re.compile(rb"\r\n\r\n|\n\n")


def summary(request: Request, outcome: Outcome, breakdown: Breakdown | None) -> bytes:
    """The whole answer to CHECK, SYMBOLS, REPORT or REPORT_IFSPAM."""
    verdict = _verdict(outcome)
    body = ""
    if request.verb == "SYMBOLS":
        body = ",".join(verdict.tests) + ("\r\n" if request.version < 1.3 else "")
    elif request.verb == "REPORT" or (request.verb == "REPORT_IFSPAM" and verdict.is_spam):
        body = report(verdict, breakdown)
    # Exim speaks 1.2, and cannot read an answer that has both fields.
    has_length = request.version >= 1.3 and request.verb != "CHECK"
    length = _length_field(len(body)) if has_length else b""
    return OK + length + _spam_field(verdict) + b"\r\n" + body.encode("ascii")


def tagged(request: Request, outcome: Outcome, message: Bytes, action: Action) -> tuple[bytes, int]:
    """`(head, offset)`: the answer to a verb that tags is `head + message[offset:]`."""
    top = message[: MAX_HEADER_BYTES + len(b"\r\n")]
    if header_end(top, header_start(top)) > MAX_HEADER_BYTES:
        raise _header_too_large()
    text, offset = splice(message, outcome, action)
    if request.verb == "FILTER":  # the client has the rest, and resumes at the offset
        if not isinstance(outcome, Verdict):
            raise Refusal(os.EX_SOFTWARE, "The scan failed; the log has the cause")
        fields = _length_field(len(text)) + b"Offset: %d\r\n" % offset + _spam_field(outcome)
        return OK + fields + b"\r\n" + text, len(message)
    if request.verb == "HEADERS":
        text += top[offset : _where_spamc_resumes(message, top)]
        offset = len(message)
    if request.version < 1.2:
        return b"SPAMD/1.0 0 EX_OK\r\n" + text, offset
    length = _length_field(len(text) + len(message) - offset)
    spam = _spam_field(_verdict(outcome)) if request.version >= 1.3 else b""
    return OK + length + spam + b"\r\n" + text, offset


def report(verdict: Verdict, breakdown: Breakdown | None) -> str:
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
        raise _header_too_large()
    body = blank.end() if blank else len(top)
    if message.find(b"\0", body) >= 0:  # spamc would blank out everything after it
        raise Refusal(os.EX_DATAERR, "The body holds a NUL byte; use PROCESS")
    return body


def _header_too_large() -> Refusal:
    return Refusal(os.EX_DATAERR, "The message's header is too large")


def _verdict(outcome: Outcome) -> Verdict:
    return outcome if isinstance(outcome, Verdict) else _UNSCANNED


def _length_field(length: int) -> bytes:
    return b"Content-length: %d\r\n" % length


def _spam_field(verdict: Verdict) -> bytes:
    return f"Spam: {verdict.is_spam} ; {rounded_down(verdict.score)} / {SPAM_SCORE}\r\n".encode()
