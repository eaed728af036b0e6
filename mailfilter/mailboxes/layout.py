"""What a file's place in a tree says about it, alike on disk and in an archive."""

import collections
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from mailfilter.mailboxes.formats import is_settings
from mailfilter.mailboxes.names import Kind, kind_of_folder

MAILDIR_PARTS = ("cur", "new")

# Thunderbird's copies for the desktop's search, and Apple's signatures, which have a mail header.
_LIKE_MAIL = (".mozmsgs", ".mailsignature")
_APPLE_ATTACHMENT = re.compile(r"\.(?:imap)?mbox/(?:[^/]+/)*?Attachments/")
_MAILDIR_FILE = re.compile(r"(?:^|/)(?:cur|new)/[^/]+\Z")
_UNDELIVERED = re.compile(r"(?:^|/)tmp/\d{9,}\.[^/]*\Z")
_SUBFOLDER_FILE = re.compile(r"(?:^|/)\.(?!maildir/|\.?/)[^/]+/(?:cur|new)/[^/]+\Z", re.IGNORECASE)
_MAILDIR_END = re.compile(r"/(?:cur|new)/?\Z")
# A name that is taken gets a number: Sent-1 in Thunderbird, "Junk 2.mbox" in Apple's exports.
_STORAGE_SUFFIX = re.compile(
    r"(?:[- ]\d)?(?:\.(?:sbd|partial|mbox|imapmbox|mbx|gz|bz2|xz|zst|zip|tar|tgz))*\Z"
)


def is_maildir(path: str | os.PathLike[str]) -> bool:
    """Copies lose empty folders, so one part is enough. But "new" beside "old" is no Maildir."""
    if _has(path, "cur"):
        return True
    if not _has(path, "new"):
        return False
    if _has(path, "tmp") or not os.access(path, os.R_OK):
        return True
    others = (name for name in os.listdir(path) if name != "new" and not is_clutter(name))
    return all(
        is_settings(name) or _has(path, f"{name}/cur") or _has(path, f"{name}/new")
        for name in others
    )


def _has(path: str | os.PathLike[str], folder: str) -> bool:
    return os.path.isdir(os.path.join(path, folder))


def is_clutter(name: str) -> bool:
    """Whether it is passed over without a word."""
    return name.startswith(".") or name == "__MACOSX" or name.endswith(_LIKE_MAIL)


def is_archived_clutter(path: str) -> bool:
    """A folder with a dot is kept, since people archive .thunderbird and .maildir."""
    *folders, name = path.split("/")
    is_in_clutter = any(is_clutter(folder.lstrip(".")) for folder in folders)
    return is_in_clutter or is_clutter(name) or bool(_UNDELIVERED.search(path))


def is_eml(path: str) -> bool:
    return path.lower().endswith((".eml", ".eml.gz", ".eml.bz2", ".eml.xz", ".eml.zst"))


def is_in_maildir(path: str) -> bool:
    return bool(_MAILDIR_FILE.search(path)) and not is_mbox(path)


def is_mbox(path: str) -> bool:
    return path.lower().endswith(".mbox")


def is_in_subfolder(path: str, maildirs: set[str]) -> bool:
    """Whether an archive's message is in a Maildir's subfolder. Adds its Maildir to `maildirs`."""
    if not (found := _MAILDIR_FILE.search(path)):
        return False
    maildir = path[: found.start()]
    maildirs.add(maildir)
    levels = maildir.split("/") if maildir else []
    parents = ("/".join(levels[:count]) for count in range(len(levels)))
    return bool(_SUBFOLDER_FILE.search(path)) or not maildirs.isdisjoint(parents)


def is_apple_attachment(path: str) -> bool:
    """Such a file may look like mail, but it is what a sender attached."""
    return "Attachments/" in path and bool(_APPLE_ATTACHMENT.search(path))


def folder_names(folder: str) -> list[str]:
    """The levels of an Item's `folder`, as its user's mail program shows them.

    Dots part the levels in a Maildir's own name, but not in a user's or a server's above it.
    """
    path, is_of_maildir = _MAILDIR_END.subn("", folder)
    names, levels = [], path.split("/")
    for depth, level in enumerate(levels, 1):
        name = _STORAGE_SUFFIX.sub("", level)
        is_dotted = name.startswith((".", "INBOX.")) or (is_of_maildir and depth == len(levels))
        names += name.split(".") if is_dotted else [name]
    return names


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

    One person's several accounts are not laid out so, and a lone mailbox has no neighbours. At one
    of the site's `domains`, neighbours count even if they were not given.
    """
    ours = set(map(str.lower, domains))
    homes = {folder: home for folder in folders if (home := _home_of(folder, ours))}
    given = collections.Counter(home.root for home in set(homes.values()))
    return {
        folder: home.user
        for folder, home in homes.items()
        if given[home.root] > 1 or (home.user.partition("@")[2] in ours and _has_neighbour(home))
    }


class _Home(NamedTuple):
    path: Path
    root: Path  # holds all the users
    user: str


def _has_neighbour(home: _Home) -> bool:
    others = (other for other in home.path.parent.glob("*") if other != home.path)
    return any(_has(other, part) for other in others for part in ("Maildir", ".maildir", "cur"))


def _home_of(folder: str, ours: set[str]) -> _Home | None:
    """It reads USER/Maildir and DOMAIN/USER/Maildir. At one of `ours`, it also reads ADDRESS and
    DOMAIN/USER alone."""
    path, below = Path(os.path.abspath(folder)), ""
    while path.name:
        above, name = path.parent.name.lower(), path.name.lower()
        is_ours = above in ours or ("@" in name and name.rpartition("@")[2] in ours)
        if name.lstrip(".") != "maildir" and (is_ours or below.lstrip(".") == "maildir"):
            if "@" not in name and "." in above.strip("."):
                return _Home(path, path.parent.parent, f"{name}@{above}")
            return _Home(path, path.parent, name)
        path, below = path.parent, name
    return None
