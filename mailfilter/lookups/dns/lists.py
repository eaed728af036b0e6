"""DNS blocklists and allowlists (RFC 5782), of addresses and of domains.

A list that refuses us, or that holds what no list may hold, lists nothing, and a warning is
logged. The second kind is left alone for an hour, and then tried again.
"""

import asyncio
import ipaddress
from collections.abc import Sequence
from typing import NamedTuple

from mailfilter.config.dns import DnsList, DnsSettings
from mailfilter.config.settings import Config
from mailfilter.featurize.sender.domains import ascii_domain, registered_domain
from mailfilter.featurize.sender.networks import parse_ip
from mailfilter.lookups.dns.resolver import Questions, Resolver
from mailfilter.lookups.dns.wire import Question
from mailfilter.lookups.results import Listing

# RFC 5782 5: what every list holds, and what none may.
_ALWAYS_LISTED = {"ip": "127.0.0.2", "domain": "test"}
_NEVER_LISTED = {"ip": "127.0.0.1", "domain": "invalid"}


class Consulted(NamedTuple):
    name: str
    listings: list[Listing]
    is_answered: bool


class Probe(NamedTuple):
    subject: str
    works: bool
    detail: str


def subjects(
    config: Config, client: str | None, hosts: Sequence[str], room: int
) -> list[tuple[DnsList, list[str]]]:
    """What to ask each list, in `room` look-ups. Each list's test entry takes one of them."""
    sources = config.dns.lists
    asked = [(source, [client]) for source in sources if client and source.kind == "ip"]
    if of_domains := [source for source in sources if source.kind == "domain"]:
        share = max(1, (room - len(sources) - len(asked)) // len(of_domains))
        names = [name for name in dict.fromkeys(map(ascii_domain, hosts)) if "." in name]
        names = [name for name in names if not (parse_ip(name) or config.site.owns(name))]
        domains = _from_both_ends(list(dict.fromkeys(map(registered_domain, names))), share)
        # Hosts get the room that is left, so that many under one domain cannot hide another.
        below = _from_both_ends([n for n in names if n not in domains], share - len(domains))
        asked += [(one, domains + below * one.takes_hosts) for one in of_domains if domains]
    return asked


def _from_both_ends(names: list[str], count: int) -> list[str]:
    """The first and the last names, so that filler links on one side cannot hide a bad one."""
    if len(names) <= count:
        return names
    return names[: count - count // 3] + names[len(names) - count // 3 :]


def _question_about(subject: str, source: DnsList) -> Question:
    if source.kind == "ip":
        subject = ipaddress.ip_address(subject).reverse_pointer.rsplit(".", 2)[0]
    return f"{subject}.{source.zone.lower().rstrip('.')}", "A"


def _is_refusal(code: str, source: DnsList) -> bool:
    """Whether it is one of the answers by which lists say "not for you", or no list's at all."""
    if code in source.codes:
        return False
    is_error = code.startswith("127.255.255.") or code.endswith(".255") or code == "127.0.0.1"
    return is_error or not code.startswith("127.")


async def consult(questions: Questions, source: DnsList, subjects: Sequence[str]) -> Consulted:
    resolver = questions.resolver
    switched_off = f"the DNS list {source.name} answers for everything, and is switched off"
    if resolver.has_warned(switched_off):
        return Consulted(source.name, [], True)
    control = _question_about(_NEVER_LISTED[source.kind], source)
    asked = [_question_about(subject, source) for subject in subjects]
    # The entry that no list may hold is asked for now, so that a listing need not wait for it.
    questions.start(control)
    answers = await questions.answers(*asked)
    if any(_is_refusal(code, source) for codes in answers for code in codes or ()):
        resolver.warn(f"the DNS list {source.name} refuses our queries; see its terms of use")
    listings = [
        Listing(source.name, points, subject, source.kind)
        for subject, codes in zip(subjects, answers, strict=True)
        for code in codes or ()
        if not _is_refusal(code, source)
        for points in source.points_for(code)
    ]
    if listings:
        [codes] = await questions.answers(control)
        if codes is None:
            return Consulted(source.name, [], False)
        if not all(_is_refusal(code, source) for code in codes):
            resolver.warn(switched_off)
            return Consulted(source.name, [], True)
    return Consulted(source.name, listings, None not in answers)


def probe(settings: DnsSettings) -> list[Probe]:
    """Tries the resolver, then each list's test entries. Empty without a resolver."""

    async def try_all() -> list[Probe]:
        resolver = Resolver(settings)
        of_lists = asyncio.gather(*(_probe_list(resolver, source) for source in settings.lists))
        works = await resolver.ask(("", "NS")) is not None
        detail = "answers" if works else "does not answer, or will not resolve names for this host"
        return [Probe(f"resolver {settings.resolver}", works, detail), *await of_lists]

    return asyncio.run(try_all()) if settings.resolver else []


async def _probe_list(resolver: Resolver, source: DnsList) -> Probe:
    subject, entry = f"DNS list {source.name}", _ALWAYS_LISTED[source.kind]
    listed, control = await asyncio.gather(
        resolver.ask(_question_about(entry, source)),
        resolver.ask(_question_about(_NEVER_LISTED[source.kind], source)),
    )
    if listed is None or control is None:
        return Probe(subject, False, "does not answer")
    if listed and all(_is_refusal(code, source) for code in listed):
        return Probe(subject, False, f"refuses our queries with {listed[0]}; see its terms of use")
    if not all(_is_refusal(code, source) for code in control):
        return Probe(subject, False, "answers for everything, so it will be switched off")
    if not listed:
        return Probe(subject, False, f"lacks the test entry {entry}; check its zone and its kind")
    return Probe(subject, True, f"lists the test entry {entry} as {', '.join(sorted(listed))}")
