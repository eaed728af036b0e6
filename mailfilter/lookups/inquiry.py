"""The look-up step for one message: what to ask, the asking, and what the answers amount to.

Only the asking needs an event loop. Reading the header and verifying signatures cost CPU in
proportion to the message, and may run in any thread.
"""

import asyncio
import ipaddress
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from mailfilter.config.dns import DnsList
from mailfilter.config.settings import Config
from mailfilter.config.site import SiteSettings
from mailfilter.envelope import Envelope, is_outside
from mailfilter.featurize.message import Message
from mailfilter.featurize.mime.fields import Bytes
from mailfilter.featurize.sender.addresses import domain_of
from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.featurize.sender.networks import parse_ip
from mailfilter.lookups.auth import dmarc, spf
from mailfilter.lookups.dns import lists
from mailfilter.lookups.dns.resolver import Questions, Resolver
from mailfilter.lookups.dns.wire import Question, Records
from mailfilter.lookups.results import Listing, Lookups, Result

if TYPE_CHECKING:
    from mailfilter.lookups.auth.signatures import Signatures

# No real client has one of these, so they serve for trying things out (RFC 5782 5).
_FOR_TRIALS = frozenset(f"127.0.0.{last}" for last in range(2, 255))
_SIGNATURE_FIELDS = ("dkim-signature", "arc-seal")


class Answers(NamedTuple):
    keys: dict[str, Records | None]
    spf: Result | None
    published: list[dmarc.Published]
    listings: list[tuple[list[Listing], bool]]


class Inquiry:
    def __init__(self, raw: Bytes, message: Message, envelope: Envelope, config: Config) -> None:
        self._envelope, self._client = envelope, _client(envelope, config.site)
        self._authors = [domain_of(address) for address in message.origin.addresses]
        self._author_domains = [domain for domain in dict.fromkeys(self._authors) if "." in domain]
        self._percentile = zlib.crc32(message.field("message-id").encode(errors="replace")) % 100
        self._signatures: Signatures | None = None
        if any(name in _SIGNATURE_FIELDS for name, _ in message.fields):
            from mailfilter.lookups.auth import signatures

            self._signatures = signatures.Signatures(raw, self._authors, config.senders)
        self._lists = self._list_subjects(message, config) if config.dns.lists else []

    def conclude(self, answers: Answers) -> Lookups:
        results = [answers.spf] if answers.spf else []
        if self._signatures:
            results += self._signatures.verify(answers.keys)
        for published in answers.published:
            result = dmarc.evaluate(published, results, self._percentile)
            # Without the client or the envelope's sender, SPF might have passed for all we know.
            if answers.spf or result.outcome != "fail":
                results.append(result)
        unanswered = [r.method.upper() for r in results if r.outcome == "temperror"]
        listings: list[Listing] = []
        for (source, _), (found, is_answered) in zip(self._lists, answers.listings, strict=True):
            listings += found
            unanswered += [] if is_answered else [source.name]
        return Lookups(tuple(results), tuple(listings), tuple(dict.fromkeys(unanswered)))

    async def ask(self, resolver: Resolver) -> Answers:
        questions = Questions(resolver)
        key_names = self._signatures.key_names() if self._signatures else []
        for_keys: list[Question] = [(name, "TXT") for name in key_names]
        # These come first under the cap, so that a forger cannot crowd them out.
        for domain in self._author_domains:
            for question in dmarc.questions_about(domain):
                questions.start(question)
        for question in for_keys:
            questions.start(question)
        listings, checked = await asyncio.gather(
            asyncio.gather(*(lists.consult(questions, *pair) for pair in self._lists)),
            self._check_spf(questions),
        )
        keys = dict(zip(key_names, await questions.answers(*for_keys), strict=True))
        published = [await dmarc.discover(questions, domain) for domain in self._author_domains]
        return Answers(keys, checked, published, listings)

    async def _check_spf(self, questions: Questions) -> Result | None:
        helo, mail_from = self._envelope.helo or "", self._envelope.mail_from
        if self._client is None or mail_from is None:
            return None
        return await spf.check(questions, self._client, helo, mail_from)

    def _list_subjects(
        self, message: Message, config: Config
    ) -> list[tuple[DnsList, Sequence[str]]]:
        """Lists get half of the cap between them, each with one look-up for its control."""
        sources = config.dns.lists
        of_domains = sum(source.kind == "domain" for source in sources)
        room = config.dns.max_lookups // 2 - 2 * len(sources) + of_domains
        links = sorted(message.links, key=lambda link: link.kind == "image")
        hosts = [*self._authors, domain_of(self._envelope.mail_from or "").strip(">")]
        hosts += [link.host for link in links]
        domains = dict.fromkeys(map(registered_domain, dict.fromkeys(hosts) if of_domains else ()))
        named = [d for d in domains if "." in d and not parse_ip(d) and not config.site.owns(d)]
        subjects = {
            "ip": [self._client] if self._client else [],
            "domain": _from_both_ends(named, max(1, room // max(1, of_domains))),
        }
        return [(source, subjects[source.kind]) for source in sources if subjects[source.kind]]


def _client(envelope: Envelope, site: SiteSettings) -> str | None:
    """Mail from the site's own hosts has no client to check."""
    ip = envelope.ip
    if ip in _FOR_TRIALS and ip is not None:
        networks = (ipaddress.ip_network(network, strict=False) for network in site.networks)
        return None if any(ipaddress.ip_address(ip) in network for network in networks) else ip
    return ip and ip.partition("%")[0] if is_outside(ip, site) else None


def _from_both_ends(domains: list[str], count: int) -> list[str]:
    """So that padding on one side of a link does not hide it."""
    if len(domains) <= count:
        return domains
    return domains[: count - count // 3] + domains[len(domains) - count // 3 :]
