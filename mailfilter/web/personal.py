"""A user's own page, for whoever has the link in their digest.

It is an application of its own. It has none of the console's pages, and neither sets nor reads a
cookie, so another site cannot post a form in the user's name. The link alone says whose page it
is, and all that a page reads or changes is confined to that owner.
"""

import dataclasses
import itertools

from flask import Flask, abort, g, redirect, render_template, request, url_for
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from mailfilter.config.settings import Config
from mailfilter.errors import MissingInputError, UsageError, describe
from mailfilter.history.query import Query, fold
from mailfilter.history.records import Record
from mailfilter.history.store import open_history
from mailfilter.ledger.senders import change_list, entries_of
from mailfilter.quarantine.release import release
from mailfilter.quarantine.store import Quarantine, open_quarantine
from mailfilter.serve.log import log
from mailfilter.state.senders import ListName
from mailfilter.training.labels import teach
from mailfilter.web import formats, guard

_RECENT, _SEARCHED = 50, 2_000
_NO_LINK = "This link has expired, or is not whole. Use the one in your latest spam summary."


def personal_app(config: Config) -> Flask:
    app = formats.templated_app(config)
    app.config["MAX_CONTENT_LENGTH"] = 8 << 10
    app.after_request(guard.add_headers)

    @app.route("/", methods=["GET", "POST"])
    @app.route("/<path:token>", methods=["GET", "POST"])
    def page(token: str = "") -> Response | str:
        with open_quarantine(config) as everyone:
            g.owner = everyone.owner_of_link(token) or abort(403, _NO_LINK)
            theirs = dataclasses.replace(everyone, owner=g.owner)
            return _act(theirs, token) if request.method == "POST" else _show(theirs)

    app.register_error_handler(Exception, _failure)
    return app


def _show(quarantine: Quarantine) -> str:
    config, owner, text = quarantine.config, g.owner, request.args.get("q", "")
    with open_history(config) as history:
        # Not the history's own search, which would tell who else a message was for.
        records = itertools.islice(history.records(Query(person=owner)), _SEARCHED)
        found = (one for one in records if _is_theirs(one) and _matches(one, fold(text).split()))
        recent = list(itertools.islice(found, _RECENT))
    held = quarantine.search(text, request.args.get("before", ""))
    entries = entries_of(config, owner)
    return render_template("personal.html", held=held, recent=recent, entries=entries)


def _act(quarantine: Quarantine, token: str) -> Response | str:
    config, owner, form = quarantine.config, g.owner, request.form
    match done := form["do"]:
        case "release" | "release-and-allow":
            release(quarantine, form["id"])
            if done == "release-and-allow":
                change_list(config, owner, "allow", [form["entry"]])
        case "delete":
            quarantine.delete(form["id"])
        case "spam" | "ham":
            with open_history(config) as history:
                kept = history.get(form.get("scan", 0, type=int))
            if not _is_theirs(kept.record):
                raise MissingInputError("not theirs")
            teach(config, [kept.entry(done == "spam")], owner)
        case "allow" | "block":
            change_list(config, owner, done, [form["entry"]])
        case "remove":
            name: ListName = "allow" if form["list"] == "allow" else "block"
            change_list(config, owner, name, [form["entry"]], remove=True)
        case "revoke":
            quarantine.revoke_links()
            return render_template("personal.html", is_revoked=True)
        case _:
            abort(400)
    log("user's page", user=owner, did=done, client=request.remote_addr)
    return redirect(url_for("page", token=token, done=done), 303)


def _is_theirs(record: Record) -> bool:
    return g.owner in record.people and not record.outgoing


def _matches(record: Record, words: list[str]) -> bool:
    text = fold(f"{record.subject} {record.sender} {record.sender_name}")
    return record.action not in ("quarantine", "defer") and all(word in text for word in words)


def _failure(error: Exception) -> tuple[str, int]:
    """Another user's message gets the same answer as one that never was."""
    if isinstance(error, HTTPException):
        problem, status = error.description, error.code or 400
    elif isinstance(error, MissingInputError):
        problem, status = "That message is no longer here.", 404
    elif isinstance(error, UsageError):
        problem, status = formats.sentence(str(error)), 400
    else:
        log("user's page failed", user=g.get("owner"), cause=describe(error))
        problem, status = "That did not work, and no mail was lost. Try again later.", 503
    return render_template("personal.html", problem=problem), status
