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
from typing import Protocol, TypeVar

from mailfilter.checks.senders import listing_the_sender
from mailfilter.config.settings import Config
from mailfilter.engine import Engine, Runner, Scan
from mailfilter.envelope import Envelope
from mailfilter.errors import ConfigError, describe
from mailfilter.featurize.documents import WouldWait, may_wait
from mailfilter.featurize.message import read_message
from mailfilter.featurize.mime.structure import Bytes
from mailfilter.quarantine.store import is_local
from mailfilter.serve.copies import Scans, never_held
from mailfilter.serve.listening import Address
from mailfilter.serve.log import log
from mailfilter.serve.metrics import Metrics
from mailfilter.serve.outgoing import OutgoingGuard
from mailfilter.serve.scan_log import ScanLog
from mailfilter.serve.spool import MEMORY_BYTES, Spool, in_thread
from mailfilter.state.folder import SITE, owner_of, signature

_T = TypeVar("_T")

# Threads share the GIL, so handing a scan to one only adds cost, and a message that is held in
# memory seldom takes long. If one does (hostile, or a slow disk), all use threads for a while.
_SLOW_SECONDS = 0.1
_CAUTION_SECONDS = 10.0
# Their threads start at the first scan, which is after the fork.
_SMALL_SCANS = ThreadPoolExecutor(4)
_LARGE_SCANS = ThreadPoolExecutor(2)  # each may keep a whole mapped message resident


class Connection(Protocol):
    def wind_down(self) -> None:
        """Finish the message in hand, if there is one, and then close."""

    def abort(self) -> None:
        """Close now, promising nothing."""


# Given the settings, it raises or returns what makes the protocol for each new client.
FrontEnd = Callable[["Service", Config], Callable[[], asyncio.BaseProtocol]]


class Service:
    """One for each worker. `config`, `engine` and `new_session` are replaced on reload."""

    def __init__(
        self, address: Address, load_config: Callable[[], Config], front_end: FrontEnd
    ) -> None:
        self.address, self._load_config, self._front_end = address, load_config, front_end
        config = load_config()
        self.metrics = Metrics(config.server.workers, lambda: self.engine.trained_at())
        self.outgoing = OutgoingGuard(self.metrics)
        self.draining = False
        self._connections: set[Connection] = set()
        self._cautious_until = 0.0
        self.scan_log = ScanLog(lambda: self.config, self.metrics, _LARGE_SCANS)
        self._configure(config)

    def reload(self) -> bool:
        try:
            self._configure(self._load_config())
        except Exception as error:
            log("reload failed; keeping the old settings", cause=describe(error))
            return False
        log("reloaded")
        return True

    def _configure(self, config: Config) -> None:
        """Checks what the first message would need, and loads the models."""
        try:
            tempfile.TemporaryFile(dir=config.server.spool_folder).close()
        except OSError as error:
            cause = f"{config.server.spool_folder or 'the temporary folder'}: {error.strerror}"
            raise ConfigError(f"`spool_folder`: cannot write in {cause}") from error
        engine = Engine(config)
        engine.load()
        read_message(b"Content-Type: text/html\n\n<p>")  # or each worker stalls for its imports
        self.new_session = self._front_end(self, config)
        self.config, self.engine = config, engine

    def admit(self, connection: Connection, client: object) -> bool:
        """False if the client must be told to come back later. Otherwise `release` it once."""
        if self.draining or len(self._connections) >= self.config.server.max_connections:
            log("connection refused", client=client, cause="draining, or at `max_connections`")
            return False
        self._connections.add(connection)
        return True

    def release(self, connection: Connection) -> None:
        self._connections.discard(connection)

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
            return await in_thread(_LARGE_SCANS if size > MEMORY_BYTES else _SMALL_SCANS, step, raw)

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
        personal = {}
        if user == SITE and (case := shared.case):
            listing, run = listing_the_sender(case, owners), self._runner(case.raw)
            for owner in dict.fromkeys(owners):
                if owner in listing or (
                    not case.is_ruled and signature(case.models.state.overlay_file(owner))
                ):
                    await asyncio.sleep(0)  # a thousand recipients must not hold up the others
                    personal[owner] = await run(partial(engine.scan_for, shared, owner))
        each = [personal.get(owner, shared) for owner in owners]
        is_sendable = (envelope.mail_from or "").isprintable()  # or it could never be released
        for place, address in enumerate(envelope.recipients):
            if each[place].action.may_hold and not (is_sendable and is_local(config, address)):
                each[place] = never_held(each[place])
        return Scans(shared, each)

    async def drain(self) -> None:
        self.draining, deadline = True, time.monotonic() + self.config.server.drain_seconds
        for connection in list(self._connections):
            connection.wind_down()
        while self._connections and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        if self._connections:
            log("out of time to drain", connections=len(self._connections))
        for connection in list(self._connections):
            connection.abort()
