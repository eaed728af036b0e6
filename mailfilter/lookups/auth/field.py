"""The Authentication-Results field (RFC 8601): as servers really write it, and as we do.

Nothing here raises, and all of it runs in linear time.
"""

import re
from collections.abc import Iterator, Sequence

from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.sender.domains import ascii_domain
from mailfilter.lookups.results import POLICIES, Policy, Result

_MAX_LENGTH = 8_000
_GMAIL = "mx.google.com"
_TOKEN = lazy_pattern(r'\\.|[()";]|[^\\()";]+', re.DOTALL)
_ASSIGNMENT = lazy_pattern(r"(?<![^\s=])([^\s=]++)\s*+=\s*+(\S++)")
_DEFUSED = lazy_pattern(r"[\s;=]")
_REMARKED_POLICY = lazy_pattern(r"\b(p|sp|policy|dis)=(none|quarantine|reject)\b")
_MICROSOFTS_CLIENT = lazy_pattern(r" *+sender ip is (\S++)")
_SAFE_DOMAIN = lazy_pattern(r"[a-z0-9_.-]+")
# For each method, the properties that name the domain it speaks of, best first.
_DOMAIN_PROPERTIES = {
    "dmarc": ("header.from",),
    "dkim": ("header.d", "header.i"),
    "spf": ("smtp.mailfrom", "smtp.mfrom", "envelope-from"),
    "arc": (),
}


def results_value(name: str, results: Sequence[Result]) -> str:
    """Our own, in ASCII, a result a line, folded with LF and a tab."""
    return ";\n\t".join([name, *(list(map(_written, results)) or ["none"])])


def claims(value: bytes, name: str) -> bool:
    """Whether an incoming field's value, folded or not, could pass for one of ours."""
    server = server_of(value.decode("latin-1"))
    # Without a name in reach, it may hide behind a comment that is longer than we read.
    return server == ascii_domain(name) or (not server and value.lstrip().startswith(b"("))


def server_of(value: str) -> str:
    """The name that starts a field, without OpenDKIM's "/queue ID". Empty if it has none."""
    first = next(_split(value))[0].split()
    nameless = not first or "=" in first[0] or "".join(first[1:2]).startswith("=")
    return "" if nameless else ascii_domain(first[0].partition("/")[0])


def read_results(value: str, author_domain: str) -> list[Result]:
    """A failure bears the policy that the server found to apply to this message."""
    results, statements = [], list(_statements(value))
    # Microsoft's verdict on all the evidence, such as a trusted forwarder's ARC seal.
    is_excused = any(statement[:2] == ("compauth", "pass") for statement in statements)
    for method, outcome, properties, remarks in statements:
        if method in _DOMAIN_PROPERTIES:
            named = next(filter(None, map(properties.get, _DOMAIN_PROPERTIES[method])), "")
            domain = ascii_domain(named.rpartition("@")[2].strip("<>"))
            policy: Policy = "none"
            if method == "dmarc":
                domain = domain or author_domain
                is_inherited = author_domain.endswith(f".{domain}")
                if not is_excused:
                    policy = _policy(server_of(value), properties, remarks, is_inherited)
            results.append(Result(method, outcome, domain, policy))
    return results


def was_bypassed(value: str) -> bool:
    """Microsoft's reasons 4xx and 9xx: it was told not to judge, as behind a gateway."""
    return any(
        (method, outcome) == ("compauth", "none") and properties.get("reason", " ")[0] in "49"
        for method, outcome, properties, _ in _statements(value)
    )


def stated_client(value: str) -> str | None:
    """The address that was checked, if the field says so where no sender's words can stand."""
    for method, _, properties, remarks in _statements(value):
        if method == "spf" and (stated := _MICROSOFTS_CLIENT.match(remarks)):
            return stated[1]
        if method == "iprev":
            return properties.get("smtp.remote-ip") or properties.get("policy.iprev")
    return None


def _policy(server: str, properties: dict[str, str], remarks: str, is_inherited: bool) -> Policy:
    remarked = dict(reversed(_REMARKED_POLICY.findall(remarks)))
    override = properties.get("policy.override-reason")
    is_inherited |= properties.get("policy.policy-from") == "sp"
    for_subdomains = properties.get("policy.published-subdomain-policy") or remarked.get("sp")
    stated = (  # the most telling first
        # Gmail's dis= is what applied. OpenDMARC's is "none" whenever it is set not to reject.
        remarked.get("dis") if server == _GMAIL or "arc=pass" in remarks else None,
        # Fastmail's "local_policy" only means that it does not reject. Other reasons excuse.
        properties.get("policy.evaluated-disposition") if override == "local_policy" else None,
        properties.get("policy.applied-disposition"),
        None if override in (None, "local_policy") else "none",
        for_subdomains if is_inherited else None,
        *map(properties.get, ("policy.published-domain-policy", "policy.dmarc", "action")),
        *map(remarked.get, ("p", "policy")),
    )
    # Microsoft's "oreject" is reject, and its "pct.reject" is for mail that `pct` left out.
    word = next(filter(None, stated), "").removeprefix("o").removeprefix(".")
    return next((policy for policy in POLICIES if policy == word), "none")


def _written(result: Result) -> str:
    words = [f"{result.method}={result.outcome}"]
    if (result.method, result.outcome) == ("dmarc", "fail"):
        words.append(f"(p={result.policy})")
    if _SAFE_DOMAIN.fullmatch(result.domain):  # the sender chose it
        name, *_ = _DOMAIN_PROPERTIES[result.method] or ["header.d"]
        words.append(f"{name}={result.domain}")
    return " ".join(words)


def _statements(value: str) -> Iterator[tuple[str, str, dict[str, str], str]]:
    """Each one's method, outcome, properties and comments."""
    for text, remarks in _split(value):
        (method, outcome), *pairs = _ASSIGNMENT.findall(text) or [("", "")]
        yield method.partition("/")[0], outcome, dict(reversed(pairs)), remarks


def _split(value: str) -> Iterator[tuple[str, str]]:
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
