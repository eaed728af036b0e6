"""NAME_SPOOF: a display name that belongs to someone other than the sender."""

import re
from collections.abc import Iterator

from mailfilter.checks.impersonation.directory import (
    FOR_CUSTOMERS,
    MAX_NAME,
    Identity,
    is_official,
    words_of,
)
from mailfilter.checks.impersonation.domains import imitation
from mailfilter.checks.impersonation.sender import ROBOT, Sender, Sign
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.sender.addresses import canonical_address, domain_of, without_tag
from mailfilter.featurize.sender.domains import is_free_mail, registered_domain
from mailfilter.featurize.sender.lookalikes import is_one_edit, skeleton

_ADDRESS = lazy_pattern(r"(?<![\w.+-])[\w.+-]++ ?@ ?([\w-]++(?:\.[\w-]++)++)")
_VIA = skeleton("via")


def signs(sender: Sender) -> Iterator[Sign]:
    owner = sender.owner
    if owner and owner.is_site:
        return  # addresses.py judges that
    if owner and sender.failed and not sender.is_list_post:
        yield "brand's address, failed", f"claims to be from {owner.name}, but failed to pass"
    name = sender.name[:MAX_NAME]
    words = words_of(_ADDRESS.sub(_without_provider, name) if "@" in name else name)
    found = [
        _claim(sender, identity, words, others)
        for identity, others in sender.directory.named_in(words)
        if not sender.is_alone or not identity.may_send_from(sender.domain)
    ]
    if sender.directory.people:
        found += _people(sender, words or words_of(sender.mailbox))
    if "@" in name:
        found += _addresses(sender)
    if found and not sender.is_known:
        yield from filter(None, found)


def _without_provider(address: re.Match[str]) -> str:
    """An address at gmail.com makes no claim to be Gmail."""
    return address[0].removesuffix(address[1]) if is_free_mail(address[1].lower()) else address[0]


def protected_person(sender: Sender) -> str:
    """The person whom the display name spells. A lone word, such as Payroll, may be a robot's."""
    words, people = words_of(sender.name), sender.directory.people
    return next((name for name, parts, _ in people if parts[1:] and _spells(words, parts)), "")


def _people(sender: Sender, words: list[str]) -> Iterator[Sign]:
    for name, parts, addresses in sender.directory.people:
        is_exact = _spells(words, parts)
        if not (is_exact or _nearly_spells(words, parts)):
            continue
        if without_tag(sender.address) in addresses and sender.is_alone and not sender.failed:
            continue
        detail = f"{name} is a protected name, and this came from {sender.address or 'nowhere'}"
        if sender.is_list_post or _is_notice(sender, addresses):
            yield "name, through a service", detail
        else:
            yield "protected name" if is_exact else "nearly a protected name", detail


def _is_notice(sender: Sender, addresses: frozenset[str]) -> bool:
    """Whether a service seems to send this for the person who has these addresses.

    Anyone can write a robot's marks. But a notice leads to its service, and a forger wants answers.
    """
    if not sender.is_service or sender.replies_go_elsewhere(*addresses):
        return False
    return bool(
        sender.owner
        or sender.message.links
        or sender.message.attachments
        or _VIA in words_of(sender.name)
        or without_tag(sender.reply_to) in addresses
        or ROBOT.search((sender.reply_to or sender.address).partition("@")[0])
    )


def _spells(words: list[str], parts: list[str]) -> bool:
    """In any order and however spaced, or around a middle name. A lone word must stand alone."""
    if len(parts) == 1:
        return words == parts
    if parts[-1] not in "".join(words):
        return False
    whole = ("".join(parts), "".join([parts[-1], *parts[:-1]]))
    return any(
        {parts[0], parts[-1]} <= set(words[first : first + len(parts) + 1])
        or any(
            "".join(words[first:last]) in whole for last in range(first, first + len(whole[0]) + 1)
        )
        for first, word in enumerate(words)
        if word[0] in (parts[0][0], parts[-1][0])
    )


def _nearly_spells(words: list[str], parts: list[str]) -> bool:
    """With an initial for the first name, or with one letter wrong."""
    if len(parts) == 1 or (parts[0] not in words and parts[-1] not in words):
        return False
    name = "".join(parts)
    return any(
        words[first : first + 2] == [parts[0][0], parts[-1]]
        or is_one_edit("".join(words[first : first + len(parts)]), name)
        for first in range(len(words))
    )


def _claim(sender: Sender, identity: Identity, words: list[str], others: list[str]) -> Sign | None:
    """A name with nothing but official words claims to be that body. Others may just mention it."""
    detail = f"the name says {identity.name}, but this came from {sender.address or 'nowhere'}"
    alike = imitation(sender.directory, sender.host)
    is_in_domain = alike and alike.likeness in ("with a role", "other suffix")
    if alike and is_in_domain and alike.of.domains == identity.domains:
        return None  # a firm's name is in its domain too, and that is one sign, not two
    if identity.is_site:
        suffix = words_of(identity.name.partition(".")[2])
        is_claim = is_official("".join([word for word in others if word not in suffix]))
        kind = "name, through a service" if sender.is_service else "site's name"
        return (kind, detail) if is_claim else None
    is_spelt_out = _letters(identity.name) in _letters(sender.name[:MAX_NAME])
    if len(identity.name) <= 4 and sender.name.isascii() and not is_spelt_out:
        return None  # short names are too easily alike: DHI is not DHL
    if _VIA in others and not sender.is_list_post:
        others = others[others.index(_VIA) + 1 :] if words[-1] != others[-1] else others
    if not is_official("".join(others)):
        is_mention = identity.is_ordinary or sender.owner or sender.is_list_post
        return None if is_mention else ("brand among other words", detail)
    if identity.is_ordinary and _is_own_name(sender, identity, others):
        return None
    if (sender.owner and sender.is_alone and not sender.failed) or _leads_only_to(identity, sender):
        return "brand among other words", detail
    is_near = _letters(identity.name) in _letters(sender.domain.partition(".")[0])
    # No table of brands' domains is complete. And a service that sends for many firms gives each
    # an address, as in brand@reviews.example.
    is_served = sender.is_service and "".join(words) in skeleton(sender.mailbox)
    leads_home = not sender.link_hosts or any(
        registered_domain(host) == sender.domain or identity.has(host) for host in sender.link_hosts
    )
    is_own = sender.passed and (is_near or leads_home) and sender.domain not in FOR_CUSTOMERS
    is_word = identity.is_ordinary and (not others or is_near)
    is_doubtful = is_word or (is_spelt_out and (is_served or is_own))
    return "brand, possibly genuine" if is_doubtful else "brand", detail


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower())).replace("é", "e")


def _is_own_name(sender: Sender, brand: Identity, others: list[str]) -> bool:
    """Such as Chase at chase@gmail.com, or Norton Support at norton.example."""
    word = brand.name.lower()
    is_person = not others and word in sender.mailbox and sender.is_free
    return is_person or sender.domain.partition(".")[0] == word


def _leads_only_to(brand: Identity, sender: Sender) -> bool:
    """Then it is most likely the brand's own mail, from a domain that the table lacks."""
    is_plain = sender.passed and not sender.message.attachments
    return is_plain and set(map(brand.has, sender.link_hosts)) == {True}


def _addresses(sender: Sender) -> Iterator[Sign]:
    for found in _ADDRESS.finditer(sender.name[:MAX_NAME]):
        address = canonical_address(found[0].replace(" ", ""))
        domain = registered_domain(domain_of(address))
        owner = sender.directory.owner(domain)
        is_own = (domain == sender.domain and not sender.is_free) or address == sender.address
        if is_own or (owner and owner.has(sender.host)):
            continue
        detail = f"the name shows {address}, but this came from {sender.address}"
        # As a contact form or a calendar does, for someone who is to get the answers.
        is_relayed = address == sender.reply_to and not (sender.is_free or sender.failed)
        is_open = sender.is_service and (
            is_relayed or sender.owner or sender.names_itself() or _VIA in words_of(sender.name)
        )
        if sender.is_list_post or is_open:
            yield "name, through a service", detail
        elif (owner and owner.is_site) or sender.directory.is_protected(address):
            yield "site's address in the name", detail
        elif owner or sender.case.acquaintance.knows(address):
            yield "trusted address in the name", detail
        else:
            is_excused = sender.is_service or is_relayed
            yield "name, through a service" if is_excused else "other address in the name", detail
