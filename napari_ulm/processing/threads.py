"""Spreads work that releases the GIL over the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# Each thread holds a chunk of frames, and past this many they only wait for memory.
THREADS = min(os.cpu_count() or 1, 8)


def in_threads(tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
    """Yield the tasks' results in order, running only a few ahead so that memory stays flat."""
    running: deque[Future[T]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for task in tasks:
            running.append(pool.submit(task))
            if len(running) > THREADS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
