"""Teaches the filter a scanned message, and takes that back."""

import collections

from mailfilter.config.settings import Config
from mailfilter.history.records import Side
from mailfilter.history.store import open_history
from mailfilter.ledger.messages import Change
from mailfilter.state.folder import SITE
from mailfilter.training.labels import Forgetting, forget, teach


def correct(
    config: Config, scan_id: int, side: Side, user: str | None = None
) -> collections.Counter[Change]:
    """Learns it for one user or for the site. It can safely be repeated."""
    with open_history(config) as history:
        entry = history.get(scan_id).entry(side == "spam")
    return teach(config, [entry], user)


def undo(config: Config, scan_id: int, user: str | None = None) -> collections.Counter[Forgetting]:
    """Forgets it for `user`, or else for whoever corrected it last. It also undoes a dismissal."""
    with open_history(config) as history:
        record = history.get(scan_id).record
        if record.is_dismissed and not record.corrections:
            history.dismiss(record, undo=True)
            return collections.Counter()
    return forget(config, [record.identity], user or next(reversed(record.corrections), SITE))
