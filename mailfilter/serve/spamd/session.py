"""Answers spamc and Exim as SpamAssassin's spamd does: one request a connection.

A message that cannot be scored is answered as wanted mail, marked unscanned. Any other failure
gets an error line, on which spamc passes on its own untouched copy.
"""

import asyncio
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
from mailfilter.serve.session import Session
from mailfilter.serve.spamd import reply
from mailfilter.serve.spamd.request import EX_TIMEOUT, Refusal, Request, RequestReader, no_room
from mailfilter.serve.spamd.tell import tell
from mailfilter.serve.spool import Spool

_LINGER_SECONDS = 2.0
_TAGGING = ("PROCESS", "HEADERS", "FILTER")
# Learning has its own thread, so that no scan waits for a busy ledger. They start after any fork.
_LEARNING, _REPORTING = ThreadPoolExecutor(1), ThreadPoolExecutor(2)


class SpamdSession(Session):
    _scanned: Scan | None = None

    @staticmethod
    def prepare(config: Config, address: Address) -> Clients:
        return Clients(config.spamd.accept_clients, address)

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
            with self.service.spool() as message:
                await self._answer(await self._handle(request, reader, message))
        elif request and request.verb == "PING":
            await self._answer([reply.PONG])

    async def _handle(
        self, request: Request, reader: RequestReader, message: Spool
    ) -> Iterable[bytes]:
        """The answer. Whatever fails, the message gets one log line."""
        config, arrived = self.service.config, None
        envelope = Envelope()
        notes: dict[str, object] = {}
        try:
            envelope = request.envelope()
            await reader.message(request, message, config.server.max_message_bytes)
            arrived = time.monotonic()
            if request.verb != "TELL":
                return await self._scan(request, message, envelope)
            telling = _LEARNING.submit(tell, request, self.service.engine, message)
            answer, notes = await asyncio.wrap_future(telling)
            return [answer]
        except Exception as error:
            refusal = _refusal(error)
            cause = error.__cause__ if error is refusal else error
            notes["reply"] = f"{refusal.code} {refusal}"
            notes["problem"] = describe(cause) if cause and str(cause) else None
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
            self.service.scan_log.record(self._scanned, passage, size=message.size, **notes)

    async def _scan(self, request: Request, message: Spool, envelope: Envelope) -> Iterable[bytes]:
        engine, breakdown = self.service.engine, None
        self._scanned = await self.service.scan(engine, message, envelope, request.user)
        if reply.has_report(request, self._scanned.outcome):
            explaining = _REPORTING.submit(_explain, engine, self._scanned)
            self._scanned, breakdown = await asyncio.wrap_future(explaining)
        outcome, action, _ = self._scanned
        if request.verb not in _TAGGING:
            return [reply.summary(request, outcome, breakdown)]
        text, offset = reply.tagged(request, outcome, message.content(), action)
        try:
            return message.spliced(text, offset)
        except OSError as error:
            raise no_room() from error

    async def _answer(self, chunks: Iterable[bytes]) -> None:
        for chunk in chunks:
            await self.send(chunk)
        await self.finish(_LINGER_SECONDS)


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
