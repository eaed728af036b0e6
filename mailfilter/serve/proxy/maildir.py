"""Delivers into one Maildir: one copy whatever the recipients, and spam into `.Junk`.

Files have LF line ends, as mail readers expect. The file and the folder that names it are
synced before the 250; any failure removes the partial file and is temporary.
"""

import asyncio
import contextlib
import os
import pathlib
import secrets
import time
from collections.abc import AsyncIterator, Iterable

from mailfilter.errors import ConfigError, describe
from mailfilter.serve.proxy.commands import Path, Reply
from mailfilter.serve.proxy.hop import END_TO_END, Extensions, HopError

JUNK = ".Junk"
# We send no notices of delivery, so without DSN the client sends them itself.
_EXTENSIONS = {name: value for name, value in END_TO_END.items() if name != "DSN"}


class Maildir:
    answers_each_recipient = has_mailboxes = False

    def __init__(self, folder: pathlib.Path, hostname: str) -> None:
        self._folder = folder.absolute()
        self._hostname = hostname
        try:
            self._create()
        except OSError as error:
            raise ConfigError(f"cannot use the Maildir: {describe(error)}") from error

    async def extensions(self) -> Extensions:
        return _EXTENSIONS

    async def begin(self, sender: Path, forwarded: dict[str, str]) -> "_Delivery":
        return _Delivery(self)

    def store(self, message: Iterable[bytes], is_spam: bool) -> str:
        """Returns the file's name."""
        folder = self._folder / JUNK if is_spam else self._folder
        if not ((folder / "tmp").is_dir() and (folder / "new").is_dir()):
            self._create()  # a mail reader can delete Junk
        seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
        name = f"{seconds}.M{microseconds}P{os.getpid()}R{secrets.token_hex(8)}.{self._hostname}"
        draft = folder / "tmp" / name
        try:
            with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.writelines(chunk.replace(b"\r", b"") for chunk in message)
                file.flush()
                os.fsync(file.fileno())
            stored = draft.rename(folder / "new" / name)
        except BaseException:
            with contextlib.suppress(OSError):
                draft.unlink()
            raise
        _sync(stored.parent)
        return name

    def _create(self) -> None:
        for folder in (self._folder, self._folder / JUNK):
            for name in ("tmp", "new", "cur"):
                _make_folder(folder / name)
        (self._folder / JUNK / "maildirfolder").touch(0o600)  # marks a Maildir++ subfolder


class _Delivery:
    extensions = _EXTENSIONS

    def __init__(self, maildir: Maildir) -> None:
        self._maildir = maildir
        self._recipients = 0

    async def add_recipient(self, recipient: Path) -> Reply:
        self._recipients += 1
        return Reply(250, "2.1.5 OK")

    async def keep_alive(self) -> None:
        """A folder does not time out."""

    async def deliver(self, message: Iterable[bytes], is_spam: bool) -> AsyncIterator[Reply]:
        try:
            name = await asyncio.to_thread(self._maildir.store, message, is_spam)
        except OSError as error:
            raise HopError(describe(error)) from error
        for _ in range(self._recipients):
            yield Reply(250, f"2.0.0 Stored as {name}")

    def close(self) -> None:
        """Nothing is held between commands."""


def _make_folder(folder: pathlib.Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
        _sync(folder.parent)


def _sync(folder: pathlib.Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
