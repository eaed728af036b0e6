"""All the mail in quarantine, to search, release or delete."""

from flask import Blueprint, redirect, render_template, request, url_for
from werkzeug import Response

from mailfilter.quarantine.release import release
from mailfilter.quarantine.store import open_quarantine
from mailfilter.serve.log import log
from mailfilter.web.console import console, session
from mailfilter.web.guard import our_page
from mailfilter.web.sessions import Notice

pages = Blueprint("held", __name__)


@pages.get("/quarantine")
def page() -> str:
    with open_quarantine(console().config) as quarantine:
        held = quarantine.search(request.args.get("q", ""), request.args.get("before", ""))
        return render_template("held.html", held=held, used=quarantine.size())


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
    session().notice = Notice(said)
    return redirect(our_page(request.form.get("next"), url_for(".page")), 303)
