"""The runner for one process: tasks run on threads, and values stay where they were made."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from tallytree_core.chaid.reducing.halt import Halt, new_halt
from tallytree_core.table.table import Table
from tallytree_workers.cache import Cache
from tallytree_workers.runner import Task, Value
from tallytree_workers.tasks import execute


class ThreadRunner:
    """Serves one training on `table`. Its threads are its own, so a long training cannot starve a short one."""

    def __init__(self, table: Table, threads: int | None = None, halt: Halt | None = None) -> None:
        self.slots = threads or os.cpu_count() or 1
        self._open_shard = {shard.parts[0].shard.id: shard for _, shard in table.shards()}.__getitem__
        self._values: dict[str, Value] = {}
        self._cache = Cache()
        self._halt = new_halt() if halt is None else halt
        self._pool = ThreadPoolExecutor(self.slots, "tallytree-task")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()
        self._values, self._cache = {}, Cache()

    def neighbours(self, shards: Sequence[str]) -> list[list[str]]:
        return [list(shards)]

    def put(self, key: str, value: Value) -> None:
        self._values[key] = value

    def run(self, tasks: Sequence[Task], tick: Callable[[int], None]) -> None:
        """The calling thread takes tasks too, so one task needs no other."""
        waiting, done = iter(tasks), list[Task]()

        def work(tick: Callable[[int], None]) -> None:
            try:
                for task in waiting:
                    self._values.update(execute(task, self.get, self._open_shard, self._cache, self._halt))
                    done.append(task)
                    tick(len(done))
            finally:
                deque(waiting, 0)  # After an error, the other threads find nothing more to do.

        helpers = [self._pool.submit(work, lambda _: None) for _ in range(min(self.slots, len(tasks)) - 1)]
        work(tick)
        for helper in helpers:
            helper.result()
            tick(len(done))

    def get(self, keys: Sequence[str]) -> list[Value]:
        return [self._values[key] for key in keys]

    def drop(self, keys: Sequence[str]) -> None:
        for key in keys:
            self._values.pop(key, None)
