"""Finds the messages in one file, through any layers of compression, archive and mbox.

Damage ends the innermost file that it is in. Going past a limit ends the whole file on disk.
Either becomes an Item that fails; nothing here raises.
"""

import os
import posixpath
from collections.abc import Iterator

from mailfilter.featurize.mime.structure import MAX_SCANNED_BYTES
from mailfilter.mailboxes import layout
from mailfilter.mailboxes.formats import (
    COMPRESSIONS,
    PLAIN_TEXT,
    has_mail_header,
    is_emlx,
    is_plain_mail,
    named_format,
    other_format,
    packing_of,
)
from mailfilter.mailboxes.items import Item, SkippedError
from mailfilter.mailboxes.mbox import mbox_start, split_mbox, unframed
from mailfilter.mailboxes.packing import (
    CHUNK_BYTES,
    ENTRY_BYTES,
    MAX_LAYERS,
    Allowance,
    Member,
    RefusedError,
    Stream,
    decompressed,
    tar_members,
    zip_members,
)

APPLE_ATTACHMENT = "an Apple Mail attachment"
IN_SUBFOLDER = "in a subfolder of an archived Maildir; `train --maildir` takes those"
# So small a file is first unpacked dry, so that a bomb is refused before any of it is used.
_TRIED_BYTES = 2 << 20


def messages_in(file: Item, *, subfolders: bool) -> Iterator[Item]:
    """`file` is on disk, and not yet read. `subfolders` are those of archived Maildirs."""
    try:
        with open(file.source, "rb") as stored:
            stream, size = Stream(stored), os.fstat(stored.fileno()).st_size
            if packing_of(stream.head) and 0 < size <= _TRIED_BYTES:
                for _ in _Unpacker(size, subfolders).file(file, stream):
                    pass
                stored.seek(0)
                stream = Stream(stored)
            yield from _Unpacker(size, subfolders).file(file, stream)
    except (OSError, RefusedError) as error:
        yield file.failing(error)


def small_message(path: str, folder: str, name: str) -> Item | None:
    """What `messages_in` would give for a file in a folder that is plainly one message, sooner."""
    try:
        with open(path, "rb", buffering=0) as file:
            content = file.read(CHUNK_BYTES)
            if file.read(1) or b"\nFrom " in content or not is_plain_mail(content):
                return None
    except OSError:
        return None
    if mbox_start(content) is None:
        return Item(path, content, folder=folder)
    return Item(path, unframed(content), folder=folder + name, in_mbox=True)


class _Unpacker:
    def __init__(self, stored_bytes: int, subfolders: bool) -> None:
        self._allowance, self._subfolders = Allowance(stored_bytes), subfolders

    def file(self, file: Item, stream: Stream, layers: int = 0) -> Iterator[Item]:
        try:
            yield from self._contents(file, stream, layers)
        except RefusedError:
            raise
        except Exception as error:  # each library has its own
            yield file.failing(error)

    def _contents(self, file: Item, stream: Stream, layers: int) -> Iterator[Item]:
        head, name = stream.head, file.source
        packing = None if named_format(name) else packing_of(head)
        start = mbox_start(head)
        if packing and layers == MAX_LAYERS:
            raise RefusedError(f"nested past the limit of {MAX_LAYERS} archives and compressions")
        if packing == "zip":
            members = zip_members(stream, self._allowance, is_on_disk=not layers)
            yield from self._archive(file, members, layers + 1)
        elif packing == "tar":
            yield from self._archive(file, tar_members(stream, self._allowance), layers + 1)
        elif packing:
            yield from self.file(file, decompressed(stream, packing, self._allowance), layers + 1)
        elif start is not None and (has_mail_header(head, start) or (file.is_named and not start)):
            stream.read(start)
            yield from self._mbox(file, stream, layers)
        elif not head and (not file.is_named or layout.is_mbox(name)):
            return  # an empty mbox
        elif (kind := None if is_emlx(head) else other_format(name, head)) is None or (
            kind == PLAIN_TEXT and file.is_named
        ):
            if layers:
                yield file.expanded_from(stream)
            else:
                yield file.holding(stream.read_up_to(MAX_SCANNED_BYTES))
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

    def _archive(self, archive: Item, members: Iterator[Member], layers: int) -> Iterator[Item]:
        maildirs: set[str] = set()
        name = "" if archive.is_named else os.path.basename(archive.source)
        for stored_path, open_member in members:
            self._allowance.spend(ENTRY_BYTES)
            path = posixpath.normpath(stored_path).lstrip("/")
            if layout.is_archived_clutter(path):
                continue
            folder = posixpath.join(archive.folder, name, posixpath.dirname(path))
            file = Item(f"{archive.source}/{path}", folder=folder)
            try:
                if not self._subfolders and layout.is_in_subfolder(path, maildirs):
                    yield file.leaving_out(SkippedError(IN_SUBFOLDER))
                elif open_member is None:
                    yield file.not_mail("a link in an archive")
                elif layout.is_apple_attachment(path):
                    yield file.not_mail(APPLE_ATTACHMENT)
                elif layout.is_eml(path) or layout.is_in_maildir(path):
                    yield self._message(file, open_member())
                else:
                    yield from self.file(file, open_member(), layers)
            except RefusedError:
                raise
            except Exception as error:
                yield file.failing(error)

    def _message(self, file: Item, stream: Stream) -> Item:
        """Dovecot's compression is undone here, where it counts against the archive."""
        if (packing := packing_of(stream.head)) and packing in COMPRESSIONS:
            stream = decompressed(stream, packing, self._allowance)
        if packing_of(stream.head):
            return file.not_mail("an archive in place of a message")
        return file.expanded_from(stream)
