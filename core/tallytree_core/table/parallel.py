"""Work on threads: those that all loads share, or a request's own."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import islice
from typing import Any, TypeVar

import polars as pl

T = TypeVar("T")
R = TypeVar("R")

_THREADED_ROWS = 1 << 15
"""A shorter column is not worth handing to a thread."""
_MOST_THREADS = 8


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """The results in order. Few items are taken ahead of their turn, so `items` may be larger than memory."""
    rest = iter(items)
    ahead = deque(islice(rest, 2))
    if len(ahead) < 2:  # Waking a thread would only add to the time.
        yield from map(work, ahead)
        return
    running = deque(_pool().submit(work, ahead.popleft()) for _ in range(2))
    for item in rest:
        running.append(_pool().submit(work, item))
        if len(running) > 2 * _threads():
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def for_columns(work: Callable[[T], R], columns: Iterable[T], rows: int) -> list[R]:
    return list((in_parallel if rows >= _THREADED_ROWS else map)(work, columns))


def on_threads(threads: int, work: Callable[..., R], tasks: Sequence[tuple[Any, ...]]) -> list[R]:
    """`work` for each tuple of arguments, on threads of its own if there is more than one."""
    if min(threads, len(tasks)) <= 1:
        return [work(*task) for task in tasks]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda task: work(*task), tasks))


def _threads() -> int:
    return min(pl.thread_pool_size(), _MOST_THREADS)


@cache
def _pool() -> ThreadPoolExecutor:
    """One for all loads, as the allocator keeps freed memory for each thread. So `work` must not wait on it."""
    return ThreadPoolExecutor(_threads(), "load")
