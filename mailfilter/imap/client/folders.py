"""Says what each of an account's folders is for: by the settings, its special use, or its name.

Raises ConfigError if there is no Junk folder, since we create none.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mailfilter.config.imap import AccountSettings
from mailfilter.errors import ConfigError
from mailfilter.mailboxes.names import Role, folded, kind_of_folder, role_of

INBOX = "INBOX"

_NOT_THERE = {b"\\noselect", b"\\nonexistent"}
# These show mail that lives elsewhere, as Gmail's All Mail does (RFC 6154, RFC 8457).
_VIEWS = {b"\\all", b"\\flagged", b"\\important"}
_NOT_FOR_KEEPING = {b"\\trash", b"\\junk", b"\\sent", b"\\drafts"}
# People collect spam under names of their own. A wrong guess here only costs us some ham.
_HINT_OF_SPAM = re.compile(
    r"spam|спам|junk|phish|malware|quarant|black.?(hole|list)"
    r"|(?<![a-z])(scam|virus|infected|blocked)"
)

Listed = tuple[Sequence[bytes], bytes | None, str]  # flags, delimiter, name


class Folders(NamedTuple):
    junk: str
    keeping: list[str]  # where the user files wanted mail, apart from the inbox
    discarding: list[str]  # Trash and the like: a move there says nothing about a message
    sent: list[str]
    ham: list[str]  # to import, apart from the inbox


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
    folders = Folders(junk, [], [], [], [])
    for folder in real:
        if folder.name == junk or _is_within(folder, not_mail):
            continue
        discards = not _holds_wanted_mail(folder) or _is_within(folder, discarded)
        (folders.discarding if discards else folders.keeping).append(folder.name)
    own = [folder for folder in there if not folder.name.startswith(foreign)]
    folders.sent.extend([settings.sent] if settings.sent else _find(own, b"\\sent", "sent"))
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


def _holds_wanted_mail(folder: _Folder) -> bool:
    is_hinted = any(_HINT_OF_SPAM.search(folded(level)) for level in folder.path)
    is_cleared = "rescued" in map(role_of, folder.path)  # such as "Not spam"
    return kind_of_folder(folder.path) == "ham" and (is_cleared or not is_hinted)


def _is_within(folder: _Folder, roots: list[list[str]]) -> bool:
    return any(folder.path[: len(root)] == root for root in roots)


def _folder(flags: Sequence[bytes], delimiter: bytes | None, name: str) -> _Folder:
    path = name.split(delimiter.decode()) if delimiter else [name]
    return _Folder(name, {flag.lower() for flag in flags}, path)


def _find(folders: list[_Folder], use: bytes, role: Role) -> list[str]:
    return [folder.name for folder in folders if use in folder.flags] or [
        folder.name
        for folder in folders
        if role_of(folder.path[-1]) == role and folder.path[:-1] in ([], [INBOX])
    ]


def _find_junk(folders: list[_Folder], usual: Sequence[str], so_far: str) -> str:
    found = _find(folders, b"\\junk", "spam") or [f.name for f in folders if f.name in usual]
    if not found:
        raise ConfigError("the account has no Junk folder; create one, or name it in imap.junk")
    # The same one whatever the server's order. Except at Yahoo, Bulk may well hold newsletters.
    return min(found, key=lambda name: (name != so_far, name not in usual, "Bulk" in name, name))
