"""Finds the messages behind a PATH: a message, an mbox, a folder, a Maildir or an archive.

Everything is streamed. A file that is not mail or cannot be read becomes an Item whose `read`
raises, so that one bad file never ends a run.
"""

import collections
import itertools
import os
import sys
from collections.abc import Iterable, Iterator

from mailfilter.errors import DataError, MissingInputError
from mailfilter.mailboxes import layout
from mailfilter.mailboxes.containers import (
    APPLE_ATTACHMENT,
    IN_SUBFOLDER,
    messages_in,
    small_message,
)
from mailfilter.mailboxes.items import Item, NotMailError, SkippedError, read_capped
from mailfilter.mailboxes.packing import CHUNK_BYTES, RefusedError

STDIN = "-"


def require_paths(paths: Iterable[str]) -> None:
    """Checks every path before any work starts."""
    for path in paths:
        if path != STDIN and not os.access(path, os.R_OK):
            cause = "Permission denied" if os.path.exists(path) else "No such file or directory"
            raise MissingInputError(f"{path}: {cause}")


def find_messages(path: str, *, subfolders: bool = False) -> Iterator[Item]:
    """With `subfolders`, also those of the Maildirs that it holds."""
    named = Item(path, is_named=True)
    if path == STDIN:
        yield named.holding(read_capped(sys.stdin.buffer))
        while sys.stdin.buffer.read(CHUNK_BYTES):  # a sender fails on an unread pipe
            pass
    elif os.path.isdir(path):
        yield from _folder(path, "", subfolders)
    elif layout.is_eml(path):
        yield named
    else:
        yield from _named_file(named, subfolders)


def read_one(path: str) -> bytes:
    """The only message at `path`."""
    require_paths([path])
    items = (item.loaded() for item in find_messages(path))
    mail = (item for item in items if not isinstance(item.failure, SkippedError))
    first_two = [item.read() for item in itertools.islice(mail, 2)]
    if len(first_two) != 1:
        raise DataError(f"{path} holds {'several messages' if first_two else 'none'}; give one")
    return first_two[0]


def _named_file(file: Item, subfolders: bool) -> Iterator[Item]:
    """An archive with no mail in it is refused. One of nothing but subfolders means those."""
    items = messages_in(file, subfolders=subfolders)
    skipped: list[Item] = []
    for item in items:
        if not isinstance(item.failure, SkippedError):
            yield from itertools.chain(skipped, [item], items)
            return
        skipped.append(item)
    reasons = collections.Counter(str(item.failure) for item in skipped)
    if IN_SUBFOLDER in reasons:
        yield from messages_in(file, subfolders=True)
    elif reasons:
        kinds = ", ".join(kind for kind, _ in reasons.most_common(3))
        yield file.failing(RefusedError(f"an archive that holds no mail, but {kinds}"))


def _folder(path: str, folder: str, subfolders: bool) -> Iterator[Item]:
    """A Maildir's own mail; any other folder with all below it."""
    try:
        with os.scandir(path) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
    except OSError as error:
        yield Item(path).failing(error)
        return
    is_maildir = layout.is_maildir(path)
    holds_messages = os.path.basename(os.path.abspath(path)) in layout.MAILDIR_PARTS
    holds_attachments = layout.is_apple_attachment(f"{path}/")
    for entry in entries:
        name = entry.name
        if is_maildir:
            is_subfolder = subfolders and name != "tmp" and entry.is_dir(follow_symlinks=False)
            if name in layout.MAILDIR_PARTS or is_subfolder:
                yield from _folder(entry.path, f"{folder}{name}/", subfolders)
        elif layout.is_clutter(name):
            continue
        elif entry.is_dir(follow_symlinks=False):
            yield from _folder(entry.path, f"{folder}{name}/", subfolders)
        elif holds_attachments:
            yield Item(entry.path, failure=NotMailError(APPLE_ATTACHMENT))
        elif entry.is_dir():
            yield Item(entry.path).failing(DataError("a link to a folder; give it as a PATH"))
        elif name == "lock" and entry.is_symlink():  # Thunderbird's, which leads nowhere
            continue
        elif not entry.is_file():  # reading a pipe or a device could block for ever
            yield Item(entry.path).failing(DataError("not a regular file"))
        elif (holds_messages and not layout.is_mbox(name)) or layout.is_eml(name):
            yield Item(entry.path, folder=folder)
        elif item := small_message(entry.path, folder, name):
            yield item
        else:
            yield from messages_in(Item(entry.path, folder=folder), subfolders=subfolders)
