"""What /metrics says of trainings, on either runner."""

from collections.abc import Callable, Sequence

from prometheus_client import Counter, Gauge, Histogram

from tallytree_workers.runner import Packed, Runner, Task

_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)

UNFINISHED = Gauge("tallytree_trainings_unfinished", "Trainings that are queued, running or waiting.")
ENDINGS = Counter("tallytree_trainings_total", "Trainings that have ended.", ["status"])
LEVELS = Histogram("tallytree_level_seconds", "Time to map and reduce one level.", buckets=_SECONDS)
_QUEUE_DEPTH = Gauge("tallytree_queue_depth", "Tasks that are waiting or running.")
_TASKS = Counter("tallytree_tasks_total", "Tasks done.", ["task"])


class MeteredRunner:
    """Counts the tasks that pass through a runner."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    @property
    def slots(self) -> int:
        return self._runner.slots

    def neighbours(self, shards: Sequence[str]) -> list[list[str]]:
        return self._runner.neighbours(shards)

    def put(self, key: str, value: Packed) -> None:
        self._runner.put(key, value)

    def get(self, keys: Sequence[str]) -> list[Packed]:
        return self._runner.get(keys)

    def drop(self, keys: Sequence[str]) -> None:
        self._runner.drop(keys)

    def run(self, tasks: Sequence[Task], tick: Callable[[int], None]) -> None:
        counted = 0

        def count(done: int) -> None:
            nonlocal counted
            _QUEUE_DEPTH.dec(done - counted)
            counted = done
            tick(done)

        _QUEUE_DEPTH.inc(len(tasks))
        try:
            self._runner.run(tasks, count)
        finally:
            _QUEUE_DEPTH.dec(len(tasks) - counted)
        for task in tasks:
            _TASKS.labels(task.name).inc()
