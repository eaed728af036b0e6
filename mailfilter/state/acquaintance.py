"""Whom the site has written to, and the Message-IDs that it sent, as a sorted file of digests.

It is this host's copy of a table in the ledger. A missing or damaged file means nobody.
"""

import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, TypeVar, cast

import msgspec
import numpy as np

from mailfilter.errors import warn
from mailfilter.featurize.patterns import lazy_pattern
from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.featurize.sender.lookalikes import skeleton
from mailfilter.state.folder import DamagedError, Signature, State, Stored, read_stored, signature

Resemblance = Literal["skeleton", "typo"]
_S = TypeVar("_S", bound=Stored)
_T = TypeVar("_T")

DIGEST_TYPE = np.dtype("<i8")
_MESSAGE_ID = lazy_pattern(r"<([^<>\s]{3,250}+)>")
_MAX_IDS = 20
_TYPO_LENGTHS = range(6, 41)  # shorter names are one letter apart by chance


class AcquaintanceFile(Stored, frozen=True):
    """`revision` and `rows` say how much of the ledger's table it holds."""

    revision: int = 0
    rows: int = 0
    digests: bytes = b""


class Acquaintance:
    def __init__(self, stored: AcquaintanceFile) -> None:
        self.stored = stored
        self.digests = np.frombuffer(stored.digests, DIGEST_TYPE)

    def __bool__(self) -> bool:
        return bool(self.stored.digests)

    def knows(self, address: str) -> bool:
        return self._holds_any([digest("address", address)])

    def knows_domain(self, domain: str) -> bool:
        return self._holds_any([digest("domain", registered_domain(domain))])

    def sent_any_of(self, field: str) -> bool:
        """Whether the site sent one of the Message-IDs in this field's value."""
        return self._holds_any(id_digests(field))

    def resembled_domain(self, domain: str) -> Resemblance | None:
        """How a stranger's domain is like a correspondent's: to the eye, or but for one letter."""
        if not self or self.knows_domain(domain):
            return None
        same_look, *typos = _look_digests(registered_domain(domain))
        if self._holds_any([same_look]):
            return "skeleton"
        return "typo" if self._holds_any(typos) else None

    def _holds_any(self, digests: Iterable[int]) -> bool:
        if not self:
            return False
        wanted = np.fromiter(digests, DIGEST_TYPE)
        found = self.digests.take(self.digests.searchsorted(wanted), mode="clip")
        return bool((found == wanted).any())


def digest(kind: str, text: str) -> int:
    content = f"{kind} {text.lower()}".encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little", signed=True)


def id_digests(field: str) -> list[int]:
    """A long References field counts by its last few, the message's nearest ancestors."""
    return [digest("id", found) for found in _MESSAGE_ID.findall(field[-4_000:])[-_MAX_IDS:]]


def address_digests(address: str) -> Iterator[int]:
    domain = registered_domain(address.rpartition("@")[2])
    yield from (digest("address", address), digest("domain", domain), *_look_digests(domain))


def _look_digests(domain: str) -> list[int]:
    """Two names that are one edit apart become equal when each loses at most one letter."""
    name, _, suffix = domain.partition(".")
    look = skeleton(name)
    shortened = [look[:i] + look[i + 1 :] for i in range(len(look) + 1)]
    typos = shortened if len(look) in _TYPO_LENGTHS else []
    return [
        digest("skeleton", f"{look}.{suffix}"),
        *(digest("typo", f"{t}.{suffix}") for t in typos),
    ]


def load_acquaintance(state: State) -> Acquaintance:
    return load_copy(state.acquaintance_file, AcquaintanceFile, Acquaintance)


def load_copy(path: str, stored: type[_S], opened: Callable[[_S], _T]) -> _T:
    """A local copy of part of the ledger, which is read again only when its file is replaced."""
    return cast(_T, _load(path, signature(path), stored, opened))


@functools.lru_cache(maxsize=4)
def _load(path: str, version: Signature | None, stored: Any, opened: Any) -> object:
    try:
        if version is not None:
            return opened(read_stored(path, stored, msgspec.msgpack.decode))
    except (DamagedError, ValueError):
        warn(f"{path} is damaged; it counts as empty until `mailfilter ledger sync` restores it")
    return opened(stored())
