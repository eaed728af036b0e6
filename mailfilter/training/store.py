"""Writes the state folder: model folders, overlays, and the pointer that makes them active.

A model's folder is complete before the pointer names it. So a crash or a full disk at any moment
leaves the last good models in use.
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

from mailfilter.errors import DataError
from mailfilter.featurize.tokens.hashing import FEATURE_VERSION
from mailfilter.ledger.copies import refresh_copies
from mailfilter.ledger.messages import Ledger
from mailfilter.ledger.published import download, publish, published
from mailfilter.scoring.corrections import RECORD, OverlayFile, load_overlay
from mailfilter.scoring.models import Models
from mailfilter.state import files
from mailfilter.state.folder import (
    MANIFEST,
    SITE,
    Active,
    DamagedError,
    Selection,
    State,
    Stored,
    read_stored,
)
from mailfilter.training.corrections import overlay_records

_REFUSAL = "refusal.json"


class Refusal(Stored, frozen=True):
    """Why the last training was not switched on, and the messages most to blame."""

    cause: str
    identities: list[bytes]


def last_refusal(state: State) -> Refusal | None:
    with contextlib.suppress(OSError, DataError):
        return read_stored(state.folder / _REFUSAL, Refusal)
    return None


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
        is_shared = self.ledger.database.is_shared
        return is_shared and published(self.ledger) not in (None, self.active())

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
        self.note_refusal(None)
        refresh_copies(self.ledger, self.state, afresh=True)

    def note_refusal(self, refusal: Refusal | None) -> None:
        if refusal:
            files.write(self.state.folder / _REFUSAL, msgspec.json.encode(refusal))
        else:
            (self.state.folder / _REFUSAL).unlink(missing_ok=True)

    def refresh_all(self) -> None:
        with self._switching():
            kept = {self._refresh(owner).name for owner in self.ledger.owners()}
            for path in self.state.corrections.glob("[!.]*"):
                if path.name not in kept:  # an erased user's
                    path.unlink(missing_ok=True)
            for folder in self.state.earlier_overlays():
                shutil.rmtree(folder)

    def refresh(self, owners: Iterable[str]) -> None:
        """Brings these owners' overlays up to date with the ledger."""
        if self.state.earlier_overlays():
            self.refresh_all()
        with self._switching():
            # The site's too: erasing a user also drops its labels of their mail.
            for owner in {SITE, *owners}:
                self._refresh(owner)

    def _switch(self, active: Active) -> None:
        """The previous models stay, for a rollback and for readers that are part way through."""
        self.refresh_all()
        files.write(Path(self.state.active_file), msgspec.json.encode(active))
        for folder in self.state.models.glob("*"):
            if folder.name not in active.folders():
                shutil.rmtree(folder, ignore_errors=True)

    def _switching(self) -> contextlib.AbstractContextManager[None]:
        return files.locked(self.state.folder / "switch.lock")

    def _refresh(self, owner: str) -> Path:
        path, existing = Path(self.state.overlay_file(owner)), np.zeros(0, RECORD)
        with contextlib.suppress(FileNotFoundError, DamagedError):
            existing = load_overlay(str(path)).records
        records = overlay_records(self.ledger, owner, existing).tobytes()
        if not records:
            path.unlink(missing_ok=True)
        elif records != existing.tobytes():
            files.make_folder(path.parent.parent)
            files.make_folder(path.parent)
            files.write(path, msgspec.msgpack.encode(OverlayFile(FEATURE_VERSION, records)))
        return path
