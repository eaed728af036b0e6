"""Keeps this host's record of senders in step with the labels that people gave.

It is derived from the ledger alone, so forgetting a label or erasing a user takes its effect back.
"""

import collections
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from mailfilter.checks.combinations import is_borrowed
from mailfilter.errors import DataError
from mailfilter.featurize.tokens.hashing import hashed_features
from mailfilter.ledger.extract import Extract, unpack
from mailfilter.ledger.messages import Ledger, Row
from mailfilter.scoring.text.model import starter
from mailfilter.state import files
from mailfilter.state.acquaintance import DIGEST_TYPE, digest
from mailfilter.state.folder import State
from mailfilter.state.record import Label, RecordFile, SenderRecord, load_record

MAX_LABELS = 200_000  # the latest
_MAX_DOUBTED = 4  # of one sender: so many make a record however they read


def refresh_record(ledger: Ledger, state: State, *, afresh: bool = False) -> None:
    with files.locked(state.folder / "record.lock"), ledger.database.reading():
        known, revision = load_record(state), ledger.revision()
        if afresh or known.revision > revision:
            known = SenderRecord(RecordFile())
        elif known.revision == revision:
            return
        # A label that changes gets a new revision.
        sql = "SELECT revision FROM mailfilter_messages ORDER BY revision DESC LIMIT ?"
        live = [found for (found,) in ledger.database.query(sql, MAX_LABELS)]
        old = known.columns[:, np.isin(known.columns[0], live)]
        new = _labels(ledger, ledger.rows_since(max(known.revision, min(live, default=1) - 1)))
        added = np.array(list(new), DIGEST_TYPE).reshape(-1, len(Label._fields)).T
        content = RecordFile(revision, np.hstack([old, added]).tobytes())
        files.write(Path(state.record_file), msgspec.msgpack.encode(content))


def _labels(ledger: Ledger, rows: list[Row]) -> Iterator[Label]:
    seen = collections.Counter[tuple[str, str]]()
    for row, packed in ledger.extracts([row for row in rows if not row.automatic]):
        try:
            extract = unpack(packed)
        except DataError:  # `train` names it
            continue
        origin = extract.message.origin
        # A forgery says nothing of the real sender, unless a person says that it was none.
        is_cleared = row.explicit and not row.is_spam
        is_theirs = row.is_spam and any(one.name == "DMARC_PASS" for one in extract.findings)
        if len(origin.addresses) == 1 and (
            is_cleared or is_theirs or not is_borrowed(extract.findings)
        ):
            seen[row.owner, origin.address] += (is_kept := not (row.is_spam or row.explicit))
            may_be_stray = is_kept and seen[row.owner, origin.address] <= _MAX_DOUBTED
            time = row.labelled if row.explicit else min(row.arrived, row.labelled)
            yield Label(
                row.revision,
                digest("owner", row.owner),
                digest("address", origin.address),
                digest("domain", origin.organisation),
                int(1e6 * time),
                row.is_spam,
                row.explicit,
                may_be_stray and _reads_as_spam(extract),
            )


def _reads_as_spam(extract: Extract) -> bool:
    """To the starter, since the site's own model learns from this very label."""
    if any(one.sign and one.points > 1 for one in extract.findings):
        return True
    return starter().margin(hashed_features(extract.message)) >= starter().manifest.threshold
