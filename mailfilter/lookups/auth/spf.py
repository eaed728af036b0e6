"""SPF (RFC 7208), evaluated by pyspf without letting it wait.

pyspf asks one blocking question at a time. Here it is run over the answers in hand, with a
harmless stand-in for each missing one, and run again when they have come. So the includes of a
record are fetched side by side, and the last run sees only real answers.
"""

import asyncio
import contextlib
from collections.abc import Callable
from typing import cast

import spf

from mailfilter.featurize.sender.domains import ascii_domain
from mailfilter.lookups.dns.resolver import Questions
from mailfilter.lookups.dns.wire import Kind, Question, Records
from mailfilter.lookups.results import Result

# pyspf's patterns are slow on long terms, and a sender writes its own record.
_MAX_RECORD, _MAX_TERM = 8_192, 320
_MAX_LOCAL_PART = 256


async def check(questions: Questions, ip: str, helo: str, mail_from: str) -> Result:
    """The null sender is checked by its HELO name (RFC 7208 2.4)."""
    local, _, domain = mail_from.rpartition("@")
    domain = ascii_domain(domain or helo)
    if "." not in domain or domain.startswith("["):
        return Result("spf", "none", domain)
    sender = f"{local[:_MAX_LOCAL_PART].replace('@', '') or 'postmaster'}@{domain}"
    missing: list[Question] = []

    def in_hand(question: Question) -> Records | None:
        if (answer := questions.start(question)).done():
            return answer.result()
        missing.append(question)
        return ("v=spf1",) if question[1] == "TXT" else ()

    while True:
        outcome = "permerror"
        with contextlib.suppress(Exception):  # pyspf lets many kinds out on malformed macros
            outcome = _Query(in_hand, ip, sender, ascii_domain(helo) or "unknown").check()[0]
        if not missing:
            return Result("spf", outcome, domain)
        # Wait only for the first: its answer may make the other questions needless.
        await questions.answers(missing[0])
        if not questions.start(missing[0]).done():
            return Result("spf", "temperror", domain)
        missing.clear()
        await asyncio.sleep(0)


def library_works() -> bool:
    """Whether pyspf still calls the methods that we replace."""
    records = {("a.invalid", "TXT"): ("v=spf1 mx -all",), ("a.invalid", "MX"): ("a.invalid",)}
    query = _Query(lambda asked: records.get(asked, ("192.0.2.1",)), "192.0.2.1", "a@a.invalid", "")
    return callable(spf.query.dns) and query.check()[0] == "pass" and query.terms == 1


class _Query(spf.query):  # type: ignore[misc]
    def __init__(
        self, ask: Callable[[Question], Records | None], ip: str, sender: str, helo: str
    ) -> None:
        super().__init__(ip, sender, helo)
        self._ask, self._opens_term = ask, False
        self.terms = self._void_terms = 0

    def check_lookups(self) -> None:
        """pyspf calls it at the start of each term that needs DNS."""
        self.terms, self._opens_term = self.terms + 1, True
        super().check_lookups()

    def dns(self, name: object, qtype: str, ignore_void: bool = False) -> list[object]:
        records = self._ask((str(name).lower().removesuffix("."), cast(Kind, qtype)))
        if records is None:
            raise spf.TempError("no answer")
        # RFC 7208 4.6.4 limits empty terms. A host of `mx` or `ptr` without an address is not one.
        self._void_terms += self._opens_term and not records
        self._opens_term = False
        if self._void_terms > spf.MAX_VOID_LOOKUPS:
            raise spf.PermError("too many terms without an answer")
        if qtype == "TXT":
            return [[record.encode("latin-1")] for record in records]
        return [(0, record) for record in records] if qtype == "MX" else list(records)

    def dns_spf(self, domain: str) -> str | None:
        record: str | None = super().dns_spf(domain)
        if record and (len(record) > _MAX_RECORD or max(map(len, record.split(" "))) > _MAX_TERM):
            raise spf.PermError("the record is too long")
        return record

    def get_explanation(self, spec: str) -> None:
        """Nobody would read it, so it is not worth a look-up."""
