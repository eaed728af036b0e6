"""Puts the console together: the guard, the pages, the templates and the error pages."""

import time

import jinja2
from flask import Flask, g, render_template, request
from werkzeug.exceptions import HTTPException, NotFound, RequestEntityTooLarge
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from mailfilter.config.version import VERSION
from mailfilter.errors import MailfilterError, MissingInputError, TryAgainError, describe
from mailfilter.history.store import MOST_COUNTED
from mailfilter.quarantine.store import LINK_PATH
from mailfilter.serve.log import log
from mailfilter.verdict import SPAM_SCORE, UNSURE_SCORE
from mailfilter.web import formats, guard
from mailfilter.web.console import Console, console, session
from mailfilter.web.pages import check, held, login, model, overview, review, scans, senders
from mailfilter.web.personal import personal_app
from mailfilter.web.sessions import Notice


def create_app(shared: Console) -> Flask:
    app = Flask("mailfilter.web")
    app.extensions["mailfilter"] = shared
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True, "autoescape": True}
    templates: jinja2.Environment = app.jinja_env
    templates.finalize = formats.showable
    templates.filters.update(formats.FILTERS)
    templates.globals.update(
        config=shared.config,
        version=VERSION,
        SPAM_SCORE=SPAM_SCORE,
        UNSURE_SCORE=UNSURE_SCORE,
        zone=lambda: time.strftime("%Z"),
        MOST_COUNTED=MOST_COUNTED,
        this_page=lambda: request.script_root + request.full_path.removesuffix("?"),
        take_notice=_take_notice,
    )
    guard.install(app)
    for module in (login, overview, scans, review, held, senders, check, model):
        app.register_blueprint(module.pages)
    app.register_error_handler(HTTPException, _refusal)
    app.register_error_handler(
        MissingInputError, lambda e: _refusal(NotFound(formats.sentence(str(e))))
    )
    app.register_error_handler(Exception, _failure)
    both = DispatcherMiddleware(app.wsgi_app, {LINK_PATH: personal_app(shared.config)})
    app.wsgi_app = both  # type: ignore[method-assign]
    return app


def _take_notice() -> Notice | None:
    notice, session().notice = session().notice, None
    return notice


def _refusal(error: HTTPException) -> tuple[str, int]:
    title, text = error.name.capitalize(), error.description
    if isinstance(error, RequestEntityTooLarge):
        limit = formats.size(console().settings.max_upload_bytes)
        title, text = "Too large", f"The console takes messages up to {limit}."
    return render_template("error.html", title=title, text=text), error.code or 500


def _failure(error: Exception) -> tuple[str, int]:
    log("page failed", path=request.path, cause=describe(error))
    # A stranger is not told about paths or databases.
    is_told = g.get("session") and isinstance(error, MailfilterError | OSError)
    text = formats.sentence(describe(error)) if is_told else "The console's log has the cause."
    page = render_template("error.html", title="That did not work", text=text)
    return page, 503 if isinstance(error, TryAgainError) else 500
