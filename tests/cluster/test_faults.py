"""Real processes are killed, frozen and emptied under trainings, and every tree must equal the calm one.

FAULTS=60 SEED=1 pytest tests/cluster/test_faults.py -s  is the long form.
"""

import os
import random
import signal
import time
from collections import Counter

import pytest

from tests.support.cluster import SLOW, Cluster, expected, grown, metric, reached, settled, shoppers, start, upload
from tests.support.processes import wait_until

FAULTS = int(os.environ.get("FAULTS", 6))
SEED = int(os.environ.get("SEED", 0))
FRAME = shoppers()
JOBS = [SLOW | {"max_depth": 5, "validation": {"folds": 2}}, {"target": "spend", "max_depth": 5}]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("store"), workers=1) as cluster:
        cluster.workers.append(cluster.add_worker("--service-url", cluster.service.url))
        upload(cluster.http, "d", FRAME, shards=6)
        yield cluster


def restart(process):
    process.kill()
    process.start()


def freeze(process):
    process.popen.send_signal(signal.SIGSTOP)
    time.sleep(4)
    process.popen.send_signal(signal.SIGCONT)


KINDS = {
    "kill a worker": lambda cluster, chance: restart(chance.choice(cluster.workers)),
    "kill Redis": lambda cluster, chance: restart(cluster.server),
    "kill the service": lambda cluster, chance: restart(cluster.service),
    "empty Redis": lambda cluster, chance: cluster.redis.flushall(),
    "freeze a worker": lambda cluster, chance: freeze(chance.choice(cluster.workers)),
    "stop a worker": lambda cluster, chance: stop_and_start(chance.choice(cluster.workers)),
}


def stop_and_start(process):
    process.popen.terminate()
    assert process.popen.wait() == 0
    process.start()


@pytest.mark.timeout(300 + 30 * FAULTS)
def test_every_tree_equals_the_calm_one(cluster):
    chance, calm = random.Random(SEED), [expected(FRAME, **settings) for settings in JOBS]
    kinds = [*KINDS, *chance.choices(list(KINDS), [8, 5, 5, 1, 1, 1], k=max(FAULTS - len(KINDS), 0))]
    chance.shuffle(kinds)
    started, hit = [], 0
    for kind in kinds:
        ids = [start(cluster.http, "d", **settings) for settings in JOBS]
        started += zip(ids, calm, strict=True)
        depth = chance.randrange(4)
        training = reached(cluster.http, ids[0], lambda t, depth=depth: t["seconds"] or under_way(t, depth), "progress")
        hit += training["status"] == "running"
        KINDS[kind](cluster, chance)
    assert [grown(cluster.http, id) for id, _ in started] == [tree for _, tree in started]
    assert hit > len(kinds) / 2
    print(f"{dict(Counter(kinds))}; {hit} struck a running training; {len(started)} trees equal the calm ones.")
    cluster.wait_until_tidy()


def under_way(training, depth):
    return training["status"] == "running" and training["progress"]["depth"] >= depth


def test_a_killed_service_resumes_from_the_last_merged_level(cluster):
    id = start(cluster.http, "d", step=True)
    for depth in range(2):
        settled(cluster.http, id)
        cluster.http.post(f"/v1/trainings/{id}/levels/{depth}/merge").raise_for_status()
    restart(cluster.service)
    assert settled(cluster.http, id)["progress"]["depth"] == 2
    cluster.http.post(f"/v1/trainings/{id}/levels/2/merge").raise_for_status()
    assert grown(cluster.http, id) == expected(FRAME)
    assert metric(cluster.http, "tallytree_level_seconds_count") <= 1


def test_with_redis_down_a_training_is_queued_and_says_why(cluster):
    cluster.server.kill()
    wait_until(lambda: cluster.http.get("/v1/workers").json()["reason"], "the service to notice")
    id, canceled = start(cluster.http, "d"), start(cluster.http, "d")
    training = cluster.http.get(f"/v1/trainings/{id}?wait=0.3").json()
    assert (training["status"], cluster.listed()) == ("queued", [])
    assert "Redis" in training["reason"]
    assert cluster.http.post(f"/v1/trainings/{canceled}/cancel").json()["status"] == "canceled"
    cluster.server.start()
    assert grown(cluster.http, id) == expected(FRAME)


def test_a_full_redis_fails_the_training_with_the_cause(cluster):
    cluster.redis.config_set("maxmemory", 1)
    try:
        id = start(cluster.http, "d")
        training = reached(cluster.http, id, lambda t: "memory" in str(t["reason"] or t["error"]), "the cause")
    finally:
        cluster.redis.config_set("maxmemory", 0)
    assert training["status"] in ("queued", "failed")
