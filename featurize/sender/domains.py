"""Domain names in one canonical form, the part that somebody registered, and free-mail providers.

Any text is accepted, and nothing here raises: a label that has no other form stays as it is.
"""

import functools
from pathlib import Path

from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.tables import word_lists

MAX_DOMAIN = 253  # RFC 1035 2.3.4. Longer names keep their end, which says whose they are

_PUNYCODE = "xn--"
_MAX_LABEL = 63
_MAX_WRITTEN = 4 * MAX_DOMAIN
_ADDRESS = lazy_pattern(r"[\d.]++|.*:.*")

_LISTS = word_lists(__file__, "domains.txt")
_FREE_MAIL, _COUNTRIES = _LISTS["free mail"], _LISTS["country suffixes"]


def ascii_domain(domain: str) -> str:
    """As DNS has it: mapped as browsers do (UTS 46), with xn-- labels and no final dot."""
    if domain.isascii():
        return domain.lower().rstrip(".")[-MAX_DOMAIN:]
    labels = _mapped(domain[-_MAX_WRITTEN:]).rstrip(".")[-MAX_DOMAIN:].split(".")
    return ".".join(map(_ascii_label, labels))[-MAX_DOMAIN:]


def unicode_domain(domain: str) -> str:
    """As a reader sees it: `ascii_domain` with its xn-- labels decoded."""
    domain = ascii_domain(domain)
    return ".".join(map(_unicode_label, domain.split("."))) if _PUNYCODE in domain else domain


def registered_domain(host: str) -> str:
    """The public suffix and one more label, in ASCII form: example.co.uk, or someone.github.io.

    An unknown top-level domain takes two labels. An IP address or a bare suffix is given whole.
    """
    return _registered(host[-_MAX_WRITTEN:])  # the cache must not keep a sender's megabytes


@functools.lru_cache(maxsize=4096)
def _registered(host: str) -> str:
    host = ascii_domain(host)
    if host.count(".") < 2 or _ADDRESS.fullmatch(host):
        return host
    return ".".join(host.split(".")[-_suffix_length(unicode_domain(host)) - 1 :])


def is_top_level_domain(label: str) -> bool:
    """Whether the list has this label, such as "com" or "рф", at the top."""
    label, rules = unicode_domain(label), _rules()
    return bool(label) and (label in rules or f"*.{label}" in rules or f"co.{label}" in rules)


def _suffix_length(domain: str) -> int:
    """The labels that the longest matching rule covers (publicsuffix.org/list)."""
    rules, length = _rules(), domain.count(".") + 1
    while length > 1:
        parent = domain.partition(".")[2]
        if f"!{domain}" in rules:
            return length - 1
        if domain in rules or f"*.{parent}" in rules:
            break
        domain, length = parent, length - 1
    return length


@functools.cache
def _rules() -> frozenset[str]:
    """The library's copy of the list, a rule a line. Its own parser takes 83 ms."""
    from publicsuffixlist import PSLFILE

    return frozenset(Path(PSLFILE).read_text("utf-8").split("\n"))


def _mapped(domain: str) -> str:
    import idna

    try:
        return idna.uts46_remap(domain, std3_rules=False)
    except idna.IDNAError:
        return domain.lower().encode(errors="replace").decode()


def _ascii_label(label: str) -> str:
    return label if label.isascii() else _PUNYCODE + label[:_MAX_LABEL].encode("punycode").decode()


def _unicode_label(label: str) -> str:
    if not label.startswith(_PUNYCODE):
        return label
    try:
        decoded = label.removeprefix(_PUNYCODE).encode().decode("punycode")
    except UnicodeError:
        return label
    # "xn--paypal-" would else pass for "paypal".
    return decoded if decoded.isprintable() and not decoded.isascii() else label


@functools.lru_cache(maxsize=4096)
def is_free_mail(host: str) -> bool:
    return not _FREE_MAIL.isdisjoint(listed_forms(registered_domain(host)))


def is_country(suffix: str) -> bool:
    return suffix in _COUNTRIES or suffix[:-2] in ("co.", "com.")


def listed_forms(domain: str) -> tuple[str, str]:
    """The two ways in which a table may list a registered domain."""
    label, _, suffix = domain.partition(".")
    return domain, f"{label}.*" if suffix == "com" or is_country(suffix) else domain
