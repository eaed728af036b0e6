"""What every request passes before it reaches a page, and the headers on every answer.

A page needs a login unless `_PUBLIC` names it, so a new page cannot be left open by mistake.
"""

import re
import secrets
from urllib.parse import urlsplit

from flask import Flask, abort, g, redirect, request, url_for
from werkzeug import Response

from mailfilter.featurize.sender.networks import parse_ip
from mailfilter.web.console import console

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


def install(app: Flask) -> None:
    for step in (_require_our_host, _require_our_origin, _require_login, _require_form_token):
        app.before_request(step)
    app.after_request(add_headers)
    app.config["MAX_CONTENT_LENGTH"] = app.config["MAX_FORM_MEMORY_SIZE"] = _MAX_FORM_BYTES


def set_cookie(response: Response, name: str, value: str, max_age: int | None = None) -> None:
    response.set_cookie(
        name,
        value,
        max_age,
        path=request.script_root or "/",
        secure=(console().settings.url or "").startswith("https:"),
        httponly=True,
        samesite="Strict",
    )


def same_secret(given: str, secret: str) -> bool:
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
    if not same_secret(request.form.get("token", ""), g.session.form_token):
        abort(403, "The form is from an earlier login, so nothing was changed. Reload its page.")


def add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    return response
