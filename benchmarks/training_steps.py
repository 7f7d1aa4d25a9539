"""Where a training's time goes, in-process, beside the time that twice LightGBM's speed would allow.

Usage: python -m benchmarks.training_steps
"""

import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import polars as pl

import tallytree
from benchmarks import synthetic
from benchmarks.grid_tables import TABLES, TARGETS, as_codes
from benchmarks.harness import duration
from benchmarks.training import REAL, THREADS, LightGBM, leaves_of, real_table, trained
from tallytree_core.chaid.growing.sapling import Sapling
from tallytree_service.training.run import Run
from tallytree_workers.stages import Stages
from tallytree_workers.training import Growth

CLOCKED = {
    "plan": (Growth, "_plan"),
    "level": (Stages, "level"),
    "reduce": (Stages, "_reduce"),
    "merge": (Sapling, "merge"),
    "finish": (Growth, "finish"),
    "end": (Run, "_end"),
}


@contextmanager
def clocks():
    """Gives the seconds that each of CLOCKED has taken since the block began."""
    seconds = Counter()

    def clocked(name, method):
        def run(*arguments, **named):
            start = time.perf_counter()
            try:
                return method(*arguments, **named)
            finally:
                seconds[name] += time.perf_counter() - start

        return run

    with ExitStack() as patches:
        for name, (owner, method) in CLOCKED.items():
            patches.enter_context(patch.object(owner, method, clocked(name, getattr(owner, method))))
        yield seconds


def steps(dataset, target, settings):
    """The seconds of one training: in all, and to plan, map, reduce, make nodes and store."""
    with clocks() as spent:
        start = time.perf_counter()
        dataset.train(target, **settings)
        total = time.perf_counter() - start
    mapping, nodes = spent["level"] - spent["reduce"], spent["merge"] + spent["finish"]
    return total, spent["plan"], mapping, spent["reduce"], nodes, spent["end"]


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
        middle = sorted(steps(dataset, target, settings) for _ in range(5))[2]
        allowed = peer.seconds(len(leaves_of(tree)), objective="binary" if tree.classes else "regression") / 2
        yield f"| {name} | {len(tree.nodes):,} | {' | '.join(map(duration, (allowed, *middle)))} |"


if __name__ == "__main__":
    print(
        "| Table | Nodes | 2x allows | We take | Plan | Map | Reduce | Nodes and rules | Store |\n|---"
        + "|--:" * 8
        + "|"
    )
    with tempfile.TemporaryDirectory() as folder, tallytree.open(folder, threads=THREADS) as client:
        for row in rows(client):
            print(row, flush=True)
