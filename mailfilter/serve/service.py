"""What the scaffold gives a front end: admission, spooling, scanning and what follows.

Nothing here knows a protocol. A scan that could be slow runs in a thread, so that it holds up no
other client.
"""

import asyncio
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from mailfilter.checks.senders import listing_the_sender
from mailfilter.config.settings import Config
from mailfilter.engine import Engine, Runner, Scan
from mailfilter.envelope import Envelope
from mailfilter.errors import ConfigError
from mailfilter.featurize.documents import WouldWait, may_wait
from mailfilter.featurize.message import read_message
from mailfilter.featurize.mime.fields import Bytes
from mailfilter.quarantine.store import is_local
from mailfilter.serve.copies import Scans, never_held
from mailfilter.serve.log import log
from mailfilter.serve.metrics import Metrics
from mailfilter.serve.outgoing import OutgoingGuard
from mailfilter.serve.scan_log import ScanLog
from mailfilter.serve.spool import MEMORY_BYTES, Spool, releasing
from mailfilter.state.folder import SITE, owner_of, signature

_T = TypeVar("_T")

# Threads share the GIL, so handing a scan to one only adds cost, and a message that is held in
# memory seldom takes long. If one does (hostile, or a slow disk), all use threads for a while.
_SLOW_SECONDS = 0.1
_CAUTION_SECONDS = 10.0
_SMALL_MESSAGE_THREADS = 4
_LARGE_MESSAGE_THREADS = 2  # each may keep a whole mapped message resident


class Service:
    """One for each worker. `configure` must come before the first client."""

    config: Config
    engine: Engine
    setup: Any  # what the front end made of the settings

    def __init__(self, workers: int) -> None:
        self.metrics = Metrics(workers, lambda: self.engine.trained_at())
        self.outgoing = OutgoingGuard(self.metrics)
        self.draining = False
        self._sessions: dict[asyncio.Task[object], Callable[[], None]] = {}
        self._cautious_until = 0.0
        # Threads start at the first scan, which is after the fork.
        self._small_scans = ThreadPoolExecutor(_SMALL_MESSAGE_THREADS)
        self._large_scans = ThreadPoolExecutor(_LARGE_MESSAGE_THREADS)
        self.scan_log = ScanLog(lambda: self.config, self.metrics, self._large_scans)

    def configure(self, config: Config, setup: object, *, signs: bool) -> None:
        """Loads what the first message would need. If that raises, nothing has changed."""
        try:
            tempfile.TemporaryFile(dir=config.server.spool_folder).close()
        except OSError as error:
            folder = config.server.spool_folder or "the temporary folder"
            raise ConfigError(
                f"`spool_folder`: cannot write in {folder}: {error.strerror}"
            ) from error
        engine = Engine(config)
        engine.load()
        read_message(b"Content-Type: text/html\n\n<p>")  # or each worker stalls for its imports
        if signs:
            self.outgoing.configure(config)
        self.config, self.engine, self.setup = config, engine, setup

    def admit(self, wind_down: Callable[[], None]) -> bool:
        """Counts this task as a client until it ends. False if it must come back later.

        In a drain, `wind_down` tells it to finish the message in hand, if any, and then close.
        """
        task, most = asyncio.current_task(), self.config.server.max_connections
        if not task or self.draining or len(self._sessions) >= most:
            return False
        self._sessions[task] = wind_down
        task.add_done_callback(self._sessions.pop)
        return True

    def spool(self) -> Spool:
        return Spool(self.config.server.max_message_bytes, self.config.server.spool_folder)

    def _runner(self, raw: Bytes) -> Runner:
        """Runs the steps of scanning this message, in a thread if they could be slow."""
        size = len(raw)

        async def run(step: Callable[[], _T]) -> _T:
            started = time.monotonic()
            if size <= MEMORY_BYTES and started >= self._cautious_until:
                forbidden = may_wait.set(False)
                try:
                    return step()
                except WouldWait:
                    pass
                finally:
                    may_wait.reset(forbidden)
                    if (ended := time.monotonic()) - started > _SLOW_SECONDS:
                        self._cautious_until = ended + _CAUTION_SECONDS
            threads = self._small_scans if size <= MEMORY_BYTES else self._large_scans
            return await asyncio.get_running_loop().run_in_executor(
                threads, lambda: releasing(raw, step)
            )

        return run

    async def scan(
        self, engine: Engine, message: Spool, envelope: Envelope, user: str | None
    ) -> Scan:
        """`engine` is the one in use when the message began, so a reload changes none midway."""
        raw = message.content()
        return await engine.scan_async(raw, envelope, user, self._runner(raw))

    async def scan_each(self, engine: Engine, message: Spool, envelope: Envelope) -> Scans:
        """A scan for each recipient. Those with no correction or list entry share the site's."""
        config = engine.config
        owners = [owner_of(address, config.aliases) for address in envelope.recipients]
        user = owners[0] if len(set(owners)) == 1 else SITE
        shared = await self.scan(engine, message, envelope, user)
        personal = await self._personal(shared, engine, owners) if user == SITE else {}
        each = [personal.get(owner, shared) for owner in owners]
        is_sendable = (envelope.mail_from or "").isprintable()  # or it could never be released
        for place, address in enumerate(envelope.recipients):
            if each[place].action.may_hold and not (is_sendable and is_local(config, address)):
                each[place] = never_held(each[place])
        return Scans(shared, each)

    async def _personal(self, shared: Scan, engine: Engine, owners: list[str]) -> dict[str, Scan]:
        scans = {}
        if case := shared.case:
            listing, run = listing_the_sender(case, owners), self._runner(case.raw)
            for owner in dict.fromkeys(owners):
                if owner in listing or (
                    not case.is_ruled and signature(case.models.state.overlay_file(owner))
                ):
                    await asyncio.sleep(0)  # a thousand recipients must not hold up the others
                    scans[owner] = await run(partial(engine.scan_for, shared, owner))
        return scans

    async def drain(self) -> None:
        self.draining = True
        for wind_down in self._sessions.values():
            wind_down()
        if self._sessions:
            await asyncio.wait(self._sessions, timeout=self.config.server.drain_seconds)
        if late := [task for task in self._sessions if task.cancel()]:
            log("out of time to drain", connections=len(late))
            await asyncio.wait(late)
