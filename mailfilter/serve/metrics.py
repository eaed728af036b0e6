"""Counts what the servers do, and shows it to Prometheus (the `metrics` extra).

Each worker adds to its own row of a table in shared memory, so no lock is needed, any process
can report the totals, and they survive a worker's death.
"""

import bisect
import contextlib
import itertools
import mmap
import socket
import socketserver
import time
from collections.abc import Callable, Iterator
from typing import Any

from mailfilter.errors import ConfigError

_COUNTERS = {  # name: description, label, and the columns that are its values
    "messages": ("Messages scanned", ["verdict"], ["ham", "unsure", "spam", "unscanned"]),
    "outgoing_deferred": ("Outgoing messages deferred", ["reason"], ["limit", "spam", "signing"]),
    "relay_failures": ("Times that the next hop was down, silent or broken", [], [""]),
}
_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, float("inf"))
_COLUMNS: list[object] = [*_BOUNDS, "seconds"]
_COLUMNS += [(name, value) for name, (_, _, values) in _COUNTERS.items() for value in values]
_CLIENT_SECONDS = 10


class Metrics:
    """Make it before forking; each worker then sets `worker` to its own number."""

    def __init__(self, workers: int, trained_at: Callable[[], float]) -> None:
        self.worker, self._trained_at = 0, trained_at
        self._table = memoryview(mmap.mmap(-1, workers * len(_COLUMNS) * 8)).cast("d")

    def count(self, name: str, value: str = "") -> None:
        self._add((name, value), 1)

    def count_time(self, seconds: float) -> None:
        self._add("seconds", seconds)
        self._add(_BOUNDS[bisect.bisect_left(_BOUNDS, seconds)], 1)

    def collect(self) -> Iterator[Any]:
        from prometheus_client import core, utils

        totals = {key: sum(self._table[n :: len(_COLUMNS)]) for n, key in enumerate(_COLUMNS)}
        for name, (description, labels, values) in _COUNTERS.items():
            counter = core.CounterMetricFamily(f"mailfilter_{name}", description, labels=labels)
            for value in values:
                counter.add_metric([value], totals[name, value])
            yield counter
        counts = itertools.accumulate(totals[bound] for bound in _BOUNDS)
        yield core.HistogramMetricFamily(
            "mailfilter_message_seconds",
            "Time from a message's last byte to our answer",
            buckets=list(zip(map(utils.floatToGoString, _BOUNDS), counts, strict=True)),
            sum_value=totals["seconds"],
        )
        yield core.GaugeMetricFamily(
            "mailfilter_model_age_seconds",
            "Time since the model in use was trained",
            value=time.time() - self._trained_at(),
        )

    def exporter(self, listener: socket.socket) -> socketserver.BaseServer:
        """An HTTP server for `listener`, which any one process may run."""
        try:
            from prometheus_client import CollectorRegistry, MetricsHandler
        except ImportError as error:
            raise ConfigError("install mailfilter with its `metrics` extra") from error

        class Handler(MetricsHandler):
            registry, timeout = CollectorRegistry(), _CLIENT_SECONDS

            def handle(self) -> None:
                # A failed scrape shows in Prometheus; keep tracebacks out of the mail log.
                with contextlib.suppress(Exception):
                    super().handle()

        Handler.registry.register(self)
        server = socketserver.ThreadingTCPServer(("", 0), Handler, bind_and_activate=False)
        server.socket.close()
        server.socket, server.daemon_threads = listener, True
        return server

    def _add(self, column: object, amount: float) -> None:
        self._table[self.worker * len(_COLUMNS) + _COLUMNS.index(column)] += amount
