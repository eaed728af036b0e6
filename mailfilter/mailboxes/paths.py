"""Finds the messages behind a PATH: a message, an mbox, a folder, a Maildir or an archive.

Everything is streamed, through any layers of compression and archive. Damage ends the innermost
file that it is in, and going past a limit ends the whole file on disk. Either becomes an Item whose
`read` raises, as does a file that is not mail, so that one bad file never ends a run.
"""

import collections
import itertools
import os
import posixpath
import sys
from collections.abc import Callable, Iterable, Iterator

from mailfilter.errors import DataError, MissingInputError
from mailfilter.mailboxes import formats, layout, packing
from mailfilter.mailboxes.items import Item, SkippedError
from mailfilter.mailboxes.mbox import mbox_start, split_mbox
from mailfilter.mailboxes.packing import ENTRY_BYTES, MAX_LAYERS, RefusedError, Stream

STDIN = "-"

_IN_SUBFOLDER = "in a subfolder of an archived Maildir; `train --maildir` takes those"
# So small a file is first unpacked dry, so that a bomb is refused before any of it is used.
_TRIED_BYTES = 2 << 20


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
        yield named.holding(sys.stdin.buffer)
        while sys.stdin.buffer.read(packing.CHUNK_BYTES):  # a sender fails on an unread pipe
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
    items = _file(file, subfolders)
    skipped: list[Item] = []
    for item in items:
        if not isinstance(item.failure, SkippedError):
            yield from itertools.chain(skipped, [item], items)
            return
        skipped.append(item)
    reasons = collections.Counter(str(item.failure) for item in skipped)
    if _IN_SUBFOLDER in reasons:
        yield from _file(file, subfolders=True)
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
        name, file = entry.name, Item(entry.path, folder=folder)
        is_folder = entry.is_dir(follow_symlinks=False)
        if is_maildir:
            if name in layout.MAILDIR_PARTS or (subfolders and is_folder and name != "tmp"):
                yield from _folder(entry.path, f"{folder}{name}/", subfolders)
        elif layout.is_clutter(name) or (name == "lock" and entry.is_symlink()):  # Thunderbird's
            continue
        elif is_folder:
            yield from _folder(entry.path, f"{folder}{name}/", subfolders)
        elif holds_attachments:
            yield file.not_mail(formats.APPLE_ATTACHMENT)
        elif entry.is_dir():
            yield file.failing(DataError("a link to a folder; give it as a PATH"))
        elif not entry.is_file():  # reading a pipe or a device could block for ever
            yield file.failing(DataError("not a regular file"))
        elif (holds_messages and not layout.is_mbox(name)) or layout.is_eml(name):
            yield file
        else:
            yield from _file(file, subfolders)


def _file(file: Item, subfolders: bool) -> Iterator[Item]:
    """A file on disk that may hold any number of messages."""
    try:
        with open(file.source, "rb") as stored:
            stream, size = Stream(stored), os.fstat(stored.fileno()).st_size
            if formats.packing_of(stream.head) and 0 < size <= _TRIED_BYTES:
                for _ in _Unpacker(size, subfolders).messages(file, lambda: stream):
                    pass
                stored.seek(0)
                stream = Stream(stored)
            yield from _Unpacker(size, subfolders).messages(file, lambda: stream)
    except (OSError, RefusedError) as error:
        yield file.failing(error)


class _Unpacker:
    """Goes through the layers of one file on disk, which share one allowance."""

    def __init__(self, stored_bytes: int, subfolders: bool) -> None:
        self._allowance, self._subfolders = packing.Allowance(stored_bytes), subfolders

    def messages(
        self, file: Item, opened: Callable[[], Stream], layers: int = 0, *, is_one: bool = False
    ) -> Iterator[Item]:
        """`is_one` says that its place or name makes it one message, whatever it starts with."""
        try:
            if is_one:
                yield file.read_from(opened(), self._allowance)
            else:
                yield from self._contents(file, opened(), layers)
        except RefusedError:
            raise
        except Exception as error:  # each library has its own
            yield file.failing(error)

    def _contents(self, file: Item, stream: Stream, layers: int) -> Iterator[Item]:
        head, name, allowance = stream.head, file.source, self._allowance
        packed = "" if formats.named_format(name) else formats.packing_of(head)
        start = mbox_start(head)
        if packed and layers == MAX_LAYERS:
            raise RefusedError(f"nested past the limit of {MAX_LAYERS} archives and compressions")
        if packed == "zip":
            members = packing.zip_members(stream, allowance, is_on_disk=not layers)
            yield from self._archive(file, members, layers + 1)
        elif packed == "tar":
            yield from self._archive(file, packing.tar_members(stream, allowance), layers + 1)
        elif packed:
            inner = packing.decompressed(stream, packed, allowance)
            yield from self._contents(file, inner, layers + 1)
        elif start is not None and (
            formats.has_mail_header(head, start) or (file.is_named and not start)
        ):
            stream.read(start)
            yield from self._mbox(file, stream, layers)
        elif head or (file.is_named and not layout.is_mbox(name)):  # or else, an empty mbox
            kind = None if formats.is_emlx(head) else formats.other_format(name, head)
            if kind is None or (kind == formats.PLAIN_TEXT and file.is_named):
                yield file.read_from(stream, allowance if layers else None)
            else:
                yield file.not_mail(kind)

    def _mbox(self, file: Item, stream: Stream, layers: int) -> Iterator[Item]:
        name = "" if file.is_named else os.path.basename(file.source)
        folder = posixpath.join(file.folder, name)

        def read() -> bytes:
            block = stream.read()
            if layers:  # each of these takes time, whether or not it starts a message
                self._allowance.spend(ENTRY_BYTES * block.count(b"\nFrom "))
            return block

        for number, (content, is_last) in enumerate(split_mbox(read), 1):
            # Many a folder holds single messages that kept their envelope line.
            is_single = is_last and number == 1 and not file.is_named
            source = file.source if is_single else f"{file.source}:{number}"
            yield Item(source, content, folder=folder, in_mbox=True)

    def _archive(self, archive: Item, members: packing.Members, layers: int) -> Iterator[Item]:
        maildirs: set[str] = set()
        name = "" if archive.is_named else os.path.basename(archive.source)
        for stored_path, open_member in members:
            self._allowance.spend(ENTRY_BYTES)
            path = posixpath.normpath(stored_path).lstrip("/")
            if layout.is_archived_clutter(path):
                continue
            folder = posixpath.join(archive.folder, name, posixpath.dirname(path))
            file = Item(f"{archive.source}/{path}", folder=folder)
            if not self._subfolders and layout.is_in_subfolder(path, maildirs):
                yield file.leaving_out(SkippedError(_IN_SUBFOLDER))
            elif open_member is None:
                yield file.not_mail("a link in an archive")
            elif layout.is_apple_attachment(path):
                yield file.not_mail(formats.APPLE_ATTACHMENT)
            else:
                is_one = layout.is_eml(path) or layout.is_in_maildir(path)
                yield from self.messages(file, open_member, layers, is_one=is_one)
