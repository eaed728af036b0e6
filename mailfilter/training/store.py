"""Writes the state folder: model folders, overlays, and the pointer that makes them active.

A model's folder is complete, and its overlays are built, before the pointer names it. So a
crash or a full disk at any moment leaves the last good models in use.
"""

import contextlib
import io
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from mailfilter.ledger.acquaintance import refresh_copy
from mailfilter.ledger.messages import Ledger
from mailfilter.ledger.published import download, publish, published
from mailfilter.ledger.sender_lists import refresh_lists
from mailfilter.scoring.corrections.overlay import load_overlay
from mailfilter.scoring.models import Models
from mailfilter.state import files
from mailfilter.state.folder import MANIFEST, SITE, Active, DamagedError, Selection, State, Stored
from mailfilter.training.corrections.overlays import build_overlay


def write_model(folder: Path, manifest: Stored, arrays: Mapping[str, NDArray[Any]]) -> None:
    files.make_folder(folder)
    for name, array in arrays.items():
        content = io.BytesIO()  # writing to a file, numpy would not say why it failed
        np.save(content, array, allow_pickle=False)
        files.write(folder / f"{name}.npy", content.getvalue())
    files.write(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


class Store:
    def __init__(self, state: State, ledger: Ledger) -> None:
        self.state, self.ledger = state, ledger

    @contextlib.contextmanager
    def training(self) -> Iterator[None]:
        """Held from the first model written until the switch, so that no one prunes it.

        It starts by installing what other hosts have published: those are the current models.
        """
        busy = f"another `train` is running in {self.state.folder}"
        with files.locked(self.state.folder / "train.lock", busy):
            if self._is_behind() and (active := download(self.ledger, self.state)):
                Models(self.state, active.current).text  # noqa: B018 (raises if it is unusable)
                self._switch(active)
            yield

    def install_published(self) -> None:
        if self._is_behind():
            with self.training():
                pass

    def _is_behind(self) -> bool:
        return self.ledger.database.is_shared and published(self.ledger) not in (
            None,
            self.active(),
        )

    def active(self) -> Active:
        """A damaged pointer counts as none, so that training can replace it."""
        try:
            return self.state.active()
        except DamagedError:
            return Active(Selection(), None)

    def save(self, kind: str, manifest: Stored, arrays: Mapping[str, NDArray[Any]]) -> str:
        """Returns the name of the new folder, which is not yet active."""
        name = f"{kind}-{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{os.urandom(4).hex()}"
        files.make_folder(self.state.models)
        write_model(self.state.models / name, manifest, arrays)
        return name

    def activate(self, active: Active) -> None:
        if self.ledger.database.is_shared:
            publish(self.ledger, self.state, active)
        self._switch(active)
        refresh_copy(self.ledger, self.state, afresh=True)
        refresh_lists(self.ledger, self.state, afresh=True)

    def refresh_all(self) -> None:
        with self._switching():
            self._rebuild_overlays(Models(self.state, self.active().current))

    def refresh(self, owners: Iterable[str]) -> None:
        """Brings these owners' overlays up to date with the ledger."""
        with self._switching():
            models = Models.in_use(self.state)
            # The site's too, so that after an upgrade both have the same features.
            for owner in dict.fromkeys([SITE, *owners]):
                self._refresh(models, owner)

    def _switch(self, active: Active) -> None:
        models = Models(self.state, active.current)
        if active.current.text != self.active().current.text:
            self._rebuild_overlays(models)  # the slow part, while `learn` can still run
        with self._switching():
            self._rebuild_overlays(models)
            files.write(Path(self.state.active_file), msgspec.json.encode(active))
            self._prune(active)

    def _switching(self) -> contextlib.AbstractContextManager[None]:
        return files.locked(self.state.folder / "switch.lock")

    def _rebuild_overlays(self, models: Models) -> None:
        kept = {self._refresh(models, owner).name for owner in self.ledger.owners()}
        for path in self.state.corrections.glob("*/[!.]*"):
            if path.stem not in kept:  # an erased user's
                path.unlink(missing_ok=True)

    def _refresh(self, models: Models, owner: str) -> Path:
        path = Path(self.state.overlay_file(models.selection, owner))
        existing = None
        with contextlib.suppress(FileNotFoundError, DamagedError):
            existing = load_overlay(str(path))
        overlay = build_overlay(self.ledger, models, owner, existing)
        if not overlay.labels:
            for copy in self.state.corrections.glob(f"*/{path.name}*"):
                copy.unlink(missing_ok=True)
        elif existing is None or overlay is not existing.stored:
            files.make_folder(self.state.corrections)
            files.make_folder(path.parent)
            files.write(path, msgspec.msgpack.encode(overlay))
        return path

    def _prune(self, active: Active) -> None:
        """The previous models stay, for a rollback and for readers that are part way through."""
        kept = active.folders() | {"starter"}
        for folder in (*self.state.models.glob("*"), *self.state.corrections.glob("*")):
            if folder.name not in kept:
                shutil.rmtree(folder, ignore_errors=True)
