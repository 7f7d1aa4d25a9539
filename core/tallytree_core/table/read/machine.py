"""When compiled loops and threads are worth starting."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import polars as pl

T = TypeVar("T")
R = TypeVar("R")

CELLS_TO_LOAD_KERNELS = 1 << 20
"""Loading numba takes about as long as coding this many cells without it."""
CELLS_TO_USE_KERNELS = 1 << 14
_MOST_THREADS = 8


def kernels_pay(cells: int) -> bool:
    loaded = "tallytree_core.table.read.kernels" in sys.modules
    return cells >= (CELLS_TO_USE_KERNELS if loaded else CELLS_TO_LOAD_KERNELS)


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """The results in order. Few items are taken ahead of their turn, so `items` may be larger than memory."""
    threads = min(pl.thread_pool_size(), _MOST_THREADS)
    with ThreadPoolExecutor(threads, "load") as pool:
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
