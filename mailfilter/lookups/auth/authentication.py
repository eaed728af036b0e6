"""Whether a message's From domain really sent it: one answer, which every check shares.

It comes from our own look-ups or, where those decide nothing, from a trusted server's
Authentication-Results. Not knowing is never a failure. A sender can write such fields too, but
only below the receiving server's. Nothing here raises.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from mailfilter.config.settings import Config
from mailfilter.envelope import LOOPBACK, is_outside
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.message import Message
from mailfilter.featurize.sender.addresses import domain_of
from mailfilter.featurize.sender.domains import ascii_domain, registered_domain
from mailfilter.featurize.sender.networks import is_among, standard_ip
from mailfilter.lookups.auth.field import read_results, server_of, stated_client, was_bypassed
from mailfilter.lookups.results import NO_LOOKUPS, POLICIES, Lookups, Policy, Result

State = Literal["passed", "failed", "unproven", "unknown"]
_PASSES = ("pass", "bestguesspass")  # the second is Microsoft's, for a domain without DMARC
MICROSOFT = "mx.microsoft.com"  # stands for the field without a name that Microsoft 365 writes
_MAX_FIELDS, _MAX_HOPS = 20, 20
_BY_SMTP = lazy_pattern(r"(?i) with (?:E|UTF8)?SMTP")
# The sender's own fields: whatever follows one of them is the sender's too.
_AUTHORS_FIELDS = frozenset(["from", "to", "subject", "date", "message-id", "dkim-signature"])
# iCloud writes a field for each method and each signature. SPF's is the last.
_ICLOUD, _ICLOUD_DKIM, _ICLOUD_SPF = ".icloud.com", "dkim-verifier.icloud.com", "spf.icloud.com"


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
    reported = conclude(_trusted_results(message, client, config, ours), domains)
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


def _trusted_results(
    message: Message, client: str | None, config: Config, ignored: str | None
) -> list[Result]:
    """Each method is taken from the topmost trusted field to name it."""
    fields = list(_trusted_fields(message, config, ignored and ascii_domain(ignored)))
    author_domain, results = message.origin.domain, list[Result]()
    for _, server, value in fields:
        settled = {result.method for result in results}
        if server == _ICLOUD_DKIM and fields[-1][1] == _ICLOUD_SPF:
            settled.discard("dkim")
        for result in read_results(value, author_domain):
            if server.endswith(_ICLOUD) and result.method == "dmarc":
                stated = message.field("x-dmarc-info")
                policy = next((p for p in POLICIES if f"dmarc-policy={p}" in stated), result.policy)
                result = Result("dmarc", result.outcome, result.domain, policy)
            results += [] if result.method in settled else [result]
    if fields and not _saw_real_client(message, client, config, *fields[0]):
        # SPF may have failed only for the gateway's sake, so all but the passes is undecided.
        passes = [result for result in results if result.outcome == "pass"]
        return [*passes, Result("dmarc", "temperror", author_domain)]
    return results


def _trusted_fields(
    message: Message, config: Config, ignored: str | None
) -> Iterator[tuple[int, str, str]]:
    """The place, server and value of the topmost, and of those that our servers wrote below it."""
    names = [name for name, _ in message.fields]
    places = [place for place, name in enumerate(names) if name == "authentication-results"]
    # The Received field that stands in for a milter's envelope is not the server's.
    outside = [hop for hop in message.route if hop.receiver and is_outside(hop.ip, config.site)]
    top = None
    for place in places[:_MAX_FIELDS]:
        server = server_of(value := message.fields[place][1])
        if server == ignored or not config.senders.trusts(server or MICROSOFT):
            continue
        above = [hop for hop in outside if hop.place < place]
        if top is None:
            # Gmail and Sendmail write right below their Received; nobody writes further down.
            arrivals = [hop.place for hop in above if config.senders.trusts(hop.receiver)]
            if arrivals and {"received", *_AUTHORS_FIELDS} & {*names[arrivals[0] + 1 : place]}:
                return
            top = place
        else:
            between = set(names[top:place])
            if not server or between & _AUTHORS_FIELDS:
                return
            # OpenDMARC and OpenARC sum up the fields of earlier milters, which must follow theirs.
            methods = {result.method for result in read_results(message.fields[top][1], "")}
            has_more = methods in ({"dmarc"}, {"arc"}) or server.endswith(_ICLOUD)
            is_past_arrival = above or names[:place].count("received") > _MAX_HOPS
            if is_past_arrival and ("received" in between or not has_more):
                return
        yield place, server, value
        if server in ("", _ICLOUD_SPF):  # Microsoft writes one field
            return


def _saw_real_client(
    message: Message, client: str | None, config: Config, place: int, server: str, value: str
) -> bool:
    """False if a gateway, such as Docker's or a relay of the site, stood in for the client."""
    if was_bypassed(value):
        return False
    # A milter is told the client, and gets no Received field for it.
    if stated := standard_ip(stated_client(value) or "") or (None if message.route else client):
        return is_outside(stated, config.site)
    hops = []
    for hop in message.route:  # our servers wrote those down to the first outside client
        is_arrival = is_outside(hop.ip, config.site)
        is_delivery = hop.place < place and not _BY_SMTP.search(message.fields[hop.place][1])
        if is_arrival or not is_delivery:
            hops.append(hop)
        if is_arrival:
            break
    named = [hop for hop in hops if hop.receiver == server]
    if client and not (named or is_outside(client, config.site) or is_among(client, LOOPBACK)):
        return False  # the server that calls us took it from a gateway
    related = [hop for hop in hops if registered_domain(hop.receiver) == registered_domain(server)]
    checked = named or related or hops
    return not checked or is_outside(checked[-1].ip, config.site)
