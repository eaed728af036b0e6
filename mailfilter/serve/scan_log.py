"""What follows a message: its log line and metrics, its place in the history, and its lesson.

Only the log line is written before the client has its answer. Nothing here raises.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from mailfilter.config.settings import Config
from mailfilter.engine import Scan
from mailfilter.envelope import NO_ENVELOPE, Envelope
from mailfilter.history.recorder import Recorder
from mailfilter.history.records import message_id_of
from mailfilter.serve.log import log
from mailfilter.serve.metrics import Metrics
from mailfilter.serve.spool import MEMORY_BYTES, releasing
from mailfilter.training.automatic import AutoLearner
from mailfilter.verdict import Unscanned, Verdict, rounded_down

# Taking several in a row keeps that code in the CPU's caches.
_KEPT_TOGETHER, _GATHER_SECONDS = 16, 0.1


class Passage(NamedTuple):
    """One message's way through a front end."""

    front_end: str
    started: float  # when it had arrived whole, on the monotonic clock
    route: dict[str, object]  # how the log line begins
    envelope: Envelope = NO_ENVELOPE
    queue_id: str | None = None
    action: str | None = None  # what became of it, if not what was decided
    is_probe: bool = False  # a test, which only the log shows
    refusals: Sequence[tuple[str, str]] = ()  # recipients that the next hop turned away, and how


def addresses(envelope: Envelope) -> dict[str, object]:
    return {
        "from": f"<{envelope.mail_from}>",
        "to": ",".join([f"<{recipient}>" for recipient in envelope.recipients]),
    }


class ScanLog:
    def __init__(
        self, current_config: Callable[[], Config], metrics: Metrics, large: ThreadPoolExecutor
    ) -> None:
        """`large` are the threads that may keep a large message resident."""
        self._metrics, self._large = metrics, large
        self._recorder = Recorder(current_config, log)
        self._learner = AutoLearner(log)
        self._waiting: list[tuple[Scan, Passage]] = []
        self._pending: set[asyncio.Future[None]] = set()

    def start(self) -> None:
        self._recorder.start()

    def record(self, scan: Scan | None, passage: Passage, **result: object) -> None:
        """`scan` is None if the message was turned away before it. `result` is for the log."""
        seconds, outcome = time.monotonic() - passage.started, scan and scan.outcome
        about: dict[str, object] = {}
        if scan and scan.case and isinstance(outcome, Verdict):
            about = {"message_id": message_id_of(scan.case) or None, "findings": _listed(outcome)}
            result |= {"verdict": outcome.verdict, "score": rounded_down(outcome.score)}
        elif isinstance(outcome, Unscanned):
            result |= {"verdict": "unscanned", "cause": outcome.cause}
        event = "probe" if passage.is_probe else "message"
        log(event, **passage.route, **about, **result, ms=f"{seconds * 1000:.1f}")
        if scan is None or passage.is_probe:
            return
        self._metrics.count_message(str(result["verdict"]), seconds)
        loop = asyncio.get_running_loop()
        if scan.case and len(scan.case.raw) > MEMORY_BYTES:  # its digest takes a while
            keep = partial(self._keep, scan, passage)
            keeping = loop.run_in_executor(self._large, releasing, scan.case.raw, keep)
            self._pending.add(keeping)
            keeping.add_done_callback(self._pending.discard)
            return
        self._waiting.append((scan, passage))
        if len(self._waiting) == 1:
            self._timer = loop.call_later(_GATHER_SECONDS, self._keep_waiting)
        elif len(self._waiting) == _KEPT_TOGETHER:
            self._timer.cancel()
            loop.call_soon(self._keep_waiting)

    async def flush(self) -> None:
        self._keep_waiting()
        await asyncio.gather(*self._pending, return_exceptions=True)
        self._recorder.close()
        self._learner.flush()

    def _keep_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        for scan, passage in waiting:
            self._keep(scan, passage)

    def _keep(self, scan: Scan, passage: Passage) -> None:
        self._recorder.record(
            scan,
            passage.front_end,
            queue_id=passage.queue_id,
            envelope=passage.envelope,
            action=passage.action,
            refusals=passage.refusals,
        )
        if scan.case and passage.action not in ("defer", "bounce"):
            self._learner.observe(scan.case)


def _listed(verdict: Verdict) -> str:
    """Strongest first, since the log cuts a long value short."""
    findings = sorted(verdict.findings, key=lambda finding: -abs(finding.points))
    return ",".join([f"{finding.name}:{finding.points:+.1f}" for finding in findings])
