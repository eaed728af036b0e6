"""This host's copy of the allow and block lists in the ledger, and of the key for our seals.

A missing or damaged file means no entries and no key.
"""

import copy
from typing import Literal

import msgspec

from mailfilter.state.acquaintance import load_copy
from mailfilter.state.folder import State, Stored

ListName = Literal["allow", "block"]


class SenderLists(Stored, frozen=True):
    version: tuple[int, int] = (0, 0)  # the table's number of rows, and its latest revision
    seal_key: bytes = b""
    by_owner: dict[str, dict[str, ListName]] = msgspec.field(default_factory=dict)


def lists_file(state: State) -> str:
    return f"{state.folder}/lists"


def load_lists(state: State) -> SenderLists:
    return load_copy(lists_file(state), SenderLists, copy.copy)
