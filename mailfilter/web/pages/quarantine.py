"""All the held mail, and the allow and block lists of the site and of each user."""

from flask import Blueprint, render_template, request, url_for
from werkzeug import Response

from mailfilter.errors import UsageError
from mailfilter.ledger.senders import change_list, entries_of
from mailfilter.quarantine.release import release
from mailfilter.quarantine.store import open_quarantine
from mailfilter.serve.log import log
from mailfilter.state.folder import owner_of
from mailfilter.state.senders import ListName
from mailfilter.web.console import console, done
from mailfilter.web.formats import sentence

pages = Blueprint("quarantine", __name__)


@pages.get("/quarantine")
def held() -> str:
    with open_quarantine(console().config) as quarantine:
        found = quarantine.search(request.args.get("q", ""), request.args.get("before", ""))
        return render_template("held.html", held=found, used=quarantine.size())


@pages.post("/quarantine/<held_id>/<any(release, delete):action>")
def act(held_id: str, action: str) -> Response:
    user = request.form.get("user") or None
    with open_quarantine(console().config, user) as quarantine:
        if action == "delete":
            quarantine.delete(held_id)
            said = f"Deleted for {user or 'every recipient'}."
        elif delivered := release(quarantine, held_id):
            said = f"Released to {', '.join(delivered)}, and learned as wanted."
        else:
            said = "It has been released already."
    log("quarantine", id=held_id, did=action, user=user, client=request.remote_addr)
    return done(said, url_for(".held"))


@pages.get("/senders")
def senders() -> str:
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
    return done(said, url_for(".senders"))
