"""Using a tree: scoring, evaluation, validation and export.

The peer for scoring and evaluation is DuckDB running the same tree as SQL, on a table that it has loaded already.
"""

import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import duckdb
import lightgbm
import numpy as np
import polars as pl
import urllib3

import tallytree
from benchmarks.harness import DATA, Line, report, timed
from tests.support.processes import Service

FLIGHT_PREDICTORS = ["carrier", "origin", "dest", "month", "hour", "distance", "dep_delay"]
JOBS = {
    "titanic": (lambda: pl.read_csv(DATA / "titanic.csv"), "survived", {"exclude": ["boat", "body"]}),
    "adult": (lambda: pl.read_parquet(DATA / "adult.parquet"), "income", {}),
    "flights": (lambda: pl.read_parquet(DATA / "flights.parquet"), "arr_delay", {"predictors": FLIGHT_PREDICTORS}),
    "synthetic": (lambda: tallytree.demo_table(3_000_000).drop("customer_id", "weight"), "churned", {}),
}


@dataclass
class Job:
    name: str
    frame: pl.DataFrame
    target: str
    settings: dict
    clients: dict
    service: Service
    folder: Path

    @cached_property
    def stored(self):
        """For each interface, the dataset and its tree."""
        datasets = {interface: client.upload(self.name, self.frame) for interface, client in self.clients.items()}
        return {interface: (each, each.train(self.target, **self.settings)) for interface, each in datasets.items()}

    @property
    def tree(self):
        return self.stored["in-process"][1]

    @cached_property
    def db(self):
        db = duckdb.connect()
        db.register("frame", self.frame.to_arrow())
        db.execute(f"CREATE TABLE {self.name} AS FROM frame")
        return db

    def sql(self, table):
        return self.tree.export("sql", dialect="duckdb", table=table)

    def work(self, what):
        return f"{what}: {self.name}, {self.frame.height:,} rows, {len(self.tree.nodes)} nodes"


def score_stored(job):
    query = f"SELECT node, predicted FROM ({job.sql(job.name)})"
    peer_seconds, expected = timed(lambda: job.db.sql(query).pl(), 3)
    for interface, (dataset, tree) in job.stored.items():
        seconds, found = timed(lambda dataset=dataset, tree=tree: tree.predict(dataset).to_polars())
        check_scores(found, expected)
        work = f"{job.work('Score a stored dataset')} ({job.frame.height / seconds / 1e6:.3g}M rows a second)"
        yield Line(work, interface, seconds, "DuckDB", peer_seconds)


def score_frame(job):
    query = f"SELECT node, predicted FROM ({job.sql('frame')})"
    peer_seconds, expected = timed(lambda: job.db.sql(query).pl(), 3)
    seconds, found = timed(lambda: job.tree.predict(job.frame).to_polars(), 3)
    check_scores(found, expected)
    yield Line(job.work("Score a data frame"), "in-process", seconds, "DuckDB", peer_seconds)


def score_file(job):
    source, ours, theirs = (job.folder / name for name in ("rows.csv", "ours.csv", "theirs.csv"))
    job.frame.head(300_000).write_csv(source)
    job.db.execute(f"CREATE VIEW file AS FROM read_csv('{source}')")
    peer_seconds, _ = timed(lambda: job.db.execute(f"COPY ({job.sql('file')}) TO '{theirs}'"), 3)
    url = f"{job.service.url}/v1/trees/{job.stored['HTTP'][1].id}/predict"

    def score():
        with ours.open("wb") as file:
            shutil.copyfileobj(urllib3.request("POST", url, body=source.read_bytes(), preload_content=False), file)

    seconds, _ = timed(score, 3)
    check_scores(*(pl.read_csv(each, columns=["node", "predicted"]) for each in (ours, theirs)))
    work = f"Score CSV to CSV: {job.name}, {min(job.frame.height, 300_000):,} rows"
    yield Line(work, "HTTP", seconds, "DuckDB, in-process", peer_seconds)


def check_scores(found, expected):
    assert np.array_equal(found["node"], expected["node"])
    assert (found["predicted"] == expected["predicted"]).all()


def evaluate(job):
    loss = f"({job.target} != predicted)::INT" if job.tree.classes else f"({job.target} - predicted) ** 2"
    query = f"SELECT count({job.target}), sum({loss}) FROM ({job.sql(job.name)}) GROUP BY node"
    peer_seconds, leaves = timed(lambda: job.db.sql(query).fetchall(), 3)
    for interface, (_, tree) in job.stored.items():
        seconds, found = timed(tree.evaluate)
        assert np.isclose(found.risk.estimate, sum(loss for _, loss in leaves) / sum(n for n, _ in leaves))
        yield Line(job.work("Evaluate"), interface, seconds, "DuckDB, the risk alone", peer_seconds)


def validate(job):
    """Five folds and the tree of all rows, beside LightGBM growing one tree of as many leaves for each fold."""
    rows = job.frame.drop_nulls(job.target)
    names = [predictor.name for predictor in job.tree.model.predictors]
    coded = rows.with_columns(pl.col(pl.String).rank("dense") - 1)
    labels = coded[job.target].to_numpy()
    texts = [place for place, name in enumerate(names) if rows.schema[name] == pl.String]
    objective = "binary" if job.tree.classes else "regression"
    options = {"objective": objective, "num_leaves": len(job.tree.leaves), "learning_rate": 1, "verbose": -1}
    built = lightgbm.Dataset(coded.select(names).to_numpy(), labels, categorical_feature=texts, params=options)
    built.construct()
    peer_seconds, losses = timed(lambda: lightgbm.cv(options, built, 1, nfold=5, stratified=False), 1)
    assert np.isfinite(list(losses.values())).all()
    for interface, (dataset, plain) in job.stored.items():
        seconds, tree = timed(lambda d=dataset: d.train(job.target, validation={"folds": 5}, **job.settings), 3)
        assert abs(tree.validation.risk.estimate / plain.risk.estimate - 1) < 0.25
        yield Line(job.work("Cross-validate on 5 folds"), interface, seconds, "LightGBM cv", peer_seconds)


def export(job):
    """The picture, beside Graphviz drawing the same tree; and the other formats, beside the JSON as a floor."""
    graph = job.tree.export("dot").encode()
    peer_seconds, drawn = timed(lambda: subprocess.run(["dot", "-Tsvg"], input=graph, capture_output=True).stdout, 3)
    assert drawn.count(b'class="node"') == len(job.tree.nodes)
    with job.service.http() as http:
        path = f"/v1/trees/{job.stored['HTTP'][1].id}/export?format=svg"
        for interface, draw in {
            "in-process": lambda: job.tree.export("svg"),
            "HTTP": lambda: http.get(path).text,
        }.items():
            seconds, picture = timed(draw)
            assert picture.count("data-node=") == len(job.tree.nodes)
            yield Line(job.work("Export SVG"), interface, seconds, "Graphviz", peer_seconds)
    floor, _ = timed(lambda: job.tree.export("json"))
    for format in ("text", "sql", "pmml") if job.name == "adult" else ():
        seconds, written = timed(lambda format=format: job.tree.export(format))
        assert all(name in written for name in job.tree.importance)
        yield Line(job.work(f"Export {format}"), "in-process", seconds, "Writing its JSON", floor, None)


def lines(only=""):
    with (
        tempfile.TemporaryDirectory() as scratch,
        Service(Path(scratch) / "served") as service,
        tallytree.open() as local,
        tallytree.connect(service.url) as remote,
    ):
        for name, (make, target, settings) in JOBS.items():
            steps = (score_stored, score_frame, score_file, evaluate, validate, export)
            if chosen := [step for step in steps if only in f"{name} {step.__name__}"]:
                job = Job(name, make(), target, settings, {"in-process": local, "HTTP": remote}, service, Path(scratch))
                for step in chosen:
                    yield from step(job)


if __name__ == "__main__":
    report(lines(*sys.argv[1:]))
