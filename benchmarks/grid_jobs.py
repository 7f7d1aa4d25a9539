"""The grid's jobs, each with its peer's time and answers. The peer runs in-process, on a table that it has loaded."""

import statistics
import subprocess
import time
from dataclasses import dataclass, replace
from functools import partial

import duckdb
import numpy as np
import polars as pl

from benchmarks import floors
from benchmarks.counts_logs import RoaringIndex
from benchmarks.grid_interfaces import CommandLine, sorted_cells
from benchmarks.grid_tables import TARGETS, as_codes
from benchmarks.harness import timed
from benchmarks.training import LightGBM
from benchmarks.training_steps import steps

PEARSON = """
WITH cells AS (SELECT {0} AS x, {1} AS y, {2} AS z, count(*)::DOUBLE AS n FROM t GROUP BY ALL)
SELECT sum(n * n * nz / nx / ny - n) FROM (
    SELECT n, sum(n) OVER (PARTITION BY z) nz, sum(n) OVER (PARTITION BY z, x) nx, sum(n) OVER (PARTITION BY z, y) ny
    FROM cells)"""
TRAININGS = {
    "Train, continuous": ("amount", {}),
    "Train, ordinal": ("grade", {"types": {"grade": "ordinal"}}),
    "Train, weighted": ("y", {"frequency": "weight"}),
    "Train, exhaustive": ("y", {"method": "exhaustive"}),
    "Cross-validate": ("y", {"validation": {"folds": 5}}),
    "Train, nominal": ("y", {}),
}
REPEATS = 3
CHAID_CELLS = 500_000
"""PyPI's CHAID takes minutes on the larger tables."""


@dataclass
class Job:
    """`ask(interface, case)` must give `expected[i]` for `cases[i]`. Each interface has a store of its own."""

    feature: str
    peer: str
    peer_seconds: float
    ask: object
    cases: list
    expected: list
    floor: float = 0
    encoding: float = 0
    """What HTTP adds to the floor, beyond an empty round trip."""
    parsing: float = 0
    """What it adds besides for a caller without the SDK."""
    least: float = 0
    """What our own kernels, answer and store take, with all that steers them free."""

    def seconds(self, interface):
        """A process is slow to start, so the command line takes only the first few cases."""
        cases = self.cases[:REPEATS] if isinstance(interface, CommandLine) else self.cases
        seconds, found = for_each(partial(self.ask, interface), cases)
        for ours, theirs in zip(found, self.expected, strict=False):
            assert same(ours, theirs), (self.feature, ours, theirs)
        return seconds


def for_each(work, cases):
    """The median seconds for a case, and the answers."""
    seconds, answers = [], []
    for case in cases:
        start = time.perf_counter()
        answers.append(work(case))
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), answers


def same(ours, theirs):
    if isinstance(ours, pl.DataFrame):
        return sorted_cells(ours).equals(sorted_cells(theirs))
    return np.allclose(ours, theirs, rtol=1e-9, atol=1e-6)


def job(feature, peer, answer, ask, cases, **floor):
    seconds, expected = for_each(answer, cases)
    return Job(feature, peer, seconds, ask, cases, expected, **floor)


def jobs(frame, folder, embedded, wanted=""):
    """Loading and appending always run, since the rest asks about their rows."""
    db = duckdb.connect()
    yield from loading_jobs(frame, db, folder)
    frame = db.sql("FROM t").pl()
    yield from (each for each in counting_jobs(frame, db) if wanted in each.feature)
    yield from tree_jobs(frame, db, embedded.upload("reference", frame, replace=True), wanted)


def loading_jobs(frame, db, folder):
    whole, more = folder / "whole.csv", folder / "more.csv"
    frame.write_csv(whole)
    frame.head(max(frame.height // 100, 1)).write_csv(more)

    def load(path):
        return db.execute("CREATE OR REPLACE TABLE t AS FROM read_csv(?)", [str(path)]).fetchall()[0][0]

    def append(path):
        db.execute(f"COPY t FROM '{path}' (HEADER, AUTO_DETECT false)")
        return db.execute("SELECT count(*) FROM t").fetchall()[0][0]

    floor = floors.new_file()
    yield job("Load CSV", "DuckDB", load, lambda api, path: api.load(path), [whole] * REPEATS, floor=floor)
    yield job("Append 1%", "DuckDB", append, lambda api, path: api.append(path), [more] * REPEATS, floor=floor)


def counting_jobs(frame, db):
    """Every query is drawn anew, so the service has seen only those that chance repeats."""
    rng, names = np.random.default_rng(0), frame.drop(TARGETS).columns

    def some(count):
        return rng.choice(names, count, replace=False).tolist()

    def queries(each):
        return [
            row for size in (2, 3) * 25 for row in frame[rng.integers(0, frame.height, each), some(size)].to_dicts()
        ]

    def count(where):
        sql = "SELECT count(*) FROM t WHERE " + " AND ".join(f"{name} IS NOT DISTINCT FROM ?" for name in where)
        return db.execute(sql, list(where.values())).fetchall()[0][0]

    def crosstab(by):
        return db.sql(f"SELECT {', '.join(by)}, count(*) AS count FROM t GROUP BY ALL").pl()

    def independence(columns):
        return db.sql(PEARSON.format(*columns)).fetchall()[0][0]

    yield job("One count", "DuckDB", count, lambda api, where: api.count(where), queries(1))
    batch = queries(100)
    counts, encoding = RoaringIndex(frame, batch).counts, floors.as_json(batch)
    yield job("5,000 counts", "pyroaring", counts, lambda api, batch: api.counts(batch), [batch], encoding=encoding)
    triples = list({frozenset(by): by for by in (some(3) for _ in range(12))}.values())
    tables = job("Cross-table", "DuckDB", crosstab, lambda api, by: api.crosstab(by), triples[::2])
    yield replace(tables, parsing=statistics.median(map(floors.cells_from_json, tables.expected)))
    yield job("Independence", "DuckDB", independence, lambda api, columns: api.independence(*columns), triples[1::2])


def tree_jobs(frame, db, reference, wanted):
    """The peers grow other trees than ours, so ours is checked by DuckDB running it as SQL."""
    codes = as_codes(frame)
    lightgbm = LightGBM(codes, frame["y"].to_numpy())
    usable = " OR ".join(f"{name} IS NOT NULL" for name in codes)
    for feature, (target, settings) in TRAININGS.items():
        if wanted not in feature and feature != "Train, nominal":
            continue
        weight = settings.get("frequency")
        settings = {"target": target, "exclude": [name for name in TARGETS if name not in (target, weight)], **settings}
        tree = reference.train(**settings)
        sql, leaves = tree.export("sql", dialect="duckdb", table="t"), max(len(tree.leaves), 2)
        loss = f"({target} != predicted)::INT" if tree.classes else f"({target} - predicted) ** 2"
        [risk] = db.sql(f"SELECT weighted_avg({loss}, {weight or 1}) FROM ({sql}) WHERE {usable}").fetchall()[0]
        labels, objective = frame[target].to_numpy(), "binary" if target == "y" else "regression"
        if "validation" in settings:
            seconds = lightgbm.cross_validation_seconds(leaves, labels, objective)
        else:
            seconds = lightgbm.seconds(leaves, labels, frame[weight].to_numpy() if weight else None, objective)
        sent = floors.as_json(tree.model.model_dump(mode="json"))
        rest = (lambda api, case: api.train(case), [settings] * REPEATS, [risk] * REPEATS, floors.commit(), sent)
        least = min(steps(reference, **settings)[-1] for _ in range(REPEATS))
        yield Job(feature, "LightGBM", seconds, *rest, least=least)
    if frame.height * len(codes) <= CHAID_CELLS:
        yield Job("Train, nominal", "PyPI CHAID", pypi_seconds(codes, frame["y"]), *rest, least=least)
    yield from (
        each for each in use_jobs(tree, db.sql(f"SELECT node, predicted FROM ({sql})")) if wanted in each.feature
    )


def pypi_seconds(codes, y):
    import CHAID

    frame, types = pl.DataFrame(codes).with_columns(y).to_pandas(), dict.fromkeys(codes, "nominal")
    limits = {"max_depth": 3, "min_parent_node_size": 100, "min_child_node_size": 50}
    seconds, nodes = timed(lambda: CHAID.Tree.from_pandas_df(frame, types, "y", **limits).tree_store, 1)
    assert nodes[0].members[1] == y.sum() and nodes[1:]
    return seconds


def use_jobs(tree, scores):
    graph, cases = tree.export("dot").encode(), [None] * REPEATS

    def draw(_):
        return subprocess.run(["dot", "-Tsvg"], input=graph, capture_output=True).stdout.count(b'class="node"')

    yield job("Score", "DuckDB", lambda _: scores.pl()["node"], lambda api, _: api.score(), cases)
    yield job("Export SVG", "Graphviz", draw, lambda api, _: api.draw().count("data-node="), cases)
