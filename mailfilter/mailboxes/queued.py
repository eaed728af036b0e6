"""The queue of lessons that a mail server leaves in the state folder, for `learn --queued`.

A lesson is a file in queue/, and their names give the order. Its first line is the format's
version, the label and any folder that the message was moved to, as in `2 --ham Archive`; version 1
had no folder. Its second is the user, or empty for the site; the rest is the message. Writers make
it under a name that starts with a dot, and rename it when it is whole.
"""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mailfilter.errors import DataError
from mailfilter.mailboxes.items import read_capped
from mailfilter.mailboxes.names import kind_of_folder

FOLDER = "queue"

_FIRST_LINE = re.compile(r"[12] --(spam|ham) ?(.*)\n")
_MAX_LINE_BYTES = 2048
_FAILED = ".failed"


class Lesson(NamedTuple):
    is_spam: bool
    user: str | None
    raw: bytes


def waiting(queue: Path) -> list[Path]:
    """Oldest first."""
    return sorted(path for path in queue.glob("[0-9]*") if path.suffix != _FAILED)


def read_lesson(path: Path) -> Lesson | None:
    """None for spam that was only thrown away, or sorted into a folder such as Scams."""
    with path.open("rb") as file:
        first, user = (file.readline(_MAX_LINE_BYTES).decode(errors="replace") for _ in range(2))
        if not (found := _FIRST_LINE.fullmatch(first)) or not user.endswith("\n"):
            raise DataError("not a lesson in a format that this release reads")
        if kind_of_folder(re.split(r"[./]", found[2])) != "ham":
            return None
        return Lesson(found[1] == "spam", user.strip() or None, read_capped(file))


def users(queue: Path) -> Iterator[tuple[Path, str]]:
    """Each file that holds a user's lesson, even one that was set aside or never finished."""
    for path in (*queue.glob("[0-9]*"), *queue.glob(".[0-9]*")):
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            file.readline(_MAX_LINE_BYTES)
            yield path, file.readline(_MAX_LINE_BYTES).decode(errors="replace").strip()


def set_aside(path: Path) -> Path:
    """Keeps a lesson that cannot be learned, out of the others' way."""
    return path.rename(path.with_name(path.name + _FAILED))
