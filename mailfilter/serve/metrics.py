"""Counts what the servers do, and shows it to Prometheus (the `metrics` extra).

Each worker adds to its own row of a table in shared memory, so no lock is needed, any process
can report the totals, and they survive a worker's death.
"""

import bisect
import itertools
import mmap
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from mailfilter.errors import ConfigError

if TYPE_CHECKING:
    from prometheus_client.core import Metric

VERDICTS = ("ham", "unsure", "spam", "unscanned")
_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, float("inf"))
_DEFERRALS = ("limit", "spam", "signing")
_RELAY_FAILURES = len(VERDICTS) + len(_DEFERRALS)
_SECONDS = _RELAY_FAILURES + 1
_FIRST_BUCKET = _SECONDS + 1
_COLUMNS = _FIRST_BUCKET + len(_BOUNDS)
_CLIENT_SECONDS = 10


class Metrics:
    """Make it before forking; each worker then calls `use_row`."""

    def __init__(self, workers: int, trained_at: Callable[[], float]) -> None:
        self._table = memoryview(mmap.mmap(-1, workers * _COLUMNS * 8)).cast("d")
        self._trained_at = trained_at
        self.use_row(0)

    def use_row(self, worker: int) -> None:
        self._row = self._table[worker * _COLUMNS : (worker + 1) * _COLUMNS]

    def count_message(self, verdict: str, seconds: float) -> None:
        self._row[VERDICTS.index(verdict)] += 1
        self._row[_SECONDS] += seconds
        self._row[_FIRST_BUCKET + bisect.bisect_left(_BOUNDS, seconds)] += 1

    def count_deferral(self, reason: str) -> None:
        self._row[len(VERDICTS) + _DEFERRALS.index(reason)] += 1

    def count_relay_failure(self) -> None:
        self._row[_RELAY_FAILURES] += 1

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client import core, utils

        totals = [sum(self._table[column::_COLUMNS]) for column in range(_COLUMNS)]
        messages = core.CounterMetricFamily(
            "mailfilter_messages", "Messages scanned", labels=["verdict"]
        )
        for verdict, count in zip(VERDICTS, totals, strict=False):
            messages.add_metric([verdict], count)
        yield messages
        deferred = core.CounterMetricFamily(
            "mailfilter_outgoing_deferred", "Outgoing messages deferred", labels=["reason"]
        )
        for reason, count in zip(_DEFERRALS, totals[len(VERDICTS) :], strict=False):
            deferred.add_metric([reason], count)
        yield deferred
        counts = itertools.accumulate(totals[_FIRST_BUCKET:])
        yield core.HistogramMetricFamily(
            "mailfilter_message_seconds",
            "Time from a message's last byte to our answer",
            buckets=list(zip(map(utils.floatToGoString, _BOUNDS), counts, strict=True)),
            sum_value=totals[_SECONDS],
        )
        yield core.CounterMetricFamily(
            "mailfilter_relay_failures",
            "Times that the next hop was down, silent or broken",
            value=totals[_RELAY_FAILURES],
        )
        yield core.GaugeMetricFamily(
            "mailfilter_model_age_seconds",
            "Time since the model in use was trained",
            value=time.time() - self._trained_at(),
        )


class Exporter(socketserver.ThreadingTCPServer):
    """Answers HTTP requests on `listener`, from threads of the process that calls `start`."""

    daemon_threads = True

    def __init__(self, metrics: Metrics, listener: socket.socket) -> None:
        try:
            from prometheus_client import CollectorRegistry, MetricsHandler
        except ImportError as error:
            raise ConfigError("install mailfilter with its `metrics` extra") from error

        class Handler(MetricsHandler):
            registry = CollectorRegistry()
            timeout = _CLIENT_SECONDS

        Handler.registry.register(metrics)
        super().__init__(("", 0), Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """A failed scrape shows in Prometheus; keep tracebacks out of the mail log."""
