"""DNS blocklists and allowlists (RFC 5782), of addresses and of domains.

A list that refuses us, or that holds what no list may hold, lists nothing, and a warning is
logged. The second kind is left alone for an hour, and then tried again.
"""

import ipaddress
from collections.abc import Sequence

from mailfilter.config.dns import DnsList
from mailfilter.lookups.dns.resolver import Questions
from mailfilter.lookups.dns.wire import Question, Records
from mailfilter.lookups.results import Listing

# RFC 5782 5: what every list holds, and what none may.
ALWAYS_LISTED = {"ip": "127.0.0.2", "domain": "test"}
NEVER_LISTED = {"ip": "127.0.0.1", "domain": "invalid"}


def question_about(subject: str, source: DnsList) -> Question:
    if source.kind == "ip":
        subject = ipaddress.ip_address(subject).reverse_pointer.rsplit(".", 2)[0]
    return f"{subject}.{source.zone.lower().rstrip('.')}", "A"


def is_refusal(code: str, source: DnsList) -> bool:
    """Whether it is one of the answers by which lists say "not for you", or no list's at all."""
    if code in source.codes:
        return False
    is_error = code.startswith("127.255.255.") or code.endswith(".255") or code == "127.0.0.1"
    return is_error or not code.startswith("127.")


async def consult(
    questions: Questions, source: DnsList, subjects: Sequence[str]
) -> tuple[list[Listing], bool]:
    """The listings, and whether every question was answered."""
    resolver = questions.resolver
    switched_off = f"the DNS list {source.name} answers for everything, and is switched off"
    if resolver.has_warned(switched_off):
        return [], True
    control = question_about(NEVER_LISTED[source.kind], source)
    asked = [question_about(subject, source) for subject in subjects]
    # The control goes along with the rest, so that a listing need not wait for it afterwards.
    questions.start(control)
    answers = await questions.answers(*asked)
    if any(is_refusal(code, source) for codes in answers for code in codes or ()):
        resolver.warn(f"the DNS list {source.name} refuses our queries; see its terms of use")
    listings = [
        Listing(source.name, points, subject, source.kind)
        for subject, codes in zip(subjects, answers, strict=True)
        for points in _points(codes or (), source)
    ]
    if listings:
        [codes] = await questions.answers(control)
        if codes is None:
            return [], False
        if not all(is_refusal(code, source) for code in codes):
            resolver.warn(switched_off)
            return [], True
    return listings, None not in answers


def _points(codes: Records, source: DnsList) -> list[float]:
    listed = [code for code in codes if not is_refusal(code, source)]
    return [points for code in listed for points in source.points_for(code)]
