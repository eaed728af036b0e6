"""Keeps this host's models and overlays in step with a ledger that other hosts write to.

Revisions rise in commit order, so polling the counter misses nothing. Scoring reads only the
files written here, and so never waits for the database.
"""

import time
from collections.abc import Callable
from typing import NoReturn

from mailfilter.config.settings import Config
from mailfilter.errors import describe
from mailfilter.ledger.copies import refresh_copies
from mailfilter.ledger.opening import open_ledger
from mailfilter.state.folder import State
from mailfilter.state.senders import SenderLists
from mailfilter.training.store import Store

POLL_SECONDS = 1.0


class Follower:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._revision: int | None = None
        self._owners: dict[str, int] | None = None

    def catch_up(self) -> None:
        ledger = self._store.ledger
        # Read first, so that a change made meanwhile is seen again next time.
        revision = ledger.revision()
        if revision == self._revision:
            return
        owners, seen = ledger.owners(), self._owners
        refresh_copies(ledger, self._store.state, SenderLists, afresh=seen is None)
        if seen is None:
            self._store.refresh_all()
        else:
            self._store.refresh(o for o in owners.keys() | seen if owners.get(o) != seen.get(o))
        self._owners = owners
        refresh_copies(ledger, self._store.state)
        self._store.install_published()
        self._revision = revision


def follow(current_config: Callable[[], Config], log: Callable[..., None]) -> NoReturn:
    """Follows a shared ledger for ever, through outages and changes of settings."""
    failure = None
    while True:
        config = current_config()
        try:
            if config.has_shared_ledger:
                with open_ledger(config) as ledger:
                    follower = Follower(Store(State(config.state_folder), ledger))
                    follower.catch_up()
                    log("in step with the ledger")
                    failure = None
                    while current_config() is config:
                        time.sleep(POLL_SECONDS)
                        follower.catch_up()
        except Exception as error:
            if failure != describe(error):
                failure = describe(error)
                log("cannot follow the ledger; scoring from the local copy", cause=failure)
        time.sleep(POLL_SECONDS)
