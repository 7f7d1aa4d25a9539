"""Whole processes, from start to exit, and what the SDK adds to a call."""

import subprocess
import sys
import tempfile
from pathlib import Path

import httpx2
import polars as pl

import tallytree
from benchmarks.harness import DATA, Line, report, timed
from tests.support.processes import TALLYTREE, Service, clean_environment

COUNTS = {
    "titanic.csv": {"sex": "female", "pclass": 1},
    "flights.parquet": {"origin": "JFK", "carrier": "B6"},
}
TRAININGS = {
    "titanic.csv": ("survived", ["sex", "pclass", "embarked"]),
    "adult.parquet": ("income", ["workclass", "education", "occupation", "relationship", "race", "sex"]),
}
CALLS = 1000
ENVIRONMENT = clean_environment(PYTHONDONTWRITEBYTECODE="")  # An installed package has its bytecode.


def process(*words):
    """The median seconds of a command, after one run that fills the caches, and what it printed."""

    def run():
        return subprocess.run(
            [str(word) for word in words], capture_output=True, text=True, check=True, env=ENVIRONMENT
        ).stdout

    run()
    return timed(run, repeats=3)


def python(code):
    return process(sys.executable, "-c", code)


def read(file):
    return pl.read_csv(file, infer_schema_length=None) if file.suffix == ".csv" else pl.read_parquet(file)


def start_up():
    yield Line("import tallytree", "process", python("import tallytree")[0], "Python alone", python("")[0], None)
    seconds, text = process(*TALLYTREE, "--help")
    assert "Commands:" in text
    yield Line("tallytree --help", "process", seconds, "import click", python("import click")[0], None)
    seconds, _ = process(*TALLYTREE, "train", DATA / "titanic.csv", "--target", "survived")
    floor, _ = python("import gc, os; gc.disable(); import click, numba, polars, pydantic.main; os._exit(0)")
    yield Line("tallytree train titanic.csv", "process", seconds, "importing numba, Polars and pydantic", floor, None)


def counting():
    with tempfile.TemporaryDirectory() as folder, Service(folder) as service, tallytree.connect(service.url) as client:
        for name, where in COUNTS.items():
            file, words = DATA / name, [f"{column}={value}" for column, value in where.items()]
            sql = f"SELECT count(*) FROM '{file}' WHERE " + " AND ".join(f"{c} = {v!r}" for c, v in where.items())
            duckdb, expected = python(f"import duckdb; print(duckdb.connect().execute({sql!r}).fetchone()[0])")
            client.upload(file.stem, file)
            for interface, source in (
                ("command line", [file]),
                ("command line, --url", [file.stem, "--url", service.url]),
            ):
                seconds, found = process(*TALLYTREE, "count", *source, *words)
                assert found == expected == f"{read(file).filter(**where).height}\n"
                yield Line(f"One count on {name}", interface, seconds, "DuckDB, as a process", duckdb)


def training():
    for name, (target, predictors) in TRAININGS.items():
        with tempfile.TemporaryDirectory() as folder:
            table, file = read(DATA / name), Path(folder) / "table.csv"
            table.write_csv(file)
            options = ["--target", target, "--predictors", ",".join(predictors), "--json"]
            seconds, ours = process(*TALLYTREE, "train", file, *options)
            limits = ["--max-depth", 3, "--min-parent-node-size", 100, "--min-child-node-size", 50]
            peer, theirs = process(sys.executable, "-m", "CHAID", file, target, *predictors, *limits)
        root = tallytree.load_tree(ours.encode()).nodes[0]
        assert root.n == table.height
        assert f"({root.split_predictor}, p=" in theirs.splitlines()[0]
        yield Line(f"A tree of {Path(name).stem}, from CSV", "command line", seconds, "PyPI CHAID's command", peer)


def calls():
    table, where = tallytree.demo_table(), {"plan": "basic", "region": "north"}
    expected = table.filter(**where).height

    def each(count):
        assert count() == expected
        return timed(lambda: [count() for _ in range(CALLS)], repeats=3)[0] / CALLS

    with tallytree.open() as client:
        dataset, engine = client.upload("customers", table), client._transport._engine
        ours, floor = each(lambda: dataset.count(where)), each(lambda: engine.counting.count("customers", where)[0])
        yield Line("One warm count", "SDK, in-process", ours, "the engine's own call", floor, None)
    with tempfile.TemporaryDirectory() as folder, Service(folder) as service, tallytree.connect(service.url) as client:
        dataset = client.upload("customers", table)
        with httpx2.Client(base_url=f"{service.url}/v1/datasets/customers", trust_env=False) as http:
            peer = each(lambda: http.post("count", json={"where": where}).json()["count"])
        yield Line("One warm count", "SDK, HTTP", each(lambda: dataset.count(where)), "httpx2, the same route", peer, 1)


def lines(wanted=""):
    for part in (start_up, counting, training, calls):
        if wanted in part.__name__:
            yield from part()


if __name__ == "__main__":
    report(lines(*sys.argv[1:]))
