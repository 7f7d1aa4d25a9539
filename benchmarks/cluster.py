"""Training over Redis: against LightGBM, one worker against two, and what a failure costs.

python -m benchmarks.cluster [lightgbm | workers | failures]
"""

import signal
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import synthetic
from benchmarks.cluster_jobs import add_reference, timed_training, train
from benchmarks.harness import Line, report
from tallytree_workers.cluster.keys import BROKERS
from tests.support.cluster import Cluster, comparable, metric, reached, start, upload
from tests.support.processes import wait_until

TWO = "HTTP, Redis, two one-thread workers"
COUNTING = {"name": "long"}
MERGING = {"name": "shops", "max_depth": 2}
LONG_MERGING = {"name": "more_shops", "max_depth": 2}


def many_valued(rows=200_000, predictors=40, values=400):
    """A synthetic table on which nearly all the time goes into merging categories: two classes would merge too fast."""
    chance = np.random.default_rng(0)
    codes = {f"x{i}": chance.integers(0, values, rows) for i in range(predictors)}
    odds = sum(chance.normal(0, 0.6, values)[codes[f"x{i}"]] for i in range(3))
    return pl.DataFrame(codes | {"y": np.digitize(odds + chance.logistic(size=rows), [-1, 1])}).select(
        pl.all().cast(str).add("v")
    )


def against_lightgbm(cluster, classes):
    from benchmarks.training import lightgbm_seconds

    seconds, tree = timed_training(cluster.http)
    assert tree["nodes"][0]["counts"] == classes.tolist()
    leaves = sum(node["split_predictor"] is None for node in tree["nodes"])
    peer = lightgbm_seconds(synthetic.draw()[0], leaves)
    yield Line("Train on 2M rows by 200 predictors", TWO, seconds, f"LightGBM, {leaves} leaves", peer)


def one_against_two(cluster, _):
    add_reference(cluster.http, 3 * synthetic.ROWS, cluster.service.data_dir.parent, "long")
    upload(cluster.http, "shops", many_valued())
    upload(cluster.http, "more_shops", many_valued(values=1200))
    jobs = {
        "counting 6M rows by 200": COUNTING,
        "merging 400 categories": MERGING,
        "merging 1,200 categories": LONG_MERGING,
    }
    with_two = {bound: timed_with_share(cluster, job) for bound, job in jobs.items()}
    cluster.workers[1].popen.terminate()
    cluster.wait_for_workers(1)
    for bound, job in jobs.items():
        (seconds, tree, mapping), (alone, same, _) = with_two[bound], timed_with_share(cluster, job)
        assert tree == same
        share = mapping if job is COUNTING else 1 - mapping
        yield Line(f"Train, {share:.0%} of the workers' time {bound}", TWO, seconds, "One such worker", alone, 1.8)
    cluster.workers[1].start()
    cluster.wait_for_workers(2)


def timed_with_share(cluster, job):
    """Also gives the share of the workers' time that went into maps, rather than reduces."""

    def busy():
        return np.array([metric(cluster.http, "tallytree_task_seconds_total", task=task) for task in ("map", "reduce")])

    train(cluster.http, **job)
    before = busy()
    seconds, tree = timed_training(cluster.http, **job)
    spent = busy() - before
    return seconds, tree, spent[0] / spent.sum()


def failures(cluster, _):
    calm, tree = timed_training(cluster.http, repeats=3, max_depth=4)
    for fault, number in (("frozen", signal.SIGSTOP), ("killed", signal.SIGKILL)):
        begun = time.perf_counter()
        id = start(cluster.http, "reference", max_depth=4)
        reached(cluster.http, id, lambda training: training["progress"]["depth"] > 0, "the second level")
        cluster.workers[0].popen.send_signal(number)
        cluster.http.get(f"/v1/trainings/{id}?wait=60")
        cost = time.perf_counter() - begun - calm
        assert comparable(cluster.http.get(f"/v1/trees/{id}").json()) == tree
        yield Line(f"Time lost to a {fault} worker", TWO, cost, "The promise", 10, 1)
        cluster.workers[0].kill()
        cluster.workers[0].start()
        cluster.wait_for_workers(2)
        train(cluster.http)
    yield from beside_a_large_one(cluster)


def beside_a_large_one(cluster):
    upload(cluster.http, "small", synthetic.frame(synthetic.draw(10_000, 10)[0]))
    large = start(cluster.http, "reference", max_depth=6, validation={"folds": 25})
    reached(cluster.http, large, lambda training: training["progress"]["depth"] > 1, "the third level")
    seconds, _ = timed_training(cluster.http, "small", repeats=3)
    yield Line("Train on 10,000 rows while a large training runs", TWO, seconds, "A bound", 5, 1)
    begun = time.perf_counter()
    assert cluster.http.post(f"/v1/trainings/{large}/cancel").json()["status"] == "canceled"
    wait_until(lambda: set(cluster.leftovers()) <= {BROKERS}, "the workers to finish their tasks")
    yield Line("From canceling to idle workers", TWO, time.perf_counter() - begun, "The promise", 2, 1)


PARTS = {"lightgbm": against_lightgbm, "workers": one_against_two, "failures": failures}


def lines(only=""):
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder, "store"), workers=2) as cluster:
        classes = add_reference(cluster.http, synthetic.ROWS, folder)
        for name, part in PARTS.items():
            if only in name:
                yield from part(cluster, classes)


if __name__ == "__main__":
    report(lines(*sys.argv[1:]))
