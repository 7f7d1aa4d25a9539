"""Who gets which task, with the clock in the test's hands."""

import uuid

import pytest

from tallytree_core.table.manifest import PartRef
from tallytree_schemas.base import Problem
from tallytree_schemas.errors import InvalidValue, TallytreeError, TrainingFailed
from tallytree_workers.cluster.homes import find_homes
from tallytree_workers.cluster.messages import Heartbeat, Report
from tallytree_workers.cluster.schedule import (
    LEASE_SECONDS,
    MOST_FAILURES,
    MOST_LAPSES,
    STALL_SECONDS,
    Batch,
    Schedule,
    Ticket,
)
from tallytree_workers.runner import Task

A, B = (Heartbeat(id=uuid.uuid4().hex, host="h", threads=1) for _ in range(2))


def scheduled(*workers):
    schedule = Schedule()
    schedule.review({worker.id: worker for worker in workers}, 0)
    return schedule


def add(schedule, preferred, suits=lambda worker: True):
    batch = Batch("job", [Ticket(Task("job", "map", "", (), ("out",)), suits, worker=id) for id in preferred], 0)
    schedule.batches.append(batch)
    return batch


def assign(schedule, now=0):
    return list(schedule.assign(schedule.workers, now))


def failure(lease, error):
    return Report(order=lease.order, problem=Problem(**error.problem()))


def test_jobs_take_turns():
    schedule = scheduled(A)
    large, small = add(schedule, [None] * 100), add(schedule, [None] * 2)
    served = []
    for _ in range(5):
        (lease,) = assign(schedule)
        served.append(schedule.settle(Report(order=lease.order), 0).batch)
    assert served == [large, small, large, small, large]


def test_a_task_waits_a_moment_for_its_holder_and_is_then_taken_over():
    schedule = scheduled(A, B)
    add(schedule, [A.id, A.id])
    assert [lease.worker for lease in assign(schedule)] == [A.id]
    assert [lease.worker for lease in assign(schedule, now=1)] == [B.id]


def test_a_task_never_goes_to_a_worker_that_it_does_not_suit():
    schedule = scheduled(B)
    add(schedule, [A.id, None, B.id], suits=lambda worker: worker.id == A.id)
    assert assign(schedule, now=100) == []


def test_a_lease_lasts_while_heartbeats_name_it_and_a_late_report_counts_for_nothing():
    schedule = scheduled(A)
    batch = add(schedule, [None])
    (first,) = assign(schedule)
    assert schedule.review({A.id: A.model_copy(update={"orders": [first.order]})}, 100) == 0
    assert schedule.review({A.id: A}, 101 + LEASE_SECONDS) == 1
    (second,) = assign(schedule)
    for lease in (first, second, second):
        schedule.settle(Report(order=lease.order), 0)
    assert batch.done == 1


def overdue(parts, *others):
    """A schedule in which A has long held a task, and still names it."""
    schedule = scheduled(A)
    batch = add(schedule, [None])
    (lease,) = assign(schedule)
    lease.ticket.parts = [PartRef(shard="s", rows=1, checksum="")] * parts
    stuck = A.model_copy(update={"orders": [lease.order], "threads": 2})
    for _ in range(2):
        schedule.review({worker.id: worker for worker in (stuck, *others)}, STALL_SECONDS + 1)
    return schedule, batch, lease


@pytest.mark.parametrize("step", [1, -1])
def test_a_stalled_task_also_goes_to_another_worker_and_counts_once(step):
    schedule, batch, first = overdue(1, B.model_copy(update={"threads": 2}))
    (second,) = assign(schedule)
    assert (second.worker, second.ticket) == (B.id, first.ticket)
    for lease in (first, second)[::step]:
        schedule.settle(Report(order=lease.order), 0)
        assert (batch.done, assign(schedule)) == (1, [])


def test_a_stalled_worker_gets_more_tasks_only_if_there_is_no_other():
    for others, takers in (((B,), [B.id]), ((), [A.id])):
        schedule, *_ = overdue(1, *others)
        add(schedule, [A.id] * 3)
        assert [lease.worker for lease in assign(schedule)] == takers


def test_a_broken_worker_does_not_fail_the_task_of_one_that_is_only_slow():
    schedule, batch, slow = overdue(1, B)
    for now in range(100, 200, 10):
        for lease in assign(schedule, now):
            schedule.settle(failure(lease, TallytreeError("No disk.")), now)
    schedule.settle(Report(order=slow.order), 200)
    assert (batch.done, batch.error, set(slow.ticket.failed_on)) == (1, None, {B.id})


def test_a_long_merge_is_not_taken_for_stalled():
    assert assign(overdue(0, B)[0]) == []


def test_a_failing_task_tries_another_worker_and_then_fails_with_the_cause():
    schedule = scheduled(A, B)
    batch = add(schedule, [None])
    tried = []
    for attempt in range(MOST_FAILURES):
        assert batch.error is None
        (lease,) = assign(schedule, now=100 * attempt)
        tried.append(lease.worker)
        schedule.settle(failure(lease, TallytreeError("MemoryError()")), 100 * attempt)
    assert tried[:2] == [A.id, B.id]
    assert isinstance(batch.error, TrainingFailed)
    assert "MemoryError()" in batch.error.detail


def test_a_fault_in_the_request_is_not_tried_again():
    schedule = scheduled(A, B)
    batch = add(schedule, [None])
    schedule.settle(failure(assign(schedule)[0], InvalidValue("no", column="x")), 0)
    assert (type(batch.error), batch.error.extra) == (InvalidValue, {"column": "x"})


def test_a_task_that_kills_every_worker_fails_its_job():
    schedule = scheduled()
    batch = add(schedule, [None])
    for _ in range(MOST_LAPSES):
        assert batch.error is None
        schedule.review({A.id: A}, 0)
        assign(schedule)
        schedule.review({}, 0)
    assert "worker died" in batch.error.detail


def test_shards_stay_where_they_are_but_for_a_newcomers_share():
    rows = dict.fromkeys("abcdefghi", 100)
    holders = [A.model_copy(update={"fetched": list("acegi")}), B.model_copy(update={"fetched": list("bdfh")})]
    before = {shard: worker.id for worker in holders for shard in worker.fetched}
    assert find_homes(rows, holders) == before
    newcomer = Heartbeat(id=uuid.uuid4().hex, host="h", threads=1, fetched=[])
    after = find_homes(rows, [*holders, newcomer])
    assert [after[shard] for shard in rows if after[shard] != before[shard]] == [newcomer.id] * 3
