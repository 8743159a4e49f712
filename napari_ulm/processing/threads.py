"""Spreads work that releases the GIL over the cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

# Each thread holds a chunk of frames, and past this many they only wait for memory.
THREADS = min(os.cpu_count() or 1, 8)
# BLAS's thread count belongs to the process, so two threads must not set and restore it at once.
_BLAS_LOCK = threading.Lock()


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


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Leave threading to `in_threads`: BLAS's threads spin, and crawl if another core is busy."""
    with _BLAS_LOCK, _blas_libraries().limit(limits=1, user_api="blas"):
        yield


@cache
def _blas_libraries() -> Any:
    # SciPy brings a BLAS of its own, which must be loaded to be found.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
