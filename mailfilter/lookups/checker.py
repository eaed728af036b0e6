"""The look-up step for a message: what to ask DNS, the asking, and what the answers amount to.

Only the asking needs an event loop. Reading the header and verifying signatures cost CPU in
proportion to the message, and may run in any thread.
"""

import asyncio
import contextlib
import os
import threading
import zlib
from concurrent.futures import Future

from mailfilter.config.settings import Config
from mailfilter.envelope import Envelope, is_outside
from mailfilter.errors import ConfigError
from mailfilter.featurize.message import Message
from mailfilter.featurize.mime.structure import Bytes
from mailfilter.featurize.sender.addresses import domain_of
from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.featurize.sender.networks import is_among
from mailfilter.lookups.auth import dmarc, signatures, spf
from mailfilter.lookups.dns import lists
from mailfilter.lookups.dns.resolver import Questions, Resolver
from mailfilter.lookups.results import Lookups, Result

# No real client has one of these, so they serve for trying things out (RFC 5782 5).
_FOR_TRIALS = frozenset(f"127.0.0.{last}" for last in range(2, 255))
_TAG_BYTES = 1_024  # a message may have lost our subject tag since it was cut

_background: dict[int, asyncio.AbstractEventLoop] = {}  # by process ID, since forks lose threads


class DnsChecker:
    """`cut_at` is the most bytes of a message that the front end reads, if it has such a limit."""

    def __init__(self, config: Config, cut_at: int | None) -> None:
        # We override methods of both. If an upgrade broke that, senders would get the blame.
        for name, works in (("pyspf", spf.library_works), ("dkimpy", signatures.library_works)):
            with contextlib.suppress(Exception):
                if works():
                    continue
            raise ConfigError(f"this version of {name} does not work with mailfilter; reinstall it")
        self._config, self._cut_at = config, cut_at
        self._resolvers: dict[asyncio.AbstractEventLoop, tuple[Resolver, asyncio.Lock]] = {}

    def prepare(self, raw: Bytes, message: Message, envelope: Envelope) -> "DnsCheck":
        may_be_cut = self._cut_at is not None and len(raw) > self._cut_at - _TAG_BYTES
        return DnsCheck(raw, message, envelope, self._config, may_be_cut)

    async def ask(self, check: "DnsCheck") -> None:
        loop = asyncio.get_running_loop()
        if loop not in self._resolvers:
            self._resolvers[loop] = Resolver(self._config.dns), asyncio.Lock()
        resolver, turn = self._resolvers[loop]
        await check.ask(Questions(resolver))
        # Release one message for each turn of the loop. If all were scanned in one turn, no
        # query of a later message could be sent meanwhile.
        async with turn:
            await asyncio.sleep(0)

    def ask_in_background(self, check: "DnsCheck") -> Future[None]:
        """For callers that block. All threads share one loop, and so one cache without locks."""
        if os.getpid() not in _background:
            fresh = asyncio.new_event_loop()
            if _background.setdefault(os.getpid(), fresh) is fresh:
                threading.Thread(target=fresh.run_forever, name="dns", daemon=True).start()
            else:  # another thread came first
                fresh.close()
        return asyncio.run_coroutine_threadsafe(self.ask(check), _background[os.getpid()])


class DnsCheck:
    """One message's. Call `ask`, then `conclude`."""

    def __init__(
        self, raw: Bytes, message: Message, envelope: Envelope, config: Config, may_be_cut: bool
    ) -> None:
        ip, site = envelope.ip or "", config.site
        is_trial = ip in _FOR_TRIALS and not is_among(ip, site.networks)
        self._client = ip.partition("%")[0] if is_trial or is_outside(envelope.ip, site) else None
        self._envelope = envelope
        authors = [domain_of(address) for address in message.origin.addresses]
        self._authors = [domain for domain in dict.fromkeys(authors) if "." in domain]
        self._percentile = zlib.crc32(message.field("message-id").encode(errors="replace")) % 100
        self._signatures = signatures.Signatures(raw, authors, config.senders, may_be_cut)
        self._first = [asked for domain in self._authors for asked in dmarc.questions_about(domain)]
        self._first += [(name, "TXT") for name in self._signatures.key_names]
        self._spf: list[Result] = []
        links = sorted(message.links, key=lambda link: link.kind == "image")
        hosts = [*authors, domain_of(envelope.mail_from or ""), *(link.host for link in links)]
        # The lists leave room under the cap, so that many links cannot crowd SPF out.
        room = (config.dns.max_lookups - len(self._first)) // 2
        self._lists = lists.subjects(config, self._client, hosts, room)

    async def ask(self, questions: Questions) -> None:
        for question in self._first:
            questions.start(question)
        self._published, self._listings, _ = await asyncio.gather(
            asyncio.gather(*(dmarc.discover(questions, domain) for domain in self._authors)),
            asyncio.gather(*(lists.consult(questions, *pair) for pair in self._lists)),
            self._ask_about_senders(questions),
        )
        names = self._signatures.key_names
        keys = await questions.answers(*((name, "TXT") for name in names))
        self._keys = dict(zip(names, keys, strict=True))

    def conclude(self) -> Lookups:
        proofs = self._spf + self._signatures.verify(self._keys)
        results = proofs.copy()
        for published in self._published:
            result = dmarc.evaluate(published, proofs, self._organisations, self._percentile)
            # Without the client or the envelope's sender, SPF might have passed for all we know.
            if self._spf or result.outcome != "fail":
                results.append(result)
        unanswered = [result.method.upper() for result in results if result.outcome == "temperror"]
        if self._signatures.lacks_body:  # that left them undecided, and not DNS
            unanswered = [method for method in unanswered if method == "SPF"]
        unanswered += [one.name for one in self._listings if not one.is_answered]
        listings = tuple(listing for one in self._listings for listing in one.listings)
        return Lookups(tuple(results), listings, tuple(dict.fromkeys(unanswered)))

    async def _ask_about_senders(self, questions: Questions) -> None:
        helo, mail_from = self._envelope.helo or "", self._envelope.mail_from
        if self._client and mail_from is not None:
            self._spf.append(await spf.check(questions, self._client, helo, mail_from))
        claimed = set(map(registered_domain, self._authors))
        senders = [*(result.domain for result in self._spf), *self._signatures.domains]
        related = [domain for domain in senders if registered_domain(domain) in claimed]
        walks = await asyncio.gather(*(dmarc.walk(questions, domain) for domain in related))
        self._organisations = {domain: one[0] for domain, one in zip(related, walks, strict=True)}
