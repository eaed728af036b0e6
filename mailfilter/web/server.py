"""Serves the console with waitress until SIGTERM or SIGINT.

A bad address or a damaged password file raises before the socket opens. Damaged models do not,
since the console is a way to repair them.
"""

import logging
import signal
import threading
from typing import Any

from waitress.server import create_server

from mailfilter.config.servers import WebSettings
from mailfilter.errors import ConfigError
from mailfilter.featurize.sender.networks import parse_ip
from mailfilter.serve.listening import Address, listening
from mailfilter.serve.log import log
from mailfilter.training.follower import follow
from mailfilter.web.app import create_app
from mailfilter.web.console import Console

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
