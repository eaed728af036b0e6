"""Judges a pasted or uploaded message, and learns from it if asked. No scan is recorded."""

import secrets
from typing import cast

import msgspec
from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from mailfilter.envelope import Envelope
from mailfilter.errors import DataError
from mailfilter.featurize.sender.networks import parse_ip
from mailfilter.history.corrections import note_learned
from mailfilter.history.records import Side
from mailfilter.serve.log import log
from mailfilter.training.labels import forget, teach
from mailfilter.web import samples
from mailfilter.web.console import console, session
from mailfilter.web.formats import correction_result, sentence
from mailfilter.web.sessions import Notice

pages = Blueprint("check", __name__)

_KEPT_SAMPLES = 10


@pages.get("/check")
def form() -> str:
    return render_template("check.html")


@pages.post("/check")
def submit() -> ResponseReturnValue:
    try:
        sample = samples.judge(console().engine, _message(), _envelope())
    except DataError as error:
        return render_template("check.html", problem=sentence(str(error))), 400
    kept, key = session().samples, secrets.token_hex(8)
    kept[key] = sample
    for old in list(kept)[:-_KEPT_SAMPLES]:
        kept.pop(old, None)
    return redirect(url_for(".result", key=key), 303)


@pages.get("/check/<key>")
def result(key: str) -> str:
    return render_template("sample.html", sample=_sample(key), key=key)


@pages.post("/check/<key>")
def correct(key: str) -> ResponseReturnValue:
    sample, label = _sample(key), request.form["label"]
    if label not in ("spam", "ham", "undo"):
        abort(400)
    config, side = console().config, None if label == "undo" else cast(Side, label)
    if side is None and sample.learned is None:  # it would drop a label that `train` imported
        return redirect(url_for(".result", key=key), 303)
    entry, user = msgspec.structs.replace(sample.entry, is_spam=side == "spam"), sample.user
    results = teach(config, [entry], user) if side else forget(config, [entry.identity], user)
    note_learned(config, [sample.entry.identity], side, sample.user)
    sample.learned = side
    session().notice = Notice(correction_result(label, sample.user, results))
    log("corrected", label=label, user=sample.user, client=request.remote_addr)
    return redirect(url_for(".result", key=key), 303)


def _sample(key: str) -> samples.Sample:
    return session().samples.get(key) or abort(
        404, f"A login keeps only the last {_KEPT_SAMPLES} messages that it checked."
    )


def _message() -> bytes:
    upload, pasted = request.files.get("file"), request.form.get("text", "").lstrip()
    if upload and pasted:
        raise DataError("there is both a file and pasted text; give one of them")
    if not (upload or pasted):
        raise DataError("paste a message, or choose a file")
    content = upload.read() if upload else pasted.replace("\r\n", "\n").encode(errors="replace")
    if len(content) > console().settings.max_upload_bytes:
        abort(413)
    return samples.message_in(content, f"“{upload.filename}”" if upload else "the text")


def _envelope() -> Envelope:
    ip, sender, user = (request.form.get(name, "").strip() for name in ("ip", "sender", "user"))
    if ip and parse_ip(ip) is None:
        raise DataError("the client's address is not an IP address")
    return Envelope(ip or None, mail_from=sender or None, recipients=(user,) if user else ())
