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
import tempfile
import threading
from collections.abc import Callable
from typing import Any, Protocol

from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import ConfigError, describe
from mailfilter.featurize.message import read_message
from mailfilter.serve.listening import Address, listening
from mailfilter.serve.log import Warnings, log
from mailfilter.serve.metrics import Exporter
from mailfilter.serve.service import Service
from mailfilter.serve.workers import SIGNALS, STOP_SIGNALS, Supervisor
from mailfilter.training.follower import follow


class FrontEnd(Protocol):
    def configure(self, config: Config) -> None:
        """Take up these settings, or raise and keep the old. It may run outside a loop."""

    def connection(self) -> asyncio.BaseProtocol:
        """The protocol for one new client. It calls `Service.admit` and `Service.release`."""


def serve(
    listen: str,
    load_config: Callable[[], Config],
    make_front_end: Callable[[Service, Address], FrontEnd],
) -> None:
    """Serve until SIGTERM or SIGINT. `load_config` is called again at each SIGHUP."""
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)  # until there is a handler for them
    logging.getLogger("mailfilter").addHandler(Warnings())
    address = Address.parse(listen)
    config = load_config()
    service = Service(config, _prepare(config))
    front_end = make_front_end(service, address)
    front_end.configure(config)
    _raise_file_limit()

    def reload() -> bool:
        try:
            config = load_config()
            engine = _prepare(config)
            front_end.configure(config)
        except Exception as error:
            log("reload failed; keeping the old settings", cause=describe(error))
            return False
        service.config, service.engine = config, engine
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
                exporter.start()
            if number == 0:  # one worker follows the ledger; the others read its files
                following = (lambda: service.config, log)
                threading.Thread(target=follow, args=following, daemon=True).start()
            asyncio.run(_work(listener, service, front_end, reload))

        if config.server.workers == 1:
            work(0)
        else:
            Supervisor(work).run(config.server.workers, reload, stop=listener.close)
    log("stopped")


async def _work(
    listener: socket.socket, service: Service, front_end: FrontEnd, reload: Callable[[], bool]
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
    server = await loop.create_server(front_end.connection, sock=listener, backlog=1)
    listener.listen(socket.SOMAXCONN)
    await stopping.wait()
    server.close()
    log("draining")
    await service.drain()
    await service.scan_log.flush()
    await service.outgoing.flush()
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)  # closing the loop removes the handlers


def _prepare(config: Config) -> Engine:
    """Check what the first message would need, and load the models."""
    try:
        tempfile.TemporaryFile(dir=config.server.spool_folder).close()
    except OSError as error:
        folder = config.server.spool_folder or "the temporary folder"
        raise ConfigError(f"`spool_folder`: cannot write in {folder}: {error.strerror}") from error
    engine = Engine(config)
    engine.load()
    read_message(b"Content-Type: text/html\n\n<p>")  # or each worker stalls for its imports
    return engine


def _raise_file_limit() -> None:
    """A client can hold five descriptors, and the usual soft limit is 1,024 or less."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _log_loop_error(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    error = context.get("exception")
    log("internal error", where=context["message"], cause=describe(error) if error else None)
