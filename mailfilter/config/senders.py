"""The allow and block lists, and whose word on a sender is believed."""

from mailfilter.config.section import Section
from mailfilter.errors import UsageError
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.sender.addresses import canonical_address
from mailfilter.featurize.sender.domains import ascii_domain

_DOMAIN = r"(?:\*\.)?[^\s@<>*,]+"
_ENTRY = lazy_pattern(rf"(?:(?:\*|[^\s@<>*]*)@)?{_DOMAIN}")
_ADDRESS = lazy_pattern(r"[^\s@<>*.][^\s@<>*]*@[^\s@<>*,]+")
_FORMS = "ada@example.com, example.com, *@example.com, *.example.com or .tld"


class SenderSettings(Section, frozen=True):
    allow: tuple[str, ...] = ()
    allow_authenticated: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    trusted_servers: tuple[str, ...] = ()
    trusted_sealers: tuple[str, ...] = ()
    excuse_mailing_lists: bool = True

    def __post_init__(self) -> None:
        for key in ("allow", "allow_authenticated", "block"):
            for place, entry in enumerate(getattr(self, key)):
                if not _ENTRY.fullmatch(entry):
                    raise ValueError(
                        f"`senders.{key}[{place}]` is {entry!r}, which is not an address or a "
                        f"domain; write one to an entry, like {_FORMS}"
                    )

    def trusts(self, server: str) -> bool:
        """Whether Authentication-Results under this name, in ASCII form, are believed."""
        return _is_named(server, self.trusted_servers)

    def trusts_sealer(self, domain: str) -> bool:
        return _is_named(domain, self.trusted_sealers)


def checked_entry(typed: str) -> str:
    entry = typed.strip().lower()
    if not (len(entry) <= 320 and entry.isprintable() and _ENTRY.fullmatch(entry.rstrip("."))):
        raise UsageError(f"{typed[:80]!r} is not an address or a domain; write it like {_FORMS}")
    return entry


def is_one_address(sender: str) -> bool:
    """A sender can write a From address that, as an entry, would cover whole domains."""
    return bool(_ADDRESS.fullmatch(sender))


def canonical_entry(entry: str) -> str:
    """The same for every way to write one entry."""
    entry = entry.lstrip("@.").replace("*@*.", "*.")
    local, wildcard, parent = entry.partition("*.")
    return f"{local.lower()}*.{ascii_domain(parent)}" if wildcard else canonical_address(entry)


def _is_named(domain: str, entries: tuple[str, ...]) -> bool:
    return any(
        domain.endswith(f".{ascii_domain(entry[2:])}")
        if entry.startswith("*.")
        else domain == ascii_domain(entry.lstrip("@."))
        for entry in entries
    )
