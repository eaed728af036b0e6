"""The searchable history, one scan in full, corrections to it, and the queue for review."""

import msgspec
from flask import Blueprint, abort, render_template, request, url_for
from flask.typing import ResponseReturnValue

from mailfilter.errors import DataError, UsageError, describe
from mailfilter.history.query import MAX_ID, Query, time_of
from mailfilter.history.records import Kept
from mailfilter.history.store import Page, open_history
from mailfilter.history.summary import clues_of, summary_of
from mailfilter.web.answers import answer
from mailfilter.web.console import console, done, our_page
from mailfilter.web.formats import sentence
from mailfilter.web.logins import Notice

pages = Blueprint("scans", __name__)

_AS_NAMED = ("sender", "recipient", "unproven", "verdict", "direction")  # as Query names them
_FILTERS = ("q", *_AS_NAMED, "finding", "only", "since", "until")
_ONLY = {
    "rejected": ("Rejected", Query(action="reject")),
    "deferred": ("Deferred", Query(action="defer")),
    "corrected": ("Corrected", Query(corrected=True, once=True)),
    "marked-spam": ("Marked as spam", Query(corrected_to="spam", once=True)),
    "marked-wanted": ("Marked as wanted", Query(corrected_to="ham", once=True)),
    "disputed": ("Disputed", Query(disputed=True)),
    "ours": ("Spam to mailfilter alone", Query(comparison="only_ours")),
    "theirs": ("Spam to the other filter alone", Query(comparison="only_theirs")),
    "agreed": ("Both filters agree", Query(comparison="agreed")),
}
_REVIEWED_AT_ONCE = 25
_OPENING_CHARACTERS = 160


@pages.get("/history")
def page() -> ResponseReturnValue:
    given = {name: value for name in _FILTERS if (value := request.args.get(name, "").strip())}
    found, problem, query = Page([]), None, Query()
    with open_history(console().config) as history:
        findings = sorted(history.stats().findings)
        try:
            found = history.search(query := _query(given), _cursor())
        except UsageError as error:
            problem = sentence(str(error))
    shown = render_template(
        "history.html",
        found=found,
        given=given,
        noun="message" if query.once else "scan",
        findings=findings,
        kinds=[(name, text) for name, (text, _) in _ONLY.items()],
        problem=problem,
    )
    return shown, 400 if problem else 200


@pages.get("/history/<int:scan_id>")
def one(scan_id: int) -> str:
    with open_history(console().config) as history:
        kept = history.get(scan_id)
    extract, clues, problem = None, None, None
    try:
        extract = kept.extract()
        clues = clues_of(kept, console().engine)
    except (DataError, OSError) as error:  # the findings are worth seeing without text or a model
        problem = sentence(f"there are no clues: {describe(error)}")
    return render_template(
        "scan.html",
        record=kept.record,
        extract=extract,
        clues=clues,
        summary=summary_of(kept.record, clues),
        problem=problem,
        back=our_page(request.args.get("back"), url_for(".page")),
    )


@pages.post("/history/<int:scan_id>")
def correct(scan_id: int) -> ResponseReturnValue:
    """The form always names the user, so a page that has gone stale cannot teach anyone else."""
    label, user = request.form["label"], request.form.get("user", "")
    with open_history(console().config) as history:
        kept = history.get(scan_id)
        record = kept.record
        if label == "dismiss":
            if record.correction:
                abort(409, "That message has been corrected meanwhile, and is off the queue.")
            history.dismiss(record)
            notice = Notice("Taken off the queue. Nothing was learned.", {"label": "restore"})
        elif label == "restore":
            history.dismiss(record, undo=True)
            notice = Notice("Undone.")
        elif user in ("", *record.people, *record.corrections) or label == "undo":
            notice = answer(kept.entry(False), label, user, scan=scan_id)
        else:
            abort(400, "The message was not for that user.")
    here = url_for(".one", scan_id=scan_id)
    # On the scan's own page, each correction has an Undo button already.
    is_here = our_page(request.form.get("next"), here).partition("?")[0] == here
    return done(notice._replace(undo_url=None if is_here else here, scan_id=scan_id), here)


def _cursor() -> int | None:
    """Where an older page starts."""
    before = request.args.get("before", type=int)
    return before if before and 0 < before < MAX_ID else None


def _query(given: dict[str, str]) -> Query:
    return msgspec.structs.replace(
        _ONLY.get(given.get("only", ""), ("", Query()))[1],
        text=given.get("q", ""),
        findings=tuple(given.get("finding", "").split()),
        since=time_of(given.get("since", "")),
        until=time_of(given.get("until", ""), is_end=True),
        **{name: given.get(name, "") for name in _AS_NAMED},
    )


@pages.get("/review")
def review() -> str:
    """The mail that a person should judge, with one row however many copies were scanned."""
    only = request.args.get("only")
    only = only if only in ("unsure", "disputed") else None
    verdict = "unsure" if only == "unsure" else ""
    query = Query(review=True, verdict=verdict, disputed=only == "disputed")
    with open_history(console().config) as history:
        found, waiting = history.search(query, _cursor(), _REVIEWED_AT_ONCE), history.to_review()
        texts = {one.id: _opening(Kept(one, history.packed(one.id))) for one in found.records}
    return render_template("review.html", found=found, waiting=waiting, only=only, openings=texts)


def _opening(kept: Kept) -> str:
    """The first words are often enough to judge by."""
    try:
        extract = kept.extract()
    except DataError:
        return ""
    return " ".join(extract.message.body.split())[:_OPENING_CHARACTERS] if extract else ""
