"""Takes one received message through its checks, the scan and the next hop.

Whatever fails, each recipient gets exactly one reply and each copy of the message one log line. A
reply is 2xx only if the next hop's was, or if the copy is safely held in quarantine.
"""

import contextlib
import functools
import re
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from mailfilter.engine import Engine, Scan
from mailfilter.envelope import Envelope, login_in_trace
from mailfilter.errors import describe
from mailfilter.featurize.mime.structure import header_end, header_start
from mailfilter.featurize.sender.networks import parse_ip
from mailfilter.serve.copies import hold, received_line, stamp, to_only
from mailfilter.serve.outgoing import Deferred, Outgoing
from mailfilter.serve.proxy.commands import HopError, Path, Refusal, Reply, xforward_value
from mailfilter.serve.proxy.conversation import LOCAL_ERROR
from mailfilter.serve.proxy.framing import with_crlf
from mailfilter.serve.proxy.maildir import Maildir
from mailfilter.serve.proxy.relay import Relay, Transaction
from mailfilter.serve.scan_log import Report
from mailfilter.serve.service import Service
from mailfilter.serve.spool import NoRoomError, Spool, TooLargeError
from mailfilter.verdict import Unscanned, Verdict, rounded_down

MAX_HOPS = 50  # as in Postfix
HOP_FAILED = Reply(451, "4.4.0 The next hop is unavailable; try again later")
_RECEIVED = re.compile(rb"\nreceived[ \t]*+:")  # several times quicker than ^ and IGNORECASE
_QUEUED_AS = re.compile(r"(?:queued as |\bid=)([\w-]++)", re.IGNORECASE)  # Postfix, Exim


@dataclass
class _Copy:
    """What the recipients with one verdict get. `places` count from 0 in the order of RCPT."""

    places: list[int]
    scan: Scan | None = None
    replies: dict[int, Reply] = field(default_factory=dict)
    problem: str | None = None
    action: str | None = None  # if not the scan's


@dataclass
class Delivery:
    service: Service
    engine: Engine
    next_hop: Relay | Maildir
    hop: Transaction | Maildir
    hostname: str
    client: str
    forwarded: dict[str, str]  # the XFORWARD attributes that the next hop was given
    origin: str | None  # the address of the client before ours, if XFORWARD gave it
    helo: str
    protocol: str
    sender: Path
    answers_each: bool  # LMTP does, so each verdict can have its own copy and reply
    recipients: list[Path] = field(default_factory=list)
    identifier: str = field(default_factory=lambda: secrets.token_hex(6))
    outgoing: Outgoing | None = None

    async def complete(self, message: Spool) -> list[Reply]:
        started = time.monotonic()
        whole = _Copy(list(range(len(self.recipients))))
        copies, failure = [whole], None
        try:
            with self._answering(whole):
                _check(message)
                copies = await self._scanned(message, whole)
            for copy in copies:
                with self._answering(copy):
                    if failure:
                        raise Refusal(*failure)
                    if copy.scan and not copy.replies:
                        await self._pass_on(message, copy.scan, copy)
                # One reply must own up to any failure, even if a retry then repeats a copy.
                if len(copies) > 1 and not self.answers_each:
                    failure = next((one for one in copy.replies.values() if not one.ok), None)
        finally:
            for copy in copies:
                self._record(copy, started, message.size)
        replies = {place: reply for copy in copies for place, reply in copy.replies.items()}
        if not any(reply.ok for reply in replies.values()):
            await self.service.outgoing.uncount(self.outgoing)
        return [failure or replies[place] for place in whole.places]

    async def probe(self, message: Spool) -> Reply:
        """Scans a test message, of which the next hop gets nothing."""
        report = Report("proxy", {"client": self.client}, self._our_envelope, is_probe=True)
        with self._answering(whole := _Copy([0])):
            _check(message)
            scans = await self.service.scan_each(self.engine, message, self._envelope(message))
        if whole.replies:
            return whole.replies[0]
        report.scan = scan = scans.shared
        self.service.scan_log.record(report, size=message.size)
        if isinstance(outcome := scan.outcome, Unscanned):
            return Reply(250, "2.0.0 Not delivered: verdict=unscanned")
        said = f"verdict={outcome.verdict} score={rounded_down(outcome.score)}"
        return Reply(250, f"2.0.0 Not delivered: {said} action={scan.action.name}")

    @contextlib.contextmanager
    def _answering(self, copy: _Copy) -> Iterator[None]:
        """Turns a failure into the reply for those recipients who have none yet."""
        try:
            yield
            return
        except Refusal as refusal:
            fallback = refusal.reply
        except TooLargeError as error:
            fallback = Reply(552, f"5.3.4 {error}")
        except NoRoomError as error:
            fallback = Reply(452, f"4.3.1 {error}")
            copy.problem = describe(error.__cause__ or error)
        except Deferred as deferred:
            fallback = Reply(451, str(deferred))
        except HopError as error:
            self.service.metrics.count("relay_failures")
            fallback, copy.problem = HOP_FAILED, f"next hop: {error}"
        except Exception as error:
            fallback, copy.problem = LOCAL_ERROR, describe(error)
        copy.replies = dict.fromkeys(copy.places, fallback) | copy.replies

    async def _scanned(self, message: Spool, whole: _Copy) -> list[_Copy]:
        envelope = self._envelope(message)
        scans = await self.service.scan_each(self.engine, message, envelope)
        whole.scan = scans.shared  # for the record, if it is deferred
        self.outgoing = await self.service.outgoing.admit(
            self.engine, scans.shared, message.content(), envelope
        )

        def stands_apart(scan: Scan) -> bool:
            """With one reply, a retry may repeat a copy, so only an allow or block list splits."""
            is_listed = bool(scan.case and scan.case.is_ruled)
            return self.answers_each or (is_listed and isinstance(self.next_hop, Relay))

        scans = scans if self.answers_each else scans.with_one_reply()
        return [_Copy(places, scan) for places, scan in scans.copies(stands_apart)]

    @functools.cached_property
    def _our_envelope(self) -> Envelope:
        """Use it only once the recipients are all known."""
        recipients = tuple([path.address for path in self.recipients])
        return Envelope(self.client, self.helo, self.sender.address, recipients)

    def _envelope(self, message: Spool) -> Envelope:
        """As the server before us saw it, if XFORWARD tells."""
        envelope, helo = self._our_envelope, xforward_value(self.forwarded, "HELO")
        if not (self.origin and parse_ip(self.origin)):
            return envelope
        envelope = Envelope(self.origin, helo, envelope.mail_from, envelope.recipients)
        user = login_in_trace(envelope, message.content(), self.engine.config.site)
        return msgspec.structs.replace(envelope, auth_user=user)

    async def _pass_on(self, message: Spool, scan: Scan, copy: _Copy) -> None:
        """Adds to the replies one by one, so that those before a failure are kept."""
        outcome, action, _ = scan
        is_spam = isinstance(outcome, Verdict) and outcome.is_spam and action.name != "pass"
        is_spam &= not self.engine.config.actions.runs_beside_another  # a trial files nothing
        if action.name == "reject":
            raise Refusal(550, "5.7.1 Refused as spam")
        places = copy.places
        if action.holds:
            recipients = [self.recipients[place].address for place in places]
            if held := await hold(scan, message.content(), self._received(places), recipients):
                copy.replies = dict.fromkeys(places, Reply(250, f"2.0.0 Quarantined as {held}"))
                copy.action = "quarantine"
                return
        if len(places) < len(self.recipients) and not (places := await self._begin_again(copy)):
            return
        signatures = await self.service.outgoing.sign(self.outgoing, scan, message)
        trace = b"".join(b"DKIM-Signature: %b\n" % value for value in signatures)
        head, offset = stamp(message.content(), outcome, trace + self._received(places), action)
        chunks, waiting = message.with_head(with_crlf(head), offset), iter(places)
        del head  # the spool keeps a large one on disk while the next hop is slow
        async for reply in self.hop.deliver(chunks, len(places), is_spam):
            copy.replies[next(waiting)] = reply

    def _received(self, places: list[int]) -> bytes:
        envelope = to_only(self._our_envelope, places)
        return received_line(envelope, self.hostname, self.protocol, self.identifier)

    async def _begin_again(self, copy: _Copy) -> list[int]:
        """A transaction for this copy's recipients alone. Returns those whom it accepts."""
        self.hop.close()
        self.hop = await self.next_hop.begin(self.sender, self.forwarded)
        for place in copy.places:
            if not (reply := await self.hop.add_recipient(self.recipients[place])).ok:
                if not self.answers_each:  # on the next try, its RCPT gets this answer
                    raise HopError(f"no longer accepts a recipient: {reply}")
                copy.replies[place] = reply
        return [place for place in copy.places if place not in copy.replies]

    def _record(self, copy: _Copy, started: float, size: int) -> None:
        replies = [copy.replies.get(place, LOCAL_ERROR) for place in copy.places]
        said = "; ".join(map(str, dict.fromkeys(replies)))
        queued = _QUEUED_AS.search(said)
        queue_id = xforward_value(self.forwarded, "IDENT") or (queued and queued[1])
        route = {"id": self.identifier, "client": self.client, "origin": self.origin}
        envelope = to_only(self._our_envelope, copy.places)
        report = Report("proxy", route, envelope, queue_id or self.identifier)
        report.started, report.scan, report.action = started, copy.scan, copy.action
        if copy.scan and copy.scan.action.name != "reject":
            answers = zip(envelope.recipients, replies, strict=True)
            report.refusals = [(to, str(reply)) for to, reply in answers if not reply.ok]
            if len(report.refusals) == len(replies):
                report.action = "defer" if replies[0].code < 500 else "bounce"
        self.service.scan_log.record(report, size=size, reply=said, problem=copy.problem)


def count_hops(header: bytes) -> int:
    return len(_RECEIVED.findall(b"\n" + header.lower()))


def _check(message: Spool) -> None:
    top = message.top()
    if count_hops(top[: header_end(top, header_start(top))]) >= MAX_HOPS:
        raise Refusal(554, "5.4.6 Too many hops: the message is in a loop")
