"""Tries the resolver, and each list's test entries (RFC 5782 5), for an administrator."""

import asyncio
from typing import NamedTuple

from mailfilter.config.dns import DnsList, DnsSettings
from mailfilter.lookups.dns import background
from mailfilter.lookups.dns.lists import ALWAYS_LISTED, NEVER_LISTED, is_refusal, question_about
from mailfilter.lookups.dns.resolver import Resolver


class Probe(NamedTuple):
    subject: str
    works: bool
    detail: str


def probe(settings: DnsSettings) -> list[Probe]:
    """The resolver's result and then each list's, within one deadline. Empty without a resolver."""
    return background.submit(_probe(settings)).result() if settings.resolver else []


async def _probe(settings: DnsSettings) -> list[Probe]:
    resolver = Resolver(settings)
    of_lists = (_probe_list(resolver, source) for source in settings.lists)
    return await asyncio.gather(_probe_resolver(resolver), *of_lists)


async def _probe_resolver(resolver: Resolver) -> Probe:
    subject = f"resolver {resolver.settings.resolver}"
    if await resolver.ask(("", "NS")) is None:
        return Probe(subject, False, "does not answer, or will not resolve names for this host")
    return Probe(subject, True, "answers")


async def _probe_list(resolver: Resolver, source: DnsList) -> Probe:
    subject, entry = f"DNS list {source.name}", ALWAYS_LISTED[source.kind]
    listed, control = await asyncio.gather(
        resolver.ask(question_about(entry, source)),
        resolver.ask(question_about(NEVER_LISTED[source.kind], source)),
    )
    if listed is None or control is None:
        return Probe(subject, False, "does not answer")
    if listed and all(is_refusal(code, source) for code in listed):
        return Probe(subject, False, f"refuses our queries with {listed[0]}; see its terms of use")
    if not all(is_refusal(code, source) for code in control):
        return Probe(subject, False, "answers for everything, so it will be switched off")
    if not listed:
        return Probe(subject, False, f"lacks the test entry {entry}; check its zone and its kind")
    return Probe(subject, True, f"lists the test entry {entry} as {', '.join(sorted(listed))}")
