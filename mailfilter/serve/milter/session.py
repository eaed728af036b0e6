"""Tags mail inside Postfix or Sendmail. One connection serves one SMTP session of theirs.

A message that cannot be scored or kept is accepted, marked unscanned. If the conversation
itself fails, we hang up, and the mail server does what it is set to do without its milter.
"""

import asyncio
import socket
import time
from collections.abc import Callable, Sequence

import msgspec

from mailfilter.config.settings import Config
from mailfilter.engine import Scan
from mailfilter.envelope import Envelope
from mailfilter.errors import describe
from mailfilter.featurize.sender.networks import parse_ip
from mailfilter.serve.copies import Scans, hold, received_line, to_only
from mailfilter.serve.log import log
from mailfilter.serve.milter import wire
from mailfilter.serve.milter.message import Incoming
from mailfilter.serve.milter.wire import CONTINUE, Command, Option, ProtocolError
from mailfilter.serve.outgoing import Deferred
from mailfilter.serve.scan_log import Report
from mailfilter.serve.service import Service
from mailfilter.serve.session import Session
from mailfilter.serve.spool import Spool, TooLargeError

_TOO_MANY_FORGED = "552 5.3.4 The message has too many X-Spam fields"
_REFUSED_AS_SPAM = "550 5.7.1 Refused as spam"
_MAX_TEXT_BYTES = 1024  # of an address or a queue id


def milter(service: Service, config: Config) -> Callable[[], asyncio.BaseProtocol]:
    new_session = MilterSession.for_clients(service, config.milter.accept_clients)
    service.outgoing.configure(config)
    return new_session


class MilterSession(Session):
    _options: Option | None = None
    _message: Incoming | None = None
    _origin: str | None = None
    _helo: str | None = None
    _login: str | None = None
    _queue_id: str | None = None
    _is_probe = _may_remove = False

    async def converse(self) -> None:
        decoder = wire.Decoder()
        try:
            while data := await self.read(self._patience()):
                for command, content in decoder.feed(data):
                    if command is Command.QUIT:
                        return
                    if reply := await self._obey(command, content):
                        await self.send(reply)
                    if self.service.draining and command in (Command.END_OF_MESSAGE, Command.ABORT):
                        return
        except ProtocolError as error:
            log("bad request", client=self.client, cause=error)
        except TimeoutError:
            if not self.service.draining:
                log("timed out", client=self.client, id=self._queue_id)
        finally:
            self._end_message()

    def _patience(self) -> float:
        """The mail server is silent all the while that a sender uploads, however slowly."""
        config = self.service.config
        if self._options is None or (self._message and self._message.has_content):
            return config.server.idle_seconds
        return config.milter.sender_seconds

    async def _obey(self, command: Command, data: bytes) -> bytes | None:
        if command is Command.NEGOTIATE:
            self._end_message()
            self._options, self._may_remove, answer = wire.negotiate(data)
            return answer
        if (options := self._options) is None:
            raise ProtocolError(f"{command.name} came before the options were agreed")
        match command:
            case Command.HEADER:
                name, _, value = data.removesuffix(b"\0").partition(b"\0")
                self._current(command).add_field(name, value)
                return None if Option.NO_REPLY_TO_HEADER in options else CONTINUE
            case Command.BODY:
                self._current(command).add_body(data)
                return None if Option.NO_REPLY_TO_BODY in options else CONTINUE
            case Command.MACROS:
                macros = wire.macros_of(data)
                self._queue_id = _text(macros.get(b"i") or macros.get(b"{i}")) or self._queue_id
                if data.startswith(Command.MAIL):  # MAIL's macros arrive just before MAIL
                    self._login = _text(macros.get(b"{auth_authen}"))
                    self._is_probe = b"{mailfilter_probe}" in macros
                return None
            case Command.ABORT | Command.NEXT_CLIENT:
                self._end_message()
                return None
            case Command.CONNECT:
                self._origin, self._helo = _text(wire.client_of(data)), None
            case Command.HELO:
                self._helo = _text(data.partition(b"\0")[0])
            case Command.MAIL:
                self._begin_message(_address(data), Option.LEADING_SPACE in options)
            case Command.RECIPIENT:
                self._current(command).add_recipient(_address(data))
            case Command.END_OF_MESSAGE:
                message = self._current(command)
                message.add_body(data)
                answer = await self._judge(message)
                self._end_message()
                return answer
        return CONTINUE

    async def _judge(self, message: Incoming) -> bytes:
        ip = self._origin if parse_ip(self._origin or "") else None
        envelope = Envelope(ip, self._helo, message.sender, tuple(message.recipients), self._login)
        route = {"id": self._queue_id, "client": self.client, "origin": self._origin}
        started = time.monotonic()

        def record(
            scan: Scan | None, places: Sequence[int], action: str | None, **result: object
        ) -> None:
            own = to_only(envelope, places)
            about = self._queue_id, self._is_probe, started, scan, action
            report = Report("milter", route, own, *about)
            self.service.scan_log.record(report, size=message.copy.size, **result)

        places, removals = list(range(len(message.recipients))), b""
        if message.has_too_many_forged:
            record(None, places, None, reply=_TOO_MANY_FORGED)
            return wire.refuse(_TOO_MANY_FORGED)
        scans = (await self._scan(message.copy, envelope)).with_one_reply()
        if held := await self._hold(message, scans, envelope):
            record(scans.mildest(scans.to_hold), scans.to_hold, "quarantine", held=held)
            if not (places := sorted({*places} - {*scans.to_hold})):
                return wire.DISCARD
            removed = [message.recipients[place] for place in scans.to_hold]
            removals = b"".join(map(wire.remove_recipient, removed))
        scan = scans.together(places)
        refusal = _REFUSED_AS_SPAM if scan.action.name == "reject" else None
        fate, signatures, guard = None, [], self.service.outgoing
        if not self._is_probe:
            try:
                raw = message.content_or_from()
                outgoing = await guard.admit(self._engine, scans.shared, raw, envelope)
                signatures = await guard.sign(outgoing, scan, message.copy)
            except Deferred as deferred:
                fate, refusal = "defer", f"451 {deferred}"
        record(scan, places, fate, reply=refusal)
        if refusal:
            return wire.refuse(refusal)
        return removals + message.changes(scan.outcome, scan.action, signatures) + CONTINUE

    async def _scan(self, copy: Spool, envelope: Envelope) -> Scans:
        try:
            return await self.service.scan_each(self._engine, copy, envelope)
        except TooLargeError:
            failed = self._engine.unscanned("larger than `max_message_bytes`")
        except OSError as error:  # the copy could not be written or mapped
            failed = self._engine.unscanned(describe(error.__cause__ or error))
        return Scans(failed, [failed] * len(envelope.recipients))

    async def _hold(self, message: Incoming, scans: Scans, envelope: Envelope) -> str | None:
        """Discarding the message would lose it for any recipient whom we did not keep."""
        places, may_discard = scans.to_hold, not (self._is_probe or message.has_unkept_recipients)
        if not (places and may_discard and (self._may_remove or len(places) == len(scans.each))):
            return None
        # The mail server hides its own Received line from us. Without one, released mail would
        # begin with whatever lines its sender made up.
        client = str(parse_ip(self._origin or "") or "127.0.0.1")
        own = msgspec.structs.replace(to_only(envelope, places), ip=client)
        received = received_line(own, socket.gethostname(), "ESMTP", self._queue_id or "unknown")
        recipients = [message.recipients[place] for place in places]
        return await hold(scans.mildest(places), message.copy.content(), received, recipients)

    def _current(self, command: Command) -> Incoming:
        if self._message is None:
            raise ProtocolError(f"{command.name} came outside a message")
        return self._message

    def _begin_message(self, sender: str, leading_space: bool) -> None:
        if self._message:
            self._message.copy.close()
        self._engine = self.service.engine
        config = self._engine.config
        names = config.actions.header_prefix, config.dns.results_name or ""
        self._message = Incoming(self.service.spool(), sender, *names, leading_space=leading_space)
        self.in_message = True

    def _end_message(self) -> None:
        if self._message:
            self._message.copy.close()
        self._message = self._queue_id = self._login = None
        self.in_message = self._is_probe = False


def _text(data: bytes | None) -> str | None:
    return data[:_MAX_TEXT_BYTES].decode(errors="surrogateescape") if data else None


def _address(data: bytes) -> str:
    """The first argument of MAIL or RCPT, without its angle brackets."""
    return _text(data.partition(b"\0")[0].removeprefix(b"<").removesuffix(b">")) or ""
