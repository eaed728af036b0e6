"""What follows a message: its log line and metrics, its place in the history, and its lesson.

Only the log line is written before the client has its answer. Nothing here raises.
"""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from mailfilter.config.settings import Config
from mailfilter.engine import Scan
from mailfilter.envelope import NO_ENVELOPE, Envelope
from mailfilter.history.recorder import Recorder
from mailfilter.history.records import message_id_of
from mailfilter.serve.log import log
from mailfilter.serve.metrics import Metrics
from mailfilter.serve.spool import MEMORY_BYTES, in_thread
from mailfilter.training.automatic import AutoLearner
from mailfilter.verdict import Unscanned, Verdict, rounded_down

_GATHER_SECONDS = 0.1  # storing several scans in a row keeps that code in the CPU's caches


@dataclass
class Report:
    """What became of one message, or of one copy of it. A front end fills it in as it goes."""

    front_end: str
    route: Mapping[str, object]  # how the log line begins
    envelope: Envelope = NO_ENVELOPE
    queue_id: str | None = None
    is_probe: bool = False  # a test, which only the log shows
    started: float = field(default_factory=time.monotonic)  # when it had arrived whole
    scan: Scan | None = None  # None if it was turned away before that
    action: str | None = None  # what was done, if not what the scan decided
    refusals: Sequence[tuple[str, str]] = ()  # recipients that the next hop turned away, and how


class ScanLog:
    def __init__(
        self, current_config: Callable[[], Config], metrics: Metrics, large: ThreadPoolExecutor
    ) -> None:
        """`large` are the threads that may keep a large message resident."""
        self._metrics, self._large = metrics, large
        self.recorder = Recorder(current_config, log)
        self._learner = AutoLearner(log)
        self._waiting: list[tuple[Scan, Report]] = []
        self._storing: set[asyncio.Future[None]] = set()

    def record(self, report: Report, **result: object) -> None:
        """`result` is for the log line."""
        scan, seconds = report.scan, time.monotonic() - report.started
        outcome, about = scan and scan.outcome, dict(report.route)
        if report.front_end != "spamd":  # whose line names a user instead
            about["from"] = f"<{report.envelope.mail_from}>"
            about["to"] = ",".join([f"<{recipient}>" for recipient in report.envelope.recipients])
        if scan and scan.case and isinstance(outcome, Verdict):
            about |= {"message_id": message_id_of(scan.case) or None, "findings": _listed(outcome)}
            result |= {"verdict": outcome.verdict, "score": rounded_down(outcome.score)}
        elif isinstance(outcome, Unscanned):
            result |= {"verdict": "unscanned", "cause": outcome.cause}
        log("probe" if report.is_probe else "message", **about, **result, ms=f"{seconds * 1e3:.1f}")
        if scan is None or report.is_probe:
            return
        self._metrics.count("messages", str(result["verdict"]))
        self._metrics.count_time(seconds)
        if scan.case and len(scan.case.raw) > MEMORY_BYTES:  # its digest takes a while
            storing = in_thread(self._large, lambda: self._store(scan, report), scan.case.raw)
            self._storing.add(storing)
            storing.add_done_callback(self._storing.discard)
            return
        if not self._waiting:
            asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._store_waiting)
        self._waiting.append((scan, report))

    async def flush(self) -> None:
        self._store_waiting()
        await asyncio.gather(*self._storing, return_exceptions=True)
        self.recorder.close()
        self._learner.flush()

    def _store_waiting(self) -> None:
        while self._waiting:
            self._store(*self._waiting.pop(0))

    def _store(self, scan: Scan, report: Report) -> None:
        self.recorder.record(
            scan,
            report.front_end,
            queue_id=report.queue_id,
            envelope=report.envelope,
            action=report.action,
            refusals=report.refusals,
        )
        if scan.case and report.action not in ("defer", "bounce"):
            self._learner.observe(scan.case)


def _listed(verdict: Verdict) -> str:
    """Strongest first, since the log cuts a long value short."""
    findings = sorted(verdict.findings, key=lambda finding: -abs(finding.points))
    return ",".join([f"{finding.name}:{finding.points:+.1f}" for finding in findings])
