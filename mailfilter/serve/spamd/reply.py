"""Writes spamd's answers to a scan, in the form that each version of the protocol expects.

A report is printable ASCII with no empty line, since Exim copies it into a header.
"""

import os
import re
from collections.abc import Iterator

from mailfilter.engine import Scan
from mailfilter.featurize.mime.fields import Bytes
from mailfilter.headers import splice
from mailfilter.scoring.clues.breakdown import Breakdown
from mailfilter.serve.spamd.request import Refusal, Request
from mailfilter.serve.spool import Spool, TooLargeError
from mailfilter.verdict import SPAM_SCORE, Outcome, Verdict, rounded_down

OK = b"SPAMD/1.1 0 EX_OK\r\n"
PONG = b"SPAMD/1.5 0 PONG\r\n"

_UNSCANNED = Verdict(0.0, 0.0, ("UNSCANNED",))
_SPAMC_HEADER_END = re.compile(rb"\r\n\r\n|\n\n")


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
