"""Our own Authentication-Results field (RFC 8601): its value, and knowing a forged one."""

from collections.abc import Sequence

from mailfilter.featurize.patterns import lazy_pattern
from mailfilter.featurize.sender.domains import ascii_domain
from mailfilter.lookups.auth.reported import server_of
from mailfilter.lookups.results import Result

_PROPERTY = {
    "spf": "smtp.mailfrom",
    "dkim": "header.d",
    "dmarc": "header.from",
    "arc": "header.d",
}
_SAFE_DOMAIN = lazy_pattern(r"[a-z0-9_.-]+")


def results_value(name: str, results: Sequence[Result]) -> str:
    """In ASCII, a result a line, folded with LF and a tab."""
    return ";\n\t".join([name, *(list(map(_statement, results)) or ["none"])])


def claims(value: bytes, name: str) -> bool:
    """Whether an incoming field's value, folded or not, could pass for one of ours."""
    server = server_of(value.decode("latin-1"))
    # Without a name in reach, it may hide behind a comment that is longer than we read.
    return server == ascii_domain(name) or (not server and value.lstrip().startswith(b"("))


def _statement(result: Result) -> str:
    words = [f"{result.method}={result.outcome}"]
    if (result.method, result.outcome) == ("dmarc", "fail"):
        words.append(f"(p={result.policy})")
    if _SAFE_DOMAIN.fullmatch(result.domain):  # the sender chose it
        words.append(f"{_PROPERTY[result.method]}={result.domain}")
    return " ".join(words)
