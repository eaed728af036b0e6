"""`learn --queued`: empties the queue that examples/imapsieve fills.

A lesson is a file in queue/, and their names give the order. Its first line is the format's
version, the label and any folder that the message was moved to, as in `2 --ham Archive`; version 1
had no folder. Its second is the user, or empty for the site; the rest is the message. Writers make
it under a name that starts with a dot, and rename it when it is whole.

A lesson leaves the queue only once it is in the ledger, and each user's go in order. So a run that
fails or is killed can simply be repeated. A lesson that cannot be read is named and set aside.
"""

import collections
import contextlib
import re
from pathlib import Path
from typing import IO

from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import DataError, describe, warn
from mailfilter.featurize.mime.structure import MAX_SCANNED_BYTES
from mailfilter.ledger.intake import entry_of
from mailfilter.ledger.messages import Entry
from mailfilter.mailboxes.names import kind_of_folder
from mailfilter.mailboxes.packing import Stream
from mailfilter.state import files
from mailfilter.state.folder import owner_of
from mailfilter.training.labels import teach

_BATCH = 1000
_FIRST_LINE = re.compile(r"[12] --(spam|ham) ?(.*)\n")
_MAX_LINE_BYTES = 2048


def waiting(queue: Path) -> list[Path]:
    """Oldest first."""
    return sorted(path for path in queue.glob("[0-9]*") if path.suffix != ".failed")


def learn_queued(config: Config) -> tuple[int, int]:
    """Returns how many were learned, and how many set aside."""
    queue, engine = config.state_folder / "queue", Engine(config)
    learned = failed = 0
    if not queue.exists():  # made here, it might belong to a user that the mail server is not
        return learned, failed
    with files.locked(queue / ".lock"):
        while paths := waiting(queue)[:_BATCH]:
            by_owner: dict[str, dict[Path, Entry]] = collections.defaultdict(dict)
            for path in paths:
                try:
                    user, entry = _read_lesson(path, engine)
                except OSError:
                    raise  # it may pass, and later lessons must not overtake this one
                except Exception as error:
                    warn(f"{path.rename(f'{path}.failed')}: {describe(error)}")
                    failed += 1
                    continue
                if entry:
                    by_owner[owner_of(user, config.aliases)][path] = entry
                else:
                    path.unlink()
            for owner, lessons in by_owner.items():
                teach(config, lessons.values(), owner)
                for path in lessons:
                    path.unlink()
                learned += len(lessons)
            files.sync_folder(queue)
    return learned, failed


def erase_queued(config: Config, owner: str) -> int:
    """Removes one user's lessons, even those set aside or never finished. Returns how many."""
    queue, erased = config.state_folder / "queue", 0
    if not queue.exists():
        return 0
    lock = queue / ".lock"  # not made here, where it might get the wrong owner
    with files.locked(lock) if lock.exists() else contextlib.nullcontext():
        for path in (*queue.glob("[0-9]*"), *queue.glob(".[0-9]*")):
            with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                if owner_of(_heading(file)[1].strip(), config.aliases) == owner:
                    path.unlink()
                    erased += 1
        files.sync_folder(queue)
    return erased


def _read_lesson(path: Path, engine: Engine) -> tuple[str, Entry | None]:
    """No entry for spam that was only thrown away, or sorted into a folder such as Scams."""
    with path.open("rb") as file:
        first, user = _heading(file)
        if not (found := _FIRST_LINE.fullmatch(first)) or not user.endswith("\n"):
            raise DataError("not a lesson in a format that this release reads")
        if kind_of_folder(re.split(r"[./]", found[2])) != "ham":
            return user, None
        raw = Stream(file).read_up_to(MAX_SCANNED_BYTES)
    return user.strip(), entry_of("queue", raw, found[1] == "spam", engine.examine)


def _heading(file: IO[bytes]) -> list[str]:
    return [file.readline(_MAX_LINE_BYTES).decode(errors="replace") for _ in range(2)]
