"""An ordered map over forked workers that holds only a few batches in memory."""

import collections
import itertools
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_INLINE_BATCHES = 2  # fewer are done before the workers would have started
_BATCH_ITEMS = 128
_BATCH_BYTES = 4 << 20
_MAX_DEFAULT_WORKERS = 8

_function: Callable[[Any], Any]  # set in each worker, so that it need not be picklable


def default_workers() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MAX_DEFAULT_WORKERS)


def map_batches(
    function: Callable[[list[T]], Iterable[R]],
    items: Iterable[T],
    workers: int,
    size: Callable[[T], int] = lambda _: 0,
) -> Iterator[R]:
    """Gives `function` a batch of items at a time, and chains its results."""
    remaining = batches(items, size)
    for batch in itertools.islice(remaining, _INLINE_BATCHES if workers > 1 else None):
        yield from function(batch)
    if (first := next(remaining, None)) is None:
        return

    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(workers, context, _start_worker, (function,)) as pool:
        pending = collections.deque([pool.submit(_run_batch, first)])
        for batch in remaining:
            pending.append(pool.submit(_run_batch, batch))
            if len(pending) > 2 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


def batches(
    items: Iterable[T],
    size: Callable[[T], int] = lambda _: 0,
    count: int = _BATCH_ITEMS,
    room: int = _BATCH_BYTES,
) -> Iterator[list[T]]:
    """Each has at most `count` items and, unless it has only one, `room` bytes by `size`."""
    batch: list[T] = []
    total = 0
    for item in items:
        total += (added := size(item))
        if batch and (len(batch) == count or total > room):
            yield batch
            batch, total = [], added
        batch.append(item)
    if batch:
        yield batch


def _start_worker(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """An orphan would otherwise wait for ever, holding the locks that it inherited."""
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_batch(batch: list[Any]) -> list[Any]:
    return list(_function(batch))
