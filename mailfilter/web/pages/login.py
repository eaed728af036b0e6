"""Logging in and out, and choosing the first password."""

import hmac
import math
import secrets

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from mailfilter.errors import UsageError
from mailfilter.serve.log import log
from mailfilter.web import logins
from mailfilter.web.console import console, our_page, session
from mailfilter.web.formats import duration, sentence
from mailfilter.web.guard import SESSION_COOKIE, same_secret, set_cookie

pages = Blueprint("login", __name__)

_BROWSER_COOKIE = "mailfilter_browser"  # proves an earlier login, and grants only its own tries
_YEAR = 365 * 86_400


@pages.route("/login", methods=["GET", "POST"])
def form() -> ResponseReturnValue:
    digest, throttle = console().password.digest(), console().throttle
    if digest is None:
        return redirect(url_for(".setup"), 303)
    if request.method != "POST":
        return render_template("login.html")
    browser = _known_browser(digest)
    client = browser or logins.network_of(request.remote_addr or "")
    if wait := math.ceil(throttle.admit(client, is_known=bool(browser))):
        problem = f"Too many wrong passwords. Try again in {duration(wait)}."
        return render_template("login.html", problem=problem), 429, {"Retry-After": str(wait)}
    if not logins.matches(request.form.get("password", ""), digest):
        log("login failed", client=request.remote_addr)
        return render_template("login.html", problem="That is not the password."), 403
    throttle.forgive(client, is_known=bool(browser))
    return _let_in(digest)


@pages.route("/setup", methods=["GET", "POST"])
def setup() -> ResponseReturnValue:
    shared, chosen = console(), request.form.get("password", "")
    with shared.setup_lock:
        if shared.password.digest():
            return redirect(url_for(".form"), 303)
        if request.method != "POST":
            return _setup_page()
        code = request.form.get("code", "").strip()
        if not (shared.setup_code and same_secret(code, shared.setup_code)):
            log("login failed", client=request.remote_addr)
            return _setup_page("That is not the code. Each start prints a new one.", 403)
        if chosen != request.form.get("again"):
            return _setup_page("The two passwords differ.", 400)
        try:
            digest = shared.password.set(chosen)
        except UsageError as error:
            return _setup_page(sentence(str(error)), 400)
        shared.setup_code = None
    log("password chosen", client=request.remote_addr)
    return _let_in(digest)


@pages.post("/logout")
def logout() -> ResponseReturnValue:
    console().sessions.end(session().key)
    response = redirect(url_for(".form", ended="logout"), 303)
    set_cookie(response, SESSION_COOKIE, "", max_age=0)
    return response


def _setup_page(problem: str | None = None, status: int = 200) -> tuple[str, int]:
    return render_template("setup.html", problem=problem, shortest=logins.MIN_LENGTH), status


def _let_in(digest: str) -> ResponseReturnValue:
    log("logged in", client=request.remote_addr)
    console().sessions.end(request.cookies.get(SESSION_COOKIE, ""))
    response = redirect(our_page(request.form.get("next"), url_for("overview.page")), 303)
    set_cookie(response, SESSION_COOKIE, console().sessions.start(digest).key)
    browser = _known_browser(digest) or secrets.token_hex(8)
    set_cookie(response, _BROWSER_COOKIE, f"{browser}.{_signature(browser, digest)}", _YEAR)
    return response


def _known_browser(digest: str) -> str | None:
    browser, _, signature = request.cookies.get(_BROWSER_COOKIE, "").partition(".")
    return browser if same_secret(signature, _signature(browser, digest)) else None


def _signature(browser: str, digest: str) -> str:
    return hmac.digest(digest.encode(), browser.encode(errors="replace"), "sha256").hex()
