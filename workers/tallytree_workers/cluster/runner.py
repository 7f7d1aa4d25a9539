"""The Redis runner: one job's values in a hash, and its tasks on the workers."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from redis import RedisError
from redis.exceptions import OutOfMemoryError

from tallytree_core.table.manifest import Manifest
from tallytree_schemas.errors import TrainingFailed
from tallytree_workers.cluster import keys
from tallytree_workers.cluster.broker import RETRY_SECONDS
from tallytree_workers.cluster.crew import Crew
from tallytree_workers.cluster.dispatcher import Dispatcher
from tallytree_workers.cluster.schedule import Ticket
from tallytree_workers.runner import Packed, Task, ValuesLost

T = TypeVar("T")


@contextmanager
def redis_runner(
    dispatcher: Dispatcher, manifest: Manifest, held_up: Callable[[str | None], None]
) -> Iterator["RedisRunner"]:
    """A runner for the length of the block. Afterwards, nothing of its job is left in Redis."""
    with dispatcher.job() as job:
        yield RedisRunner(dispatcher, job, manifest, held_up)


class RedisRunner:
    """While Redis or the workers are away it waits, and keeps telling `held_up` why. That may raise to end the wait."""

    def __init__(
        self, dispatcher: Dispatcher, job: str, manifest: Manifest, held_up: Callable[[str | None], None]
    ) -> None:
        self._dispatcher = dispatcher
        self._redis = dispatcher.redis
        self._job = job
        self._key = keys.job(dispatcher.id, job)
        self._specs = Manifest(specs=manifest.specs, parts=[]).model_dump_json()
        self._parts = {part.shard: part for part in manifest.parts}
        self._crew = Crew(dispatcher, manifest)
        self._held_up = held_up
        self._last_ran: dict[str | int, str | None] = {}

    @property
    def slots(self) -> int:
        self._patiently(lambda: None)
        return max(1, sum(worker.threads for worker in self._crew.members()))

    def put(self, key: str, value: Packed) -> None:
        self._patiently(lambda: self._open({key: value}))

    def get(self, keys: Sequence[str]) -> list[Packed]:
        values: Any = self._patiently(lambda: self._redis.hmget(self._key, list(keys))) if keys else []
        if None in values:
            raise ValuesLost
        return list(values)

    def drop(self, keys: Sequence[str]) -> None:
        if keys:
            self._patiently(lambda: self._redis.hdel(self._key, *keys))

    def run(self, tasks: Sequence[Task], tick: Callable[[int], None]) -> None:
        self._patiently(lambda: self._redis.hexists(self._key, keys.SPECS) or self._open({}))
        tickets = self._tickets(tasks)
        with self._dispatcher.batch(self._job, tickets) as batch:
            while batch.done < len(tickets):
                batch.changed.wait(RETRY_SECONDS)
                batch.changed.clear()
                if batch.error:
                    raise batch.error
                tick(batch.done)
                self._held_up(self._crew.hindrance())
        self._last_ran |= {_place(ticket.task): ticket.worker for ticket in tickets}

    def _open(self, values: dict[str, Packed]) -> None:
        """Redis may have been emptied, so every write makes the hash whole again."""
        pipe = self._redis.pipeline().hset(self._key, mapping={keys.SPECS: self._specs, **values})  # type: ignore[dict-item]
        pipe.expire(self._key, keys.KEEP_SECONDS).execute()

    def _patiently(self, command: Callable[[], T]) -> T:
        while True:
            hindrance = self._crew.hindrance()
            try:
                if hindrance is None:
                    self._held_up(None)
                    return command()
            except OutOfMemoryError as error:
                raise TrainingFailed(f"Redis is out of memory: {error}") from None
            except RedisError as error:
                hindrance = f"Redis cannot be used: {error}"
            self._held_up(hindrance)
            time.sleep(RETRY_SECONDS / 2)

    def _tickets(self, tasks: Sequence[Task]) -> list[Ticket]:
        """Each task prefers the worker that ran it at the last level, or holds its shard, up to a fair share."""
        workers = {worker.id: worker for worker in self._crew.members()}
        slots = sum(worker.threads for worker in workers.values())
        holders: dict[str | None, list[str]] = {}
        for worker in workers.values():
            for shard in worker.shards:
                holders.setdefault(shard, []).append(worker.id)
        given: Counter[str] = Counter()
        tickets = []
        for task in tasks:
            part = self._parts[task.shard] if task.shard else None
            ticket = Ticket(task, self._crew.suited(part), part)
            for id in [self._last_ran.get(_place(task)), *sorted(holders.get(task.shard, []), key=given.__getitem__)]:
                if id in workers and given[id] < math.ceil(len(tasks) * workers[id].threads / slots):
                    ticket.worker = id
                    given[id] += 1
                    break
            tickets.append(ticket)
        return tickets


def _place(task: Task) -> str | int:
    return task.shard or task.place
