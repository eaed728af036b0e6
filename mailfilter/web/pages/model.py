"""The model in use, what it has learned and how well it does; retraining and rollback."""

import re

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from mailfilter.errors import MailfilterError, describe
from mailfilter.featurize.message import Message
from mailfilter.ledger.extract import unpack
from mailfilter.ledger.messages import Row
from mailfilter.ledger.opening import open_ledger
from mailfilter.serve.log import log
from mailfilter.training.examples import site_rows
from mailfilter.training.status import status
from mailfilter.web.answers import undo
from mailfilter.web.console import console, done
from mailfilter.web.formats import sentence
from mailfilter.web.jobs import JOBS

pages = Blueprint("model", __name__)


@pages.get("/model")
def page() -> str:
    shared = console()
    # First, so that a job which ends just now cannot be shown as done beside the old model.
    job, is_busy = shared.jobs.latest, shared.jobs.is_busy
    found, blamed, problem = None, [], None
    try:
        found = status(shared.config)
        blamed = _blamed(found.refusal.identities) if found.refusal else []
    except (MailfilterError, OSError) as error:  # retraining may be the cure
        problem = sentence(describe(error))
    shown = {"status": found, "blamed": blamed, "problem": problem, "seen": _in_use()}
    return render_template("model.html", job=job, is_busy=is_busy, **shown)


@pages.get("/model/job")
def job() -> ResponseReturnValue:
    jobs = console().jobs
    return {"running": jobs.is_busy, "output": jobs.latest.output if jobs.latest else ""}


@pages.post("/model")
def change() -> ResponseReturnValue:
    name, jobs = request.form["job"], console().jobs
    if name not in JOBS:
        abort(400)
    # A second rollback undoes the first, so a repeated or stale click must not count.
    if name == "rollback" and request.form.get("seen") != _in_use():
        said = "The model had changed since that page. Nothing was rolled back."
        return done(said, url_for(".page"))
    if jobs.start(name, _in_use()):
        log(f"{name} started", client=request.remote_addr)
    return redirect(url_for(".page"), 303)


@pages.post("/model/<identity>")
def take_back(identity: str) -> ResponseReturnValue:
    """Undoes a correction that a refusal blames. Its scan may have expired long ago."""
    if not re.fullmatch(r"([0-9a-f]{2})+", identity):
        abort(404)
    return done(undo(bytes.fromhex(identity), request.form.get("user", "")), url_for(".page"))


def _blamed(identities: list[bytes]) -> list[tuple[Row, Message]]:
    """Those that are still being trained on."""
    with open_ledger(console().config) as ledger:
        known = {row.identity: row for row in site_rows(ledger)}
        rows = [known[identity] for identity in identities if identity in known]
        return [(row, unpack(packed).message) for row, packed in ledger.extracts(rows)]


def _in_use() -> str:
    try:
        current = console().engine.state.active().current
    except MailfilterError:
        return ""
    return f"{current.text} {current.classics}"
