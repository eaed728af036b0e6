"""Builds overlays from the ledger. Each record depends on its own message alone, so forgetting a
correction restores the earlier scores exactly."""

import numpy as np

from mailfilter.checks.combinations import is_borrowed
from mailfilter.featurize.tokens.hashing import hashed_features
from mailfilter.ledger.extract import Extract
from mailfilter.ledger.messages import Ledger
from mailfilter.scoring.corrections import RECORD, Records, Sender, sample_of
from mailfilter.state.folder import SITE
from mailfilter.training.examples import usable


def overlay_records(ledger: Ledger, owner: str, existing: Records) -> Records:
    """Reads only the messages that `existing` lacks.

    The site's imports reach its model through `train`; a user's also reach their overlay.
    """
    rows = ledger.rows(owner, explicit_only=owner == SITE)
    keys = zip(existing["identity"].tolist(), existing["revision"].tolist(), strict=True)
    places = {key: place for place, key in enumerate(keys)}
    missing = [row for row in rows if (row.identity, row.revision) not in places]
    added: list[tuple[object, ...]] = []
    for row, description in usable(ledger.extracts(missing), described):
        places[row.identity, row.revision] = len(existing) + len(added)
        added.append((row.identity, row.revision, row.is_spam, row.explicit, *description))
    order = [places[key] for row in rows if (key := (row.identity, row.revision)) in places]
    records: Records = np.append(existing, np.array(added, RECORD))[order]
    return records


def described(extract: Extract) -> tuple[object, ...]:
    """The fields of a record from `address` on."""
    message, findings = extract.message, extract.findings
    points = sum(finding.points for finding in findings)
    features = hashed_features(message)
    return *Sender.of(message, is_borrowed(findings)), points, *sample_of(features)
