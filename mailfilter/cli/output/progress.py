"""Progress on stderr: a live counter on a terminal, and a line a stage in a log."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_LOGGED_EVERY = 5_000


def stage(name: str) -> None:
    print(f"{name} ...", file=sys.stderr, flush=True)


def counted(items: Iterable[T], name: str) -> Iterator[T]:
    if sys.stderr.isatty():
        from tqdm import tqdm  # slow to import, and a nightly job has no terminal

        tqdm.monitor_interval = 0  # its thread would be running when workers fork
        yield from tqdm(items, name, unit=" messages", leave=False)
        return
    stage(name)
    for number, item in enumerate(items, 1):
        if number % _LOGGED_EVERY == 0:
            stage(f"{name}: {number:,} messages")
        yield item
