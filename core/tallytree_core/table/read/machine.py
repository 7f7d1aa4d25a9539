"""When compiled loops and threads are worth starting."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import polars as pl

T = TypeVar("T")
R = TypeVar("R")

CELLS_TO_LOAD_KERNELS = 1 << 20
"""Loading numba takes about as long as coding this many cells without it."""
CELLS_TO_USE_KERNELS = 1 << 14
THREADED_ROWS = 1 << 13
"""A shorter column is not worth handing to a thread."""
_MOST_THREADS = 8


def kernels_pay(cells: int) -> bool:
    loaded = "tallytree_core.table.read.kernels" in sys.modules
    return cells >= (CELLS_TO_USE_KERNELS if loaded else CELLS_TO_LOAD_KERNELS)


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """The results in order. Few items are taken ahead of their turn, so `items` may be larger than memory."""
    running: deque[Future[R]] = deque()
    for item in items:
        running.append(_pool().submit(work, item))
        if len(running) > 2 * _threads():
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def _threads() -> int:
    return min(pl.thread_pool_size(), _MOST_THREADS)


@cache
def _pool() -> ThreadPoolExecutor:
    """One for all loads, as the allocator keeps freed memory for each thread. So `work` must not wait on it."""
    return ThreadPoolExecutor(_threads(), "load")
