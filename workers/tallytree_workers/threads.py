"""The runner for one process: tasks run on threads, and values stay where they were made."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from functools import cache
from typing import Self

from tallytree_core.table.table import Table
from tallytree_workers.cache import Cache
from tallytree_workers.runner import Packed, Task
from tallytree_workers.tasks import execute

_TICK_SECONDS = 0.2


class ThreadRunner:
    """Serves one training on `table`. Its threads are its own, so a long training cannot starve a short one."""

    def __init__(self, table: Table, threads: int | None = None) -> None:
        self.slots = threads or os.cpu_count() or 1
        parts = {part.shard.id: part for part in table.parts}
        self._open_shard = cache(lambda shard: Table(table.specs, [parts[shard]]))
        self._values: dict[str, Packed] = {}
        self._cache = Cache()
        self._pool = ThreadPoolExecutor(self.slots, "tallytree-task")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._values, self._cache = {}, Cache()

    def neighbours(self, shards: Sequence[str]) -> list[list[str]]:
        return [list(shards)]

    def put(self, key: str, value: Packed) -> None:
        self._values[key] = value

    def run(self, tasks: Sequence[Task], tick: Callable[[int], None]) -> None:
        if len(tasks) == 1 or self.slots == 1:
            for done, task in enumerate(tasks, 1):
                self._execute(task)
                tick(done)
            return
        pending = {self._pool.submit(self._execute, task) for task in tasks}
        while pending:
            finished, pending = wait(pending, _TICK_SECONDS, FIRST_COMPLETED)
            for future in finished:
                future.result()
            tick(len(tasks) - len(pending))

    def get(self, keys: Sequence[str]) -> list[Packed]:
        return [self._values[key] for key in keys]

    def drop(self, keys: Sequence[str]) -> None:
        for key in keys:
            self._values.pop(key, None)

    def _execute(self, task: Task) -> None:
        self._values.update(execute(task, self.get, self._open_shard, self._cache))
