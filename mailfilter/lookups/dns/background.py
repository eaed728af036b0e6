"""An event loop in a thread of its own, which talks to DNS for callers that block.

It serves any thread, even one that runs another loop, and they share its cache without locks. It
starts when first needed, and again in a forked child.
"""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import TypeVar

_T = TypeVar("_T")
_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process ID


def submit(work: Coroutine[None, None, _T]) -> Future[_T]:
    loop = _loops.get(os.getpid())
    if loop is None:
        fresh = asyncio.new_event_loop()
        loop = _loops.setdefault(os.getpid(), fresh)
        if loop is fresh:
            threading.Thread(target=loop.run_forever, name="mailfilter-dns", daemon=True).start()
        else:  # another thread came first
            fresh.close()
    return asyncio.run_coroutine_threadsafe(work, loop)
