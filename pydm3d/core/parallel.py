"""Threads, shared out so that nested loops do not fight over the cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

from pydm3d.core.errors import InputError

_share = threading.local()


def total_cores() -> int:
    """Return the cores that this process may keep busy. ``PYDM3D_THREADS`` overrides it."""
    if chosen := os.environ.get("PYDM3D_THREADS", "").strip():
        if not chosen.isdecimal() or not int(chosen):
            raise InputError(f"PYDM3D_THREADS is '{chosen}'. Set it to a number of cores, from 1.")
        return int(chosen)
    return os.process_cpu_count() or 1


def cores() -> int:
    """Return the calling thread's share of the cores."""
    return getattr(_share, "cores", 0) or total_cores()


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], *, workers: int | None = None
) -> Iterator[Result]:
    """Yield ``function(item)`` in order, computed by threads that run only a little ahead.

    The threads divide the caller's cores among themselves, so a `thread_map` inside `function`
    uses only what is left. `workers` caps the number of items in progress at once.
    """
    available = cores()
    items = iter(items)
    first = list(islice(items, max(1, min(available, workers or available))))
    if len(first) < 2:
        yield from map(function, chain(first, items))
        return
    pool = ThreadPoolExecutor(
        len(first), initializer=lambda: setattr(_share, "cores", available // len(first))
    )
    pending: deque[Future[Result]] = deque()
    try:
        for item in chain(first, items):
            pending.append(pool.submit(function, item))
            if len(pending) > len(first):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
