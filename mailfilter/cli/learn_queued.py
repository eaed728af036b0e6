"""`learn --queued`: empties the queue that examples/imapsieve fills.

A lesson leaves the queue only once it is in the ledger, and each user's go in order. So a run that
fails or is killed can simply be repeated. A lesson that cannot be read is named and set aside.
"""

import collections
import contextlib
from pathlib import Path

from mailfilter.config.settings import Config
from mailfilter.engine import Engine
from mailfilter.errors import describe, warn
from mailfilter.ledger.intake import entry_of
from mailfilter.ledger.messages import Entry
from mailfilter.mailboxes.queued import FOLDER, read_lesson, set_aside, users, waiting
from mailfilter.state import files
from mailfilter.state.folder import owner_of
from mailfilter.training.labels import teach

_BATCH = 1000


def learn_queued(config: Config) -> tuple[int, int]:
    """Returns how many were learned, and how many set aside."""
    queue, engine = config.state_folder / FOLDER, Engine(config)
    learned = failed = 0
    if not queue.exists():  # made here, it might belong to a user that the mail server is not
        return learned, failed
    with files.locked(queue / ".lock"):
        while paths := waiting(queue)[:_BATCH]:
            by_owner: dict[str, dict[Path, Entry]] = collections.defaultdict(dict)
            for path in paths:
                try:
                    if (lesson := read_lesson(path)) is None:
                        path.unlink()
                        continue
                    entry = entry_of("queue", lesson.raw, lesson.is_spam, engine.examine)
                except OSError:
                    raise  # it may pass, and later lessons must not overtake this one
                except Exception as error:
                    warn(f"{set_aside(path)}: {describe(error)}")
                    failed += 1
                else:
                    by_owner[owner_of(lesson.user, config.aliases)][path] = entry
            for owner, lessons in by_owner.items():
                teach(config, lessons.values(), owner)
                for path in lessons:
                    path.unlink()
                learned += len(lessons)
            files.sync_folder(queue)
    return learned, failed


def erase_queued(config: Config, owner: str) -> int:
    """Removes one user's lessons, once a learner that is running has finished. Returns how many."""
    queue = config.state_folder / FOLDER
    if not queue.exists():
        return 0
    lock = queue / ".lock"  # not made here, where it might get the wrong owner
    with files.locked(lock) if lock.exists() else contextlib.nullcontext():
        paths = [path for path, user in users(queue) if owner_of(user, config.aliases) == owner]
        for path in paths:
            path.unlink(missing_ok=True)
        files.sync_folder(queue)
    return len(paths)
