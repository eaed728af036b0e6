"""SPF (RFC 7208), evaluated by pyspf without letting it wait.

pyspf asks one blocking question at a time. Here it is run over the answers in hand, with a
harmless stand-in for each missing one, and run again when they have come. So the includes of a
record are fetched side by side, and the last run sees only real answers.
"""

import asyncio
from typing import cast

import spf

from mailfilter.featurize.sender.domains import ascii_domain
from mailfilter.lookups.dns.resolver import Questions
from mailfilter.lookups.dns.wire import Kind, Question, Records
from mailfilter.lookups.results import Result

# pyspf's patterns are slow on long terms, and a sender writes its own record.
_MAX_RECORD, _MAX_TERM = 8_192, 320
_MAX_LOCAL_PART = 256
_MATCHES_NOTHING = "v=spf1"


async def check(questions: Questions, ip: str, helo: str, mail_from: str) -> Result:
    """The null sender is checked by its HELO name (RFC 7208 2.4)."""
    local, _, domain = mail_from.strip("<>").rpartition("@")
    domain = ascii_domain(domain or helo)
    if "." not in domain or domain.startswith("["):
        return Result("spf", "none", domain)
    sender = f"{local[:_MAX_LOCAL_PART].replace('@', '') or 'postmaster'}@{domain}"
    while True:
        run = _Run(questions, ip, sender, ascii_domain(helo) or "unknown")
        try:
            outcome = run.check()[0]
        except Exception:  # pyspf lets various errors out on malformed macros
            outcome = "permerror"
        if not run.missing:
            return Result("spf", outcome, domain)
        # Those after the first may turn out not to matter, so they must not hold us up.
        await questions.answers(run.missing[0])
        if not questions.start(run.missing[0]).done():
            return Result("spf", "temperror", domain)
        await asyncio.sleep(0)


class _Run(spf.query):  # type: ignore[misc]
    void_lookups: int

    def __init__(self, questions: Questions, ip: str, sender: str, helo: str) -> None:
        super().__init__(ip, sender, helo)
        self._questions = questions
        self.missing: list[Question] = []

    def dns(self, name: object, qtype: str, ignore_void: bool = False) -> list[object]:
        question = (str(name).lower().removesuffix("."), cast(Kind, qtype))
        answer = self._questions.start(question)
        if not answer.done():
            self.missing.append(question)
            return _as_pyspf((_MATCHES_NOTHING,) if qtype == "TXT" else (), qtype)
        records = answer.result()
        if records is None:
            raise spf.TempError("no answer")
        if not records and not ignore_void:
            self.void_lookups += 1
            if self.void_lookups > spf.MAX_VOID_LOOKUPS:
                raise spf.PermError("too many empty answers")  # RFC 7208 4.6.4
        return _as_pyspf(records, qtype)

    def dns_spf(self, domain: str) -> str | None:
        record: str | None = super().dns_spf(domain)
        if record and (len(record) > _MAX_RECORD or max(map(len, record.split(" "))) > _MAX_TERM):
            raise spf.PermError("the record is too long")
        return record

    def get_explanation(self, spec: str) -> None:
        """Nobody would read it, so it is not worth a look-up."""


def _as_pyspf(records: Records, kind: str) -> list[object]:
    if kind == "TXT":
        return [[record.encode("latin-1")] for record in records]
    return [(0, record) for record in records] if kind == "MX" else list(records)
