"""Picks the Authentication-Results that can be believed: our own servers', on the real client.

A sender can write such fields too, but only below those of the receiving server. Nothing here
raises.
"""

from collections.abc import Iterator

from mailfilter.config.settings import Config
from mailfilter.envelope import LOOPBACK, is_outside
from mailfilter.featurize.message import Message
from mailfilter.featurize.patterns import lazy_pattern
from mailfilter.featurize.sender.domains import ascii_domain, registered_domain
from mailfilter.featurize.sender.networks import is_among, standard_ip
from mailfilter.lookups.auth.field import read_results, server_of, stated_client, was_bypassed
from mailfilter.lookups.results import POLICIES, Result

MICROSOFT = "mx.microsoft.com"  # stands for the field without a name that Microsoft 365 writes

_MAX_FIELDS, _MAX_HOPS = 20, 20
_BY_SMTP = lazy_pattern(r"(?i) with (?:E|UTF8)?SMTP")
# The sender's own fields: whatever follows one of them is the sender's too.
_AUTHORS_FIELDS = frozenset(["from", "to", "subject", "date", "message-id", "dkim-signature"])
# iCloud writes a field for each method and each signature. SPF's is the last.
_ICLOUD, _ICLOUD_DKIM, _ICLOUD_SPF = ".icloud.com", "dkim-verifier.icloud.com", "spf.icloud.com"


def trusted_results(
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
