"""Keeps this host's copies in `state.senders` in step with the ledger.

They come from the ledger alone, so forgetting a label or erasing a user takes its effect back.
"""

import collections
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np

from mailfilter.checks.combinations import is_borrowed
from mailfilter.errors import DataError
from mailfilter.featurize.tokens.hashing import hashed_features
from mailfilter.ledger.extract import Extract, unpack
from mailfilter.ledger.messages import Ledger, Row
from mailfilter.ledger.tables import LIST_TABLES
from mailfilter.scoring.text.model import starter
from mailfilter.state import files
from mailfilter.state.folder import State
from mailfilter.state.senders import (
    DIGEST_TYPE,
    Acquaintance,
    Label,
    LocalCopy,
    SenderLists,
    SenderRecord,
    digest,
)

MAX_LABELS = 200_000  # the latest
_MAX_DOUBTED = 4  # of one sender: so many make a record however they read


def refresh_copies(
    ledger: Ledger, state: State, *kinds: type[LocalCopy], afresh: bool = False
) -> None:
    """Those kinds, or else all. Only what has changed is read, unless `afresh` is given."""
    for kind in kinds or _UPDATES:
        path = state.folder / kind.FILE
        with files.locked(path.with_suffix(".lock")), ledger.database.reading():
            old = kind() if afresh else kind.load(state)
            if (new := _UPDATES[kind](ledger, old)) == kind():
                path.unlink(missing_ok=True)
            elif new is not old:
                files.write(path, msgspec.msgpack.encode(new))


def _updated_lists(ledger: Ledger, old: SenderLists) -> SenderLists:
    if not LIST_TABLES.format_in(ledger.database):
        return SenderLists()
    query = ledger.database.query
    [version] = query("SELECT COUNT(*), COALESCE(MAX(revision), 0) FROM mailfilter_lists")
    keys = query("SELECT secret FROM mailfilter_seal")
    new = SenderLists(version, keys[0][0] if keys else b"")
    if (new.version, new.seal_key) == (old.version, old.seal_key):
        return old
    for owner, canonical, name in query("SELECT owner, canonical, list FROM mailfilter_lists"):
        new.by_owner.setdefault(owner, {})[canonical] = name
    return new


def _updated_acquaintance(ledger: Ledger, old: Acquaintance) -> Acquaintance:
    if not ledger.database.has_table("mailfilter_acquaintance"):  # format 1, not yet written to
        return old
    [(rows,)] = ledger.database.query("SELECT COUNT(*) FROM mailfilter_acquaintance")
    sql = "SELECT digest FROM mailfilter_acquaintance WHERE added > ?"
    added = ledger.database.query(sql, old.revision)
    if old.rows + len(added) != rows:  # some have gone
        old, added = Acquaintance(), ledger.database.query(sql, 0)
    if not added:
        return old
    digests = np.append(old.array(), np.array(added, DIGEST_TYPE))
    return Acquaintance(ledger.revision(), rows, np.sort(digests, kind="stable").tobytes())


def _updated_record(ledger: Ledger, old: SenderRecord) -> SenderRecord:
    if old.revision == (revision := ledger.revision()):
        return old
    if old.revision > revision:  # an older ledger has been put back
        old = SenderRecord()
    # A label that changes gets a new revision.
    sql = "SELECT revision FROM mailfilter_messages ORDER BY revision DESC LIMIT ?"
    live = [found for (found,) in ledger.database.query(sql, MAX_LABELS)]
    kept = old.array()[:, np.isin(old.array()[0], live)]
    new = _labels(ledger, ledger.rows_since(max(old.revision, min(live, default=1) - 1)))
    added = np.array(list(new), DIGEST_TYPE).reshape(-1, len(Label._fields)).T
    return SenderRecord(revision, np.hstack([kept, added]).tobytes())


_UPDATES: dict[type[LocalCopy], Callable[[Ledger, Any], LocalCopy]] = {
    SenderLists: _updated_lists,
    Acquaintance: _updated_acquaintance,
    SenderRecord: _updated_record,
}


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
