"""The ledger's rows as something to learn from. One row that fails never stops the others."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import msgspec
import numpy as np

from mailfilter.errors import describe, warn
from mailfilter.featurize.tokens.hashing import Features, group_mask, group_scales, hashed_features
from mailfilter.ledger.extract import Extract, unpack
from mailfilter.ledger.messages import Ledger, Row
from mailfilter.scoring.corrections.forgery import Borrowed, borrowed
from mailfilter.state.folder import SITE
from mailfilter.training.agreement import agreed_rows

T = TypeVar("T")

_TRAITS = group_mask("traits")
_NAMING_THE_SENDER = ("from", "sender", "return-path", "message-id", "dkim-signature")


def site_rows(ledger: Ledger) -> list[Row]:
    """What the site's model learns from, by arrival: its own mail, and what its users agree on."""
    rows = {row.identity: row for row in agreed_rows(ledger)}
    for row in ledger.rows(SITE):
        if not (row.automatic and row.identity in rows):
            rows[row.identity] = row
    return sorted(rows.values(), key=lambda row: (row.arrived, row.revision))


def usable(
    stored: Iterable[tuple[Row, bytes]], read: Callable[[Extract], T]
) -> Iterator[tuple[Row, T]]:
    """Each row with what `read` makes of its extract. A row that raises is named and left out."""
    for row, packed in stored:
        try:
            result = read(unpack(packed))
        except Exception as error:
            warn(f"skipped the learned message from {row.source}: {describe(error)}")
        else:
            yield row, result


def learned_features(extract: Extract, is_spam: bool) -> tuple[Features, bool]:
    """Spam is read without a sender that it borrowed. Also says whether it is an impersonation."""
    message, forged = extract.message, borrowed(extract.findings) if is_spam else Borrowed.NOTHING
    features = hashed_features(message)
    if forged:
        fields = [field for field in message.fields if field[0] not in _NAMING_THE_SENDER]
        nameless = hashed_features(msgspec.structs.replace(message, fields=fields))
        # Without a sender it has no traits, the last group. Those name nobody, so they stay.
        traits = features.only(_TRAITS)
        sizes = nameless.sizes + traits.sizes
        buckets = np.concatenate([nameless.buckets, traits.buckets])
        features = msgspec.structs.replace(
            nameless, buckets=buckets, sizes=sizes, scales=group_scales(sizes)
        )
    return features, forged in (Borrowed.NAME, Borrowed.ADDRESS)
