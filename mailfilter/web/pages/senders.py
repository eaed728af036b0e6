"""The allow and block lists of the site and of each user."""

from flask import Blueprint, redirect, render_template, request, url_for
from werkzeug import Response

from mailfilter.errors import UsageError
from mailfilter.ledger.sender_lists import change_list, entries_of
from mailfilter.serve.log import log
from mailfilter.state.folder import owner_of
from mailfilter.state.senders import ListName
from mailfilter.web.console import console, session
from mailfilter.web.formats import sentence
from mailfilter.web.guard import our_page
from mailfilter.web.sessions import Notice

pages = Blueprint("senders", __name__)


@pages.get("/senders")
def page() -> str:
    text = request.args.get("q", "").strip().lower()
    entries = [row for row in entries_of(console().config, None) if text in " ".join(row)]
    return render_template("senders.html", entries=entries)


@pages.post("/senders/<any(allow, block):name>")
def change(name: ListName) -> Response:
    config, entry, remove = console().config, request.form["entry"], "remove" in request.form
    owner = owner_of(request.form.get("user"), config.aliases)
    try:
        change_list(config, owner, name, [entry], remove=remove)
        said = f"{entry} is {'off' if remove else 'on'} the {name} list of {owner or 'the site'}."
        log("list changed", list=name, entry=entry, removed=remove, user=owner or None)
    except UsageError as error:
        said = sentence(str(error))
    session().notice = Notice(said)
    return redirect(our_page(request.form.get("next"), url_for(".page")), 303)
