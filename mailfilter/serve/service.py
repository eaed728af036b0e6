"""What the scaffold gives a front end: admission, spooling, scanning and what follows.

Nothing here knows a protocol. A scan that could be slow runs in a thread, so that it holds up no
other client.
"""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol, TypeVar

from mailfilter.checks.senders import listing_the_sender
from mailfilter.config.settings import Config
from mailfilter.engine import Engine, Runner, Scan
from mailfilter.envelope import Envelope
from mailfilter.featurize.documents import WouldWait, may_wait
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


class Connection(Protocol):
    def wind_down(self) -> None:
        """Finish the message in hand, if there is one, and then close."""

    def abort(self) -> None:
        """Close now, promising nothing."""


class Service:
    """One for each worker. `config` and `engine` are replaced on reload."""

    def __init__(self, config: Config, engine: Engine) -> None:
        self.config = config
        self.engine = engine
        self.metrics = Metrics(config.server.workers, lambda: self.engine.trained_at())
        self.outgoing = OutgoingGuard(self.metrics)
        self.draining = False
        self._connections: set[Connection] = set()
        self._drained = asyncio.Event()
        self._cautious_until = 0.0
        # Threads start at the first scan, which is after the fork.
        self._small_scans = ThreadPoolExecutor(_SMALL_MESSAGE_THREADS)
        self._large_scans = ThreadPoolExecutor(_LARGE_MESSAGE_THREADS)
        self.scan_log = ScanLog(lambda: self.config, self.metrics, self._large_scans)

    def admit(self, connection: Connection) -> bool:
        """False if the client must be told to come back later. Otherwise `release` it once."""
        if self.draining or len(self._connections) >= self.config.server.max_connections:
            return False
        self._connections.add(connection)
        return True

    def release(self, connection: Connection) -> None:
        self._connections.discard(connection)
        if self.draining and not self._connections:
            self._drained.set()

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
        if not self._connections:
            return
        for connection in list(self._connections):
            connection.wind_down()
        try:
            await asyncio.wait_for(self._drained.wait(), self.config.server.drain_seconds)
        except TimeoutError:
            log("out of time to drain", connections=len(self._connections))
            for connection in list(self._connections):
                connection.abort()
