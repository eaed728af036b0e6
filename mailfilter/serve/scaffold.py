"""Runs any front end: listens, forks workers, reloads on SIGHUP and drains on SIGTERM.

Bad settings or models raise before the socket opens. After that, a failed reload is logged and
changes nothing. The address, `workers` and `metrics` are fixed until a restart.
"""

import asyncio
import contextlib
import logging
import os
import resource
import signal
import socket
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

from mailfilter.config.settings import Config
from mailfilter.errors import describe
from mailfilter.serve.listening import Address, listening
from mailfilter.serve.log import Warnings, log
from mailfilter.serve.service import FrontEnd, Service
from mailfilter.training.follower import follow

_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
_SIGNALS = _STOP_SIGNALS | {signal.SIGHUP, signal.SIGCHLD}
_MIN_LIFE_SECONDS = 1.0  # a worker that crashes at once is not restarted faster than this


def serve(listen: str, load_config: Callable[[], Config], front_end: FrontEnd) -> None:
    """Serve until SIGTERM or SIGINT. `load_config` is called again at each SIGHUP."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)  # until there is a handler for them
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
            _supervise(settings.workers, work, service.reload, stop=listener.close)
    log("stopped")


async def _work(listener: socket.socket, service: Service) -> None:
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(_log_loop_error)
    stopping = asyncio.Event()
    for number in _STOP_SIGNALS:
        loop.add_signal_handler(number, stopping.set)
    loop.add_signal_handler(signal.SIGHUP, service.reload)
    service.scan_log.recorder.start()  # its thread must begin with the signals blocked
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)

    # asyncio accepts `backlog` clients at a time; one at a time spreads them over the workers.
    server = await loop.create_server(lambda: service.new_session(), sock=listener, backlog=1)
    listener.listen(socket.SOMAXCONN)
    await stopping.wait()
    server.close()
    log("draining")
    await service.drain()
    await service.scan_log.flush()
    await service.outgoing.flush()
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)  # closing the loop removes the handlers


def _log_loop_error(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    error = context.get("exception")
    log("internal error", where=context["message"], cause=describe(error) if error else None)


def _supervise(
    count: int, work: Callable[[int], None], reload: Callable[[], bool], stop: Callable[[], None]
) -> None:
    """Forks workers, and replaces any that dies, until a stop signal has come and all have ended.

    `work` is given the worker's number, which its replacement inherits. Our signals stay blocked,
    so that none is lost around a fork. The parent starts no thread, which keeps forking safe.
    """
    signal.signal(signal.SIGCHLD, lambda *_: None)  # BSD drops a SIGCHLD without a handler
    workers: dict[int, tuple[int, float]] = {}  # pid: number, start time
    lifeline = os.pipe()

    def start(number: int) -> None:
        while not signal.sigpending() & _STOP_SIGNALS:
            try:
                pid = os.fork() or _be_worker(work, number, *lifeline)
            except OSError as error:  # giving up would take the healthy workers down too
                log("cannot start a worker", cause=describe(error))
                time.sleep(_MIN_LIFE_SECONDS)
            else:
                workers[pid] = number, time.monotonic()
                log("worker started", pid=pid)
                return

    for number in range(count):
        start(number)
    while (received := signal.sigwait(_SIGNALS)) not in _STOP_SIGNALS:
        # The parent reloads too, so that later workers start with the new settings.
        is_reloaded = received == signal.SIGHUP and reload()
        for pid, (number, started) in list(workers.items()):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                del workers[pid]
                log("worker died", pid=pid, status=os.waitstatus_to_exitcode(status))
                time.sleep(max(0.0, started + _MIN_LIFE_SECONDS - time.monotonic()))
                start(number)
            elif is_reloaded:
                os.kill(pid, signal.SIGHUP)
    stop()
    for pid in workers:
        os.kill(pid, signal.SIGTERM)
    for pid in workers:
        os.waitpid(pid, 0)


def _be_worker(work: Callable[[int], None], number: int, lifeline: int, other_end: int) -> NoReturn:
    def die_with_parent() -> None:
        os.read(lifeline, 1)  # returns only when the parent's end closes
        os._exit(os.EX_TEMPFAIL)

    try:
        os.close(other_end)
        threading.Thread(target=die_with_parent, daemon=True).start()
        work(number)
        os._exit(os.EX_OK)
    except Exception as error:
        log("worker failed", cause=describe(error))
    finally:
        os._exit(os.EX_SOFTWARE)
