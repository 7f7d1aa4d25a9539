"""Trainings on the thread runner: the routes, steering, and what a restart keeps."""

import asyncio
import gc
import json
import shutil
import subprocess
import sys
import threading
from contextlib import closing

import httpx2
import pytest
from prometheus_client import REGISTRY

from tallytree_core.chaid.growing.sapling import Sapling
from tallytree_schemas import limits
from tallytree_schemas.datasets import ReadOptions
from tallytree_schemas.errors import DiskFull, TooManyTrainings
from tallytree_schemas.trainings import MergeRequest, TrainingRequest
from tallytree_service.engine import Engine
from tallytree_service.settings import ServiceSettings
from tallytree_service.training import run
from tallytree_service.training.records import Records
from tallytree_service.training.status import LiveStatus
from tests.support.cluster import (
    ENDLESS,
    SLOW,
    comparable,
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
from tests.support.processes import Redis, Worker, free_port, wait_until

FRAME = shoppers()


@pytest.fixture
def dataset(http, name):
    upload(http, name, FRAME, shards=3)
    return name


def merge(http, id, depth, choose=None):
    return http.post(f"/v1/trainings/{id}/levels/{depth}/merge", json={"choose": choose or {}})


def test_a_training_gives_the_tree_and_is_listed_first(http, dataset):
    answer = http.post("/v1/trainings?wait=180", json={"dataset": dataset, "target": "y"})
    training = answer.json()
    assert (answer.status_code, training["status"], training["version"]) == (202, "succeeded", 3)
    assert training["seconds"] > 0
    assert grown(http, training["id"]) == expected(FRAME)
    assert http.get("/v1/trainings").json()["trainings"][0] == training
    assert http.get("/v1/workers").json()["workers"] == []


@pytest.mark.parametrize(
    ("fields", "status", "code"),
    [
        ({"dataset": "nowhere"}, 404, "unknown_dataset"),
        ({"target": "why"}, 422, "unknown_column"),
        ({"predictors": ["plan", "regoin"]}, 422, "unknown_column"),
        ({"where": {"age": "old"}}, 422, "invalid_value"),
        ({"predictors": ["y"]}, 422, "invalid_request"),
        ({"max_depth": -1}, 422, "invalid_request"),
        ({"weight": "age"}, 422, "invalid_request"),
    ],
)
def test_a_bad_request_is_refused_and_leaves_no_training(http, dataset, fields, status, code):
    before = len(http.get("/v1/trainings").json()["trainings"])
    answer = http.post("/v1/trainings", json={"dataset": dataset, "target": "y", **fields})
    assert (answer.status_code, answer.json()["code"]) == (status, code)
    assert len(http.get("/v1/trainings").json()["trainings"]) == before


@pytest.mark.parametrize(
    "request_line", ["GET ", "DELETE ", "GET /events", "POST /cancel", "GET /levels/0", "POST /levels/0/merge"]
)
def test_an_unknown_training_is_a_404(http, request_line):
    method, path = request_line.split(" ")
    answer = http.request(method, f"/v1/trainings/none{path}")
    assert (answer.status_code, answer.json()["code"]) == (404, "unknown_training")


def test_what_only_the_rows_can_show_fails_the_training_with_its_error(http, dataset):
    training = settled(http, start(http, dataset, where={"region": "nowhere"}))
    assert (training["status"], training["error"]["status"]) == ("failed", 422)


def test_a_training_can_be_deleted_once_it_has_ended(http, dataset):
    ids = [start(http, dataset, **fields) for fields in ({"step": True}, {"where": {"region": "nowhere"}}, {})]
    assert [settled(http, id)["status"] for id in ids] == ["waiting", "failed", "succeeded"]
    assert http.delete(f"/v1/trainings/{ids[0]}").json()["code"] == "conflict"
    http.post(f"/v1/trainings/{ids[0]}/cancel")
    for id in ids:
        assert http.delete(f"/v1/trainings/{id}").status_code == 204
        assert {http.get(f"/v1/{path}/{id}").status_code for path in ("trainings", "trees")} == {404}


def test_stepping_through_with_no_choices_gives_the_same_tree(http, dataset):
    id = start(http, dataset, step=True)
    depths = []
    while (training := settled(http, id))["status"] == "waiting":
        depths.append(depth := training["progress"]["depth"])
        before = http.get(f"/v1/trainings/{id}/levels/{depth}").json()
        after = merge(http, id, depth).json()
        assert (before["merged"], after["merged"]) == (False, True)
        assert [node["chosen"] for node in before["nodes"]] == [node["chosen"] for node in after["nodes"]]
    assert depths == [0, 1, 2]
    assert grown(http, id) == expected(FRAME)


def test_a_merge_may_choose_another_predictor_or_none_and_is_idempotent(http, dataset):
    id = start(http, dataset, step=True, max_depth=2)
    settled(http, id)
    second = http.get(f"/v1/trainings/{id}/levels/0").json()["nodes"][0]["competitors"][1]["predictor"]
    assert merge(http, id, 0, {0: "nothing"}).status_code == 422
    assert merge(http, id, 0, {7: None}).status_code == 422
    assert merge(http, id, 1).status_code == 404
    first = merge(http, id, 0, {0: second})
    assert settled(http, id)["progress"]["depth"] == 1
    assert merge(http, id, 0, {0: second}).json()["nodes"] == first.json()["nodes"]
    assert merge(http, id, 0, {0: None}).status_code == 409
    merge(http, id, 1, {1: None}).raise_for_status()
    root, first_child, *_ = grown(http, id)["nodes"]
    assert (root["split_predictor"], root["forced"], first_child["split_predictor"]) == (second, True, None)


def test_folds_do_not_vouch_for_a_steered_tree(http, dataset):
    id = start(http, dataset, step=True, max_depth=1, validation={"folds": 2})
    settled(http, id)
    best, second, *_ = http.get(f"/v1/trainings/{id}/levels/0").json()["nodes"][0]["competitors"]
    for choice in (None, second["predictor"]):
        assert "use a holdout" in merge(http, id, 0, {0: choice}).json()["detail"]
    merge(http, id, 0, {0: best["predictor"]}).raise_for_status()
    assert grown(http, id)["validation"] == expected(FRAME, max_depth=1, validation={"folds": 2})["validation"]


def test_the_levels_of_a_training_that_merged_by_itself_can_be_read(http, dataset):
    id = start(http, dataset)
    nodes = grown(http, id)["nodes"]
    for depth in range(3):
        level = http.get(f"/v1/trainings/{id}/levels/{depth}").json()
        assert level["merged"]
        assert all(nodes[contest["node"]]["split_predictor"] == contest["chosen"] for contest in level["nodes"])
    assert merge(http, id, 0).status_code == 200
    assert http.get(f"/v1/trainings/{id}/levels/3").status_code == 404


def test_events_follow_each_level_to_the_end(http, dataset):
    id = start(http, dataset, step=True)
    events = []
    with http.stream("GET", f"/v1/trainings/{id}/events") as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        for line in stream.iter_lines():
            if line.startswith("data:"):
                events.append(json.loads(line[5:]))
                if events[-1]["status"] == "waiting":
                    merge(http, id, events[-1]["progress"]["depth"])
    assert events[-1]["status"] == "succeeded"
    assert [event["progress"]["depth"] for event in events if event["status"] == "waiting"] == [0, 1, 2]
    assert any(0 < event["progress"]["done"] <= event["progress"]["total"] for event in events)


def test_more_streams_than_the_service_has_threads_do_not_block_it(service, http, dataset):
    id = start(http, dataset, step=True)
    settled(http, id)

    async def listen(client, opened):
        async with client.stream("GET", f"/v1/trainings/{id}/events") as stream:
            await opened.wait()
            return [line async for line in stream.aiter_lines() if line.startswith("data:")][-1]

    async def crowd():
        async with httpx2.AsyncClient(base_url=service.url, timeout=100, verify=False, trust_env=False) as client:
            opened = asyncio.Barrier(61)
            listeners = asyncio.gather(*(listen(client, opened) for _ in range(60)))
            await opened.wait()
            await client.post(f"/v1/trainings/{id}/cancel")
            return await listeners

    assert {json.loads(line[5:])["status"] for line in asyncio.run(crowd())} == {"canceled"}


def test_a_small_training_overtakes_a_large_one_which_can_be_canceled(http, dataset):
    large = start(http, dataset, **SLOW)
    reached(http, large, lambda training: training["progress"]["depth"] > 0, "the second level")
    assert http.get(f"/v1/trainings/{large}/levels/0").json()["merged"]
    assert grown(http, start(http, dataset, max_depth=1)) == expected(FRAME, max_depth=1)
    assert http.get(f"/v1/trainings/{large}?wait=0.01").json()["status"] == "running"
    for _ in range(2):
        assert http.post(f"/v1/trainings/{large}/cancel").json()["status"] == "canceled"
    wait_until(lambda: metric(http, "tallytree_queue_depth") == 0, "the tasks to stop")
    assert http.get(f"/v1/trees/{large}").status_code == 404


@pytest.mark.parametrize("settings", [{}, {"method": "exhaustive"}])
def test_a_cancel_ends_a_long_merge(http, name, settings):
    upload(http, name, crowded())
    id = start(http, name, **ENDLESS, **settings)
    reached(http, id, lambda training: training["progress"]["stage"] == "merging categories", "the merge")
    http.post(f"/v1/trainings/{id}/cancel")
    wait_until(lambda: metric(http, "tallytree_queue_depth") == 0, "the task to stop")


def test_metrics_count_levels_tasks_and_trainings(http, dataset):
    def read():
        return (
            metric(http, "tallytree_level_seconds_count"),
            metric(http, "tallytree_trainings_total", status="succeeded"),
            metric(http, "tallytree_tasks_total", task="map"),
        )

    before = read()
    grown(http, start(http, dataset))
    levels, trainings, maps = (after - earlier for after, earlier in zip(read(), before, strict=True))
    assert (levels, trainings) == (3, 1)
    assert maps >= 3


def opened(folder, **settings):
    return closing(Engine(ServiceSettings(data_dir=folder, **settings), durable=False))


def test_a_waiting_training_outlives_its_dataset_and_a_restart(tmp_path):
    with opened(tmp_path) as engine:
        engine.datasets.create("d", FRAME, ReadOptions())
        id = engine.trainings.start(TrainingRequest(dataset="d", target="y", step=True)).id
        assert engine.trainings.get(id, 180).status == "waiting"
        engine.datasets.delete("d")
    with opened(tmp_path) as engine:
        while (training := engine.trainings.get(id, 180)).status == "waiting":
            engine.trainings.merge(id, training.progress.depth, MergeRequest())
        assert comparable(engine.trees.get(id).model_dump(mode="json")) == expected(FRAME)
        wait_until(lambda: not list(engine.store.shard_folder.iterdir()), "the shards to go", seconds=15)


def test_a_failed_training_lets_go_of_its_shards_without_the_collector(tmp_path):
    with (
        Redis() as server,
        opened(tmp_path, redis_url=server.url) as engine,
        Worker(server.url, "--data-dir", tmp_path),
    ):
        engine.datasets.create("d", FRAME.with_columns(w=-1), ReadOptions())
        gc.disable()
        try:
            id = engine.trainings.start(TrainingRequest(dataset="d", target="y", frequency="w")).id
            assert engine.trainings.get(id, 180).status == "failed"
            engine.datasets.delete("d")
            wait_until(lambda: not list(engine.store.shard_folder.iterdir()), "the shards to go", seconds=15)
        finally:
            gc.enable()


def test_the_queue_is_limited_but_not_by_waiting_trainings_and_resumes_after_closing(tmp_path):
    request = TrainingRequest(dataset="d", target="y", max_depth=1)
    with opened(tmp_path) as engine:
        engine.datasets.create("d", FRAME.head(300), ReadOptions())
        engine.trainings.get(engine.trainings.start(request.model_copy(update={"step": True})).id, 180)
    with opened(tmp_path, redis_url=f"redis://127.0.0.1:{free_port()}") as engine:
        ids = [engine.trainings.start(request).id for _ in range(limits.QUEUED_TRAININGS)]
        with pytest.raises(TooManyTrainings):
            engine.trainings.start(request)
        engine.trainings.cancel(ids.pop())
        ids.append(engine.trainings.start(request).id)
    with opened(tmp_path) as engine:
        assert {engine.trainings.get(id, 180).status for id in ids} == {"succeeded"}


def test_trainings_that_wait_are_limited_too(engine, monkeypatch):
    monkeypatch.setattr(limits, "STEPPED_TRAININGS", 1)
    engine.datasets.create("d", FRAME, ReadOptions())
    request = TrainingRequest(dataset="d", target="y", step=True)
    waiting = engine.trainings.get(engine.trainings.start(request).id, 180)
    with pytest.raises(TooManyTrainings, match="step"):
        engine.trainings.start(request)
    engine.trainings.cancel(waiting.id)
    assert engine.trainings.get(engine.trainings.start(request).id, 180).status == "waiting"


def test_a_training_that_the_service_keeps_dying_in_is_given_up(tmp_path):
    """A copy of an open store is what a crash leaves. With no Redis there, the training never gets further."""
    away = {"redis_url": f"redis://127.0.0.1:{free_port()}"}
    with opened(tmp_path / "0", **away) as engine:
        engine.datasets.create("d", FRAME.head(300), ReadOptions())
        id = engine.trainings.start(TrainingRequest(dataset="d", target="y")).id
    for crashes in range(limits.RESUMES):
        with opened(tmp_path / f"{crashes}", **away) as engine:
            assert engine.trainings.get(id).status == "queued"
            shutil.copytree(tmp_path / f"{crashes}", tmp_path / f"{crashes + 1}")
    with opened(tmp_path / f"{limits.RESUMES}") as engine:
        assert engine.trainings.get(id).error.code == "training_failed"
    with opened(tmp_path / f"{limits.RESUMES - 1}") as engine:  # This one was closed in good order.
        assert engine.trainings.get(id, 180).status == "succeeded"


def test_a_long_training_stores_its_levels_as_it_goes(engine, monkeypatch):
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0)
    engine.datasets.create("d", FRAME, ReadOptions())
    id = engine.trainings.start(TrainingRequest(dataset="d", **SLOW)).id
    wait_until(lambda: engine.store.catalogue.query("SELECT 1 FROM levels"), "a stored level")
    [(checkpoint,)] = engine.store.catalogue.query("SELECT checkpoint FROM trainings")
    assert (Sapling.model_validate_json(checkpoint).depth > 0, engine.trainings.get(id).status) == (True, "running")


def test_a_tree_is_the_same_when_new_and_when_read_and_each_caller_has_its_own(engine):
    engine.datasets.create("d", FRAME, ReadOptions())
    id = engine.trainings.get(engine.trainings.start(TrainingRequest(dataset="d", target="spend")).id, 180).id
    new = engine.trees.get(id)
    assert new.model_dump_json() == engine.trees.json(id)
    assert new == engine.trees.get(id)
    new.nodes.clear()
    assert engine.trees.get(id).nodes


def test_closing_waits_for_a_canceled_trainings_thread(tmp_path):
    before = set(threading.enumerate())
    with opened(tmp_path) as engine:
        engine.datasets.create("d", FRAME, ReadOptions())
        engine.trainings.cancel(engine.trainings.start(TrainingRequest(dataset="d", **SLOW)).id)
    assert "tallytree-training" not in {thread.name for thread in set(threading.enumerate()) - before}


def unfinished():
    return REGISTRY.get_sample_value("tallytree_trainings_unfinished")


def test_a_training_that_is_stored_while_its_start_is_interrupted_can_be_canceled(engine, monkeypatch):
    engine.datasets.create("d", FRAME, ReadOptions())
    wait = LiveStatus.settled

    def interrupted(status, seconds):
        wait(status, 180)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LiveStatus, "settled", interrupted)
        engine.trainings.start(TrainingRequest(dataset="d", target="y", step=True))
    (training,) = engine.trainings.all().trainings
    assert engine.trainings.cancel(training.id).status == "canceled"


def test_a_training_whose_failure_cannot_be_stored_is_no_longer_counted_as_unfinished(engine, monkeypatch):
    engine.datasets.create("d", FRAME, ReadOptions())
    before, save = unfinished(), Records.save
    id = engine.trainings.get(engine.trainings.start(TrainingRequest(dataset="d", target="y", step=True)).id, 180).id

    def full_after_the_merge(records, training, *rest):
        if training.status != "running":
            raise DiskFull("Full.")
        save(records, training, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(Records, "save", full_after_the_merge)
        engine.trainings.merge(id, 0, MergeRequest())
        assert engine.trainings.get(id, 180).error.code == "disk_full"
    assert unfinished() == before
    monkeypatch.setattr(limits, "QUEUED_TRAININGS", 1)
    engine.trainings.start(TrainingRequest(dataset="d", target="y"))
    engine.trainings.delete(id)


def test_the_engine_imports_nothing_of_http_or_redis():
    script = "import sys, tallytree_service.engine; print({'fastapi', 'redis', 'dramatiq'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
