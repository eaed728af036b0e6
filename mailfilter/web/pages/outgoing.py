"""The overview's notices of logins that are held or at their limit, and the release button."""

import time

from flask import Blueprint, redirect, request, url_for
from flask.typing import ResponseReturnValue

from mailfilter.errors import MailfilterError, describe
from mailfilter.outgoing import limits
from mailfilter.serve.log import log
from mailfilter.web.console import console, session
from mailfilter.web.sessions import Notice

pages = Blueprint("outgoing", __name__)


@pages.app_template_global()
def stopped_logins() -> tuple[list[limits.Usage], str | None]:
    """With the cause, if the ledger cannot say. The rest of the overview does not need it."""
    try:
        return [u for u in limits.usage(console().config, time.time()) if u.state != "near"], None
    except (MailfilterError, OSError) as error:
        return [], describe(error)


@pages.post("/outgoing/release")
def release() -> ResponseReturnValue:
    name = request.form["name"]
    limits.release(console().config, name)
    log("outgoing mail released", name=name, client=request.remote_addr)
    session().notice = Notice(f"{name} may send again.")
    return redirect(url_for("overview.page"), 303)
