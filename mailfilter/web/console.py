"""What all requests share, and how a page reaches it and answers a form."""

import re
import secrets
import threading

from flask import current_app, g, redirect, request
from werkzeug import Response

from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.web.jobs import Jobs
from mailfilter.web.logins import Notice, Password, Session, Sessions, Throttle


class Console:
    def __init__(self, config: Config, config_file: str | None = None) -> None:
        self.config, self.settings = config, config.web
        self.engine = Engine(config)
        self.password = Password(config.state_folder)
        self.sessions = Sessions(config.web.idle_seconds)
        self.throttle = Throttle()
        self.jobs = Jobs(config, config_file)
        # Whoever can read the log may choose the first password. It is void once there is one.
        self.setup_code = None if self.password.digest() else secrets.token_hex(10)
        self.setup_lock = threading.Lock()


def console() -> Console:
    shared: Console = current_app.extensions["mailfilter"]
    return shared


def session() -> Session:
    """Only pages behind the login have one."""
    current: Session = g.session
    return current


def our_page(path: str | None, otherwise: str) -> str:
    """`path`, if it cannot lead off this site."""
    return path if path and re.fullmatch(r"/(?!/)[!-\[\]-~]*", path) else otherwise


def done(notice: Notice | str, otherwise: str) -> Response:
    """Answers a form: back to its `next` page, which shows the notice once."""
    session().notice = Notice(notice) if isinstance(notice, str) else notice
    return redirect(our_page(request.form.get("next"), otherwise), 303)
