"""What the tests and benchmarks of trainings share: a synthetic table, and a whole cluster of real processes."""

import io
from contextlib import ExitStack

import numpy as np
import polars as pl
import redis
from prometheus_client.parser import text_string_to_metric_families

from tallytree_core.table.load import load
from tallytree_schemas.settings import TreeSettings
from tallytree_workers.training import train
from tests.support.processes import Redis, Service, Worker, wait_until

SLOW = {
    "target": "y",
    "predictors": ["shop", "age", "region", "plan"],
    "max_depth": 8,
    "min_parent": 4,
    "min_child": 2,
    "alpha_split": 0.999,
    "alpha_merge": 0.5,
    "bonferroni": False,
    "validation": {"folds": 25},
}
"""Settings that keep a training on `shoppers` busy for some seconds, with thousands of small tasks."""


def shoppers(rows=6000, seed=0):
    """A synthetic table whose tree is three levels deep, for either target: `y` or `spend`."""
    random = np.random.default_rng(seed)
    region, plan, age = random.integers(0, 5, rows), random.integers(0, 3, rows), random.integers(18, 80, rows)
    lean = 0.5 * (region - 2) + 0.9 * (plan - 1) + (age - 50) / 20
    return pl.DataFrame(
        {
            "region": np.array(["north", "south", "east", "west", "centre"])[region],
            "plan": np.array(["basic", "plus", "premium"])[plan],
            "age": pl.Series(age).scatter(np.flatnonzero(random.random(rows) < 0.05), None),
            "shop": [f"s{number}" for number in random.integers(0, 30, rows)],
            "spend": np.round(100 + 10 * lean + random.normal(0, 10, rows), 2),
            "y": np.where(random.random(rows) < 1 / (1 + np.exp(-lean)), "yes", "no"),
        }
    )


ENDLESS = {"predictors": ["x"], "statistic": "likelihood_ratio"}
"""Settings under which the root of `crowded` is one merge of many minutes."""


def crowded():
    random = np.random.default_rng(0)
    codes = {"x": random.integers(0, 9000, 500_000), "y": random.integers(0, 200, 500_000)}
    return pl.DataFrame(codes).select(pl.all().cast(str).add("v"))


def upload(http, name, frame, shards=1):
    """Store `frame` as this many shards; at most 7, or they are compacted."""
    for number, block in enumerate(frame.iter_slices(-(-frame.height // shards))):
        block.write_parquet(body := io.BytesIO())
        method, path = ("POST", f"/v1/datasets/{name}/rows") if number else ("PUT", f"/v1/datasets/{name}")
        http.request(method, path, content=body.getvalue()).raise_for_status()


def start(http, dataset, **settings):
    response = http.post("/v1/trainings", json={"dataset": dataset, "target": "y", **settings})
    assert response.status_code == 202, response.text
    return response.json()["id"]


def settled(http, id):
    return http.get(f"/v1/trainings/{id}", params={"wait": 180}).raise_for_status().json()


def reached(http, id, condition, what):
    """Wait for the training to meet `condition`, and give it."""

    def look():
        training = http.get(f"/v1/trainings/{id}").json()
        return condition(training) and training

    return wait_until(look, what)


def grown(http, id):
    """The training's tree once it has succeeded, in the form that `expected` gives."""
    training = settled(http, id)
    assert training["status"] == "succeeded", training
    return comparable(http.get(f"/v1/trees/{id}").json())


def expected(frame, **settings):
    """The tree that one thread grows in this process, from the whole table in one shard."""
    tree = train(load(frame).table, TreeSettings.parse({"target": "y", **settings}), threads=1)
    return comparable(tree.model_dump(mode="json"))


def comparable(tree):
    """What must not depend on workers or shards. Sums of fractions may differ in their last digits."""
    return _rounded({field: tree[field] for field in ("nodes", "risk", "validation", "importance", "left_out")})


def _rounded(value):
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_rounded(each) for each in value]
    return float(f"{value:.7g}") if isinstance(value, float) else value


def metric(http, name, **labels):
    families = text_string_to_metric_families(http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


class Cluster(ExitStack):
    """Redis, a service and its workers, for the length of a block."""

    def __init__(self, folder, workers=0, server=None, **environment):
        super().__init__()
        with ExitStack() as undo:
            undo.push(self)
            self.server = server or self.enter_context(Redis())
            self.redis = self.enter_context(redis.Redis.from_url(self.server.url))
            self.service = self.enter_context(Service(folder, TALLYTREE_REDIS_URL=self.server.url, **environment))
            key = environment.get("TALLYTREE_API_KEY")
            self.http = self.enter_context(self.service.http(headers={"Authorization": f"Bearer {key}"} if key else {}))
            self.workers = [self.add_worker() for _ in range(workers)]
            self.wait_for_workers(workers)
            undo.pop_all()

    def worker(self, *options, **environment):
        """A worker that has not been started. Unless told otherwise, it reads the service's store."""
        return Worker(self.server.url, *(options or ["--data-dir", self.service.data_dir]), **environment)

    def add_worker(self, *options, **environment):
        return self.enter_context(self.worker(*options, **environment))

    def listed(self):
        return self.http.get("/v1/workers").json()["workers"]

    def wait_for_workers(self, count):
        wait_until(lambda: len(self.listed()) == count, f"{count} workers")

    def leftovers(self):
        """The keys in Redis, other than those that say who is alive."""
        alive = ("tallytree:worker:", "tallytree:workers", "tallytree:service:")
        return [key for key in map(bytes.decode, self.redis.keys()) if not key.startswith(alive)]

    def wait_until_tidy(self):
        # Sooner than the keys would expire by themselves.
        wait_until(lambda: not self.leftovers(), "Redis to be tidy", seconds=20)
