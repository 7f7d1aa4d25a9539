"""A projection, not a measurement: the CHAID paper's 256 GB on 32 mappers, and on up to 1,000 workers.

python -m benchmarks.cluster_projection

Unit costs are measured on a real cluster of two workers. The real level loop then plans the large job against a
runner that only takes notes, which gives its true tasks and shuffle, and the service's own time to plan them.
A stage takes as long as the slowest of its workers, the service and Redis.

Assumed: each worker has a core like this machine's and its shards in memory; Redis has a core, and 10 Gbit/s each
way; no worker straggles; and the tree is as wide as the one measured.
"""

import math
import tempfile
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import redis
from matplotlib.figure import Figure
from prometheus_client import REGISTRY

from benchmarks import synthetic
from benchmarks.cluster_jobs import IMAGES, MEGABYTE_ROWS, write_reference
from benchmarks.harness import duration
from tallytree_core.chaid.growing.sapling import Sapling
from tallytree_core.chaid.offers import Offers
from tallytree_core.chaid.planning.sample import Sample
from tallytree_core.chaid.planning.survey import Questions
from tallytree_schemas.datasets import ReadOptions
from tallytree_schemas.settings import TreeSettings
from tallytree_service.engine import Engine
from tallytree_service.settings import ServiceSettings
from tallytree_workers.runner import Task
from tallytree_workers.tasks import MapOrder, SurveyOrder
from tallytree_workers.training import Growth
from tests.support.processes import Redis, Worker, wait_until

SETTINGS = TreeSettings(target="y")
MEASURED_ROWS = 2 * synthetic.ROWS
PARTS = [
    SimpleNamespace(shard=SimpleNamespace(id=f"{number:032x}"), rows=64 * MEGABYTE_ROWS)
    for number in range(256 * 1024 // 64)
]
WORKERS = (2, 8, 32, 128, 256, 512, 1000)
LINK_BYTES = 10e9 / 8


@dataclass
class Level:
    """One level of the measured training."""

    checkpoint: bytes
    contests: Offers
    seconds: Counter
    """The workers' time by task."""
    bytes_a_word: float
    """What the shuffle took for each number in a mapper's tables."""


@dataclass
class Costs:
    levels: list[Level]
    survey: float
    """The workers' seconds before the first level: to open the shards and survey them."""
    service_a_task: float
    redis_a_task: float
    redis_a_byte: float


class Notes:
    """A runner that runs nothing. It answers for every reducer with a level that was really counted."""

    def __init__(self, slots, contests):
        self.slots, self.stages, self._contests = slots, [], contests

    def neighbours(self, shards):
        return [list(shards)]

    def run(self, tasks, tick):
        self.stages.append(tasks)

    def get(self, keys):
        return [self._contests]

    def put(self, key, value):
        pass

    def drop(self, keys):
        pass


def worker_totals(metric):
    tasks = ("survey", "map", "reduce")
    return Counter(
        {task: REGISTRY.get_sample_value(f"tallytree_task_{metric}_total", {"task": task}) or 0 for task in tasks}
    )


def words(keys, checkpoint):
    return math.prod(keys.shape(Sapling.from_bytes(checkpoint).plan))


def measure_levels(runner, table):
    before = worker_totals("seconds")
    growth = Growth(table, SETTINGS, runner)
    survey, levels = (worker_totals("seconds") - before).total(), []
    while True:
        before, sent = worker_totals("seconds"), worker_totals("output_bytes")
        if (offers := growth.count_level()) is None:
            return survey, levels
        checkpoint = growth.sapling.to_bytes()
        seconds, sent = worker_totals("seconds") - before, worker_totals("output_bytes") - sent
        Growth(table, SETTINGS, notes := Notes(2, offers), sapling=growth.sapling).count_level()
        orders = [MapOrder.model_validate_json(task.arguments) for task in notes.stages[0]]
        levels.append(Level(checkpoint, offers, seconds, sent["map"] / sum(words(o.batch, checkpoint) for o in orders)))
        growth.sapling.merge(offers, {})


def redis_seconds(client):
    cpu = client.info("cpu")
    return cpu["used_cpu_user"] + cpu["used_cpu_sys"]


def measure_dispatch(runner, client, tasks):
    """The service's and Redis's processor time for each of many tasks."""
    service, server = time.process_time(), redis_seconds(client)
    runner.run(tasks, lambda done: None)
    return (time.process_time() - service) / len(tasks), (redis_seconds(client) - server) / len(tasks)


def measure_redis_bytes(client, size=20_000, values=50, rounds=100):
    """Redis's processor time to take in and give back a byte, in values the size of the large job's."""
    mapping, before = {str(number): bytes(size) for number in range(values)}, redis_seconds(client)
    for _ in range(rounds):
        client.hset("probe", mapping=mapping)
        client.hmget("probe", list(mapping))
        client.delete("probe")
    return (redis_seconds(client) - before) / (size * values * rounds)


def idle_tasks(count):
    questions = Questions(sample=Sample(target="y", where={}, frequency=None, round_frequency=False, influence=None))
    arguments = SurveyOrder(spans=[], questions=questions).model_dump_json()
    return [Task("idle", "survey", arguments, (), (f"{number}:census",)) for number in range(count)]


def measure(folder):
    with (
        Redis() as server,
        redis.Redis.from_url(server.url) as client,
        closing(Engine(ServiceSettings(data_dir=folder / "store", redis_url=server.url))) as engine,
        Worker(server.url, "--data-dir", folder / "store"),
        Worker(server.url, "--data-dir", folder / "store"),
    ):
        write_reference(folder / "upload.parquet", MEASURED_ROWS)
        engine.datasets.create("reference", folder / "upload.parquet", ReadOptions())
        table = engine.datasets.get("reference").table
        wait_until(lambda: len(engine.trainings.workers().workers) == 2, "the workers")
        with engine.cluster.runner(table, lambda reason: None) as runner:
            for _ in range(3):  # The first runs open the shards.
                survey, levels = measure_levels(runner, table)
            service, server_time = measure_dispatch(runner, client, idle_tasks(2000))
        return table.specs, Costs(levels, survey, service, server_time, measure_redis_bytes(client))


def project(specs, costs, workers):
    """The job's seconds, the seconds for which each resource is busy, its tasks, and its shuffle in bytes."""
    scale = sum(part.rows for part in PARTS) / MEASURED_ROWS
    total = costs.survey * scale / workers
    busy, tasks, shuffled = Counter(workers=total), 0, 0
    for level in costs.levels:
        sapling = Sapling.from_bytes(level.checkpoint)
        notes, start = Notes(workers, level.contests), time.process_time()
        Growth(SimpleNamespace(specs=specs, parts=PARTS), SETTINGS, notes, sapling=sapling).count_level()
        planning = time.process_time() - start
        total, busy["service"] = total + planning, busy["service"] + planning
        batches = [
            words(MapOrder.model_validate_json(maps[0].arguments).batch, level.checkpoint) for maps in notes.stages[::2]
        ]
        for size, maps, reduces in zip(batches, notes.stages[::2], notes.stages[1::2], strict=True):
            sent, share = size * level.bytes_a_word * len(maps), size / sum(batches)
            tasks, shuffled = tasks + len(maps) + len(reduces), shuffled + sent
            for stage, work in ((maps, level.seconds["map"] * scale), (reduces, level.seconds["reduce"])):
                needs = Counter(
                    workers=work * share / min(workers, len(stage)),
                    service=len(stage) * costs.service_a_task,
                    Redis=max(len(stage) * costs.redis_a_task + sent * costs.redis_a_byte / 2, sent / LINK_BYTES),
                )
                total += max(needs.values())
                busy += needs
    return total, busy, tasks, shuffled


def plot(projections):
    picture = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes = picture.subplots()
    axes.loglog(WORKERS, [total for total, *_ in projections], marker="o", color="black", label="The whole training")
    for resource, label in (("workers", "Each worker"), ("service", "The service"), ("Redis", "Redis")):
        axes.loglog(WORKERS, [busy[resource] for _, busy, *_ in projections], linestyle="--", label=f"{label} is busy")
    axes.set_xticks(WORKERS, map(str, WORKERS))
    axes.set_xticks([], minor=True)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="One-thread workers", ylabel="Seconds", title="A projection: 256 GiB, 200 predictors, three levels")
    axes.grid(alpha=0.3)
    axes.legend()
    picture.savefig(IMAGES / "cluster-projection.png", dpi=130)


def main():
    with tempfile.TemporaryDirectory() as folder:
        specs, costs = measure(Path(folder))
    maps = sum(level.seconds["map"] for level in costs.levels)
    print(f"Measured: {duration(maps)} of maps on {MEASURED_ROWS:,} rows.")
    print(f"Each task takes {duration(costs.service_a_task)} in the service, {duration(costs.redis_a_task)} in Redis.")
    print(f"Each MB that is shuffled takes {duration(costs.redis_a_byte * 1e6)} in Redis.\n")
    print("| Workers | Projected time | Tasks | Shuffle | Each worker is busy | The service | Redis |")
    print("|--:" * 7 + "|")
    projections = [project(specs, costs, workers) for workers in WORKERS]
    for workers, (total, busy, tasks, shuffled) in zip(WORKERS, projections, strict=True):
        times = " | ".join(duration(busy[resource]) for resource in ("workers", "service", "Redis"))
        print(f"| {workers:,} | {duration(total)} | {tasks:,} | {shuffled / 1e6:,.0f} MB | {times} |")
    plot(projections)


if __name__ == "__main__":
    main()
