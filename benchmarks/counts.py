"""Counts against a Roaring index, whose building is not timed. Cold is a freshly uploaded dataset."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import tallytree
from benchmarks.counts_logs import BROWN, RoaringIndex, dense_table, random_log, tagger_log
from benchmarks.harness import DATA, Line, report, timed
from tests.support.processes import Service

PEER = "pyroaring"


def compare(work, local, frame, queries, targets, remote=None, peer="counts"):
    """The lines for one log, cold and warm. Gives the peer's seconds and answers."""
    index = RoaringIndex(frame, queries)
    peer_seconds, expected = timed(lambda: getattr(index, peer)(queries), repeats=3)

    def line(state, interface, target, setup, repeats=5):
        seconds, found = timed(lambda dataset: dataset.counts(queries), repeats, setup)
        assert found == expected
        return Line(f"{work}, {state}", interface, seconds, PEER, peer_seconds, target)

    local.upload("counts", frame[:2000], replace=True).counts(queries)  # Loads the compiled kernels.
    yield line("cold", "in-process", targets[0], lambda: local.upload("counts", frame, replace=True), 3)
    yield line("warm", "in-process", targets[1], lambda: local.dataset("counts"))
    if remote:
        remote.upload("counts", frame, replace=True).counts(queries)
        yield line("warm", "SDK over HTTP", 5, lambda: remote.dataset("counts"))
    return peer_seconds, expected


def tagger_lines(local, remote):
    brown = pl.read_parquet(BROWN)
    queries = tagger_log(brown)
    work = f"A tagger's log of {len(queries):,} queries on brown"
    peer_seconds, expected = yield from compare(work, local, brown, queries, (5, 20), remote)
    dataset = local.dataset("counts")
    seconds, found = timed(lambda: [dataset.count(where) for where in queries])
    assert found == expected
    yield Line("One warm count of that log", "in-process", seconds / len(found), PEER, peer_seconds / len(found), 5)
    frame = pl.DataFrame(queries, infer_schema_length=None)
    seconds, found = timed(lambda: dataset.counts(frame))
    assert found == expected
    yield Line("That log as a data frame, warm", "in-process", seconds, PEER, peer_seconds)


def dense_lines(local, remote):
    frame = dense_table()
    work = "5,000 random queries on 2M synthetic rows by 30 columns"
    yield from compare(work, local, frame, random_log(frame), (5, 50), remote)


def real_lines(local, remote):
    for name in ("titanic.csv", "adult.parquet", "flights.parquet"):
        frame = pl.read_csv(DATA / name) if name.endswith("csv") else pl.read_parquet(DATA / name)
        frame = frame.select(pl.exclude(pl.Datetime, pl.Float64)).with_columns(pl.col(pl.String).str.strip_chars())
        yield from compare(
            f"50,000 random queries on {Path(name).stem}", local, frame, random_log(frame, 50_000), (2, 2)
        )


def sets_lines(local, remote):
    flights = pl.read_parquet(DATA / "flights.parquet").select(pl.exclude(pl.Datetime, pl.Float64))
    random, queries = np.random.default_rng(0), random_log(flights, 5000)
    others = flights[random.integers(flights.height, size=1000)].to_dict(as_series=False)

    def widened(name, value):
        more = [others[name][row] for row in random.integers(1000, size=3)]
        if isinstance(value, int) and isinstance(more[0], int) and random.random() < 0.5:
            return {"ge": min(value, more[0]), "lt": max(value, more[0]) + 1}
        return [value, [value, *more], {"not": more[0]}][random.integers(3)]

    queries = [{name: widened(name, value) for name, value in where.items()} for where in queries]
    work = "5,000 queries with lists, not and ranges on flights"
    yield from compare(work, local, flights, queries, (2, 2), peer="counts_of_sets")


def append_lines(local, remote):
    """Under 5% of the time to load and grow again is a ratio of 20."""
    brown, dense = pl.read_parquet(BROWN), dense_table()
    for name, frame, queries in ("brown", brown, tagger_log(brown)), ("2M synthetic rows", dense, random_log(dense)):
        old, new = frame[: frame.height * 100 // 101], frame[frame.height * 100 // 101 :]

        def grown(rows=old, queries=queries):
            dataset = local.upload("append", rows, replace=True)
            dataset.counts(queries)
            return dataset

        again, whole = timed(lambda frame=frame: grown(frame), repeats=3)
        expected = whole.counts(queries)
        assert expected[:2000] == RoaringIndex(frame, queries).counts(queries[:2000])
        grown().append(new)
        seconds, _ = timed(lambda dataset, new=new: dataset.append(new), 3, grown)
        replay, found = timed(lambda queries=queries: local.dataset("append").counts(queries), repeats=1)
        assert found == expected
        peer = "loading and growing again"
        yield Line(f"Appending 1% to a grown tree on {name}", "in-process", seconds, peer, again, 20)
        yield Line("The same, and the whole log again", "in-process", seconds + replay, peer, again)


def lines(only=""):
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(Path(folder) / "remote") as service,
        tallytree.open(Path(folder) / "local") as local,
        tallytree.connect(service.url) as remote,
    ):
        for part in tagger_lines, dense_lines, real_lines, sets_lines, append_lines:
            if only in part.__name__:
                yield from part(local, remote)


if __name__ == "__main__":
    report(lines(*sys.argv[1:]))
