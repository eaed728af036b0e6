"""Reads the state folder: which models are active, and their files. docs/state.md has the layout.

A missing folder means the shipped models. A damaged file, or one from a later release, raises
DataError. `training.store` is the writing side.
"""

import functools
import hashlib
import importlib
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from mailfilter.config.settings import Config
from mailfilter.config.site import user_behind
from mailfilter.errors import DataError
from mailfilter.featurize.tokens.hashing import FEATURE_VERSION

FORMAT = 1
SITE = ""  # the owner of whatever is not one user's own
MANIFEST = "manifest.json"

T = TypeVar("T")
FolderName = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9-]+\Z")]
Signature = tuple[int, int, int]


class DamagedError(DataError):
    """A file that can be rebuilt from the ledger is unreadable."""


class Stored(msgspec.Struct, frozen=True, kw_only=True):
    """The base of everything written to disk."""

    format: int = FORMAT


class Selection(msgspec.Struct, frozen=True):
    """Names of folders under models/. None stands for the shipped model."""

    classics: FolderName | None = None
    text: FolderName | None = None


class Active(Stored, frozen=True):
    current: Selection
    previous: Selection | None
    held: bool | None = None  # by a rollback

    @property
    def is_held(self) -> bool:
        if self.held is None and self.previous:  # an earlier release's: the names hold their times
            return _made(self.previous) > _made(self.current) and bool(self.previous.text)
        return bool(self.held)

    def folders(self) -> set[str]:
        selections = (self.current, self.previous or self.current)
        return {name for chosen in selections for name in (chosen.classics, chosen.text) if name}


def _made(selection: Selection) -> str:
    return max((name or "").partition("-")[2][:15] for name in (selection.text, selection.classics))


class ClassicsManifest(Stored, frozen=True):
    trained_at: float
    source: str


class State:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.active_file = os.fspath(folder / "active.json")
        self.models = folder / "models"
        self.corrections = folder / "corrections" / f"features-{FEATURE_VERSION}"
        self._corrections = os.fspath(self.corrections)

    def active(self) -> Active:
        try:
            return read_stored(self.active_file, Active)
        except FileNotFoundError:
            return Active(Selection(), None)

    def classics_folder(self, selection: Selection) -> Path:
        return self.models / selection.classics if selection.classics else shipped("classics")

    def text_folder(self, selection: Selection) -> Path:
        return self.models / selection.text if selection.text else shipped("starter")

    def overlay_file(self, owner: str) -> str:
        """Named by a digest, so that a user's name is never part of a path."""
        name = hashlib.sha256(owner.encode()).hexdigest()[:32] if owner else "site"
        return f"{self._corrections}/{name}"

    def earlier_overlays(self) -> list[Path]:
        """The folders that earlier releases wrote, one for each text model."""
        parent = self.corrections.parent
        return [*parent.glob("text-*"), *parent.glob("starter")] if parent.is_dir() else []


@functools.lru_cache(maxsize=8)
def state_at(setting: str | None) -> State:
    """For the `state` setting. Working out its paths for each message would be slow."""
    return State(Config(state=setting).state_folder)


class Arrays(Mapping[str, NDArray[Any]]):
    """A model folder's .npy files. Pickles are refused.

    They are read, not mapped: a mapped file that is cut short kills the process with SIGBUS.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __getitem__(self, name: str) -> NDArray[Any]:
        path = self._folder / f"{name}.npy"
        try:
            with path.open("rb") as file:
                array: NDArray[Any] = np.lib.format.read_array(file, allow_pickle=False)
        except FileNotFoundError:
            raise KeyError(name) from None
        except ValueError as error:
            raise damaged(path, error) from error
        array.flags.writeable = False
        return array

    def __iter__(self) -> Iterator[str]:
        return (path.stem for path in self._folder.glob("*.npy"))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def load_model(folder: Path, kind: type[T], build: Callable[[T, Arrays], Any]) -> Any:
    """Builds a model from its manifest and arrays, naming the folder in any failure."""
    try:
        return build(read_stored(folder / MANIFEST, kind), Arrays(folder))
    except FileNotFoundError as error:
        raise damaged(folder, f"{MANIFEST} is missing") from error
    except KeyError as error:
        raise damaged(folder, f"{error.args[0]}.npy is missing") from error
    except ValueError as error:
        raise damaged(folder, error) from error


def read_stored(
    path: str | Path, kind: type[T], decode: Callable[..., Any] = msgspec.json.decode
) -> T:
    with open(path, "rb") as file:  # noqa: PTH123
        return decode_stored(file.read(), path, kind, decode)


def decode_stored(
    content: bytes,
    path: str | Path,
    kind: type[T],
    decode: Callable[..., Any] = msgspec.json.decode,
) -> T:
    try:
        version = decode(content, type=Stored).format
        if version != FORMAT:
            raise DataError(f"{path} has format {version}; this release reads format {FORMAT}")
        stored: T = decode(content, type=kind)
    except msgspec.DecodeError as error:
        raise damaged(path, error) from error
    return stored


def damaged(path: str | Path, cause: object) -> DamagedError:
    return DamagedError(f"{path} is damaged ({cause}); `mailfilter train` rebuilds the models")


def signature(path: str) -> Signature | None:
    """Changes whenever the file is replaced. None if there is no file."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


@functools.cache
def shipped(name: str) -> Path:
    # importlib.resources would cost each `filter` run 8 ms of imports.
    return Path(importlib.import_module("mailfilter.data").__path__[0], name)


def owner_of(user: str | None, aliases: Mapping[str, str] | None = None) -> str:
    """The name under which a user's mail is kept: without case or a +tag."""
    user = user_behind(user, aliases or {})
    if not user:
        return SITE
    local, at, domain = user.strip().lower().partition("@")
    name = f"{local.partition('+')[0] or local}{at}{domain}"
    return name.encode(errors="backslashreplace").decode().replace("\0", "\\0")
