"""Rebuilds an earlier release's overlays and text model from the ledger. `state.upgrade` runs it.

The classic classifiers stay as they are, since they may come from a CSV.
"""

import os

import msgspec

from mailfilter.config.settings import Config, LearningSettings
from mailfilter.errors import describe
from mailfilter.ledger.opening import open_ledger
from mailfilter.scoring.text.model import is_outdated
from mailfilter.state.folder import Active, Selection, State
from mailfilter.state.upgrade import LOCK, SETTINGS_VARIABLE
from mailfilter.training.examples import site_rows
from mailfilter.training.store import Store
from mailfilter.training.trainer import fit_rows, provenance_of, require_same_ledger


def rebuild(config: Config) -> None:
    with open_ledger(config, create=False) as ledger:
        store = Store(State(config.state_folder), ledger)
        with store.training():
            store.refresh_all()
            active, name = store.active(), None
            old = provenance_of(store, active.current)
            if old is None or not is_outdated(store.state.text_folder(active.current)):
                return
            require_same_ledger(ledger, old)
            # Later mail may have been refused or rolled back, so it waits for `train`.
            if rows := [row for row in site_rows(ledger) if row.revision <= old.revision]:
                budget = config.learning.false_positive_percent / 100
                model = fit_rows(ledger, rows, budget, 1, old.revision)[1].model
                name = store.save("text", model.manifest, model.to_arrays())
            selection = Selection(active.current.classics, name)
            store.activate(Active(selection, active.previous, active.is_held))


def main() -> None:
    os.nice(10)
    state, ledger, learning = msgspec.json.decode(
        os.environ[SETTINGS_VARIABLE], type=tuple[str, str | None, LearningSettings]
    )
    config, failure = Config(state=state, ledger=ledger, learning=learning), ""
    try:
        rebuild(config)
    except Exception as error:
        failure = f"it failed: {describe(error)}"
    (config.state_folder / LOCK).write_text(failure)


if __name__ == "__main__":
    main()
