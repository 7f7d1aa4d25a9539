"""Distinct queries under a memory budget, and the resident memory: `python -m benchmarks.counts_budget [QUERIES]`."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil

import tallytree
from benchmarks.counts_logs import BROWN, RoaringIndex
from benchmarks.harness import Line, report
from tests.support.processes import Service

BUDGET = 256 << 20
BATCH = 250_000
CHECKED = 2000


def distinct_batches(brown, total):
    """Each batch has columns of its own, and asks for different combinations of the corpus's values in them."""
    random, shapes = np.random.default_rng(0), set()
    names = [name for name in brown.columns if name != "sentence_id"]
    while total > 0:
        shape = {str(random.choice(["word", "prev_word", "next_word", "stem"])), *random.choice(names, 3).tolist()}
        if frozenset(shape) not in shapes:
            shapes.add(frozenset(shape))
            batch = brown.select(sorted(shape)).unique(maintain_order=True).head(min(BATCH, total))
            total -= batch.height
            yield batch.sample(fraction=1, shuffle=True, seed=0).to_dicts()


def lines(total=10_000_000):
    """The service is a process of its own, so that its memory is not ours. pyroaring gets a sample of each batch."""
    brown, total = pl.read_parquet(BROWN), int(total)
    index = RoaringIndex(brown, [dict.fromkeys(brown.columns)])
    seconds = peer_seconds = asked = most = 0
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(Path(folder), "--memory-budget", BUDGET) as service,
        tallytree.connect(service.url) as client,
    ):
        dataset, process = client.upload("brown", BROWN), psutil.Process(service.popen.pid)
        resident = [0] * 5
        for queries in distinct_batches(brown, total):
            start = time.perf_counter()
            found = dataset.counts(queries)
            middle = time.perf_counter()
            assert found[:CHECKED] == index.counts(queries[:CHECKED])
            seconds += middle - start
            peer_seconds += (time.perf_counter() - middle) * max(len(queries) / CHECKED, 1)
            asked, most = asked + len(queries), max(most, dataset.adtree().bytes)
            fifth = (asked - 1) * 5 // total
            resident[fifth] = max(resident[fifth], process.memory_info().rss >> 20)
    assert most <= BUDGET
    memory = f"at most {most >> 20} MiB held; resident by fifths {', '.join(map(str, resident))} MiB"
    work = f"{asked:,} distinct queries under a budget of {BUDGET >> 20} MiB ({memory})"
    yield Line(work, "SDK over HTTP", seconds, "pyroaring, from a sample", peer_seconds)


if __name__ == "__main__":
    report(lines(*sys.argv[1:]))
