"""The one way in for labels, whoever gives them, and the way to take one back.

Each call returns only when the change is in the ledger, and a correction is then in effect on this
host. A call that fails can simply be repeated.
"""

import collections
import contextlib
from collections.abc import Iterable
from typing import Literal

from mailfilter.config.settings import Config
from mailfilter.errors import TryAgainError
from mailfilter.ledger.copies import refresh_copies
from mailfilter.ledger.extract import unpack
from mailfilter.ledger.messages import Change, Entry, Kind, Ledger, Row
from mailfilter.ledger.opening import has_ledger, open_ledger
from mailfilter.mailboxes.attached import is_forward
from mailfilter.scoring.models import Models
from mailfilter.state.folder import State, owner_of
from mailfilter.state.senders import SenderRecord
from mailfilter.training.store import Store

# "absorbed" is forgotten too, but stays in the model until the next `train`.
# "uncovered" is a correction taken back from a message that had been imported before it.
Forgetting = Literal["forgotten", "absorbed", "uncovered", "unknown"]


def teach(
    config: Config,
    entries: Iterable[Entry],
    user: str | None = None,
    kind: Kind = "correction",
    *,
    updates_record: bool = True,
) -> collections.Counter[Change]:
    """Labels messages for one user, or for the site. Only a correction counts before `train`.

    `intake.entry_of` makes an entry from a message's bytes. The entry names its source, and the
    ledger adds the time. `train` updates the record of senders itself, once it has its models.
    """
    owner = owner_of(user, config.aliases)
    changes: collections.Counter[Change] = collections.Counter()

    def is_fit(entry: Entry) -> bool:
        """People pass scams around to ask or to warn, and keep them among their wanted mail."""
        if kind == "import" and not entry.is_spam and config.site.domains:
            message = unpack(entry.extract).message
            if is_forward(message) and config.site.owns(message.origin.domain):
                changes["forwarded"] += 1
                return False
        return True

    with open_ledger(config) as ledger:
        changes.update(ledger.add(owner, filter(is_fit, entries), kind))
        dropped = ledger.trim(owner, config.learning.max_messages)
        if kind == "correction":
            _current_store(config, ledger).refresh([owner])
        elif dropped:
            changes["dropped"] = dropped
        if updates_record and kind != "automatic":
            refresh_copies(ledger, State(config.state_folder), SenderRecord)
    return changes


def forget(
    config: Config, identities: Iterable[bytes], user: str | None = None
) -> collections.Counter[Forgetting]:
    """Takes back that owner's labels, and nobody else's."""
    owner = owner_of(user, config.aliases)
    results: collections.Counter[Forgetting] = collections.Counter()
    with open_ledger(config) as ledger:
        store = _current_store(config, ledger)
        absorbed_up_to = Models.in_use(store.state).text.manifest.revision
        # A second copy of a message must not count as a second forgetting.
        for identity in dict.fromkeys(identities):
            if ledger.uncover_import(owner, identity):
                results["uncovered"] += 1
            elif (added := ledger.forget(owner, identity)) is None:
                results["unknown"] += 1
            else:
                results["absorbed" if added <= absorbed_up_to else "forgotten"] += 1
        store.refresh([owner])
        refresh_copies(ledger, store.state, SenderRecord)
    return results


def corrections_of(
    config: Config, identities: Iterable[bytes] | None = None, since: float = 0
) -> dict[bytes, list[Row]]:
    """Every owner's corrections in force, oldest first: of these messages, or of any."""
    found: dict[bytes, list[Row]] = {}
    if has_ledger(config):
        with open_ledger(config) as ledger:
            for row in ledger.corrections(identities, since):
                found.setdefault(row.identity, []).append(row)
    return found


def _current_store(config: Config, ledger: Ledger) -> Store:
    store = Store(State(config.state_folder), ledger)
    with contextlib.suppress(TryAgainError):  # another process on this host is at it
        store.install_published()
    return store
