"""Answers spamc and Exim as SpamAssassin's spamd does: one request a connection.

A message that cannot be scored is answered as wanted mail, marked unscanned. Any other failure
gets an error line, on which spamc passes on its own untouched copy.
"""

import asyncio
import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec

from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import DataError, TryAgainError, describe
from mailfilter.featurize.mime.structure import Bytes
from mailfilter.ledger.intake import entry_of
from mailfilter.serve.log import log
from mailfilter.serve.scan_log import Report
from mailfilter.serve.service import Service
from mailfilter.serve.session import Session
from mailfilter.serve.spamd import protocol
from mailfilter.serve.spamd.protocol import Refusal, Request, RequestReader, malformed
from mailfilter.serve.spool import NoRoomError, Spool, TooLargeError, in_thread, joined
from mailfilter.training.labels import forget, teach

_LINGER_SECONDS = 2.0
_TAGGING = ("PROCESS", "HEADERS", "FILTER")
_SELF_EXPLAINING = (Refusal, TooLargeError, NoRoomError)
_LEARNING = ThreadPoolExecutor(1)  # apart, so that no scan waits for a busy ledger
_EXPLAINING = ThreadPoolExecutor(2)


def spamd(service: Service, config: Config) -> Callable[[], asyncio.BaseProtocol]:
    return SpamdSession.for_clients(service, config.spamd.accept_clients)


class SpamdSession(Session):
    async def turn_away(self, *, for_good: bool) -> None:
        busy = Refusal(os.EX_TEMPFAIL, "Too many connections; try again later")
        refusal = Refusal(os.EX_NOPERM, "Your address is not allowed") if for_good else busy
        await self._answer([refusal.reply()])

    async def converse(self) -> None:
        reader = RequestReader(self.read)
        try:
            request = await reader.head()
        except (Refusal, TimeoutError) as error:
            log("bad request", client=self.client, cause=Refusal.of(error))
            await self._answer([Refusal.of(error).reply()])
            return
        if request and request.has_message:
            self.in_message = True
            with self.service.spool() as message:
                await self._answer(await self._handle(request, reader, message))
        elif request and request.verb == "PING":
            await self._answer([protocol.PONG])

    async def _handle(
        self, request: Request, reader: RequestReader, message: Spool
    ) -> Iterable[bytes]:
        """The answer. Whatever fails, the message gets one log line."""
        route = {"client": self.client, "command": request.verb, "user": request.user}
        report = Report("spamd", route, is_probe="probe" in request.fields)
        notes, scope = dict[str, object](), self.service.config.spamd.allow_tell
        try:
            report.envelope = request.envelope()
            lesson = _lesson(request, scope) if request.verb == "TELL" else None
            await reader.message(request, message)
            report.started = time.monotonic()
            if not lesson:
                return await self._scan(request, message, report)
            raw, user = message.content(), request.user if scope == "user" else None
            learn = partial(_learn, self.service.engine, raw, lesson, user)
            changed = lesson != "nothing" and await in_thread(_LEARNING, learn, raw)
            notes = {"learn": lesson, "changed": "yes" if changed else "no"}
            done = b"DidRemove: local\r\n" if lesson == "forget" else b"DidSet: local\r\n"
            return [protocol.OK + (done if changed else b"") + b"\r\n"]
        except Exception as error:
            refusal = Refusal.of(error)
            cause = error.__cause__ if isinstance(error, _SELF_EXPLAINING) else error
            notes["reply"] = f"{refusal.code} {refusal}"
            notes["problem"] = describe(cause) if cause and str(cause) else None
            return [refusal.reply()]
        finally:
            if request.user and not report.envelope.recipients:
                recipients = (request.user,)
                report.envelope = msgspec.structs.replace(report.envelope, recipients=recipients)
            self.service.scan_log.record(report, size=message.size, **notes)

    async def _scan(self, request: Request, message: Spool, report: Report) -> Iterable[bytes]:
        engine, breakdown = self.service.engine, None
        report.scan = scan = await self.service.scan(engine, message, report.envelope, request.user)
        if request.verb in _TAGGING:
            report.action = scan.action.without_rejecting().name  # spamd rejects nothing
            return protocol.tagged(request, scan, message)
        report.action = "report"  # the client decides what is done
        if scan.case and protocol.wants_report(request, scan.outcome):
            try:
                breakdown = await in_thread(_EXPLAINING, scan.case.break_down, scan.case.raw)
            except Exception as error:
                report.scan = scan = engine.unscanned(describe(error))
        return [protocol.summary(request, scan.outcome, breakdown)]

    async def _answer(self, chunks: Iterable[bytes]) -> None:
        for chunk in joined(chunks):
            await self.send(chunk)
        await self.finish(_LINGER_SECONDS)


def _lesson(request: Request, scope: str) -> str:
    """What a TELL asks for: "spam", "ham", "forget" or "nothing".

    The database "remote" stands for reports to outside services. There are none, so the answer
    leaves it out, which is how the protocol says that nothing was done.
    """
    if scope == "no":
        raise Refusal(os.EX_UNAVAILABLE, "Service Unavailable: TELL needs --allow-tell")
    if scope == "user" and not request.user:
        raise Refusal(os.EX_NOUSER, "TELL needs a User, or --allow-tell site")
    sets, removes = (
        set(request.fields.get(field, "").lower().replace(",", " ").split())
        for field in ("set", "remove")
    )
    if sets & removes:
        raise malformed("Set and Remove name the same database")
    if "local" not in sets:
        return "forget" if "local" in removes else "nothing"
    if (label := request.fields.get("message-class", "").lower()) not in ("spam", "ham"):
        raise malformed("Message-class must be spam or ham")
    return label


def _learn(engine: Engine, raw: Bytes, lesson: str, user: str | None) -> bool:
    """As `mailfilter learn` does. Returns whether anything changed."""
    try:
        entry = entry_of("spamd", raw[:], lesson == "spam", engine.examine)
    except DataError as error:
        raise Refusal(os.EX_DATAERR, "That is not a mail message") from error
    try:
        if lesson == "forget":
            return not forget(engine.config, [entry.identity], user)["unknown"]
        return not teach(engine.config, [entry], user)["known"]
    except (TryAgainError, OSError) as error:
        raise Refusal(os.EX_TEMPFAIL, "Cannot learn now; try again later") from error
