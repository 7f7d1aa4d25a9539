"""Trainings on real workers, through a real Redis."""

import json
import re
import shlex
import signal
import threading
import uuid
from collections import Counter

import polars as pl
import pytest

from tallytree_workers.cluster import keys
from tallytree_workers.cluster.broker import Broker
from tallytree_workers.cluster.messages import Order, Report
from tests.growth.tables import reduced_keys
from tests.support.cluster import (
    ENDLESS,
    SLOW,
    Cluster,
    crowded,
    expected,
    grown,
    metric,
    reached,
    settled,
    shoppers,
    start,
    upload,
)
from tests.support.processes import Redis, another_release, wait_until
from tests.support.shared import shared_path

FRAME = shoppers()
KEY = "write-key"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """One worker reads the store, and one fetches its shards."""
    with (
        Redis(password="s3cret") as server,
        Cluster(tmp_path_factory.mktemp("store"), 1, server, TALLYTREE_API_KEY=KEY, TALLYTREE_READ_KEY="r") as cluster,
    ):
        cluster.workers.append(
            cluster.add_worker("--service-url", cluster.service.url, threads=2, TALLYTREE_API_KEY=KEY)
        )
        upload(cluster.http, "d", FRAME, shards=6)
        yield cluster


@pytest.fixture
def cluster(running):
    """Whatever a test does, nothing stays in Redis, and the password in no log."""
    running.wait_for_workers(2)
    yield running
    running.wait_until_tidy()
    assert not any("s3cret" in process.output for process in (running.service, *running.workers))


def order_in(message):
    return Order.model_validate_json(json.loads(message)["args"][0])


def overheard(cluster, work):
    """What `work` gives, and each order that passed through Redis meanwhile with the name of its queue."""
    orders = []

    def listen():
        while (command := shlex.split(monitor.connection.read_response().decode())[3:]) != ["ECHO", "done"]:
            if command[0] == "hset" and command[1].endswith(".msgs"):
                orders.append((json.loads(command[3])["queue_name"], order_in(command[3])))

    with cluster.redis.monitor() as monitor:
        listener = threading.Thread(target=listen)
        listener.start()
        try:
            answer = work()
        finally:
            cluster.redis.echo("done")
            listener.join()
    return answer, orders


def test_both_workers_map_and_reduce_and_each_key_has_one_queue(cluster, name):
    # Enough categories to be worth several reducers.
    frame = FRAME.with_columns((pl.int_range(pl.len()) % n).cast(str).add("x").alias(f"x{n}") for n in (1000, 1100))
    upload(cluster.http, name, frame, shards=4)
    tree, orders = overheard(cluster, lambda: grown(cluster.http, start(cluster.http, name)))
    assert tree == expected(frame)
    queues = {keys.queue_name(worker["id"]) for worker in cluster.listed()}
    for kind in ("map", "reduce"):
        assert {queue for queue, order in orders if order.task.name == kind} == queues
    reduces = [order.task for _, order in orders if order.task.name == "reduce"]
    # A level goes by the frontier that its mappers read.
    level_of = {
        key: order.task.inputs[1] for _, order in orders if order.task.name == "map" for key in order.task.outputs
    }
    assert len(set(level_of.values())) == 3
    reduced = Counter((level_of[task.inputs[1]], *key) for task in reduces for key in reduced_keys(task))
    id = cluster.http.get("/v1/trainings").json()["trainings"][0]["id"]
    nodes = sum(len(cluster.http.get(f"/v1/trainings/{id}/levels/{d}").json()["nodes"]) for d in range(3))
    assert (len(reduced), set(reduced.values())) == (nodes * (frame.width - 1), {1})
    assert metric(cluster.http, "tallytree_task_output_bytes_total", task="map") > 0


@pytest.mark.parametrize(
    "settings",
    [
        {"target": "spend", "validation": {"holdout": 0.3}},
        {"method": "exhaustive", "where": {"age": {"lt": 60}}, "validation": {"folds": 3}},
    ],
)
def test_other_kinds_of_training_give_the_tree_of_one_thread(cluster, settings):
    assert grown(cluster.http, start(cluster.http, "d", **settings)) == expected(FRAME, **settings)


def test_the_census_tree_is_that_of_one_thread(cluster, name):
    path = shared_path("data/adult.parquet")
    cluster.http.put(f"/v1/datasets/{name}", content=path.read_bytes()).raise_for_status()
    assert grown(cluster.http, start(cluster.http, name, target="income")) == expected(path, target="income")


def test_a_shard_stays_with_the_worker_that_holds_it(cluster, name):
    upload(cluster.http, name, FRAME, shards=6)
    before = sum(worker["shards"] for worker in cluster.listed())
    _, orders = overheard(cluster, lambda: [grown(cluster.http, start(cluster.http, name)) for _ in range(3)])
    visits = Counter((shard, queue) for queue, order in orders for shard in order.task.shards)
    at_home = sum(max(n for (shard, _), n in visits.items() if shard == each) for each in {s for s, _ in visits})
    assert at_home >= 0.7 * visits.total()
    wait_until(lambda: sum(worker["shards"] for worker in cluster.listed()) >= before + 6, "the shards to be listed")


def test_orders_and_reports_that_come_twice_change_nothing(cluster):
    broker, done = Broker(cluster.redis, uuid.uuid4().hex), threading.Event()
    workers = [worker["id"] for worker in cluster.listed()]

    def repeat():
        while not done.is_set():
            for worker in workers:
                for stored in cluster.redis.hvals(f"{keys.queue(worker)}.msgs")[:1]:
                    order = order_in(stored)
                    if order.id not in repeated:
                        repeated.add(order.id)
                        broker.send(workers[len(repeated) % 2], order)

    repeated = set()
    repeater = threading.Thread(target=repeat)
    repeater.start()
    try:
        while len(repeated) < 20:
            assert grown(cluster.http, start(cluster.http, "d")) == expected(FRAME)
    finally:
        done.set()
        repeater.join()


def test_canceling_stops_the_workers_and_a_small_training_overtakes(cluster):
    large = start(cluster.http, "d", **SLOW)
    reached(cluster.http, large, lambda training: training["progress"]["depth"] > 0, "the second level")
    assert grown(cluster.http, start(cluster.http, "d", max_depth=1)) == expected(FRAME, max_depth=1)
    assert cluster.http.post(f"/v1/trainings/{large}/cancel").json()["status"] == "canceled"
    wait_until(lambda: metric(cluster.http, "tallytree_queue_depth") == 0, "the tasks to stop")


def test_a_cancel_ends_a_long_merge(cluster, name):
    upload(cluster.http, name, crowded())
    id = start(cluster.http, name, **ENDLESS)
    reached(cluster.http, id, lambda training: training["progress"]["stage"] == "merging categories", "the merge")
    cluster.http.get(f"/v1/trainings/{id}?wait=0.3")
    cluster.http.post(f"/v1/trainings/{id}/cancel")
    cluster.wait_until_tidy()  # An order stays in Redis until its task ends.


def test_a_worker_of_another_release_says_so(cluster, tmp_path):
    with cluster.worker(**another_release(tmp_path)) as worker:
        assert "this worker 0.0.1" in worker.output
        assert len(cluster.listed()) == 2


def test_a_frozen_workers_tasks_are_taken_over_and_it_rejoins(cluster):
    before = metric(cluster.http, "tallytree_task_retries_total", cause="silence")
    cluster.workers[0].popen.send_signal(signal.SIGSTOP)
    try:
        assert grown(cluster.http, start(cluster.http, "d")) == expected(FRAME)
        assert len(cluster.listed()) == 1
    finally:
        cluster.workers[0].popen.send_signal(signal.SIGCONT)
    assert metric(cluster.http, "tallytree_task_retries_total", cause="silence") > before
    cluster.wait_for_workers(2)


def test_a_damaged_shard_fails_its_training_by_name(cluster, name):
    folder = cluster.service.data_dir / "shards"
    before = set(folder.iterdir())
    upload(cluster.http, name, FRAME)
    (path,) = set(folder.iterdir()) - before
    path.write_bytes(path.read_bytes().replace(b"\0\1", b"\1\0", 50))
    training = settled(cluster.http, start(cluster.http, name))
    assert (training["status"], training["error"]["code"]) == ("failed", "damaged_shard")
    assert path.stem in training["error"]["detail"]


def test_only_the_write_key_fetches_shards(cluster):
    shard = next((cluster.service.data_dir / "shards").iterdir())
    assert cluster.http.get(f"/v1/shards/{shard.stem}").content == shard.read_bytes()
    assert cluster.http.get(f"/v1/shards/{shard.stem}", headers={"Authorization": "Bearer r"}).status_code == 403
    assert cluster.http.get(f"/v1/shards/{'0' * 32}").status_code == 404
    assert cluster.http.get("/v1/shards/catalogue.sqlite").status_code == 422


def test_a_worker_refuses_orders_that_name_a_path_or_an_unknown_task(cluster):
    _, orders = overheard(cluster, lambda: grown(cluster.http, start(cluster.http, "d", max_depth=1)))
    genuine = next(order for _, order in orders if order.task.name == "survey")
    me, broker = uuid.uuid4().hex, Broker(cluster.redis, uuid.uuid4().hex)
    job = keys.job(me, genuine.job)
    cluster.redis.set(keys.presence(me), "", ex=60)
    cluster.redis.hset(job, keys.SPECS, '{"specs": [], "parts": []}')
    path, task = genuine.model_dump() | {"service": me}, genuine.model_dump() | {"service": me}
    path["task"] |= {"arguments": genuine.task.arguments.replace(genuine.task.shards[0], "../catalogue")}
    path["parts"][0]["shard"], task["task"]["name"] = "../catalogue", "os.getcwd"
    for worker in cluster.listed():
        for fields, words in ((path, "not the id of a shard"), (task, "os.getcwd")):
            broker.send(worker["id"], Order.model_validate(fields))
            report = Report.model_validate_json(wait_until(lambda: cluster.redis.lpop(keys.inbox(me)), "a report"))
            assert words in report.problem.detail
    cluster.redis.delete(job, keys.presence(me))


def test_another_service_on_the_same_redis_has_its_own_workers(cluster, tmp_path):
    with Cluster(tmp_path, server=cluster.server) as other:
        upload(other.http, "d", different := shoppers(seed=1))
        id = start(other.http, "d")
        training = other.http.get(f"/v1/trainings/{id}?wait=0.2").json()
        assert (training["status"], other.listed()) == ("queued", [])
        assert "do not read this service's store" in training["reason"]
        worker = other.add_worker()
        ours = start(cluster.http, "d")
        assert (grown(other.http, id), grown(cluster.http, ours)) == (expected(different), expected(FRAME))
        assert (len(other.listed()), len(cluster.listed())) == (1, 2)
        worker.popen.terminate()
        assert worker.popen.wait() == 0
        assert not cluster.redis.exists(keys.heartbeat(re.search(r"Worker (\w+)", worker.output)[1]))
