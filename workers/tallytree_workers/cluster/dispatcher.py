"""The service's end of Redis: it reads heartbeats and reports, and sends orders."""

import logging
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from prometheus_client import Counter, Gauge
from pydantic import ValidationError
from redis import RedisError

from tallytree_workers.cluster import keys
from tallytree_workers.cluster.broker import RETRY_SECONDS, Broker, connect
from tallytree_workers.cluster.messages import RELEASE, Heartbeat, Order, Report
from tallytree_workers.cluster.schedule import Batch, Lease, Schedule, Ticket
from tallytree_workers.runner import ValuesLost

_REVIEW_SECONDS = 0.2
_SETTLE_SECONDS = 2.5
"""How long live workers may take to show themselves to a Redis that has just come back, or been emptied."""
_FIRST_LOOK_SECONDS = 1
_TAKE_ALL = "local all = redis.call('LRANGE', KEYS[1], 0, -1) redis.call('DEL', KEYS[1]) return all"

_WORKERS = Gauge("tallytree_workers", "Workers that are alive.")
_RETRIES = Counter("tallytree_task_retries_total", "Tasks that failed, or whose worker fell silent.", ["cause"])
_BUSY = Counter("tallytree_task_seconds_total", "Time that workers spent on tasks.", ["task"])
_WRITTEN = Counter("tallytree_task_output_bytes_total", "What tasks wrote to Redis; for map, the shuffle.", ["task"])

log = logging.getLogger(__name__)


class Dispatcher:
    """`id` is new at each start, so neither another service nor this one's former life can be taken for it."""

    def __init__(self, redis_url: str, former_id: str | None) -> None:
        self.id = uuid.uuid4().hex
        self.redis = connect(redis_url)
        self.trouble: str | None = "The service has yet to reach Redis."
        """Why Redis cannot be used at present."""
        self.strangers: list[Heartbeat] = []
        """Live workers that run another release, or read another service's store."""
        self._former_id = former_id
        self._broker = Broker(self.redis, self.id)
        self._schedule = Schedule()
        self._jobs: set[str] = set()
        self._ended: set[str] = set()
        self._lock = threading.Lock()
        self._steady_since = float("inf")
        self._looked = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._listen, name="tallytree-dispatcher", daemon=True)

    def start(self) -> None:
        """Waits a moment for the first look at Redis, so that the first requests are answered truly."""
        self._thread.start()
        self._looked.wait(_FIRST_LOOK_SECONDS)

    @property
    def workers(self) -> Mapping[str, Heartbeat]:
        """The live workers that this service can use: its own, and all sites."""
        return self._schedule.workers

    @property
    def steady(self) -> bool:
        """Whether a worker that is not among `workers` is truly gone."""
        return time.monotonic() - self._steady_since > _SETTLE_SECONDS

    @contextmanager
    def job(self) -> Iterator[str]:
        """The name of a hash that is kept for the length of the block."""
        name = uuid.uuid4().hex
        with self._lock:
            self._jobs.add(name)
        try:
            yield name
        finally:
            with self._lock:
                self._jobs.remove(name)
                self._ended.add(keys.job(self.id, name))
            if not self.trouble:
                with suppress(RedisError):
                    self._delete_ended()

    @contextmanager
    def batch(self, job: str, tickets: Sequence[Ticket]) -> Iterator[Batch]:
        """Hand out these tasks for the length of the block."""
        batch = Batch(job, tickets, time.monotonic())
        with self._lock:
            self._schedule.batches.appendleft(batch)
        try:
            with suppress(RedisError):  # The leases lapse.
                self._send(self.workers)
            yield batch
        finally:
            with self._lock:
                self._schedule.batches.remove(batch)

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        if not self.trouble:
            with suppress(RedisError):
                self._erase(self.id)
        self.redis.close()

    def _listen(self) -> None:
        reviewed = 0.0
        while not self._closing.is_set():
            try:
                if self.trouble or time.monotonic() - reviewed >= _REVIEW_SECONDS:
                    self._review()
                    reviewed = time.monotonic()
                self._read_reports()
            except RedisError as error:
                self._lose_touch(error)
            except Exception:
                log.exception("The dispatcher met an unexpected error, and goes on.")
                self._closing.wait(RETRY_SECONDS)

    def _lose_touch(self, error: RedisError) -> None:
        trouble = f"Redis cannot be used: {error}"
        if self._steady_since < float("inf"):
            log.warning(trouble)
        self.trouble, self._steady_since = trouble, float("inf")
        with self._lock:
            self._schedule.review({}, time.monotonic())
        _WORKERS.set(0)
        self._looked.set()
        self._closing.wait(RETRY_SECONDS)

    def _read_reports(self) -> None:
        inbox, pipe = keys.inbox(self.id), self.redis.pipeline(transaction=False)
        pipe.blpop([inbox], _REVIEW_SECONDS / 2)
        pipe.eval(_TAKE_ALL, 1, inbox)
        first, rest = pipe.execute()
        freed = []
        for text in [first[1], *rest] if first else rest:
            with suppress(ValidationError), self._lock:
                report = Report.model_validate_json(text)
                if lease := self._schedule.settle(report, time.monotonic()):
                    freed.append(lease.worker)
                    _BUSY.labels(lease.ticket.task.name).inc(report.seconds)
                    _WRITTEN.labels(lease.ticket.task.name).inc(report.written)
                    _RETRIES.labels("failure").inc(report.problem is not None)
        self._send(freed)

    def _send(self, workers: Iterable[str]) -> None:
        with self._lock:
            leases = list(self._schedule.assign(workers, time.monotonic()))
        self._broker.send_all([(lease.worker, self._order(lease)) for lease in leases])

    def _order(self, lease: Lease) -> Order:
        ticket = lease.ticket
        return Order(id=lease.order, service=self.id, job=lease.batch.job, task=ticket.task, parts=ticket.parts)

    def _review(self) -> None:
        """Renew this service's keys, see who is alive, and hand out what that has freed."""
        if self._former_id:  # With its presence gone, workers look for this service at once.
            self._erase(self._former_id)
            self._former_id = None
        self._delete_ended()
        remembered, listed = self._renew()
        everyone = self._heartbeats(listed)
        workers = {w.id: w for w in everyone if w.release == RELEASE and (w.service == self.id or w.site)}
        self.strangers = [worker for worker in everyone if worker.id not in workers]
        if self.trouble or not remembered:  # Before anyone sees the workers gone, and takes them for dead.
            self._steady_since = time.monotonic()
        with self._lock:
            if not remembered:
                for batch in self._schedule.batches:
                    batch.fail(ValuesLost())
            _RETRIES.labels("silence").inc(self._schedule.review(workers, time.monotonic()))
        self.trouble = None
        _WORKERS.set(len(workers))
        self._looked.set()
        self._send(workers)

    def _delete_ended(self) -> None:
        if ended := self._ended.copy():
            self.redis.unlink(*ended)
            self._ended.difference_update(ended)

    def _erase(self, service: str) -> None:
        jobs = self.redis.scan_iter(keys.job(service, "*"), count=10_000)
        self.redis.unlink(keys.presence(service), keys.inbox(service), keys.BROKERS, *jobs)

    def _renew(self) -> tuple[bool, list[str]]:
        """Gives whether Redis still knew of this service, and the roster."""
        with self._lock:
            kept = [keys.job(self.id, job) for job in self._jobs]
        pipe = self.redis.pipeline()
        pipe.exists(keys.presence(self.id))
        pipe.smembers(keys.ROSTER)
        pipe.set(keys.presence(self.id), RELEASE, ex=keys.ALIVE_SECONDS)
        for key in kept:
            pipe.expire(key, keys.KEEP_SECONDS)
        remembered, listed, *_ = pipe.execute()
        return bool(remembered), sorted(id.decode(errors="replace") for id in listed)

    def _heartbeats(self, listed: list[str]) -> list[Heartbeat]:
        """Read these workers' heartbeats, and clear away what the dead among them left."""
        texts: Any = self.redis.mget([keys.heartbeat(id) for id in listed]) if listed else []
        heartbeats, pipe = [], self.redis.pipeline()
        for id, text in zip(listed, texts, strict=True):
            if text is None:
                pipe.srem(keys.ROSTER, id)
                pipe.unlink(*keys.queue_keys(id))
                continue
            with suppress(ValidationError):
                heartbeats.append(Heartbeat.model_validate_json(text))
        pipe.execute()
        return heartbeats
