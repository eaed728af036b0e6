"""Whether a domain imitates one that is guarded, and how. Most cost a few table look-ups."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from mailfilter.checks.impersonation.words import is_official
from mailfilter.featurize.sender.domains import registered_domain, unicode_domain
from mailfilter.featurize.sender.free_mail import is_country, listed_forms
from mailfilter.featurize.sender.lookalikes import is_misspelling, is_one_edit, skeleton

Likeness = Literal["same look", "embedded", "misspelt", "with a role", "near", "other suffix"]

_MIN_FOLDED = 4  # shorter names look alike by chance
_MIN_JOINED = 5  # these turn up inside other words
_MIN_EDITED = 6  # and these are one letter apart
_MIN_EMBEDDED = 14  # characters of a brand's lesser domain: go.com turns up anywhere


class Identity(NamedTuple):
    """A brand under one of its names, or the site itself."""

    name: str
    domains: tuple[str, ...]
    is_ordinary: bool = False  # the name is a common word or surname too
    is_site: bool = False

    def has(self, host: str) -> bool:
        return any(form in self.domains for form in entries_for(host))

    def may_send_from(self, domain: str) -> bool:
        """Whether the domain is listed, or is the brand's own name under a country's suffix."""
        label, _, suffix = domain.partition(".")
        return self.has(domain) or (is_country(suffix) and self.domains[0].startswith(f"{label}."))


def entries_for(host: str) -> tuple[str, ...]:
    """How a table may list this host. An entry may be a public suffix, such as service.gov.uk."""
    domain = registered_domain(host)
    return *listed_forms(domain), domain.partition(".")[2]


class Imitation(NamedTuple):
    likeness: Likeness
    of: Identity


class Guarded:
    def __init__(self, labels: dict[str, Identity], owners: dict[str, Identity]) -> None:
        """`labels` are by the skeleton of a name, and `owners` by domain."""
        self._labels = labels
        self._by_end: dict[str, list[str]] = {}  # one edit leaves the start or the end whole
        self._by_start: dict[str, list[str]] = {}
        for label in labels:
            self._by_start.setdefault(label[:_MIN_JOINED], []).append(label)
            for end in (label[:3], label[-2:]) if len(label) >= _MIN_EDITED else ():
                self._by_end.setdefault(end, []).append(label)
        self._by_first_piece: dict[str, list[tuple[str, Identity]]] = {}
        for domain, identity in owners.items():
            if domain == identity.domains[0] or len(domain) >= _MIN_EMBEDDED:
                dotted = domain.replace("*", "com").replace("-", ".")
                first = dotted.partition(".")[0]
                self._by_first_piece.setdefault(first, []).append((dotted, identity))

    def imitated_by(self, host: str, domain: str) -> Imitation | None:
        """`domain` is the host's registered domain, which belongs to none of the guarded."""
        label, _, suffix = domain.partition(".")
        look = skeleton(label)
        if (identity := self._labels.get(look)) and (found := _same_name(label, suffix, identity)):
            return Imitation(found, identity)
        if (host.count(".") > 2 or "-" in host) and (inner := self._embedded(host, suffix)):
            return Imitation("embedded", inner)
        return None if identity else self._edited(look) or self._with_role(label, look)

    def _embedded(self, host: str, suffix: str) -> Identity | None:
        """A whole domain in front of the real one, as in bank.example.evil.example."""
        dotted = "." + unicode_domain(host).removesuffix(suffix).replace("-", ".")
        for piece in dotted.split("."):
            for domain, identity in self._by_first_piece.get(piece, ()):
                if f".{domain}." in dotted:
                    return identity
        return None

    def _edited(self, look: str) -> Imitation | None:
        for real in (*self._by_end.get(look[:3], ()), *self._by_end.get(look[-2:], ())):
            is_close = -2 < len(real) - len(look) < 2 and len(set(real) ^ set(look)) <= 2
            if is_close and is_one_edit(look, real):
                identity, reads_alike = self._labels[real], is_misspelling(look, real)
                if reads_alike and not identity.is_ordinary:
                    return Imitation("misspelt", identity)
                if reads_alike or not identity.is_ordinary:
                    return Imitation("near", identity)
        return None

    def _with_role(self, label: str, look: str) -> Imitation | None:
        """A name joined to words such as "secure" or "payroll"."""
        for name in self._names_in(label, look):
            identity = self._labels[name]
            if is_official(look.replace(name, "", 1)):
                return Imitation("with a role", identity)
            if len(name) >= _MIN_EDITED and not identity.is_ordinary:
                return Imitation("near", identity)
        return None

    def _names_in(self, label: str, look: str) -> Iterator[str]:
        for start in range(len(look) - _MIN_JOINED + 1):
            for name in self._by_start.get(look[start : start + _MIN_JOINED], ()):
                if look.startswith(name, start):
                    yield name
        if "-" in label:
            yield from filter(self._labels.__contains__, skeleton(label.replace("-", " ")).split())


def _same_name(label: str, suffix: str, identity: Identity) -> Likeness | None:
    spellings = {domain.partition(".")[0] for domain in identity.domains}
    if label not in spellings and label != identity.name.lower().replace(" ", ""):
        if identity.is_site or "-" not in label:
            # In a short name, only a digit or a foreign letter is surely meant to mislead.
            is_meant = len(label) >= (_MIN_EDITED if label.isalpha() else _MIN_FOLDED)
            return "same look" if is_meant else "near"
        return None if identity.is_ordinary else "with a role"
    if identity.is_site:
        real = identity.domains[0].partition(".")[2]
        return "same look" if skeleton(suffix) == skeleton(real) else "other suffix"
    return None if identity.is_ordinary or is_country(suffix) else "other suffix"
