"""Findings from SPF, DKIM, DMARC and ARC, by our look-ups or a trusted server's, and DNS lists.

A pass says who sent a message, not that it is wanted, so it earns next to nothing.
"""

import re
from collections.abc import Iterator

from mailfilter.checks.case import Case
from mailfilter.checks.points import found
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.lookups.results import Result
from mailfilter.verdict import Finding

_SPF = {"pass": "SPF_PASS", "fail": "SPF_FAIL", "softfail": "SPF_SOFTFAIL"}
_LIST_FIELDS = ("list-id", "list-post")
_LIST_DOMAIN = lazy_pattern(r"<(?:mailto:[^@<>]*+@)?([\w.-]++)[>?]", re.IGNORECASE)
_MAX_LIST_FIELD = 1_000
_MAX_NAMED = 3


def check(case: Case) -> Iterator[Finding]:
    if case.lookups.unanswered:
        yield found("DNS_TIMEOUT", f"no answer from DNS for {', '.join(case.lookups.unanswered)}")
    if not case.authentication.results:
        return
    # Forwarding breaks one method or the other, and DMARC's verdict already sums up both.
    is_decided = case.authentication.passed or _results(case, "dmarc", "fail")
    excuse = "DMARC decides" if is_decided else ""
    spf = next((one for one in case.authentication.results if one.method == "spf"), None)
    if spf and spf.outcome in _SPF:
        detail = f"SPF {spf.outcome} for {spf.domain or 'the sender'}"
        yield found(_SPF[spf.outcome], detail, "" if spf.outcome == "pass" else excuse)
    # One good signature is enough (RFC 6376 6.1): lists break the author's and add their own.
    if signed := _results(case, "dkim", "pass"):
        yield found("DKIM_PASS", f"signed by {_domains(signed)}")
    elif broken := _results(case, "dkim", "fail"):
        detail = f"the signature of {_domains(broken)} does not verify"
        yield found("DKIM_FAIL", detail, excuse)
    # A server's arc=pass names no domain, and says only that the seals are whole.
    if sealed := [result for result in _results(case, "arc", "pass") if result.domain]:
        yield found("ARC_PASS", f"vouched for by {_domains(sealed)}")
    if case.authentication.passed and (passes := _results(case, "dmarc", "pass")):
        yield found("DMARC_PASS", f"really from {_domains(passes)}")
    elif case.authentication.failed and (failures := _results(case, "dmarc", "fail")):
        detail = f"not shown to be from {_domains(failures)} (policy: {case.authentication.policy})"
        if _is_list_mail(case):
            yield found("DMARC_FAIL", f"{detail}, via a list", "a list broke it")
        else:
            is_asked = case.authentication.policy != "none"
            yield found("DMARC_FAIL", detail, "the domain asks to refuse it" if is_asked else "")


def dns_lists(case: Case) -> Iterator[Finding]:
    """A DNS list counts once, by its strongest entry. A domain earns a discount only if proven."""
    by_name: dict[str, Finding] = {}
    for listing in sorted(case.lookups.listings, key=lambda listing: -abs(listing.points)):
        is_claim = listing.kind == "domain" and listing.subject not in case.authentication.domains
        if listing.points >= 0 or not is_claim:
            sign = "blocklist" if listing.points > 0 else ""
            finding = Finding(listing.name, listing.points, f"{listing.subject} is listed", sign)
            by_name.setdefault(listing.name, finding)
    return iter(by_name.values())


def _is_list_mail(case: Case) -> bool:
    """Whether it bears its author's broken signature, and the list that it names really sent it."""
    if not case.config.senders.excuse_mailing_lists:
        return False
    fields = " ".join(case.message.field(name)[:_MAX_LIST_FIELD] for name in _LIST_FIELDS)
    lists = set(map(registered_domain, _LIST_DOMAIN.findall(fields)))
    authors = {registered_domain(result.domain) for result in _results(case, "dmarc", "fail")}
    broken = {registered_domain(r.domain) for r in _results(case, "dkim", "fail", "neutral")}
    return bool(lists & case.authentication.domains) and authors <= broken


def _results(case: Case, method: str, *outcomes: str) -> list[Result]:
    return [r for r in case.authentication.results if r.method == method and r.outcome in outcomes]


def _domains(results: list[Result]) -> str:
    domains = dict.fromkeys(result.domain or "its domain" for result in results)
    return ", ".join(list(domains)[:_MAX_NAMED])
