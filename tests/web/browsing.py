"""Serves the console to a browser."""

import contextlib
import subprocess
import threading

from selenium.webdriver import ActionChains
from werkzeug.serving import make_server

from tests.peers.base import accepts, adapted, make_certificate, wait_for
from tests.peers.server import Server
from tests.support import ROOT, program
from tests.web.visitor import PASSWORD


@contextlib.contextmanager
def console(*flags):
    with Server("web", *flags) as server:
        server.url = f"http://127.0.0.1:{server.port}"
        yield server


@contextlib.contextmanager
def in_this_process(visitor):
    """Cheaper than the command, and its clock can be set. Gives the URL."""
    server = make_server("127.0.0.1", 0, visitor.app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()


def keys(browser, *pressed):
    ActionChains(browser).send_keys(*pressed).perform()


def log_in(browser, password=PASSWORD):
    browser.one("[name=password]").send_keys(password)
    browser.press("Log in")


@contextlib.contextmanager
def nginx(folder, port, console_port):
    certificate, key = make_certificate(folder)
    moved = {
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/certs/mail.example.org.pem": certificate,
        "/etc/ssl/private/mail.example.org.key": key,
        "10028": console_port,
    }
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off;"
        + "".join(f"{kind}_temp_path {folder};" for kind in kinds)
        + adapted(ROOT / "examples/nginx/console.conf", moved)
        + "}"
    )
    with subprocess.Popen([program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]) as child:
        try:
            wait_for(lambda: accepts(port) or child.poll() is not None)
            yield
        finally:
            child.kill()
