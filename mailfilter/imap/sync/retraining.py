"""Rebuilds the models from the ledger alone, after an import or enough corrections.

A failure is logged and stops nothing, since the models in use still serve.
"""

import threading

from mailfilter.errors import DataError, TryAgainError
from mailfilter.imap.control import log
from mailfilter.imap.job import Job
from mailfilter.imap.sync.journal import Sync
from mailfilter.ledger.opening import open_ledger
from mailfilter.scoring.models import Models
from mailfilter.state.folder import SITE, State
from mailfilter.training.store import Store
from mailfilter.training.trainer import train_on_ledger

_TURN = threading.Lock()  # accounts wait for each other, where another process is given way to


def train_if_due(sync: Sync) -> None:
    job, journal = sync.job, sync.journal
    state, first = State(job.config.state_folder), journal.trained_revision is None
    try:
        with open_ledger(job.config) as ledger:

            def changes() -> int:
                absorbed = Models.in_use(state).text.manifest.revision
                return ledger.count_since(job.owner, max(absorbed, journal.trained_revision or 0))

            if not first and changes() < job.settings.retrain_after:
                return
            with _TURN:
                revision = ledger.revision()
                if changes():
                    _train(job, Store(state, ledger))
            # Even after a failure, since the same mail would only fail again.
            journal.trained_revision = revision
    except TryAgainError as error:  # such as another `train`
        log("not trained", cause=error)
    else:
        sync.save()


def _train(job: Job, store: Store) -> None:
    learning = job.config.learning
    try:
        if job.owner != SITE:
            store.refresh([job.owner])
            log("trained", user=job.owner)
            if len(store.ledger.owners().keys() - {SITE}) < 2:  # else the site may learn too
                return
        with store.training():
            budget = learning.false_positive_percent / 100
            outcome = train_on_ledger(store, budget, 1, lambda _: None)
    except DataError as error:
        log("not trained", cause=error)
        return
    if outcome.result == "refused":
        log("not trained", cause=outcome.cause)
    elif outcome.text:
        log("trained", ham=outcome.text.ham, spam=outcome.text.spam)
