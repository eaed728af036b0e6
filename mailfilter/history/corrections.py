"""Teaches the filter from the history, and notes in the history what it was taught."""

import collections
from collections.abc import Iterable

from mailfilter.config.settings import Config
from mailfilter.errors import MailfilterError, describe, warn
from mailfilter.history.records import Side
from mailfilter.history.store import open_history
from mailfilter.ledger.messages import Change
from mailfilter.state.folder import owner_of
from mailfilter.training.labels import Forgetting, forget, teach


def correct(
    config: Config, scan_id: int, side: Side, user: str | None = None
) -> collections.Counter[Change]:
    """Learns a scanned message, for one user or for the site. It can safely be repeated."""
    owner = owner_of(user, config.aliases)
    with open_history(config) as history:
        entry = history.get(scan_id).entry(side == "spam")
        changes = teach(config, [entry], owner)
        history.mark_copies([entry.identity], side, owner)
        history.mark(scan_id, side, owner)
    return changes


def undo(config: Config, scan_id: int, user: str | None = None) -> collections.Counter[Forgetting]:
    """Forgets it for `user`, or for whomever it was corrected. It also undoes a dismissal."""
    with open_history(config) as history:
        kept = history.get(scan_id)
        if kept.record.mark == "dismissed":
            history.mark(scan_id, None)
            return collections.Counter()
        owner = owner_of(user, config.aliases) if user else kept.record.marked_for
        results = forget(config, [kept.entry(False).identity], owner)
        history.mark_copies([kept.record.identity], None, owner)
    return results


def note_learned(
    config: Config, identities: Iterable[bytes], side: Side | None, user: str | None = None
) -> None:
    """For mail that was learned, or with None forgotten, from its bytes. A failure only warns."""
    try:
        with open_history(config) as history:
            history.mark_copies(identities, side, owner_of(user, config.aliases))
    except (MailfilterError, OSError) as error:
        warn(f"the history does not show this correction: {describe(error)}")
