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
from mailfilter.serve.proxy.commands import END_TO_END, Extensions, HopError, Path, Reply
from mailfilter.state import files

JUNK = ".Junk"
# We send no notices of delivery, so without DSN the client sends them itself.
_EXTENSIONS = {name: value for name, value in END_TO_END.items() if name != "DSN"}


class Maildir:
    """It holds nothing between commands, so it serves as both a Relay and its Transaction."""

    is_lmtp, extensions = False, _EXTENSIONS

    def __init__(self, folder: pathlib.Path, hostname: str) -> None:
        self._folder = folder.absolute()
        self._hostname = hostname
        try:
            self._create()
        except OSError as error:
            raise ConfigError(f"cannot use the Maildir: {describe(error)}") from error

    async def offers(self) -> Extensions:
        return self.extensions

    async def begin(self, sender: Path, forwarded: dict[str, str]) -> "Maildir":
        return self

    async def add_recipient(self, recipient: Path) -> Reply:
        return Reply(250, "2.1.5 OK")

    async def keep_alive(self) -> None:
        pass

    async def deliver(
        self, message: Iterable[bytes], recipients: int, is_spam: bool
    ) -> AsyncIterator[Reply]:
        try:
            name = await asyncio.to_thread(self.store, message, is_spam)
        except OSError as error:
            raise HopError(describe(error)) from error
        for _ in range(recipients):
            yield Reply(250, f"2.0.0 Stored as {name}")

    def close(self) -> None:
        pass

    def store(self, message: Iterable[bytes], is_spam: bool) -> str:
        """Returns the file's name."""
        folder = self._folder / JUNK if is_spam else self._folder
        if not ((folder / "tmp").is_dir() and (folder / "new").is_dir()):
            self._create()  # a mail reader can delete Junk
        seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
        name = f"{seconds}.M{microseconds}P{os.getpid()}R{secrets.token_hex(8)}.{self._hostname}"
        draft = folder / "tmp" / name
        try:
            with files.create(draft, shareable=False) as file:
                file.writelines(chunk.replace(b"\r", b"") for chunk in message)
                file.flush()
                os.fsync(file.fileno())
            stored = draft.rename(folder / "new" / name)
        except BaseException:
            with contextlib.suppress(OSError):
                draft.unlink()
            raise
        files.sync_folder(stored.parent)
        return name

    def _create(self) -> None:
        for folder in (self._folder, self._folder / JUNK):
            for name in ("tmp", "new", "cur"):
                _make_folder(folder / name)
        (self._folder / JUNK / "maildirfolder").touch(0o600)  # marks a Maildir++ subfolder


def _make_folder(folder: pathlib.Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
        files.sync_folder(folder.parent)
