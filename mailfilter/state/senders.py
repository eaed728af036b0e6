"""What this host knows of senders, in three files that copy parts of the ledger.

Judging reads only these copies. One that is missing or damaged counts as empty.
"""

import collections
import functools
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from mailfilter.errors import warn
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.sender.domains import registered_domain
from mailfilter.featurize.sender.lookalikes import skeleton
from mailfilter.state.folder import (
    SITE,
    DamagedError,
    Signature,
    State,
    Stored,
    read_stored,
    signature,
)

ListName = Literal["allow", "block"]
Resemblance = Literal["skeleton", "typo"]

DIGEST_TYPE = np.dtype("<i8")
_MESSAGE_ID = lazy_pattern(r"<([^<>\s]{3,250}+)>")
_MAX_IDS = 20
_TYPO_LENGTHS = range(6, 41)  # shorter names are one letter apart by chance
_MAX_WEIGHED = 100  # of one sender's labels


class LocalCopy(Stored, frozen=True):
    FILE: ClassVar[str]

    @classmethod
    def load(cls, state: State) -> Self:
        """The file is read again only when it has been replaced."""
        path = f"{state.folder}/{cls.FILE}"
        return cast(Self, _load(path, signature(path), cls))


@functools.lru_cache(maxsize=4)
def _load(path: str, version: Signature | None, kind: Any) -> object:
    try:
        return read_stored(path, kind, msgspec.msgpack.decode) if version else kind()
    except DamagedError:
        warn(f"{path} is damaged; it counts as empty until `mailfilter ledger sync` restores it")
        return kind()


class SenderLists(LocalCopy, frozen=True):
    """The allow and block lists, and the key for our seals."""

    FILE = "lists"
    version: tuple[int, int] = (0, 0)  # the table's number of rows, and its latest revision
    seal_key: bytes = b""
    by_owner: dict[str, dict[str, ListName]] = msgspec.field(default_factory=dict)


class Acquaintance(LocalCopy, frozen=True):
    """Whom the site has written to, and the Message-IDs that it sent, as sorted digests."""

    FILE = "acquaintance"
    revision: int = 0  # this and `rows` say how much of the ledger's table it holds
    rows: int = 0
    digests: bytes = b""

    def __post_init__(self) -> None:
        self.array()  # raises if the file is damaged

    def __bool__(self) -> bool:
        return bool(self.digests)

    def array(self) -> NDArray[np.int64]:
        return np.frombuffer(self.digests, DIGEST_TYPE)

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
        known, wanted = self.array(), np.fromiter(digests, DIGEST_TYPE)
        return bool((known.take(known.searchsorted(wanted), mode="clip") == wanted).any())


class Label(NamedTuple):
    """One message that a person labelled. The owner, address and domain are digests."""

    revision: int
    owner: int
    address: int
    domain: int
    time: int  # in microseconds
    is_spam: bool
    is_correction: bool  # or else it was found in an imported folder
    is_doubted: bool  # it was found among wanted mail, but reads as spam


class SenderRecord(LocalCopy, frozen=True):
    """Whose mail the site's people kept or junked."""

    FILE = "record"
    revision: int = 0  # it is complete up to this
    columns: bytes = b""

    def __post_init__(self) -> None:
        self.array()  # raises if the file is damaged

    def array(self) -> NDArray[np.int64]:
        """A row for each field of Label, and a column for each label."""
        return np.frombuffer(self.columns, DIGEST_TYPE).reshape(len(Label._fields), -1)

    def standing(self, kind: str, name: str, owner: str) -> bool | None:
        """Whether an "address" or a "domain" is in good standing, or None if nothing is known.

        One's own labels count first, then the site's, and then those on which other users agree.
        """
        labels, first = self.array(), [digest("owner", owner), digest("owner", SITE)]
        found = labels[:, labels[Label._fields.index(kind)] == digest(kind, name)]
        if found.shape[1] > _MAX_WEIGHED:  # the latest, but own labels and corrections go first
            _, owners, *_, is_correction, _ = found
            rank = 4 * (owners == first[0]) + 2 * (owners == first[1]) + is_correction
            found = found[:, np.argsort(rank, kind="stable")[-_MAX_WEIGHED:]]
        by_owner = collections.defaultdict[int, list[Label]](list)
        for label in map(Label._make, found.T.tolist()):
            by_owner[label.owner].append(label)
        views = {who: _view(theirs, kind) for who, theirs in by_owner.items()}
        for who in first:
            if (view := views.get(who)) is not None:
                return view
        votes = collections.Counter(views.values())
        return False if votes[False] > 1 else True if votes[True] > 1 else None


def _view(labels: Sequence[Label], kind: str) -> bool | None:
    """Junking withdraws a record. After a correction, only another correction restores it."""
    junked = [label for label in labels if label.is_spam]
    since = max([label.time for label in junked], default=-1)
    kept = [label for label in labels if not label.is_spam and label.time > since]
    if any(label.is_correction for label in kept):
        return True
    # Any inbox holds a little spam, so a doubted message counts half, and a domain needs two.
    weight = sum([0.5 if label.is_doubted else 1 for label in kept])
    is_enough = weight >= (2 if kind == "domain" else 1)
    if is_enough and not any(label.is_correction for label in junked):
        return True
    return False if junked else None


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
