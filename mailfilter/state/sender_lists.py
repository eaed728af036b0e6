"""This host's copy of the allow and block lists in the ledger, and of the key for our seals.

A missing or damaged file means no entries and no key.
"""

import functools
from typing import Literal

import msgspec

from mailfilter.errors import warn
from mailfilter.state.folder import DamagedError, Signature, State, Stored, read_stored, signature

ListName = Literal["allow", "block"]


class SenderLists(Stored, frozen=True):
    version: tuple[int, int] = (0, 0)  # the table's number of rows, and its latest revision
    seal_key: bytes = b""
    by_owner: dict[str, dict[str, ListName]] = msgspec.field(default_factory=dict)


def lists_file(state: State) -> str:
    return f"{state.folder}/lists"


def load_lists(state: State) -> SenderLists:
    return _load(path := lists_file(state), signature(path))


@functools.lru_cache(maxsize=2)
def _load(path: str, version: Signature | None) -> SenderLists:
    try:
        if version is not None:
            return read_stored(path, SenderLists, msgspec.msgpack.decode)
    except (DamagedError, ValueError):
        warn(f"{path} is damaged; `mailfilter ledger sync` restores the allow and block lists")
    return SenderLists()
