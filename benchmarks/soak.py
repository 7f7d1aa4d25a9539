"""Mixed queries, appends and trainings on one service, all checked: `python -m benchmarks.soak MINUTES`."""

import itertools
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import psutil

import tallytree
from tests.support.processes import Service

ARITIES = {"a": 2, "b": 3, "c": 5, "d": 12, "e": 40, "f": 300, "g": 5000}
FIRST_ROWS, BATCH_ROWS, MOST_APPENDS = 100_000, 20, 40_000
PAUSE = 0.02


def synthetic(rows):
    rng = np.random.default_rng(0)
    columns = {name: (arity * rng.random(rows) ** 2).astype(np.int16) for name, arity in ARITIES.items()}
    return pl.DataFrame(columns | {"y": rng.random(rows) < 0.2 + 0.2 * columns["a"] + 0.05 * columns["c"]})


class Soak:
    """Version v of the dataset is the first rows of one table, so any answer can be checked by a scan."""

    def __init__(self, service):
        self.table = synthetic(FIRST_ROWS + BATCH_ROWS * MOST_APPENDS)
        self.http = service.http()
        self.client = tallytree.connect(service.url)
        self.dataset = self.client.upload("soak", self.table[:FIRST_ROWS])
        self.batches = self.table[FIRST_ROWS:].iter_slices(BATCH_ROWS)

    def at(self, version):
        return self.table[: FIRST_ROWS + BATCH_ROWS * (version - 1)]

    def post(self, route, body):
        return self.http.post(f"/v1/datasets/soak/{route}", json=body).raise_for_status().json()

    def append(self, rng):
        self.dataset.append(next(self.batches))
        time.sleep(5 * PAUSE)

    def counts(self, rng):
        columns = rng.choice(list(ARITIES), rng.integers(1, 5), replace=False).tolist()
        sample = self.table[rng.integers(0, self.table.height, 500), columns]
        found = self.post("counts", {"queries": sample.to_dicts()})
        scanned = self.at(found["version"]).group_by(columns).len()
        expected = sample.join(scanned, on=columns, how="left", maintain_order="left")["len"].fill_null(0)
        assert found["counts"] == expected.to_list()

    def crosstab(self, rng):
        by, bound = rng.choice(list(ARITIES)[:6], 2, replace=False).tolist(), int(rng.integers(1, 5000))
        found = self.post("crosstab", {"by": by, "where": {"g": {"lt": bound}}})
        expected = self.at(found["version"]).filter(pl.col("g") < bound).group_by(by).len().sort(by)
        assert [*found["columns"].values(), found["counts"]] == [column.to_list() for column in expected]

    def train(self, rng):
        tree = self.dataset.train("y", predictors=list(ARITIES)[:5], max_depth=int(rng.integers(1, 5)))
        rows, node = self.at(tree.model.version), tree.nodes[rng.integers(len(tree.nodes))]
        reached = rows
        for condition in conditions_above(tree.nodes, node):
            reached = reached.filter(condition)
        assert (tree.nodes[0].n, node.counts[1]) == (rows.height, reached["y"].sum())
        time.sleep(25 * PAUSE)


def conditions_above(nodes, node):
    while condition := node.condition:
        low, high = (end if end is not None else edge for end, edge in ((condition.gt, -1), (condition.le, 9999)))
        yield pl.col(condition.predictor).is_between(low, high, closed="right")
        node = nodes[node.parent]


def main(minutes):
    done, deadline = Counter(), time.monotonic() + 60 * minutes

    def repeat(work, seed):
        rng = np.random.default_rng(seed)
        while time.monotonic() < deadline:
            work(rng)
            done[work.__name__] += 1
            time.sleep(PAUSE)

    with tempfile.TemporaryDirectory() as folder, Service(folder, "--memory-budget", "64MiB") as service:
        soak, process = Soak(service), psutil.Process(service.popen.pid)
        with ThreadPoolExecutor(4) as pool:
            works = (soak.append, soak.counts, soak.crosstab, soak.train)
            running = [pool.submit(repeat, work, seed) for seed, work in enumerate(works)]
            print("| Minute | Resident MiB | Open files | Done and checked |\n|--:|--:|--:|---|")
            for tenth in itertools.takewhile(lambda _: not any(each.done() for each in running), range(1, 11)):
                time.sleep(6 * minutes - 0.05)
                tally = ", ".join(f"{number:,} {what}" for what, number in sorted(done.items()))
                resident = process.memory_info().rss >> 20
                print(f"| {tenth * minutes / 10:g} | {resident} | {process.num_fds()} | {tally} |", flush=True)
            deadline = 0
        for each in running:
            each.result()


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 20)
