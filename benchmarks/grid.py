"""Each feature through each interface, on tables that nothing was tuned to: `python -m benchmarks.grid [table]`.

A cell is the peer's time over ours. Every query is new to the service. The peer always runs in-process on a table that
it has loaded; in the command line's column it is also charged the time to start Python and import it.
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

import tallytree
from benchmarks.counts_logs import RoaringIndex
from benchmarks.grid_interfaces import CommandLine, Http, Sdk, sorted_cells
from benchmarks.grid_tables import TABLES
from benchmarks.harness import duration, figure, timed
from benchmarks.training import LightGBM
from tests.support.processes import Service

IMPORTS = {"DuckDB": "duckdb", "pyroaring": "pyroaring", "LightGBM": "lightgbm"}
PEARSON = """
WITH cells AS (SELECT {0} AS x, {1} AS y, {2} AS z, count(*)::DOUBLE AS n FROM t GROUP BY ALL)
SELECT sum(n * n * nz / nx / ny - n) FROM (
    SELECT n, sum(n) OVER (PARTITION BY z) nz, sum(n) OVER (PARTITION BY z, x) nx, sum(n) OVER (PARTITION BY z, y) ny
    FROM cells)"""


@dataclass
class Job:
    """`ask(interface, case)` must give `expected[i]` for `cases[i]`. Each interface has a store of its own."""

    feature: str
    peer: str
    peer_seconds: float
    ask: object
    cases: list
    expected: list

    def seconds(self, interface):
        """For one case. A process is slow to start, so the command line takes only the first."""
        cases = self.cases[:1] if isinstance(interface, CommandLine) else self.cases
        seconds, found = timed(lambda: [self.ask(interface, case) for case in cases], repeats=1)
        for ours, theirs in zip(found, self.expected, strict=False):
            assert same(ours, theirs), (self.feature, ours, theirs)
        return seconds / len(cases)


def same(ours, theirs):
    if isinstance(ours, pl.DataFrame):
        return sorted_cells(ours).equals(sorted_cells(theirs))
    return ours is theirs or np.allclose(ours, theirs, rtol=1e-9, atol=1e-6)


def job(feature, peer, answer, ask, cases):
    seconds, expected = timed(lambda: [answer(case) for case in cases], repeats=1)
    return Job(feature, peer, seconds / len(cases), ask, cases, expected)


def jobs(frame, folder, embedded):
    rng, db, names = np.random.default_rng(0), duckdb.connect(), frame.columns[:-2]
    whole, more = folder / "whole.csv", folder / "more.csv"
    frame.write_csv(whole)
    frame.head(max(frame.height // 100, 1)).write_csv(more)

    def some(count):
        return rng.choice(names, count, replace=False).tolist()

    def load(path):
        return db.execute("CREATE OR REPLACE TABLE t AS FROM read_csv(?)", [str(path)]).fetchall()[0][0]

    def append(path):
        db.execute(f"COPY t FROM '{path}' (HEADER, AUTO_DETECT false)").fetchall()

    def count(where):
        sql = "SELECT count(*) FROM t WHERE " + " AND ".join(f"{name} IS NOT DISTINCT FROM ?" for name in where)
        return db.execute(sql, list(where.values())).fetchall()[0][0]

    def crosstab(by):
        return db.sql(f"SELECT {', '.join(by)}, count(*) AS count FROM t GROUP BY ALL").pl()

    def independence(columns):
        return db.sql(PEARSON.format(*columns)).fetchall()[0][0]

    yield job("Load CSV", "DuckDB", load, lambda api, path: api.load(path), [whole])
    yield job("Append 1%", "DuckDB", append, lambda api, path: api.append(path), [more])
    frame = db.sql("FROM t").pl()
    queries = [
        each for size in (2, 3) * 25 for each in frame[rng.integers(0, frame.height, 100), some(size)].to_dicts()
    ]
    yield job("One count", "DuckDB", count, lambda api, where: api.count(where), queries[::100])
    index = RoaringIndex(frame, queries)
    yield job("5,000 counts", "pyroaring", index.counts, lambda api, batch: api.counts(batch), [queries])
    triples = list({frozenset(by): by for by in (some(3) for _ in range(12))}.values())
    tabled, tested = triples[::2], triples[1::2]
    yield job("Cross-table", "DuckDB", crosstab, lambda api, by: api.crosstab(by), tabled)
    yield job("Independence", "DuckDB", independence, lambda api, columns: api.independence(*columns), tested)
    yield from tree_jobs(frame, db, embedded)


def tree_jobs(frame, db, embedded):
    """The two libraries grow different trees, so ours is checked by DuckDB running it as SQL."""
    codes = frame.drop("y", "amount").select(pl.all().rank("dense").fill_null(0))
    lightgbm = LightGBM({series.name: series.to_numpy() for series in codes}, frame["y"].to_numpy())
    usable = " OR ".join(f"{name} IS NOT NULL" for name in codes.columns)
    for feature, target, other, objective, loss in (
        ("Train, continuous", "amount", "y", "regression", "(amount - predicted) ** 2"),
        ("Train, nominal", "y", "amount", "binary", "(y != predicted)::INT"),
    ):
        tree = embedded.upload("reference", frame, replace=True).train(target, exclude=[other])
        sql = tree.export("sql", dialect="duckdb", table="t")
        [(risk,)] = db.sql(f"SELECT avg({loss}) FROM ({sql}) WHERE {usable}").fetchall()
        seconds = lightgbm.seconds(max(len(tree.leaves), 2), frame[target].to_numpy(), objective=objective)
        yield Job(feature, "LightGBM", seconds, lambda api, case: api.train(*case), [(target, other)], [risk])
    score = db.sql(f"SELECT node, predicted FROM ({sql})").pl
    yield job("Score", "DuckDB", lambda _: score()["node"], lambda api, _: api.score(), [None])


@cache
def start_up(peer):
    return timed(partial(subprocess.run, [sys.executable, "-c", f"import {IMPORTS[peer]}"], check=True), 3)[0]


def rows(wanted=""):
    with (
        tempfile.TemporaryDirectory() as scratch,
        tallytree.open(f"{scratch}/embedded") as embedded,
        Service(f"{scratch}/sdk") as for_sdk,
        Service(f"{scratch}/http") as for_http,
        Service(f"{scratch}/commands") as for_commands,
        tallytree.connect(for_sdk.url) as remote,
    ):
        folder = Path(scratch)
        interfaces = [Sdk(embedded), Sdk(remote), Http(for_http.url), CommandLine(for_commands.url, folder)]
        for each in jobs(TABLES["middling, 90% missing"]().sample(fraction=0.6, seed=0), folder, embedded):
            for interface in interfaces:
                each.seconds(interface)  # Loads the kernels.
        for name in (name for name in TABLES if wanted in name):
            frame = TABLES[name]()
            yield f"| **{name}: {frame.height:,} × {frame.width}** |"
            for each in jobs(frame, folder, embedded):
                charged = [each.peer_seconds] * 3 + [each.peer_seconds + start_up(each.peer)]
                ratios = [f"{figure(peer / each.seconds(api))}x" for api, peer in zip(interfaces, charged, strict=True)]
                yield f"| {each.feature} | {each.peer}, {duration(each.peer_seconds)} | {' | '.join(ratios)} |"


if __name__ == "__main__":
    print("| Work | Peer | In-process | SDK over HTTP | HTTP | Command line |\n|---|---|--:|--:|--:|--:|")
    for row in rows(*sys.argv[1:]):
        print(row, flush=True)
