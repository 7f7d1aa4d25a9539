"""Three-way cross-tables against DuckDB, and a PC search against causal-learn's own test."""

import tempfile
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from causallearn.search.ConstraintBased.PC import pc

import tallytree
from benchmarks.harness import DATA, Line, report, timed
from examples.pc_search import search
from tests.support.processes import Service

CATEGORICAL = ["month", "day", "carrier", "origin", "dest", "hour", "minute", "tailnum", "flight", "distance"]
PC_COLUMNS = {
    "flights.parquet": ["month", "day", "carrier", "origin", "dest", "hour", "minute"],
    "adult.parquet": [
        "workclass",
        "education",
        "marital_status",
        "occupation",
        "relationship",
        "race",
        "sex",
        "income",
    ],
}


def crosstab_lines(client, interface, targets):
    path, rng = DATA / "flights.parquet", np.random.default_rng(0)
    triples = list({tuple(sorted(rng.choice(CATEGORICAL, 3, replace=False).tolist())): 0 for _ in range(24)})
    db = duckdb.connect()
    db.execute("CREATE TABLE t AS FROM read_parquet(?)", [str(path)])

    def peer():
        return [db.sql(f"SELECT {', '.join(by)}, count(*) AS count FROM t GROUP BY ALL").pl() for by in triples]

    def ours(flights):
        return [flights.crosstab(list(by)).to_polars() for by in triples]

    peer_seconds, expected = timed(peer)
    cold, found = timed(ours, setup=lambda: client.upload("flights", path, replace=True))
    warm, again = timed(ours, setup=lambda: client.dataset("flights"))
    for wanted, *answers in zip(expected, found, again, strict=True):
        assert all(answer.sort(pl.all()).equals(wanted.sort(pl.all())) for answer in answers)
    work = f"{len(triples)} three-way cross-tables on flights"
    yield Line(f"{work}, cold", interface, cold, "DuckDB", peer_seconds, targets[0])
    yield Line(f"{work}, warm", interface, warm, "DuckDB", peer_seconds, targets[1])


def pc_lines(client, file, columns):
    frame = pl.read_parquet(DATA / file, columns=columns)
    codes = frame.select(pl.all().rank("dense").fill_null(0)).to_numpy()
    peer_seconds, expected = timed(lambda: pc(codes, indep_test="chisq", show_progress=False), repeats=1)
    seconds, found = timed(lambda table: search(table, columns), 3, lambda: client.upload("pc", frame, replace=True))
    assert (found.G.graph == expected.G.graph).all()
    work = f"PC search on {len(columns)} columns of {Path(file).stem}, cold"
    yield Line(work, "in-process", seconds, "causal-learn's chi-square", peer_seconds, 5)


def lines():
    with tallytree.open() as client:
        yield from crosstab_lines(client, "in-process", (3, 20))
        for file, columns in PC_COLUMNS.items():
            yield from pc_lines(client, file, columns)
    with tempfile.TemporaryDirectory() as folder, Service(folder) as service, tallytree.connect(service.url) as client:
        yield from crosstab_lines(client, "SDK over HTTP", (2, 2))


if __name__ == "__main__":
    report(lines())
