"""Sorts a Maildir's folders into ham, spam, sent and the rest, and says whose they are."""

import collections
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from mailfilter.mailboxes.layout import folder_names, is_maildir
from mailfilter.mailboxes.names import Kind, kind_of_folder


def sort_folders(maildir: Path) -> dict[Path, Kind]:
    """Reads both the Maildir++ layout (.Lists.Garden) and nested folders (Lists/Garden).

    It is empty if there is no Maildir at or below `maildir`. Otherwise it also has Thunderbird's
    mboxes, since each account in a profile may be stored either way.
    """
    maildirs: dict[Path, str] = {}
    mboxes: dict[Path, str] = {}
    pending = [maildir] if maildir.is_dir() else []
    while pending:
        folder = pending.pop()
        for child in folder.iterdir():
            if child.name not in ("cur", "new", "tmp") and child.is_dir():
                pending += [] if child.is_symlink() else [child]
            elif child.suffix == ".msf" and (mbox := child.with_suffix("")).is_file():
                mboxes[mbox] = str(mbox.relative_to(maildir))
        if is_maildir(folder):
            maildirs[folder] = f"{folder.relative_to(maildir)}/cur"
    found = sorted((maildirs | mboxes).items()) if maildirs else []
    return {path: kind_of_folder(folder_names(levels)) for path, levels in found}


def users_of(folders: Iterable[str], domains: Sequence[str]) -> dict[str, str]:
    """The user of each folder that lies in one of several mailboxes side by side, as on a server.

    One person's several accounts are not laid out so, and a lone mailbox has no neighbours.
    """
    homes = {folder: home for folder in folders if (home := _home_of(folder, domains))}
    neighbours = collections.Counter(root for root, _ in set(homes.values()))
    return {folder: user for folder, (root, user) in homes.items() if neighbours[root] > 1}


def _home_of(folder: str, domains: Sequence[str]) -> tuple[str, str] | None:
    """The folder that holds all the users, and the user.

    It reads USER/Maildir and DOMAIN/USER/Maildir. At one of the site's `domains`, it also reads
    ADDRESS and DOMAIN/USER alone.
    """
    levels, ours = os.path.abspath(folder).lower().split("/"), set(map(str.lower, domains))
    for at in reversed(range(1, len(levels))):
        above, name, below = levels[at - 1], levels[at], levels[at + 1 : at + 2]
        is_ours = above in ours or ("@" in name and name.rpartition("@")[2] in ours)
        if name.lstrip(".") != "maildir" and (is_ours or below in (["maildir"], [".maildir"])):
            if "@" not in name and "." in above.strip("."):
                return "/".join(levels[: at - 1]), f"{name}@{above}"
            return "/".join(levels[:at]), name
    return None
