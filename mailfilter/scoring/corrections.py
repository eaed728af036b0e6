"""Corrections as they are scored: a short record of each message, which no model has a part in.

There is one overlay for the site and one for each user. A record tells the message itself, its
near copies and its author's other mail. It holds digests, and no text.
"""

import zlib
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from mailfilter.errors import DataError
from mailfilter.featurize.identity import IDENTITY_BYTES
from mailfilter.featurize.lazy import lazy_pattern
from mailfilter.featurize.message import Message
from mailfilter.featurize.sender.addresses import address_in, domain_of
from mailfilter.featurize.sender.domains import is_free_mail, registered_domain
from mailfilter.featurize.tokens.hashing import BUCKETS, FEATURE_VERSION, Features
from mailfilter.scoring.tuning import NEAR_COPY, SENDER_MEMORY
from mailfilter.state.folder import Stored, damaged, read_stored

_TEXT_GROUPS = 3  # body, headline and links
_SAMPLED = 48  # features of each message: enough to tell a share within about a tenth
_FORM_CHARACTERS, _FIELD_CHARACTERS = 2_000, 500  # a scam gives its address further down
_ADDRESS = lazy_pattern(r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)++")
_FIELD = lazy_pattern(r"(?m)(?:^|[<:：]\s?)([\w.+-]++@[\w-]++(?:\.[\w-]++)++)")

RECORD = np.dtype(
    [
        ("identity", f"V{IDENTITY_BYTES}"),
        ("revision", "<i8"),  # in the ledger
        ("is_spam", "?"),
        ("is_correction", "?"),  # or else it came with a user's mailbox
        ("address", "<u4"),
        ("author", "<u4"),
        ("is_borrowed", "?"),
        ("fact_points", "<f4"),  # what the checks that need no model gave it
        ("size", "<i4"),  # how many features its text has
        ("sample", "<i4", _SAMPLED),
    ]
)
Records = NDArray[np.void]


class OverlayFile(Stored, frozen=True):
    features: int
    records: bytes  # oldest first


class Sender(NamedTuple):
    """Checksums. Each visitor to a contact form is an author apart."""

    address: int
    author: int  # 0 if it has no address
    is_borrowed: bool

    @classmethod
    def of(cls, message: Message, is_borrowed: bool) -> Self:
        address = message.origin.address
        author = f"{address} {relayed_for(message)}" if address else ""
        return cls(zlib.crc32(address.encode()), zlib.crc32(author.encode()), is_borrowed)


def relayed_for(message: Message) -> str | None:
    """Whose words a form or a service passes on; None if they are the sender's own.

    Reply-To names them, or a field in the text. A form at the recipient's own site may name them
    anywhere, or not at all, which gives "".
    """
    home, ours = _owner_of(message.origin.address), _owner_of(address_in(message.field("to")))
    is_inside = bool(home) and home == ours
    pattern, reach = (_ADDRESS, _FORM_CHARACTERS) if is_inside else (_FIELD, _FIELD_CHARACTERS)
    named = pattern.findall(message.body[:reach].lower())
    if not is_free_mail(message.origin.domain):  # there, it is a scammer's habit
        named.insert(0, address_in(message.field("reply-to")))
    others = (owner for owner in map(_owner_of, named) if owner not in ("", home, ours))
    return next(others, "" if is_inside else None)


def sample_of(features: Features) -> tuple[int, NDArray[np.int32]]:
    """A record's `size` and `sample`."""
    buckets = _text_buckets(features)
    return len(buckets), buckets[np.linspace(0, len(buckets) - 1, _SAMPLED, dtype=int)]


class Overlay:
    def __init__(self, records: Records) -> None:
        self.records = records
        self._samples = np.ascontiguousarray(records["sample"])

    def knows(self, message: Message) -> bool:
        return bool((self.records["address"] == zlib.crc32(message.origin.address.encode())).any())

    def label_of(self, identity: bytes) -> bool | None:
        """Whether this very message was corrected to spam; None if it was not corrected."""
        same = self.records[self.records["identity"] == np.void(identity)]
        found = same["is_spam"][same["is_correction"]]
        return bool(found[-1]) if len(found) else None

    def original_of(self, features: Features, sender: Sender) -> np.void | None:
        """The record that this message is most nearly a copy of, the latest of equals."""
        buckets, held = _text_buckets(features), np.zeros(BUCKETS, np.bool_)
        held[buckets] = True
        sizes = self.records["size"]
        shared = held.take(self._samples, mode="clip").sum(axis=1) / _SAMPLED * sizes
        shares = shared / np.maximum(sizes, len(buckets))
        near = np.flatnonzero(shares >= NEAR_COPY)
        ranked = (self.records[place] for place in near[shares[near].argsort(kind="stable")[::-1]])
        return next((record for record in ranked if _reaches(record, sender)), None)

    def tally(self, sender: Sender) -> int | None:
        """Of the author's latest mail, the spam less the wanted; None if none is known."""
        own = self.records[self.records["author"] == sender.author]
        labels = own["is_spam"][own["is_borrowed"] == sender.is_borrowed][-SENDER_MEMORY:]
        return 2 * int(labels.sum()) - len(labels) if sender.author and len(labels) else None


def load_overlay(path: str) -> Overlay:
    stored = read_stored(path, OverlayFile, msgspec.msgpack.decode)
    if stored.features != FEATURE_VERSION:
        raise DataError(f"{path} has feature version {stored.features}, from a later release")
    if len(stored.records) % RECORD.itemsize:
        raise damaged(path, "its last record is cut short")
    return Overlay(np.frombuffer(stored.records, RECORD))


def _reaches(record: np.void, sender: Sender) -> bool:
    """Junking a forgery says nothing of the mail that it copied, and wanted mail does nothing for
    a forgery of it. Two visitors to one form share its boilerplate, and nothing else. Any inbox
    holds a little spam, so its mail excuses no other sender's copy."""
    if record["is_spam"] == record["is_borrowed"] != sender.is_borrowed:
        return False
    if record["address"] == sender.address:
        return bool(record["author"] == sender.author)
    return bool(record["is_spam"] or record["is_correction"])


def _owner_of(address: str) -> str:
    domain = domain_of(address)
    return address if is_free_mail(domain) else registered_domain(domain)


def _text_buckets(features: Features) -> NDArray[np.int32]:
    return features.buckets[: features.sizes[:_TEXT_GROUPS].sum()]
