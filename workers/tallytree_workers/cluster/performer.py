"""A worker's part in one order: read its inputs, run its task, write its outputs, and report."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from pydantic import ValidationError
from redis import Redis, RedisError, ResponseError

from tallytree_core.chaid.reducing.halt import Halt, new_halt
from tallytree_core.table.manifest import Manifest, PartRef
from tallytree_core.table.table import Site, Table
from tallytree_schemas.base import Problem
from tallytree_schemas.datasets import ColumnSpec
from tallytree_schemas.errors import Forbidden, InvalidRequest, TallytreeError
from tallytree_workers import tasks
from tallytree_workers.cache import Cache
from tallytree_workers.cluster import keys
from tallytree_workers.cluster.codec import Packed, decode, encode
from tallytree_workers.cluster.messages import Order, Report
from tallytree_workers.cluster.shards import Shards
from tallytree_workers.runner import Value, ValuesLost
from tallytree_workers.sites import questions
from tallytree_workers.sites.source import Source

# Runs in one transaction with the writing of the outputs, so that a late task leaves nothing behind.
_REPORT = f"""
local job, presence, inbox = unpack(KEYS)
local open = redis.call('HEXISTS', job, '{keys.SPECS}') == 1
if not open then redis.call('UNLINK', job) end
if redis.call('EXISTS', presence) == 1 then
    redis.call('RPUSH', inbox, open and ARGV[1] or ARGV[2])
    redis.call('EXPIRE', inbox, {keys.KEEP_SECONDS})
end
"""

log = logging.getLogger(__name__)


class Performer:
    """Has either the service's `shards`, or a site's `sources`."""

    def __init__(self, redis: Redis, shards: Shards | None, sources: Mapping[str, Source]) -> None:
        self._redis = redis
        self._shards = shards
        self._sources = sources
        self._cache = Cache()
        self._specs: dict[str, list[ColumnSpec]] = {}
        self._jobs: dict[tuple[str, str], Halt] = {}
        """By a job's key in Redis and its name in the cache."""

    def perform(self, text: str) -> None:
        """If Redis is lost on the way, the order is dropped: its lease lapses, and the service sends another."""
        try:
            order = Order.model_validate_json(text)
        except ValidationError:
            log.warning("Dropped a message that is not an order.")
            return
        with suppress(RedisError):
            report, outputs = self._attempt(order)
            try:
                self._report(order, report, outputs)
            except ResponseError as error:
                self._report(order, _failed(order, TallytreeError(f"Redis refused the outputs: {error}")), {})

    def forget_ended_jobs(self) -> None:
        """Halt their tasks, and free what those have cached."""
        # A round trip for each would hold up a distant site's heartbeat, since every count is a job.
        jobs, pipe = list(self._jobs), self._redis.pipeline(transaction=False)
        for key, _ in jobs:
            pipe.exists(key)
        for (key, name), going in zip(jobs, pipe.execute(), strict=True):
            if not going:
                self._jobs.pop((key, name))[0] = True
                self._specs.pop(key, None)
                self._cache.forget(name)

    def _enrol(self, order: Order) -> Halt:
        return self._jobs.setdefault((keys.job(order.service, order.job), order.task.job), new_halt())

    def _attempt(self, order: Order) -> tuple[Report, Mapping[str, Packed]]:
        start = time.perf_counter()
        try:
            outputs = {key: encode(key, value) for key, value in self._execute(order, self._enrol(order)).items()}
        except RedisError:
            raise
        except ValuesLost:
            return Report(order=order.id, lost=True), {}
        except TallytreeError as error:
            return _failed(order, error), {}
        except BaseException as error:  # A panic in Polars is no Exception.
            log.exception("A %r task failed.", order.task.name)
            # A site's errors may quote its data.
            cause = f"{type(error).__name__}; the site's log has more." if self._sources else repr(error)
            return _failed(order, TallytreeError(cause)), {}
        finally:
            self._enrol(order)  # If the job has been forgotten, the task may have cached more since.
        written = sum(map(len, outputs.values()))
        return Report(order=order.id, seconds=time.perf_counter() - start, written=written), outputs

    def _execute(self, order: Order, halt: Halt) -> Mapping[str, Value]:
        task, job = order.task, keys.job(order.service, order.job)
        fetch, refs = partial(self._fetch, job), {ref.shard: ref for ref in order.parts}
        if (specs := self._specs.get(job)) is None:
            specs = self._specs[job] = _read_specs(fetch([keys.SPECS])[0])
        if task.name in tasks.TASKS:
            return tasks.execute(task, fetch, lambda shard: self._open(refs[shard], specs), self._cache, halt)
        if task.name in questions.ANSWERS and (site := order.parts[0].site):
            return questions.answer(task, fetch(task.inputs)[0], self._source(site), specs, site.part)
        raise InvalidRequest(f"There is no task {task.name!r}.")

    def _open(self, ref: PartRef, specs: list[ColumnSpec]) -> Table:
        if ref.site:
            return self._source(ref.site).table(specs, ref.site.part)
        if self._shards is None:
            raise Forbidden("A site reads only its own rows.")
        return Table(specs, [self._shards.part(ref, on_overflow=self._drop_cache)])

    def _source(self, site: Site) -> Source:
        source = self._sources.get(site.dataset)
        if source is None or source.fingerprint != site.fingerprint:
            raise Forbidden("This worker does not hold those rows.")
        return source

    def _drop_cache(self) -> None:
        """Its mappers would keep open the shards that have just been let go."""
        self._cache = Cache()

    def _fetch(self, job: str, names: Sequence[str]) -> list[Value]:
        values: Any = self._redis.hmget(job, list(names)) if names else []
        if None in values:
            raise ValuesLost
        return list(map(decode, names, values))

    def _report(self, order: Order, report: Report, outputs: Mapping[str, Packed]) -> None:
        job = keys.job(order.service, order.job)
        pipe = self._redis.pipeline()
        if outputs:
            pipe.hset(job, mapping=outputs)  # type: ignore[arg-type]
        reports = report.model_dump_json(), Report(order=order.id, lost=True).model_dump_json()
        pipe.eval(_REPORT, 3, job, keys.presence(order.service), keys.inbox(order.service), *reports)
        pipe.execute()


def _failed(order: Order, error: TallytreeError) -> Report:
    return Report(order=order.id, problem=Problem.model_validate(error.problem()))


@lru_cache(maxsize=8)
def _read_specs(text: bytes) -> list[ColumnSpec]:
    """The same objects from job to job, by which a part knows the columns that it has already read."""
    return Manifest.model_validate_json(text).specs
