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
from mailfilter.serve.service import FrontEnd, Service
from mailfilter.serve.workers import SIGNALS, STOP_SIGNALS, supervise
from mailfilter.training.follower import follow


def serve(listen: str, load_config: Callable[[], Config], front_end: FrontEnd) -> None:
    """Serve until SIGTERM or SIGINT. `load_config` is called again at each SIGHUP."""
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)  # until there is a handler for them
    logging.getLogger("mailfilter").addHandler(Warnings())
    service = Service(Address.parse(listen), load_config, front_end)
    settings = service.config.server
    # A client can hold five descriptors, and the usual soft limit is 1,024 or less.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    chores: list[Callable[[], object]] = [lambda: follow(lambda: service.config, log)]
    with listening(service.address) as listener:
        if settings.metrics:
            scraped = listening(Address.parse(settings.metrics))
            chores.append(service.metrics.exporter(scraped).serve_forever)
            log(f"metrics on {Address.of(scraped)}")
        log(f"listening on {Address.of(listener)}")

        def work(number: int) -> None:
            service.metrics.worker = number
            for chore in chores if number == 0 else ():  # one worker does them for all
                threading.Thread(target=chore, daemon=True).start()
            asyncio.run(_work(listener, service))

        if settings.workers == 1:
            work(0)
        else:
            supervise(settings.workers, work, service.reload, stop=listener.close)
    log("stopped")


async def _work(listener: socket.socket, service: Service) -> None:
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(_log_loop_error)
    stopping = asyncio.Event()
    for number in STOP_SIGNALS:
        loop.add_signal_handler(number, stopping.set)
    loop.add_signal_handler(signal.SIGHUP, service.reload)
    service.scan_log.recorder.start()  # its thread must begin with the signals blocked
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)

    # asyncio accepts `backlog` clients at a time; one at a time spreads them over the workers.
    server = await loop.create_server(lambda: service.new_session(), sock=listener, backlog=1)
    listener.listen(socket.SOMAXCONN)
    await stopping.wait()
    server.close()
    log("draining")
    await service.drain()
    await service.scan_log.flush()
    await service.outgoing.flush()
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)  # closing the loop removes the handlers


def _log_loop_error(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    error = context.get("exception")
    log("internal error", where=context["message"], cause=describe(error) if error else None)
