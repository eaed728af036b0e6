"""Runs any front end: listens, forks workers, reloads on SIGHUP and drains on SIGTERM.

Bad settings or models raise before the socket opens. After that, a failed reload is logged and
changes nothing. The address, `workers` and `metrics` are fixed until a restart.
"""

import asyncio
import contextlib
import logging
import resource
import signal
import socket
import threading
from collections.abc import Callable
from typing import Any

from mailfilter.config.settings import Config
from mailfilter.errors import describe
from mailfilter.serve.listening import Address, listening
from mailfilter.serve.log import Warnings, log
from mailfilter.serve.metrics import Exporter
from mailfilter.serve.service import Service
from mailfilter.serve.session import Session
from mailfilter.serve.spool import CHUNK_BYTES
from mailfilter.serve.workers import SIGNALS, STOP_SIGNALS, Supervisor
from mailfilter.training.follower import follow


def serve(name: str, load_config: Callable[[], Config], session: type[Session]) -> None:
    """Serve until SIGTERM or SIGINT. `name` is that of its table in the settings."""
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)  # until there is a handler for them
    logging.getLogger("mailfilter").addHandler(Warnings())
    config = load_config()
    address, service = Address.parse(getattr(config, name).listen), Service(config.server.workers)

    def configure(config: Config) -> None:
        service.configure(config, session.prepare(config, address), signs=name != "spamd")

    configure(config)
    _raise_file_limit()

    def reload() -> bool:
        try:
            configure(load_config())
        except Exception as error:
            log("reload failed; keeping the old settings", cause=describe(error))
            return False
        log("reloaded")
        return True

    with contextlib.ExitStack() as sockets:
        listener = sockets.enter_context(listening(address))
        exporter = None
        if config.server.metrics:
            scraped = sockets.enter_context(listening(Address.parse(config.server.metrics)))
            exporter = Exporter(service.metrics, scraped)
            log(f"metrics on {Address.of(scraped)}")
        log(f"listening on {Address.of(listener)}")

        def work(number: int) -> None:
            service.metrics.use_row(number)
            if exporter and number == 0:
                threading.Thread(target=exporter.serve_forever, daemon=True).start()
            if number == 0:  # one worker follows the ledger; the others read its files
                following = (lambda: service.config, log)
                threading.Thread(target=follow, args=following, daemon=True).start()
            asyncio.run(_work(listener, service, session, reload))

        if config.server.workers == 1:
            work(0)
        else:
            Supervisor(work).run(config.server.workers, reload, stop=listener.close)
    log("stopped")


async def _work(
    listener: socket.socket, service: Service, session: type[Session], reload: Callable[[], bool]
) -> None:
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(_log_loop_error)
    stopping = asyncio.Event()
    for number in STOP_SIGNALS:
        loop.add_signal_handler(number, stopping.set)
    loop.add_signal_handler(signal.SIGHUP, reload)
    service.scan_log.start()  # its thread must begin with the signals blocked
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)

    # asyncio accepts `backlog` clients at a time; one at a time spreads them over the workers.
    server = await asyncio.start_server(
        lambda *streams: session(service, *streams).run(),
        sock=listener,
        backlog=1,
        limit=CHUNK_BYTES,
    )
    listener.listen(socket.SOMAXCONN)
    await stopping.wait()
    server.close()
    log("draining")
    await service.drain()
    await service.scan_log.flush()
    await service.outgoing.flush()
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)  # closing the loop removes the handlers


def _raise_file_limit() -> None:
    """A client can hold five descriptors, and the usual soft limit is 1,024 or less."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _log_loop_error(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    error = context.get("exception")
    log("internal error", where=context["message"], cause=describe(error) if error else None)
