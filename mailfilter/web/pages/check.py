"""Judges a pasted or uploaded message, and learns from it if asked. No scan is recorded."""

import codecs
import dataclasses
import re
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path

import webencodings
from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from mailfilter.checks.case import Case
from mailfilter.envelope import Envelope
from mailfilter.errors import DataError
from mailfilter.featurize.mime.decoding import declared_charset
from mailfilter.featurize.mime.structure import Part, top_part
from mailfilter.featurize.sender.addresses import addresses_in
from mailfilter.featurize.sender.networks import parse_ip
from mailfilter.history.summary import clues_of_models, summary_of_case
from mailfilter.ledger.intake import entry_of
from mailfilter.ledger.messages import Entry
from mailfilter.mailboxes.paths import read_one
from mailfilter.web.answers import answer, answer_to
from mailfilter.web.console import console, done, session
from mailfilter.web.formats import sentence

pages = Blueprint("check", __name__)

_KEPT_SAMPLES = 10
_SIGNS_OF_A_HEADER = ("from", "received", "return-path", "message-id")
_ADDRESS = re.compile(r"[^\s@]+@[^\W_][\w.-]*")


@dataclasses.dataclass
class Sample:
    """A message that was checked. It is kept only in the session that sent it."""

    case: Case  # as last judged
    envelope: Envelope  # as given
    entry: Entry  # all that learning needs; its label is set then
    undo: dict[str, str] | None = None  # the form that takes back what was learned here

    @property
    def user(self) -> str:
        return self.envelope.sole_recipient or ""

    @property
    def has_header(self) -> bool:
        return any(map(self.case.message.field, _SIGNS_OF_A_HEADER))


def _pasted_message(text: str) -> bytes:
    """The mail program has decoded what was pasted, so each part goes back into its charset."""
    raw = text.replace("\r\n", "\n").encode(errors="replace")
    pieces, copied = [], 0
    for part in _leaves(top_part(raw)):
        content = raw[part.start : part.end]
        label = part.parameters.get("charset") or declared_charset(content)
        if label and not content.isascii():
            pieces += [raw[copied : part.start], _encoded(content.decode(errors="replace"), label)]
            copied = part.end
    return b"".join([*pieces, raw[copied:]])


def _leaves(part: Part) -> Iterator[Part]:
    for child in part.children:
        yield from _leaves(child)
    if not part.children:
        yield part


def _encoded(text: str, label: str) -> bytes:
    try:
        return bytes(webencodings.encode(text, label))
    except (LookupError, UnicodeError):  # a byte order mark outranks any charset
        return codecs.BOM_UTF8 + text.encode()


@pages.get("/check")
def form() -> str:
    return render_template("check.html")


@pages.post("/check")
def submit() -> ResponseReturnValue:
    engine = console().engine
    try:
        raw, envelope = _message(), _envelope()
        entry = entry_of("console", raw, False, lambda r, m: engine.examine(r, m, envelope))
        sample = Sample(engine.assess(raw, envelope), envelope, entry)
    except DataError as error:
        return render_template("check.html", problem=sentence(str(error))), 400
    kept, key = session().samples, secrets.token_hex(8)
    kept[key], room = sample, 2 * console().settings.max_upload_bytes
    for age, (old, one) in enumerate(reversed(list(kept.items()))):
        if (room := room - len(one.case.raw)) < 0 or age >= _KEPT_SAMPLES:
            kept.pop(old, None)
    return redirect(url_for(".result", key=key), 303)


@pages.get("/check/<key>")
def result(key: str) -> str:
    sample = _sample(key)
    clues = clues_of_models(sample.case)[1]
    return render_template(
        "sample.html",
        sample=sample,
        key=key,
        clues=clues,
        summary=summary_of_case(sample.case, clues),
        learned=answer_to(sample.entry.identity, sample.user),
    )


@pages.post("/check/<key>")
def correct(key: str) -> ResponseReturnValue:
    sample = _sample(key)
    if not sample.has_header:
        abort(400, "Text without a mail header cannot be learned.")
    notice = answer(sample.entry, request.form["label"], sample.user)
    if notice.undo and sample.undo:  # a change of mind still goes back to before the first answer
        notice.undo["earlier"] = sample.undo["earlier"]
    sample.undo = notice.undo
    sample.case = console().engine.assess(sample.case.raw, sample.envelope)
    return done(notice, url_for(".result", key=key))


def _sample(key: str) -> Sample:
    sample: Sample | None = session().samples.get(key)
    return sample or abort(404, "A login keeps only the last few messages that it checked.")


def _message() -> bytes:
    upload, pasted = request.files.get("file"), request.form.get("text", "").lstrip()
    if upload and pasted:
        raise DataError("there is both a file and pasted text; give one of them")
    if not (upload or pasted):
        raise DataError("paste a message, or choose a file")
    content = upload.read() if upload else _pasted_message(pasted)
    if len(content) > console().settings.max_upload_bytes:
        abort(413)
    return _message_in(content, f"“{upload.filename}”" if upload else "the text")


def _message_in(content: bytes, name: str) -> bytes:
    """Reads an upload as the commands read a file. `name` is only for errors."""
    with tempfile.TemporaryDirectory(prefix="mailfilter-") as folder:
        path = Path(folder) / ("upload.eml" if name.lower().endswith(".eml") else "upload")
        path.write_bytes(content)
        try:
            return read_one(str(path))
        except DataError as error:
            raise DataError(str(error).replace(str(path), name)) from error


def _envelope() -> Envelope:
    ip, user = request.form.get("ip", "").strip(), _address("user", "recipient")
    if ip and parse_ip(ip) is None:
        raise DataError("the client's address is not an IP address")
    is_bounce = request.form.get("sender", "").strip() == "<>"
    sender = "" if is_bounce else _address("sender", "sender")
    return Envelope(ip or None, mail_from=sender, recipients=(user,) if user else ())


def _address(field: str, role: str) -> str | None:
    if not (given := request.form.get(field, "").strip()):
        return None
    found = addresses_in(given)
    if len(found) != 1 or not _ADDRESS.fullmatch(found[0]):
        raise DataError(f"the {role} must be one address, such as dana@example.org")
    return found[0]
