"""Judges a pasted or uploaded message, and learns from it if asked. No scan is recorded."""

import re
import secrets

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from mailfilter.envelope import Envelope
from mailfilter.errors import DataError
from mailfilter.featurize.sender.addresses import addresses_in
from mailfilter.featurize.sender.networks import parse_ip
from mailfilter.history.summary import clues_of_models, summary_of_case
from mailfilter.ledger.intake import entry_of
from mailfilter.web.answers import answer, answer_to
from mailfilter.web.console import console, session
from mailfilter.web.formats import sentence
from mailfilter.web.samples import Sample, message_in, pasted_message

pages = Blueprint("check", __name__)

_KEPT_SAMPLES = 10
_ADDRESS = re.compile(r"[^\s@]+@[^\W_][\w.-]*")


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
    notice = session().notice = answer(sample.entry, request.form["label"], sample.user)
    if notice.undo and sample.undo:  # a change of mind still goes back to before the first answer
        notice.undo["earlier"] = sample.undo["earlier"]
    sample.undo = notice.undo
    sample.case = console().engine.assess(sample.case.raw, sample.envelope)
    return redirect(url_for(".result", key=key), 303)


def _sample(key: str) -> Sample:
    return session().samples.get(key) or abort(
        404, "A login keeps only the last few messages that it checked."
    )


def _message() -> bytes:
    upload, pasted = request.files.get("file"), request.form.get("text", "").lstrip()
    if upload and pasted:
        raise DataError("there is both a file and pasted text; give one of them")
    if not (upload or pasted):
        raise DataError("paste a message, or choose a file")
    content = upload.read() if upload else pasted_message(pasted)
    if len(content) > console().settings.max_upload_bytes:
        abort(413)
    return message_in(content, f"“{upload.filename}”" if upload else "the text")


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
