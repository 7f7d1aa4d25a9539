"""Where a training's time goes, in-process, beside the time that twice LightGBM's speed would allow.

Usage: python -m benchmarks.training_steps
"""

import tempfile
import time

import polars as pl

import tallytree
from benchmarks import synthetic
from benchmarks.clocks import clocks, kernels
from benchmarks.grid_tables import TABLES, TARGETS, as_codes
from benchmarks.harness import duration
from benchmarks.training import REAL, THREADS, LightGBM, leaves_of, real_table, trained
from tallytree_core.chaid.growing.sapling import Sapling
from tallytree_service.training.run import Run
from tallytree_workers import training
from tallytree_workers.stages import Stages
from tallytree_workers.training import Growth

STEPS = {
    "plan": [(Growth, "_plan")],
    "level": [(Stages, "level")],
    "reduce": [(Stages, "_reduce")],
    "nodes": [(Sapling, "merge"), (Sapling, "tree"), (training, "finish")],
    "store": [(Run, "_end")],
}


def steps(dataset, target, **settings):
    """The seconds of one training: in all; to plan, map, reduce, make nodes and store; and the least.

    That is what a free planner and level loop would leave: the kernels, evenly on all cores, the nodes and the store.
    """
    with clocks(STEPS | {"kernels": kernels()}) as spent:
        start = time.perf_counter()
        dataset.train(target, **settings)
        total = time.perf_counter() - start
    least = spent["kernels"] / THREADS + spent["nodes"] + spent["store"]
    mapping = spent["level"] - spent["reduce"]
    return total, spent["plan"], mapping, spent["reduce"], spent["nodes"], spent["store"], least


def jobs():
    """A name, a frame, its target, the target's values, settings, and LightGBM on the same table."""
    for name in (name for name in TABLES if name.startswith(("tiny", "middling")) or "many" in name):
        frame = TABLES[name]()
        y, settings = frame["y"].to_numpy(), {"exclude": TARGETS[1:]}
        yield name, frame, "y", y, settings, LightGBM(as_codes(frame), y)
    for file, target in REAL:
        frame, values, peer = real_table(file, target)
        yield file, frame, target, values, {}, peer
    codes, _ = synthetic.draw()
    peer = LightGBM({name: column for name, column in codes.items() if name != "y"}, codes["y"])
    yield "2M rows by 200, to depth 8", synthetic.frame(codes), "y", codes["y"], {"max_depth": 8}, peer


def rows(client):
    for name, frame, target, values, settings, peer in jobs():
        dataset = client.upload("steps", frame, replace=True)
        usable = frame.drop(target, *settings.get("exclude", ())).select(pl.any_horizontal(pl.all().is_not_null()))
        _, tree = trained(dataset, target, values, usable.to_series().to_numpy(), repeats=1, **settings)
        middle = sorted(steps(dataset, target, **settings) for _ in range(5))[2]
        allowed = peer.seconds(len(leaves_of(tree)), objective="binary" if tree.classes else "regression") / 2
        yield f"| {name} | {len(tree.nodes):,} | {' | '.join(map(duration, (allowed, *middle)))} |"


if __name__ == "__main__":
    print(
        "| Table | Nodes | 2x allows | We take | Plan | Map | Reduce | Nodes and rules | Store | Least |\n|---"
        + "|--:" * 9
        + "|"
    )
    with tempfile.TemporaryDirectory() as folder, tallytree.open(folder, threads=THREADS) as client:
        for row in rows(client):
            print(row, flush=True)
