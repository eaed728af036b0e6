"""Reads Authentication-Results (RFC 8601) as servers really write it, and picks what to believe.

A sender can write such fields too, but only below those of the receiving server. Nothing here
raises, and all of it runs in linear time.
"""

import re
from collections.abc import Iterator

from mailfilter.config.settings import Config
from mailfilter.envelope import NO_ENVELOPE, completed, is_outside
from mailfilter.featurize.message import Message
from mailfilter.featurize.patterns import lazy_pattern
from mailfilter.featurize.sender.domains import ascii_domain
from mailfilter.lookups.results import Policy, Result

MICROSOFT = "mx.microsoft.com"  # stands for the field without a name that Microsoft 365 writes

_FIELD = "authentication-results"
_MAX_LENGTH, _MAX_FIELDS, _MAX_HOPS = 8_000, 20, 20
# The sender's own fields: whatever follows one of them is the sender's too.
_AUTHORS_FIELDS = frozenset(["from", "to", "subject", "date", "message-id", "dkim-signature"])
_TOKEN = lazy_pattern(r'\\.|[()";]|[^\\()";]+', re.DOTALL)
_ASSIGNMENT = lazy_pattern(r"(?<![^\s=])([^\s=]++)\s*+=\s*+(\S++)")
_RECEIVER = lazy_pattern(r" by ++([\w.-]++)")
_DEFUSED = lazy_pattern(r"[\s;=]")
_REMARKED_POLICY = lazy_pattern(r"\b(p|sp|policy)=(none|quarantine|reject)\b")
# For each method, the properties that name the domain it speaks of, best first.
_DOMAIN_PROPERTIES = {
    "dmarc": ("header.from",),
    "dkim": ("header.d", "header.i"),
    "spf": ("smtp.mailfrom", "smtp.mfrom", "envelope-from"),
    "arc": (),
}
_POLICY_PROPERTIES = ("policy.published-domain-policy", "policy.dmarc", "action")


def trusted_results(
    message: Message, config: Config, author_domain: str, ignored: str | None
) -> list[Result]:
    """What the trusted servers reported. Each method is taken from the topmost field to name it."""
    results: list[Result] = []
    for value in _trusted_fields(message, config, ignored and ascii_domain(ignored)):
        settled = {result.method for result in results}
        results += [r for r in read_results(value, author_domain) if r.method not in settled]
    return results


def server_of(value: str) -> str:
    """The name that starts a field, without OpenDKIM's "/queue ID". Empty if it has none."""
    first = next(_statements(value))[0].split()
    nameless = not first or "=" in first[0] or "".join(first[1:2]).startswith("=")
    return "" if nameless else ascii_domain(first[0].partition("/")[0])


def read_results(value: str, author_domain: str) -> list[Result]:
    results = []
    for text, remarks in _statements(value):
        (method, outcome), *pairs = _ASSIGNMENT.findall(text) or [("", "")]
        method, properties = method.partition("/")[0], dict(reversed(pairs))
        if method in _DOMAIN_PROPERTIES:
            named = next(filter(None, map(properties.get, _DOMAIN_PROPERTIES[method])), "")
            domain = ascii_domain(named.rpartition("@")[2].strip("<>"))
            policy: Policy = "none"
            if method == "dmarc" and not domain:
                domain = author_domain
            if method == "dmarc":
                policy = _policy(properties, remarks, author_domain.endswith(f".{domain}"))
            results.append(Result(method, outcome, domain, policy))
    return results


def _trusted_fields(message: Message, config: Config, ignored: str | None) -> Iterator[str]:
    """The topmost trusted field, and those below it that were added after the mail came in."""
    fields = message.fields
    places = [place for place, (name, _) in enumerate(fields) if name == _FIELD][:_MAX_FIELDS]
    top = None
    for place in places:
        server = server_of(fields[place][1])
        if server == ignored or not config.senders.trusts(server or MICROSOFT):
            continue
        if top is None:
            if _is_past_arrival(message, place, config):
                return
            top = place
        elif not server or _is_senders(message, top, place, config):
            return
        yield fields[place][1]
        if not server:  # Microsoft writes one field
            return


def _is_past_arrival(message: Message, place: int, config: Config) -> bool:
    """Whether the sender's own fields lie between a trusted server's Received and this place.

    Right below that Received proves nothing: Gmail and Sendmail put their fields there.
    """
    has_arrived = False
    for name, value in message.fields[:place]:
        if has_arrived and (name == "received" or name in _AUTHORS_FIELDS):
            return True
        if name == "received" and (receiver := _RECEIVER.search(value, 0, _MAX_LENGTH)):
            is_ours = config.senders.trusts(ascii_domain(receiver[1]))
            has_arrived = is_ours and _names_outsider([(name, value)], config)
    return False


def _is_senders(message: Message, top: int, place: int, config: Config) -> bool:
    between = {name for name, _ in message.fields[top:place]}
    if between & _AUTHORS_FIELDS:
        return True
    # OpenDMARC and OpenARC sum up the fields of earlier milters, so those must follow theirs.
    methods = {result.method for result in read_results(message.fields[top][1], "")}
    if methods in ({"dmarc"}, {"arc"}) and "received" not in between:
        return False
    # The Received field that stands in for a milter's envelope is not a hop, and does not count.
    traces = [field for field in message.fields[:place] if field[0] == "received"]
    return len(traces) > _MAX_HOPS or _names_outsider(traces, config)


def _names_outsider(traces: list[tuple[str, str]], config: Config) -> bool:
    return is_outside(completed(NO_ENVELOPE, Message("", "", traces), config.site).ip, config.site)


def _policy(properties: dict[str, str], remarks: str, is_subdomain: bool) -> Policy:
    # Fastmail and Gmail say so when they know a forwarder, and set the policy aside.
    if "policy.override-reason" in properties or "dis=none arc=pass" in remarks:
        return "none"
    remarked = dict(reversed(_REMARKED_POLICY.findall(remarks)))
    stated = [remarked.get("sp")] if is_subdomain else []
    stated += [*map(properties.get, _POLICY_PROPERTIES), remarked.get("p"), remarked.get("policy")]
    word = next(filter(None, stated), "")
    # Microsoft also has "oreject" and "pct.quarantine".
    return "reject" if "reject" in word else "quarantine" if "quarantine" in word else "none"


def _statements(value: str) -> Iterator[tuple[str, str]]:
    """Each part between semicolons, and its comments. Quoted text is defused, since it and
    comments can echo what the sender wrote."""
    text: list[str] = []
    remarks: list[str] = []
    depth, quoted = 0, False
    # A field holds one character a byte, and may be UTF-8 (RFC 8616).
    decoded = value[:_MAX_LENGTH].encode("latin-1", "replace").decode(errors="replace")
    for token in _TOKEN.findall(decoded.lower()):
        if token == '"' and not depth:
            quoted = not quoted
        elif quoted:
            text.append(_DEFUSED.sub("_", token))
        elif token in "()":
            depth = max(0, depth + (1 if token == "(" else -1))
            text.append(" ")
            remarks.append(" ")
        elif depth:
            remarks.append(token)
        elif token == ";":
            yield "".join(text), "".join(remarks)
            text, remarks = [], []
        else:
            text.append(token)
    # The cut may have shortened "bank.example.evil.example".
    yield ("", "") if len(value) > _MAX_LENGTH else ("".join(text), "".join(remarks))
