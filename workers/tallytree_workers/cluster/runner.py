"""The Redis runner: one job's values in a hash, and its tasks on the workers."""

import time
from collections import defaultdict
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
from tallytree_workers.cluster.homes import find_homes
from tallytree_workers.cluster.messages import Heartbeat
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
        self._member_ids: set[str] = set()
        self._homes: dict[str, str] = {}
        self._last_ran: dict[tuple[int, tuple[str, ...]], str | None] = {}
        """Who ran each mapper at the last level, and so has its rows' nodes and its parents' tables."""

    @property
    def slots(self) -> int:
        return max(1, sum(worker.threads for worker in self._members()))

    def neighbours(self, shards: Sequence[str]) -> list[list[str]]:
        self._members()
        lists: defaultdict[str | None, list[str]] = defaultdict(list)
        for shard in shards:
            site = self._parts[shard].site
            lists[site.name if site else self._homes.get(shard)].append(shard)
        return list(lists.values())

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
        tickets = [self._ticket(task) for task in tasks]
        with self._dispatcher.batch(self._job, tickets) as batch:
            while batch.done < len(tickets):
                batch.changed.wait(RETRY_SECONDS)
                batch.changed.clear()
                if batch.error:
                    raise batch.error
                tick(batch.done)
                self._held_up(self._crew.hindrance())
        self._last_ran |= {(ticket.task.place, ticket.task.shards): ticket.worker for ticket in tickets if ticket.parts}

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

    def _members(self) -> list[Heartbeat]:
        """The workers, once there are any. When they have changed, the shards are dealt anew."""
        members = self._patiently(self._crew.members)
        if (ids := {worker.id for worker in members}) != self._member_ids:
            rows = {shard: part.rows for shard, part in self._parts.items() if not part.site}
            # With fewer shards than workers, it pays for several to fetch the same one.
            dealt = any(worker.fetches for worker in members) and len(rows) >= len(members)
            self._member_ids, self._homes, self._last_ran = ids, find_homes(rows, members) if dealt else {}, {}
        return members

    def _ticket(self, task: Task) -> Ticket:
        parts = [self._parts[shard] for shard in task.shards]
        if not parts:
            return Ticket(task, self._crew.suited(None))
        worker = self._last_ran.get((task.place, task.shards)) or self._homes.get(task.shards[0])
        return Ticket(task, self._crew.suited(parts[0].site), parts, worker)
