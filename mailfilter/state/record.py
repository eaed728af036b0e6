"""Whose mail the site's people kept or junked: this host's digest of the labels in the ledger.

A missing or damaged file means that no sender has a record.
"""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mailfilter.state.acquaintance import DIGEST_TYPE, digest, load_copy
from mailfilter.state.folder import SITE, State, Stored

_MAX_WEIGHED = 100  # of one sender's labels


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


class RecordFile(Stored, frozen=True):
    """`columns` holds the labels, field by field. It is complete up to `revision`."""

    revision: int = 0
    columns: bytes = b""


class SenderRecord:
    def __init__(self, stored: RecordFile) -> None:
        self.revision = stored.revision
        self.columns = np.frombuffer(stored.columns, DIGEST_TYPE).reshape(len(Label._fields), -1)

    def standing(self, kind: str, name: str, owner: str) -> bool | None:
        """Whether an "address" or a "domain" is in good standing, or None if nothing is known.

        One's own labels count first, then the site's, and then those on which other users agree.
        """
        first = [digest("owner", owner), digest("owner", SITE)]
        found = self.columns[:, self.columns[Label._fields.index(kind)] == digest(kind, name)]
        if found.shape[1] > _MAX_WEIGHED:  # the latest, but own labels and corrections go first
            _, owners, *_, is_correction, _ = found
            rank = 4 * (owners == first[0]) + 2 * (owners == first[1]) + is_correction
            found = found[:, np.argsort(rank, kind="stable")[-_MAX_WEIGHED:]]
        by_owner = collections.defaultdict[int, list[Label]](list)
        for label in map(Label._make, found.T.tolist()):
            by_owner[label.owner].append(label)
        views = {who: _view(labels, kind) for who, labels in by_owner.items()}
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


def load_record(state: State) -> SenderRecord:
    return load_copy(state.record_file, RecordFile, SenderRecord)
