"""The Redis runner: one job's values in a hash, and its tasks on the workers."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from redis import RedisError
from redis.exceptions import OutOfMemoryError

from tallytree_core.table.manifest import Manifest
from tallytree_schemas.errors import TrainingFailed
from tallytree_workers.cluster import keys
from tallytree_workers.cluster.broker import RETRY_SECONDS
from tallytree_workers.cluster.codec import Packed, decode, encode
from tallytree_workers.cluster.crew import Crew
from tallytree_workers.cluster.dispatcher import Dispatcher
from tallytree_workers.cluster.homes import find_homes
from tallytree_workers.cluster.messages import Heartbeat
from tallytree_workers.cluster.schedule import Ticket
from tallytree_workers.runner import HeldUp, Task, Value, ValuesLost

T = TypeVar("T")


@contextmanager
def redis_runner(dispatcher: Dispatcher, manifest: Manifest, held_up: HeldUp) -> Iterator["RedisRunner"]:
    """A runner for the length of the block. Afterwards, nothing of its job is left in Redis."""
    with dispatcher.job() as job:
        yield RedisRunner(dispatcher, job, manifest, held_up)


class RedisRunner:
    """While Redis or the workers are away it waits, and keeps telling `held_up` why."""

    def __init__(self, dispatcher: Dispatcher, job: str, manifest: Manifest, held_up: HeldUp) -> None:
        self._dispatcher = dispatcher
        self._redis = dispatcher.redis
        self._job = job
        self._key = keys.job(dispatcher.id, job)
        self._specs = Manifest(specs=manifest.specs, parts=[]).model_dump_json().encode()
        self._unsent: dict[str, Packed] = {keys.SPECS: self._specs}
        self._dropped: list[str] = []
        self._parts = {part.shard: part for part in manifest.parts}
        self._crew = Crew(dispatcher, [part.site for part in manifest.parts if part.site])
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

    def put(self, key: str, value: Value) -> None:
        self._unsent[key] = encode(key, value)

    def drop(self, keys: Sequence[str]) -> None:
        self._dropped += keys

    def get(self, keys: Sequence[str]) -> list[Value]:
        values = [value for value in self._patiently(lambda: self._exchange(keys)) if value is not None]
        if len(values) < len(keys):
            raise self._lost()
        return list(map(decode, keys, values))

    def run(self, tasks: Sequence[Task], tick: Callable[[int], None]) -> None:
        self._patiently(self._exchange)
        tickets = [self._ticket(task) for task in tasks]
        with self._dispatcher.batch(self._job, tickets) as batch:
            while batch.done < len(tickets):
                batch.changed.wait(RETRY_SECONDS)
                batch.changed.clear()
                if batch.error:
                    self.drop([key for task in tasks for key in task.outputs])
                    raise self._lost() if isinstance(batch.error, ValuesLost) else batch.error
                tick(batch.done)
                self._held_up(self._crew.hindrance())
        self._last_ran |= {(each.task.place, each.task.shards): each.worker for each in tickets if each.parts}

    def _exchange(self, wanted: Sequence[str] = ()) -> list[bytes | None]:
        """Read values. Puts and drops have waited to go along, which saves a round trip for each."""
        pipe = self._redis.pipeline()
        if self._unsent:
            pipe.hset(self._key, mapping=self._unsent)  # type: ignore[arg-type]
            pipe.expire(self._key, keys.KEEP_SECONDS)
        if self._dropped:
            pipe.hdel(self._key, *self._dropped)
        if wanted:
            pipe.hmget(self._key, list(wanted))
        answers = pipe.execute()
        self._unsent, self._dropped = {}, []
        return answers[-1] if wanted else []

    def _lost(self) -> ValuesLost:
        self.put(keys.SPECS, self._specs)
        return ValuesLost()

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
            dealt = any(worker.fetched is not None for worker in members) and len(rows) >= len(members)
            self._member_ids, self._homes, self._last_ran = ids, find_homes(rows, members) if dealt else {}, {}
        return members

    def _ticket(self, task: Task) -> Ticket:
        if not (parts := [self._parts[shard] for shard in task.shards]):
            return Ticket(task, self._crew.suited(None))
        worker = self._last_ran.get((task.place, task.shards)) or self._homes.get(task.shards[0])
        return Ticket(task, self._crew.suited(parts[0].site), parts, worker)
