"""Which worker runs which task, and what happens when it does not. No Redis here, and no locks.

A worker is given a task only when it has room for it. So the queues in Redis stay short, jobs take turns, and a
canceled job has next to nothing to take back.
"""

import math
import threading
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from tallytree_core.table.manifest import PartRef
from tallytree_schemas.base import Problem
from tallytree_schemas.errors import InvalidRequest, TrainingFailed, from_problem
from tallytree_workers.cluster import keys
from tallytree_workers.cluster.messages import Heartbeat, Report
from tallytree_workers.runner import Task, ValuesLost

LEASE_SECONDS = keys.ALIVE_SECONDS + keys.BEAT_SECONDS
MOST_FAILURES = 4
MOST_LAPSES = 10
STALL_SECONDS = 60
"""Reading a task's rows takes seconds. After this long, the worker's disk or link may hang while its heart beats on."""

_PATIENCE_SECONDS = 0.25
"""How long a task waits for the worker that holds its shard before an idle one may take it."""
_PAUSE_SECONDS = 0.5
"""The wait after a first failure. It doubles with each further one."""

_Workers = Mapping[str, Heartbeat]


@dataclass(eq=False)
class Ticket:
    """A task, and who may run it."""

    task: Task
    suits: Callable[[Heartbeat], bool]
    parts: list[PartRef] = field(default_factory=list)
    worker: str | None = None
    """The worker that it prefers and, once it is done, the one that ran it."""
    failed_on: list[str] = field(default_factory=list)
    lapses: int = 0
    due: float = 0
    """When it may be tried again. Never, once it is done."""


class Batch:
    """The tasks of one stage of one job."""

    def __init__(self, job: str, tickets: Iterable[Ticket], now: float) -> None:
        self.job = job
        self.done = 0
        self.error: Exception | None = None
        self.changed = threading.Event()
        self._since = now
        self._waiting: defaultdict[str | None, deque[Ticket]] = defaultdict(deque)
        for ticket in tickets:
            self._waiting[ticket.worker].append(ticket)

    def fail(self, error: Exception) -> None:
        self.error = self.error or error
        self.changed.set()

    def put_back(self, ticket: Ticket) -> None:
        self._waiting[None].append(ticket)

    def take(self, worker: Heartbeat, moving: _Workers, alive: _Workers, now: float) -> Ticket | None:
        """The worker's own next task, else one that is nobody's, else the last of a worker that is gone or behind."""
        for owner, ticket in self._candidates(worker, moving, now):
            # A last try is worth the wait for a stalled worker, which may only be slow.
            others = moving if len(ticket.failed_on) < MOST_FAILURES - 1 else alive
            if ticket.due <= now and ticket.suits(worker) and not _better_elsewhere(ticket, worker, others):
                self._waiting[owner].remove(ticket)
                if not self._waiting[owner]:
                    del self._waiting[owner]
                return ticket
        return None

    def _candidates(self, worker: Heartbeat, workers: _Workers, now: float) -> Iterator[tuple[str | None, Ticket]]:
        for owner in (worker.id, None):
            yield from ((owner, ticket) for ticket in self._waiting.get(owner, ()))
        overdue = now - self._since > _PATIENCE_SECONDS
        for owner in sorted(self._waiting, key=lambda owner: -len(self._waiting[owner])):
            if owner and (overdue or owner not in workers):
                yield from ((owner, ticket) for ticket in reversed(self._waiting[owner]))


def _better_elsewhere(ticket: Ticket, worker: Heartbeat, workers: _Workers) -> bool:
    """Whether the task has failed on this worker, while there is another that it has not failed on."""
    return worker.id in ticket.failed_on and any(
        other.id not in ticket.failed_on and ticket.suits(other) for other in workers.values()
    )


@dataclass
class Lease:
    """An order in a worker's hands. Unless heartbeats keep naming it, its task goes back to the batch."""

    order: str
    worker: str
    batch: Batch
    ticket: Ticket
    begun: float
    renewed: float
    stalled: bool = False


class Schedule:
    def __init__(self) -> None:
        self.workers: _Workers = {}
        self.batches: deque[Batch] = deque()
        self._leases: dict[str, Lease] = {}
        self._load = Counter[str]()
        self._moving: dict[str, Heartbeat] = {}
        """The workers that have no stalled task. Only they get more."""

    def assign(self, workers: Iterable[str], now: float) -> Iterator[Lease]:
        """Fill the free threads of these workers."""
        for worker in filter(None, map(self._moving.get, workers)):
            while self._load[worker.id] < worker.threads and (lease := self._next(worker, now)):
                self._leases[lease.order] = lease
                self._load[worker.id] += 1
                yield lease

    def settle(self, report: Report, now: float) -> Lease | None:
        """Take in a report. One that comes late or twice has no lease, and changes nothing."""
        lease = self._release(report.order)
        if lease is None or lease.ticket.due == math.inf:
            return lease
        if report.lost:
            lease.batch.fail(ValuesLost())
        elif report.problem:
            self._retry(lease, report.problem, now)
        else:
            lease.ticket.worker, lease.ticket.due = lease.worker, math.inf
            lease.batch.done += 1
            lease.batch.changed.set()
        return lease

    def review(self, workers: _Workers, now: float) -> int:
        """Take in the latest heartbeats, and take back the tasks whose leases have lapsed. Gives how many did."""
        self.workers, self._load = workers, +self._load  # The plus forgets idle workers, who may be gone.
        for worker in workers.values():
            for order in worker.orders:
                if lease := self._leases.get(order):
                    lease.renewed = now
        leases = self._leases.values()
        lapsed = [lease for lease in leases if lease.worker not in workers or now - lease.renewed > LEASE_SECONDS]
        for lease in lapsed:
            self._release(lease.order)
            lease.ticket.lapses += 1
            lease.batch.put_back(lease.ticket)
            if lease.ticket.lapses >= MOST_LAPSES:
                cause = "each time, its worker died or fell silent. Look at the workers' logs and memory."
                lease.batch.fail(_kept_failing(lease.ticket, MOST_LAPSES, cause))
        self._share_stalled(now)
        return len(lapsed)

    def _share_stalled(self, now: float) -> None:
        """Offer overdue tasks to other workers too. The first to finish counts, so one that is only slow is no loss."""
        self._moving = dict(self.workers)
        for lease in self._leases.values():
            if lease.ticket.parts and now - lease.begun > STALL_SECONDS:
                others = {id: worker for id, worker in self._moving.items() if id != lease.worker}
                if any(map(lease.ticket.suits, others.values())):
                    if not lease.stalled:
                        lease.batch.put_back(lease.ticket)
                    self._moving, lease.stalled = others, True

    def _next(self, worker: Heartbeat, now: float) -> Lease | None:
        for batch in self.batches:
            if not batch.error and (ticket := batch.take(worker, self._moving, self.workers, now)):
                self.batches.remove(batch)
                self.batches.append(batch)
                return Lease(uuid.uuid4().hex, worker.id, batch, ticket, now, now)
        return None

    def _release(self, order: str) -> Lease | None:
        if lease := self._leases.pop(order, None):
            self._load[lease.worker] -= 1
        return lease

    def _retry(self, lease: Lease, problem: Problem, now: float) -> None:
        ticket, error = lease.ticket, from_problem(problem.model_dump())
        ticket.failed_on.append(lease.worker)
        failures = len(ticket.failed_on)
        if isinstance(error, InvalidRequest):  # Every worker would say the same.
            lease.batch.fail(error)
        elif failures >= MOST_FAILURES:
            lease.batch.fail(_kept_failing(ticket, failures, error.detail) if error.status >= 500 else error)
        else:
            ticket.due = now + _PAUSE_SECONDS * 2 ** (failures - 1)
            lease.batch.put_back(ticket)


def _kept_failing(ticket: Ticket, times: int, cause: str) -> TrainingFailed:
    return TrainingFailed(f"A {ticket.task.name} task failed {times} times: {cause}", task=ticket.task.name)
