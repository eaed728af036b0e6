"""DMARC (RFC 7489): finds a domain's record, and holds SPF's and DKIM's results against it.

The `dmarc` library reads the record. Alignment is decided here, since the library aligns any
parent with its child, even across a public suffix. No reports are sent.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.lookups.dns.resolver import Questions
from mailfilter.lookups.dns.wire import Question
from mailfilter.lookups.results import Policy, Result

_VERSION = re.compile(r"[Vv][ \t]*=[ \t]*DMARC1[ \t]*(?:;|$)")
_MILDER: dict[str, Policy] = {"reject": "quarantine", "quarantine": "none", "none": "none"}


class Published(NamedTuple):
    """The DMARC records that cover a domain, or None if DNS did not say."""

    domain: str
    records: list[str] | None
    is_inherited: bool = False


def questions_about(domain: str) -> list[Question]:
    owners = dict.fromkeys([domain, registered_domain(domain)])
    return [(f"_dmarc.{owner}", "TXT") for owner in owners]


async def discover(questions: Questions, domain: str) -> Published:
    """The domain's own record, or else its organisation's (RFC 7489 6.6.3)."""
    for place, question in enumerate(questions_about(domain)):
        [texts] = await questions.answers(question)
        if texts is None:
            return Published(domain, None)
        if records := list(filter(_VERSION.match, texts)):
            return Published(domain, records, is_inherited=place > 0)
    return Published(domain, [])


def evaluate(published: Published, results: Sequence[Result], percentile: int) -> Result:
    """`percentile`, from 0 to 99, places this message for a policy that has `pct`."""
    domain = published.domain
    if published.records is None:
        return Result("dmarc", "temperror", domain)
    if len(published.records) != 1:
        return Result("dmarc", "none", domain)
    import dmarc

    try:
        text = ";".join(part for part in published.records[0].split(";") if "=" in part)
        record = dmarc.DMARC().parse_record(text, domain, strict=False)
    except dmarc.RecordSyntaxError:
        return Result("dmarc", "permerror", domain)
    modes = {"spf": record.aspf, "dkim": record.adkim}
    outcomes = {
        result.outcome
        for result in results
        if result.method in modes
        and registered_domain(result.domain) == registered_domain(domain)
        and (result.domain == domain or modes[result.method] is dmarc.DMARCAlignment.RELAXED)
    }
    if "pass" in outcomes:
        return Result("dmarc", "pass", domain)
    if "temperror" in outcomes or Result("arc", "temperror") in results:
        return Result("dmarc", "temperror", domain)
    policy: Policy = (published.is_inherited and record.sp.value) or record.p.value
    is_sampled = percentile < record.pct  # the others get the next milder policy (6.6.4)
    return Result("dmarc", "fail", domain, policy if is_sampled else _MILDER[policy])
