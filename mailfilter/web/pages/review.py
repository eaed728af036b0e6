"""The queue of mail that a person should judge: the unsure, and what two filters dispute.

A message has one row, however many copies of it were scanned.
"""

from flask import Blueprint, render_template, request

from mailfilter.errors import DataError
from mailfilter.history.query import Query
from mailfilter.history.records import Kept
from mailfilter.history.store import open_history
from mailfilter.web.console import console
from mailfilter.web.pages.scans import cursor

pages = Blueprint("review", __name__)

_PAGE = 25
_OPENING_CHARACTERS = 160


@pages.get("/review")
def page() -> str:
    only = request.args.get("only")
    only = only if only in ("unsure", "disputed") else None
    query = Query(
        review=True, verdict="unsure" if only == "unsure" else "", disputed=only == "disputed"
    )
    with open_history(console().config) as history:
        found, waiting = history.search(query, cursor(), _PAGE), history.to_review()
        openings = {one.id: _opening(Kept(one, history.packed(one.id))) for one in found.records}
    return render_template(
        "review.html", found=found, waiting=waiting, only=only, openings=openings
    )


def _opening(kept: Kept) -> str:
    """The first words are often enough to judge by."""
    try:
        extract = kept.extract()
    except DataError:
        return ""
    return " ".join(extract.message.body.split())[:_OPENING_CHARACTERS] if extract else ""
