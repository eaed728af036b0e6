"""Whether a message's From domain really sent it: one answer, which every check shares.

It comes from our own look-ups or, where those decide nothing, from a trusted server's
Authentication-Results. Not knowing is never a failure.
"""

from collections.abc import Sequence
from typing import Literal

import msgspec

from mailfilter.config.settings import Config
from mailfilter.featurize.message import Message
from mailfilter.featurize.sender.addresses import domain_of
from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.lookups.auth.reported import trusted_results
from mailfilter.lookups.results import NO_LOOKUPS, POLICIES, Lookups, Policy, Result

State = Literal["passed", "failed", "unproven", "unknown"]
_PASSES = ("pass", "bestguesspass")  # the second is Microsoft's, for a domain without DMARC


class Authentication(msgspec.Struct, frozen=True):
    """`state` is that of the From domain.

    passed: by DMARC, by an aligned DKIM or SPF pass, or on a trusted ARC sealer's word.
    failed: DMARC failed or, with no DMARC verdict, the domain's own SPF did.
    unproven: it was checked, and nothing speaks for or against it.
    unknown: nobody trusted checked it, or DNS did not answer.
    """

    state: State = "unknown"
    results: tuple[Result, ...] = ()
    policy: Policy = "none"  # the one that applies, if DMARC failed

    @property
    def passed(self) -> bool:
        return self.state == "passed"

    @property
    def failed(self) -> bool:
        return self.state == "failed"

    @property
    def known(self) -> bool:
        return self.state != "unknown"

    @property
    def domains(self) -> frozenset[str]:
        """The registered domains that passed DMARC, DKIM or SPF, aligned with From or not."""
        passes = [r for r in self.results if r.outcome == "pass" and r.method != "arc"]
        return frozenset(registered_domain(result.domain) for result in passes if result.domain)


UNKNOWN = Authentication()


def authenticate(
    message: Message, client: str | None, config: Config, lookups: Lookups
) -> Authentication:
    if not (lookups.results or config.senders.trusted_servers):
        return UNKNOWN
    domains = [domain_of(address) for address in message.origin.addresses]
    own = conclude(lookups.results, domains)
    if own.state == "unproven" and not any(result.method == "spf" for result in own.results):
        own = Authentication("unknown", own.results)  # we did not see the client
    if own.known or not config.senders.trusted_servers:
        return own
    # When we are the ones to check, a field that already bears our name is a forgery.
    ours = None if lookups is NO_LOOKUPS else config.dns.results_name
    reported = conclude(trusted_results(message, client, config, ours), domains)
    return reported if reported.known or not own.results else own


def conclude(results: Sequence[Result], domains: Sequence[str]) -> Authentication:
    """With several From domains, any can fail the message, and none can pass it."""
    organisations = set(map(registered_domain, filter(None, domains)))
    aligned = [r for r in results if registered_domain(r.domain) in organisations]
    outcomes = {(result.method, result.outcome) for result in aligned}
    policies = {r.policy for r in aligned if (r.method, r.outcome) == ("dmarc", "fail")}
    policy: Policy = "none"
    state: State
    if any(r.method == "arc" and r.outcome == "pass" and r.domain for r in results):
        state = "passed"
    elif policies:
        state, policy = "failed", max(policies, key=POLICIES.index)
    elif any(method != "arc" and outcome in _PASSES for method, outcome in outcomes):
        state = "passed" if len(domains) == 1 else "unproven"
    elif any(outcome == "temperror" for _, outcome in outcomes):
        state = "unknown"
    elif outcomes & {("spf", "fail"), ("spf", "softfail")}:
        state = "failed"
    else:
        state = "unproven" if any(result.method != "arc" for result in results) else "unknown"
    return Authentication(state, tuple(results), policy)
