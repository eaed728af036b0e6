"""What the milter and the proxy do to outgoing mail: count it, defer it if need be, and sign it.

If the counts cannot be reached in time, mail flows. If a message cannot be signed, it is deferred.
"""

import asyncio
import os
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

from mailfilter.config.settings import Config
from mailfilter.engine import Engine, Scan
from mailfilter.envelope import Envelope, completed, header_of, is_outgoing
from mailfilter.errors import describe
from mailfilter.featurize.mime.structure import Bytes
from mailfilter.featurize.sender.addresses import domain_of
from mailfilter.headers import splice
from mailfilter.outgoing import limits
from mailfilter.outgoing.signing import Key, signatures
from mailfilter.serve.log import log
from mailfilter.serve.metrics import Metrics
from mailfilter.serve.spool import Spool, in_thread
from mailfilter.state.folder import SITE, owner_of

_T = TypeVar("_T")
_LEDGER_SECONDS, _COMMAND_SECONDS = 3, 30
_LEARNING_SECONDS = 2  # by then, every worker has stored what the last messages taught
_HELD = "4.7.1 Mail from this account is held because it has sent spam; ask your administrator"
_LIMITED = "4.7.1 This account may send to {:,} recipients an hour; try later, or with fewer"
_UNSIGNED = "4.3.0 The message could not be signed; try again later"


class Deferred(Exception):
    """The text is for a 451 reply."""


class Outgoing(NamedTuple):
    sending: limits.Sending
    keys: list[Key]


class OutgoingGuard:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._ledger_thread = ThreadPoolExecutor(1)
        self._follow_ups: set[asyncio.Task[None]] = set()

    def configure(self, config: Config) -> None:
        """Raises ConfigError, and changes nothing, if a key cannot be used."""
        self._config, self._keys = config, list(map(Key, config.signing))

    async def admit(
        self, engine: Engine, scan: Scan, raw: Bytes, envelope: Envelope
    ) -> Outgoing | None:
        """None for mail that is not outgoing. `raw` needs only its header. Raises Deferred."""
        config, case = self._config, scan.case
        header = case.message if case else header_of(raw)
        envelope = case.envelope if case else completed(envelope, header, config.site)
        if not is_outgoing(envelope, header, config.site):
            return None
        spam, has_id = None, bool(header.field("message-id"))
        if case and case.verdict.is_spam and case.owner != SITE:
            case = engine.scan_for(scan, SITE).case  # one colleague's taste must hold nobody
        if case and limits.is_clear_spam(case):
            spam = (case.identity if has_id else os.urandom(16)).hex()
        sender = envelope.mail_from or envelope.auth_user or header.origin.address
        name, address = (
            owner_of(n, config.aliases) for n in (envelope.auth_user or sender, sender)
        )
        sending = limits.Sending(name, address, time.time(), len(envelope.recipients), spam, has_id)
        # The quarantine's own mail is not counted, unless a login sends it on.
        is_our_own = case and case.has("RELEASED", "DIGEST") and not envelope.auth_user
        if is_our_own and case and case.has("RELEASED"):
            return None  # it came from outside, so our signature would vouch for a forgery
        if not is_our_own and (stop := await self._in_ledger(limits.count, sending)):
            self._metrics.count("outgoing_deferred", stop.reason)
            if stop.is_new:
                log("outgoing mail stopped", name=name, reason=stop.reason)
                self._follow_ups.add(task := asyncio.create_task(self._follow_up(sending, stop)))
                task.add_done_callback(self._follow_ups.discard)
            limit = limits.limit_of(config, name)
            raise Deferred(_HELD if stop.reason == "spam" else _LIMITED.format(limit))
        domains = set(map(domain_of, header.origin.addresses))
        return Outgoing(sending, [key for key in self._keys if key.settings.domain in domains])

    async def sign(self, outgoing: Outgoing | None, scan: Scan, message: Spool) -> list[bytes]:
        """DKIM-Signature values for the message as this scan changes it. Raises Deferred."""
        if not (outgoing and outgoing.keys):
            return []
        try:
            raw = message.content()
            header = splice(raw, scan.outcome, scan.action)[0]
            return await in_thread(None, partial(signatures, outgoing.keys, header, raw), raw)
        except Exception as error:
            log("cannot sign", name=outgoing.sending.name, cause=describe(error))
            self._metrics.count("outgoing_deferred", "signing")
            await self.uncount(outgoing)
            raise Deferred(_UNSIGNED) from error

    async def uncount(self, outgoing: Outgoing | None) -> None:
        if outgoing:
            await self._in_ledger(limits.uncount, outgoing.sending)

    async def flush(self) -> None:
        await asyncio.gather(*self._follow_ups)

    async def _in_ledger(
        self, step: Callable[[Config, limits.Sending], _T], sending: limits.Sending
    ) -> _T | None:
        work = self._ledger_thread.submit(step, self._config, sending)
        try:
            return await asyncio.wait_for(asyncio.wrap_future(work), _LEDGER_SECONDS)
        except Exception as error:
            cause = "the ledger is busy" if isinstance(error, TimeoutError) else describe(error)
            log("cannot count outgoing mail", name=sending.name, cause=cause)
            return None

    async def _follow_up(self, sending: limits.Sending, stop: limits.Stop) -> None:
        if command := self._config.outgoing.alert_command:
            facts = {"MAILFILTER_NAME": sending.name, "MAILFILTER_REASON": stop.reason}
            asyncio.get_running_loop().run_in_executor(None, _alert, command, facts)
        await asyncio.sleep(_LEARNING_SECONDS)
        await self._in_ledger(limits.forget_correspondents, sending)


def _alert(command: tuple[str, ...], facts: dict[str, str]) -> None:
    try:
        environment = os.environ | facts
        subprocess.run(command, input=b"", env=environment, timeout=_COMMAND_SECONDS, check=True)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        log("`alert_command` failed", cause=describe(error))
