"""What every request passes before it reaches a page, the login pages, and every answer's headers.

A page needs a login unless `_PUBLIC` names it, so a new page cannot be left open by mistake.
"""

import hmac
import math
import re
import secrets
from urllib.parse import urlsplit

from flask import Blueprint, Flask, abort, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug import Response

from mailfilter.errors import UsageError, plural
from mailfilter.featurize.sender.networks import parse_ip
from mailfilter.serve.log import log
from mailfilter.web import logins
from mailfilter.web.console import console, our_page, session
from mailfilter.web.formats import sentence

pages = Blueprint("login", __name__)

SESSION_COOKIE = "mailfilter_session"
_PUBLIC = {"static", "login.form", "login.setup"}
_POLLED = {"model.job"}  # a page asks for these by itself, which must not keep a login alive
_MAX_FORM_BYTES = 64 << 10
_HOST = re.compile(r"(\[[^\]]+\]|[^:]+)(?::\d+)?")
_DEFAULT_PORT = re.compile(r"(^https://.*):443$|(^http://.*):80$")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # under no-referrer, browsers post with `Origin: null`
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "X-Frame-Options": "DENY",
}
_BROWSER_COOKIE = "mailfilter_browser"  # proves an earlier login, and grants only its own tries
_YEAR = 365 * 86_400


def install(app: Flask) -> None:
    for step in (_require_our_host, _require_our_origin, _require_login, _require_form_token):
        app.before_request(step)
    app.after_request(add_headers)
    app.register_blueprint(pages)
    app.config["MAX_CONTENT_LENGTH"] = app.config["MAX_FORM_MEMORY_SIZE"] = _MAX_FORM_BYTES


def _set_cookie(response: Response, name: str, value: str, max_age: int | None = None) -> None:
    response.set_cookie(
        name,
        value,
        max_age,
        path=request.script_root or "/",
        secure=(console().settings.url or "").startswith("https:"),
        httponly=True,
        samesite="Strict",
    )


def _same_secret(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())


def _require_our_host() -> None:
    """Against DNS rebinding, which needs a name of the attacker's: an address is always safe."""
    found = _HOST.fullmatch(request.headers.get("Host", "").lower())
    name = found[1] if found else ""
    configured = urlsplit(console().settings.url or "").hostname
    if name not in ("localhost", configured) and parse_ip(name) is None:
        abort(421, "The console does not answer to this name. Set web.url to the address you use.")


def _require_our_origin() -> None:
    """A cookie's SameSite is not enough: other ports and subdomains count as the same site."""
    if request.method != "POST":
        return
    ours = {f"{request.scheme}://{request.host}".lower()}
    if url := console().settings.url:
        parts = urlsplit(url.lower())
        ours.add(_DEFAULT_PORT.sub(r"\1\2", f"{parts.scheme}://{parts.netloc}"))
    origin, site = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site")
    if site == "same-origin":
        ours.add("null")  # what a browser says when a proxy has set Referrer-Policy: no-referrer
    if site not in (None, "same-origin", "none") or origin not in (None, *ours):
        advice = "If the console is behind a proxy, set web.url to the address you use."
        abort(403, f"The form came from another site, so nothing was changed. {advice}")


def _require_login() -> Response | None:
    if request.endpoint in _PUBLIC:
        return None
    key, is_use = request.cookies.get(SESSION_COOKIE, ""), request.endpoint not in _POLLED
    g.session = console().sessions.resume(key, console().password.digest(), touch=is_use)
    if g.session:
        return None
    if request.method == "POST":  # back to the form's page; the form is not sent again
        sender = urlsplit(request.referrer or "")
        target, ended = f"{sender.path}?{sender.query}", "unsent"
    else:
        target, ended = request.script_root + request.full_path, "idle" if key else ""
    target = target.removesuffix("?").removesuffix("/")
    wanted = None if target == request.script_root else target
    return redirect(url_for("login.form", next=wanted, ended=ended or None), 303)


def _require_form_token() -> None:
    if request.method != "POST" or request.endpoint in _PUBLIC:
        return
    if request.endpoint == "check.submit":
        limit = console().settings.max_upload_bytes + _MAX_FORM_BYTES
        request.max_content_length = request.max_form_memory_size = limit
    if not _same_secret(request.form.get("token", ""), g.session.form_token):
        abort(403, "The form is from an earlier login, so nothing was changed. Reload its page.")


def add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    return response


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
        when = plural(wait, "second") if wait < 120 else plural(math.ceil(wait / 60), "minute")
        problem = f"Too many wrong passwords. Try again in {when}."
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
        if not (shared.setup_code and _same_secret(code, shared.setup_code)):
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
    _set_cookie(response, SESSION_COOKIE, "", max_age=0)
    return response


def _setup_page(problem: str | None = None, status: int = 200) -> tuple[str, int]:
    return render_template("setup.html", problem=problem, shortest=logins.MIN_LENGTH), status


def _let_in(digest: str) -> ResponseReturnValue:
    log("logged in", client=request.remote_addr)
    console().sessions.end(request.cookies.get(SESSION_COOKIE, ""))
    response = redirect(our_page(request.form.get("next"), url_for("overview.page")), 303)
    _set_cookie(response, SESSION_COOKIE, console().sessions.start(digest).key)
    browser = _known_browser(digest) or secrets.token_hex(8)
    _set_cookie(response, _BROWSER_COOKIE, f"{browser}.{_signature(browser, digest)}", _YEAR)
    return response


def _known_browser(digest: str) -> str | None:
    browser, _, signature = request.cookies.get(_BROWSER_COOKIE, "").partition(".")
    return browser if _same_secret(signature, _signature(browser, digest)) else None


def _signature(browser: str, digest: str) -> str:
    return hmac.digest(digest.encode(), browser.encode(errors="replace"), "sha256").hex()
