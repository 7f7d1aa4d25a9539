"""Loading files and data frames durably, against DuckDB reading the same source into a table in memory."""

import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl

import tallytree
from benchmarks.harness import DATA, Line, report, timed
from tests.support.processes import Service

ROWS = 1_000_000


def synthetic(rows, columns):
    random = np.random.default_rng(0)
    return pl.DataFrame({f"x{i}": random.integers(0, 2 + i % 11, rows) for i in range(columns)})


def words():
    return synthetic(ROWS, 20).select(pl.format("level {}", pl.nth(i)).alias(f"x{i}") for i in range(20))


def measurements(places):
    random = np.random.default_rng(0)
    return pl.DataFrame({"id": np.arange(ROWS)} | {f"x{i}": random.normal(size=ROWS).round(places) for i in range(9)})


def written(frame, method):
    def write(folder):
        path = folder / f"table.{method.removeprefix('write_')}"
        getattr(frame(), method)(path)
        return path

    return write


def shared(name):
    return partial(pl.read_parquet, DATA / name)


SOURCES = {
    "brown as a 120 MB CSV": written(shared("brown.parquet"), "write_csv"),
    "brown.parquet": lambda _: DATA / "brown.parquet",
    "flights as CSV": written(shared("flights.parquet"), "write_csv"),
    "flights.parquet": lambda _: DATA / "flights.parquet",
    "flights as JSON Lines": written(shared("flights.parquet"), "write_ndjson"),
    "titanic.csv": lambda _: DATA / "titanic.csv",
    "synthetic CSV, 10,000 rows by 2,000": written(partial(synthetic, 10_000, 2_000), "write_csv"),
    "synthetic CSV, 1M ids and 9 decimals": written(partial(measurements, 4), "write_csv"),
    "synthetic CSV, 1M ids and 9 floats of 17 digits": written(partial(measurements, 17), "write_csv"),
    "synthetic pandas integers, 1M by 20": lambda _: synthetic(ROWS, 20).to_pandas(),
    "synthetic pandas categoricals, 1M by 20": lambda _: words().to_pandas().astype("category"),
    "synthetic pandas strings, 1M by 20": lambda _: words().to_pandas(),
}
OVER_HTTP = ("brown as a 120 MB CSV", "brown.parquet")


def duckdb_table(source):
    database = duckdb.connect()
    if isinstance(source, pd.DataFrame):
        database.register("frame", source)
    database.execute(f"CREATE TABLE t AS FROM {'frame' if isinstance(source, pd.DataFrame) else repr(str(source))}")
    return database


def check(dataset, database):
    """The same rows, and the same distinct and missing values in the first columns."""
    assert dataset.rows == database.execute("SELECT count(*) FROM t").fetchone()[0]
    for column in dataset.columns[:12]:
        sql = f'SELECT count(DISTINCT "{column.name}"), count(*) - count("{column.name}") FROM t'
        assert (column.distinct, column.missing) == database.execute(sql).fetchone(), column.name


def upload_line(work, interface, client, source, peer_seconds, database):
    client.upload("table", source, replace=True)
    seconds, dataset = timed(lambda: client.upload("table", source, replace=True), 3)
    check(dataset, database)
    return Line(f"Load {work}", interface, seconds, "DuckDB", peer_seconds)


def append_line(client, folder):
    brown = pl.read_parquet(DATA / "brown.parquet")
    whole, batch = written(lambda: brown, "write_csv")(folder), folder / "batch.csv"
    brown.sample(fraction=0.01, seed=0).write_csv(batch)
    dataset, database = client.upload("table", whole, replace=True), duckdb_table(whole)
    seconds, _ = timed(lambda: dataset.append(batch))
    peer_seconds, _ = timed(lambda: database.execute(f"INSERT INTO t FROM '{batch}'"))
    check(dataset, database)
    return Line("Append 1% to brown, as CSV", "in-process", seconds, "DuckDB", peer_seconds)


def lines(only=""):
    with tempfile.TemporaryDirectory() as scratch, closing(tallytree.open(Path(scratch) / "store")) as local:
        folder = Path(scratch)
        for work, make in SOURCES.items():
            if only not in work:
                continue
            source = make(folder)
            peer = timed(partial(duckdb_table, source), 3)
            yield upload_line(work, "in-process", local, source, *peer)
            if work in OVER_HTTP:
                with Service(folder / "served") as service, tallytree.connect(service.url) as remote:
                    yield upload_line(work, "HTTP", remote, source, *peer)
        if only in "Append":
            yield append_line(local, folder)


if __name__ == "__main__":
    report(lines(*sys.argv[1:]))
