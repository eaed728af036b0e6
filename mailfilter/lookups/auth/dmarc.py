"""DMARC (RFC 9989): finds the record that covers a domain, and holds SPF and DKIM against it.

Two things are kept from RFC 7489, which many domains still write for. `pct` is obeyed, and an
organisation is its registered domain unless `psd` draws a narrower boundary. No reports are sent.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.lookups.dns.resolver import Questions
from mailfilter.lookups.dns.wire import NO_SUCH_NAME, Question, Records
from mailfilter.lookups.results import POLICIES, Result

_VERSION = re.compile(r"[Vv][ \t]*=[ \t]*DMARC1[ \t]*(?:;|$)")
_PERCENT = re.compile(r"[0-9]{1,2}")
_MAX_LABELS = 7  # of a parent that is asked (4.10)

Tags = dict[str, str]


class Published(NamedTuple):
    """What covers a domain. `tags` is empty if nothing does, and None if DNS did not say."""

    domain: str
    tags: Tags | None
    organisation: str = ""
    policy_tag: str = "p"  # or sp or np, for a parent's record


def questions_about(domain: str) -> list[Question]:
    return list(map(_question, _within_registered(domain)))


async def discover(questions: Questions, domain: str) -> Published:
    """The domain's own record, else its organisation's, else its public suffix's (4.10.1)."""
    organisation, records = await walk(questions, domain)
    if tags := records.get(domain):
        return Published(domain, tags, organisation or domain)
    if organisation is None:
        return Published(domain, None)
    covering = [tags for tags in records.values() if tags]
    if len(covering) > 1 and covering[-1].get("psd") == "y":
        covering.pop()
    if not covering:
        suffixes = _parents(organisation)
        found = list(map(_tags, await questions.answers(*map(_question, suffixes))))
        covering = [tags for tags in found if tags and tags.get("psd") == "y"][:1]
    if not covering:
        return Published(domain, {})
    tags = covering[-1]
    if "np" in tags:
        # Three kinds, since some servers deny a name that only lacks the kind asked for.
        answers = await questions.answers((domain, "A"), (domain, "MX"), (domain, "TXT"))
        if all(answer is NO_SUCH_NAME for answer in answers):
            return Published(domain, tags, organisation, "np")
    return Published(domain, tags, organisation, "sp" if "sp" in tags else "p")


def evaluate(
    published: Published,
    results: Sequence[Result],
    organisations: dict[str, str | None],
    percentile: int,
) -> Result:
    """`percentile`, from 0 to 99, places this message for a policy that has `pct`."""
    domain, tags = published.domain, published.tags
    if not tags:
        return Result("dmarc", "temperror" if tags is None else "none", domain)
    stated = [tags.get("p"), *(tags[tag] for tag in ("sp", "np") if tag in tags)]
    is_valid = all(policy in POLICIES for policy in stated)
    if not is_valid and ":" not in tags.get("rua", ""):  # with a report address it means p=none
        return Result("dmarc", "permerror", domain)
    outcomes = set()
    for result in results:
        is_relaxed = tags.get(f"a{result.method}") != "s"
        organisation = organisations.get(result.domain, "") if is_relaxed else ""
        if result.method == "arc":
            outcomes |= {result.outcome} & {"temperror"}
        elif result.domain == domain or organisation == published.organisation:
            outcomes.add(result.outcome)
        elif organisation is None and result.outcome in ("pass", "temperror"):
            outcomes.add("temperror")
    if decided := outcomes & {"pass", "temperror"}:
        return Result("dmarc", "pass" if "pass" in decided else "temperror", domain)
    level = POLICIES.index(tags[published.policy_tag]) if is_valid else 0
    is_left_out = _PERCENT.fullmatch(tags.get("pct", "")) and percentile >= int(tags["pct"])
    if level and (is_left_out or tags.get("t") == "y"):  # both ask for the next milder policy
        level -= 1
    return Result("dmarc", "fail", domain, POLICIES[level])


async def walk(questions: Questions, domain: str) -> tuple[str | None, dict[str, Tags]]:
    """The domain's organisation, or None if DNS did not say, and the records on the way up."""
    names, records = _within_registered(domain), dict[str, Tags]()
    for name, texts in zip(names, await questions.answers(*map(_question, names)), strict=True):
        if texts is None:
            return None, records
        records[name] = tags = _tags(texts)
        if tags.get("psd") == "n":
            return name, records
        if tags.get("psd") == "y":
            return ".".join(domain.split(".")[-name.count(".") - 2 :]), records
    return names[-1], records


def _within_registered(domain: str) -> list[str]:
    shortest = len(registered_domain(domain))
    return [domain, *(parent for parent in _parents(domain) if len(parent) >= shortest)]


def _parents(domain: str) -> list[str]:
    labels = domain.split(".")[1:][-_MAX_LABELS:]
    return [".".join(labels[first:]) for first in range(len(labels))]


def _question(name: str) -> Question:
    return f"_dmarc.{name}", "TXT"


def _tags(texts: Records | None) -> Tags:
    """Several records count as none (4.10), and a malformed tag is passed over (4.8)."""
    records = list(filter(_VERSION.match, texts or ()))
    parts = records[0].lower().split(";") if len(records) == 1 else []
    pairs = (part.split("=", 1) for part in reversed(parts) if "=" in part)
    return {name.strip(): value.strip() for name, value in pairs}
