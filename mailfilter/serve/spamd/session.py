"""Answers spamc and Exim as SpamAssassin's spamd does: one request a connection.

A message that cannot be scored is answered as wanted mail, marked unscanned. Any other failure
gets an error line, on which spamc passes on its own untouched copy.
"""

import asyncio
import contextlib
import itertools
import os
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import msgspec

from mailfilter.config.settings import Config
from mailfilter.engine import Engine, Scan
from mailfilter.envelope import Envelope
from mailfilter.errors import describe
from mailfilter.policy import Action
from mailfilter.scoring.clues.breakdown import Breakdown
from mailfilter.serve.access import Clients
from mailfilter.serve.listening import Address
from mailfilter.serve.log import log
from mailfilter.serve.scan_log import Passage
from mailfilter.serve.service import Service
from mailfilter.serve.session import Session
from mailfilter.serve.spamd import reply
from mailfilter.serve.spamd.request import EX_TIMEOUT, Refusal, Request, RequestReader, no_room
from mailfilter.serve.spamd.tell import Lesson
from mailfilter.serve.spool import CHUNK_BYTES, Spool
from mailfilter.verdict import Verdict

_LINGER_SECONDS = 2.0
_REPORT_THREADS = 2
_TAGGING = ("PROCESS", "HEADERS", "FILTER")


class Spamd:
    clients: Clients

    def __init__(self, service: Service, address: Address) -> None:
        self.service = service
        self._address = address
        # Learning has its own thread, so that no scan waits for a busy ledger.
        self.learning = ThreadPoolExecutor(1)
        self.reporting = ThreadPoolExecutor(_REPORT_THREADS)

    def configure(self, config: Config) -> None:
        self.clients = Clients(config.spamd.accept_clients, self._address)

    def connection(self) -> asyncio.BaseProtocol:
        return SpamdSession(self).protocol()


class SpamdSession(Session):
    def __init__(self, spamd: Spamd) -> None:
        super().__init__(spamd.service, spamd.clients)
        self._spamd = spamd
        self._scanned: Scan | None = None
        self._notes: dict[str, object] = {}
        self._spools = contextlib.ExitStack()

    async def turn_away(self, *, for_good: bool) -> None:
        busy = Refusal(os.EX_TEMPFAIL, "Too many connections; try again later")
        refusal = Refusal(os.EX_NOPERM, "Your address is not allowed") if for_good else busy
        await self._answer([refusal.reply()])

    async def converse(self) -> None:
        reader = RequestReader(self.read)
        try:
            request = await reader.head()
        except (Refusal, TimeoutError) as error:
            refusal = _refusal(error)
            log("bad request", client=self.client, cause=refusal)
            await self._answer([refusal.reply()])
            return
        if request and request.has_message:
            self.in_message = True
            with self._spools:
                await self._answer(await self._handle(request, reader))
        elif request and request.verb == "PING":
            await self._answer([reply.PONG])

    async def _handle(self, request: Request, reader: RequestReader) -> Iterable[bytes]:
        """The answer. Whatever fails, the message gets one log line."""
        config, arrived = self.service.config, None
        envelope = Envelope()
        message = self._spools.enter_context(self.service.spool())
        try:
            envelope = request.envelope()
            lesson = Lesson.of(request, config) if request.verb == "TELL" else None
            await reader.message(request, message, config.server.max_message_bytes)
            arrived = time.monotonic()
            if lesson:
                return [await self._learn(lesson, message)]
            return await self._scan(request, message, envelope)
        except Exception as error:
            refusal = _refusal(error)
            cause = error.__cause__ if error is refusal else error
            self._notes["reply"] = f"{refusal.code} {refusal}"
            self._notes["problem"] = describe(cause) if cause and str(cause) else None
            return [refusal.reply()]
        finally:
            if request.user and not envelope.recipients:
                envelope = msgspec.structs.replace(envelope, recipients=(request.user,))
            passage = Passage(
                "spamd",
                arrived or time.monotonic(),
                {"client": self.client, "command": request.verb, "user": request.user},
                envelope,
                action=self._scanned and _done(request, self._scanned.action),
                is_probe="probe" in request.fields,
            )
            self.service.scan_log.record(self._scanned, passage, size=message.size, **self._notes)

    async def _learn(self, lesson: Lesson, message: Spool) -> bytes:
        changed = await asyncio.get_running_loop().run_in_executor(
            self._spamd.learning, lesson.teach, self.service.engine, message
        )
        self._notes |= {"learn": lesson.action, "changed": "yes" if changed else "no"}
        return lesson.reply(changed)

    async def _scan(self, request: Request, message: Spool, envelope: Envelope) -> Iterable[bytes]:
        engine, breakdown = self.service.engine, None
        self._scanned = await self.service.scan(engine, message, envelope, request.user)
        if request.verb == "REPORT" or (
            request.verb == "REPORT_IFSPAM" and _is_spam(self._scanned)
        ):
            self._scanned, breakdown = await asyncio.get_running_loop().run_in_executor(
                self._spamd.reporting, _explain, engine, self._scanned
            )
        if request.verb not in _TAGGING:
            return [reply.summary(request, self._scanned.outcome, breakdown)]
        text, offset = reply.tagged(
            request, self._scanned.outcome, message.content(), self._scanned.action
        )
        # A large header, too, waits for a slow client on disk.
        head = self._spools.enter_context(Spool(len(text), self.service.config.server.spool_folder))
        head.write(text)
        if head.error:
            raise no_room() from head.error
        return itertools.chain(head.chunks(), message.chunks(offset))

    async def _answer(self, chunks: Iterable[bytes]) -> None:
        pending = b""
        for chunk in chunks:
            if len(pending) >= CHUNK_BYTES:
                await self.send(pending)
                pending = b""
            pending += chunk
        await self.send(pending)
        await self.finish(_LINGER_SECONDS)


def _is_spam(scan: Scan) -> bool:
    return isinstance(scan.outcome, Verdict) and scan.outcome.is_spam


def _explain(engine: Engine, scan: Scan) -> tuple[Scan, Breakdown | None]:
    try:
        return scan, scan.case.break_down() if scan.case else None
    except Exception as error:
        return engine.unscanned(describe(error)), None


def _done(request: Request, action: Action) -> str:
    """spamd rejects nothing, and most verbs only tell the client, which then decides."""
    if request.verb not in _TAGGING:
        return "report"
    return action.without_rejecting().name


def _refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, TimeoutError):
        return Refusal(EX_TIMEOUT, "Timeout: the client stayed silent")
    if isinstance(error, ConnectionError):
        return Refusal(os.EX_IOERR, "The connection broke")
    return Refusal(os.EX_SOFTWARE, "Local error; the log has the cause")
