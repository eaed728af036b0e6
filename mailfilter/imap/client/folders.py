"""Says what each of an account's folders is for: by the settings, its special use, or its name.

Raises ConfigError if there is no Junk folder, since we create none.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mailfilter.config.imap import AccountSettings
from mailfilter.errors import ConfigError
from mailfilter.mailboxes.names import kind_of_folder, role_of

INBOX = "INBOX"

_NOT_THERE = {b"\\noselect", b"\\nonexistent"}
# These show mail that lives elsewhere, as Gmail's All Mail does (RFC 6154, RFC 8457).
_VIEWS = {b"\\all", b"\\flagged", b"\\important"}
_NOT_FOR_KEEPING = {b"\\trash", b"\\junk", b"\\sent", b"\\drafts"}

Listed = tuple[Sequence[bytes], bytes | None, str]  # flags, delimiter, name


class Folders(NamedTuple):
    junk: str
    keeping: list[str]  # where the user files wanted mail, apart from the inbox
    discarding: list[str]  # Trash and the like: a move there says nothing about a message
    sent: list[str]
    ham: list[str]  # to import, apart from the inbox
    doubtful: list[str]  # among `discarding`: their names hint at spam
    has_trash: bool  # if none is known, any folder may be it


class _Folder(NamedTuple):
    name: str
    flags: set[bytes]
    path: list[str]


def sort_folders(
    listing: Iterable[Listed],
    settings: AccountSettings,
    foreign: tuple[str, ...] = (),
    junk_so_far: str = "",
) -> Folders:
    """`foreign` holds the prefixes of shared folders and other users'."""
    listed, preset = [_folder(*item) for item in listing], settings.preset
    there = [f for f in listed if f.name.upper() != INBOX and not f.flags & _NOT_THERE]
    real = [folder for folder in there if not folder.flags & _VIEWS]
    for key in ("junk", "trash", "sent"):
        _require(key, [name] if (name := getattr(settings, key)) else [], real)
    _require("ham_folders", settings.ham_folders or (), there)
    junk = settings.junk or _find_junk(real, preset.junk if preset else (), junk_so_far)
    named = (junk, settings.trash, settings.sent)
    discarded = [f.path for f in listed if f.flags & _NOT_FOR_KEEPING or f.name in named]
    not_mail = [name.split("/") for name in preset.not_mail] if preset else []
    has_trash = settings.trash or any(
        b"\\trash" in f.flags or role_of(f.path[-1]) == "discarded" for f in real
    )
    folders = Folders(junk, [], [], [], [], [], bool(has_trash))
    for folder in real:
        if folder.name == junk or _is_within(folder, not_mail):
            continue
        kind = kind_of_folder(folder.path)
        discards = kind != "ham" or _is_within(folder, discarded)
        (folders.discarding if discards else folders.keeping).append(folder.name)
        if kind in ("spam", "doubtful") and folder.name not in (settings.ham_folders or ()):
            folders.doubtful.append(folder.name)
    own = [folder for folder in there if not folder.name.startswith(foreign)]
    sent = (f.name for f in own if b"\\sent" in f.flags or kind_of_folder(f.path) == "sent")
    folders.sent.extend([settings.sent] if settings.sent else sent)
    if settings.ham_folders is None:
        keeping = set(folders.keeping)
        folders.ham.extend(f.name for f in own if f.name in keeping or b"\\all" in f.flags)
    else:
        folders.ham.extend(name for name in dict.fromkeys(settings.ham_folders) if name != junk)
    return folders


def _require(key: str, names: Iterable[str], choice: list[_Folder]) -> None:
    known = sorted(folder.name for folder in choice)
    for name in names:
        if name not in known:
            names = ", ".join(known) or "none"
            raise ConfigError(f"imap.{key}: cannot use {name}; the folders to choose from: {names}")


def _is_within(folder: _Folder, roots: list[list[str]]) -> bool:
    return any(folder.path[: len(root)] == root for root in roots)


def _folder(flags: Sequence[bytes], delimiter: bytes | None, name: str) -> _Folder:
    path = name.split(delimiter.decode()) if delimiter else [name]
    return _Folder(name, {flag.lower() for flag in flags}, path)


def _find_junk(folders: list[_Folder], usual: Sequence[str], so_far: str) -> str:
    top = [folder for folder in folders if folder.path[:-1] in ([], [INBOX])]
    found = (
        [folder.name for folder in folders if b"\\junk" in folder.flags]
        or [folder.name for folder in top if role_of(folder.path[-1]) == "spam"]
        or [folder.name for folder in folders if folder.name in usual]
    )
    if not found:
        raise ConfigError("the account has no Junk folder; create one, or name it in imap.junk")
    # The same one whatever the server's order. Except at Yahoo, Bulk may well hold newsletters.
    return min(found, key=lambda name: (name != so_far, name not in usual, "Bulk" in name, name))
