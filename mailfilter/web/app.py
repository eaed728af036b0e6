"""Puts the console together, and serves it with waitress until SIGTERM or SIGINT.

A bad address or a damaged password file raises before the socket opens. Damaged models do not,
since the console is a way to repair them.
"""

import logging
import signal
import threading
import time
from typing import Any

from flask import Flask, g, render_template, request
from waitress.server import create_server
from werkzeug.exceptions import HTTPException, NotFound, RequestEntityTooLarge
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from mailfilter.config.servers import WebSettings
from mailfilter.config.version import VERSION
from mailfilter.errors import (
    ConfigError,
    MailfilterError,
    MissingInputError,
    TryAgainError,
    describe,
)
from mailfilter.featurize.sender.networks import parse_ip
from mailfilter.history.store import MOST_COUNTED
from mailfilter.quarantine.store import LINK_PATH
from mailfilter.serve.listening import Address, listening
from mailfilter.serve.log import log
from mailfilter.training.follower import follow
from mailfilter.verdict import SPAM_SCORE, UNSURE_SCORE
from mailfilter.web import formats, guard
from mailfilter.web.console import Console, console, session
from mailfilter.web.logins import Notice
from mailfilter.web.pages import check, model, overview, quarantine, scans
from mailfilter.web.personal import personal_app

_THREADS = 8
_SILENT_SECONDS = 30


def serve(console: Console) -> None:
    settings = console.settings
    address = Address.parse(settings.listen)
    options = _proxy_options(settings, address)
    logging.getLogger("waitress").setLevel(logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The servers reload on SIGHUP. Dying of it would leave a retraining with nobody to stop it.
    signal.signal(signal.SIGHUP, lambda *_: log("the console reads its settings only at the start"))
    with listening(address) as listener:
        server = create_server(
            create_app(console),
            sockets=[listener],
            threads=_THREADS,
            channel_timeout=_SILENT_SECONDS,
            ident="mailfilter",
            # Up to this, an upload that is too large gets a proper page and not a bare refusal.
            max_request_body_size=2 * settings.max_upload_bytes + (1 << 20),
            **options,
        )
        # With a shared ledger, the model page must show what other hosts have trained.
        threading.Thread(target=follow, args=(lambda: console.config, log), daemon=True).start()
        try:
            _announce(console, Address.of(listener))
            server.run()  # returns when interrupted
        finally:
            console.jobs.stop()
    log("stopped")


def _proxy_options(settings: WebSettings, address: Address) -> dict[str, Any]:
    if address.port is None and not settings.url:
        raise ConfigError("on a Unix socket, set web.url to the address in the browser")
    options: dict[str, Any] = {}
    if settings.url:
        options["url_prefix"] = "/".join(settings.url.split("/")[3:])
    if settings.trusted_proxy:
        proxy = parse_ip(settings.trusted_proxy)
        if proxy is None:
            raise ConfigError(f"web.trusted_proxy: {settings.trusted_proxy!r} is not an IP address")
        # waitress calls every client of a Unix socket "localhost".
        options["trusted_proxy"] = "localhost" if address.port is None else str(proxy)
        options["trusted_proxy_headers"] = {"x-forwarded-for"}
    return options


def _announce(console: Console, address: Address) -> None:
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address.host, address.host)
    url = (console.settings.url or f"http://{Address(reachable, address.port)}").rstrip("/")
    if not (address.is_local or url.startswith("https:")):
        log("warning: passwords and mail will cross the network unencrypted; put TLS in front")
    if console.setup_code:
        log(f"no password yet; to choose one, open {url}/setup?code={console.setup_code}")
    else:
        log(f"log in at {url}/ (`mailfilter web --set-password` replaces a lost password)")
    log(f"listening on {address}")


def create_app(shared: Console) -> Flask:
    app = formats.templated_app(shared.config)
    app.extensions["mailfilter"] = shared
    app.jinja_env.globals.update(
        version=VERSION,
        SPAM_SCORE=SPAM_SCORE,
        UNSURE_SCORE=UNSURE_SCORE,
        zone=lambda: time.strftime("%Z"),
        MOST_COUNTED=MOST_COUNTED,
        this_page=lambda: request.script_root + request.full_path.removesuffix("?"),
        take_notice=_take_notice,
    )
    guard.install(app)
    for module in (overview, scans, quarantine, check, model):
        app.register_blueprint(module.pages)
    app.register_error_handler(Exception, _failure)
    both = DispatcherMiddleware(app.wsgi_app, {LINK_PATH: personal_app(shared.config)})
    app.wsgi_app = both  # type: ignore[method-assign]
    return app


def _take_notice() -> Notice | None:
    notice, session().notice = session().notice, None
    return notice


def _failure(error: Exception) -> tuple[str, int]:
    if isinstance(error, MissingInputError):
        error = NotFound(formats.sentence(str(error)))
    if isinstance(error, RequestEntityTooLarge):
        limit = formats.size(console().settings.max_upload_bytes)
        title, text, status = "Too large", f"The console takes messages up to {limit}.", 413
    elif isinstance(error, HTTPException):
        title, text, status = error.name.capitalize(), str(error.description), error.code or 500
    else:
        log("page failed", path=request.path, cause=describe(error))
        # A stranger is not told about paths or databases.
        is_told = g.get("session") and isinstance(error, MailfilterError | OSError)
        text = formats.sentence(describe(error)) if is_told else "The console's log has the cause."
        title, status = "That did not work", 503 if isinstance(error, TryAgainError) else 500
    return render_template("error.html", title=title, text=text), status
