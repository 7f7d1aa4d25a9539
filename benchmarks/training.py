"""Training, from the request to the finished tree, beside LightGBM, DuckDB and PyPI's CHAID.

Usage: python -m benchmarks.training [part of a job's name]
"""

import sys
import tempfile
from functools import partial

import duckdb
import lightgbm
import numpy as np
import polars as pl

import tallytree
from benchmarks import synthetic
from benchmarks.harness import DATA, Line, report, timed

THREADS = 2
EMBEDDED = "SDK, in-process"
REAL = [job for job in (("adult.parquet", "income"), ("flights.parquet", "arr_delay")) if (DATA / job[0]).exists()]


class LightGBM:
    """One tree on a Dataset built beforehand. Columns are arrays by name; unsigned ones are categorical."""

    def __init__(self, columns, target):
        self._options = {"num_threads": THREADS, "verbose": -1, "min_data_in_leaf": 50, "feature_pre_filter": False}
        matrix = np.empty((len(target), len(columns)), np.float32, order="F")
        for place, column in enumerate(columns.values()):
            matrix[:, place] = column
        nominal = [place for place, column in enumerate(columns.values()) if column.dtype.kind == "u"]
        self._data = lightgbm.Dataset(matrix, target, categorical_feature=nominal, params=self._options).construct()

    def seconds(self, leaves, target=None, weights=None, objective="binary", repeats=3):
        """In the faster of its row and column modes."""
        if target is not None:
            self._data.set_label(target)
        self._data.set_field("weight", weights)
        times = []
        for mode in ("force_col_wise", "force_row_wise"):
            options = self._options | {"objective": objective, "num_leaves": leaves, mode: True}
            train = partial(lightgbm.train, options, self._data, 1, keep_training_booster=True)
            seconds, booster = timed(train, repeats)
            grown = booster.dump_model()["tree_info"][0]["num_leaves"]
            assert leaves / 2 < grown <= leaves, (grown, leaves)
            times.append(seconds)
        return min(times)

    def cross_validation_seconds(self, leaves, target, objective):
        """One tree for each of five folds."""
        self._data.set_label(target).set_field("weight", None)
        options = self._options | {"objective": objective, "num_leaves": leaves}
        seconds, losses = timed(partial(lightgbm.cv, options, self._data, 1, nfold=5, stratified=False), 1)
        assert np.isfinite(list(losses.values())).all()
        return seconds


def lightgbm_seconds(codes, leaves):
    """LightGBM's time on what `synthetic.draw` gives."""
    return LightGBM({name: column for name, column in codes.items() if name != "y"}, codes["y"]).seconds(leaves)


def leaves_of(tree):
    return [node for node in tree.nodes if node.split_predictor is None]


def trained(dataset, target, values, weights=None, repeats=5, **settings):
    """The time and the tree, whose leaves are checked against the rows that scoring sends there."""
    dataset.train(target, **settings | {"max_depth": 1})
    seconds, tree = timed(lambda: dataset.train(target, **settings), repeats)
    node, leaves = np.array(tree.predict(dataset).node), leaves_of(tree)
    weights, ids = np.ones(len(node)) if weights is None else weights, [leaf.id for leaf in leaves]
    sizes, totals = np.bincount(node, weights)[ids], np.bincount(node, weights * values)[ids]
    means = [leaf.mean if leaf.counts is None else leaf.counts[1] / leaf.n for leaf in leaves]
    assert np.allclose(sizes, [leaf.n for leaf in leaves]) and np.allclose(totals / sizes, means)
    return seconds, tree


def duckdb_seconds(codes, tree, node):
    """Only the GROUP BYs of three levels, each row's node being given."""
    names, parents = [name for name in codes if name != "y"], np.array([each.parent or 0 for each in tree.nodes])
    depths, levels = np.array([each.depth for each in tree.nodes]), {}
    for depth in (2, 1, 0):
        node = np.where(depths[node] > depth, parents[node], node)
        levels[f"node{depth}"] = node.astype(np.uint8)
    db = duckdb.connect(config={"threads": THREADS})
    db.register("source", pl.DataFrame(codes | levels).to_arrow())
    db.execute("CREATE TABLE t AS FROM source")

    def count():
        queries = (f"SELECT {level}, {name}, y, count(*) FROM t GROUP BY ALL" for level in levels for name in names)
        return [db.execute(query).fetchall() for query in queries]

    seconds, tables = timed(count, 1)
    for each in (each for each in tree.nodes if each.depth == 2):
        assert each.counts == [sum(n for at, _, y, n in tables[0] if (at, y) == (each.id, kind)) for kind in (0, 1)]
    return seconds


def reference(client):
    codes, odds = synthetic.draw()
    chance, y = np.random.default_rng(3), codes["y"]
    predictors = {name: column for name, column in codes.items() if name != "y"}
    amount, weight = odds + chance.normal(size=len(y)), chance.uniform(0.2, 3, len(y))
    numbers = {"amount": amount, "price": (100 + 10 * amount).round(2), "weight": weight}
    dataset, peer = client.upload("reference", synthetic.frame(codes).with_columns(**numbers)), LightGBM(predictors, y)
    train = partial(trained, dataset, predictors=list(predictors))

    work = "2M synthetic rows by 200 nominal predictors"
    seconds, tree = train("y", y)
    yield Line(work, EMBEDDED, seconds, "LightGBM", peer.seconds(len(leaves_of(tree))), 3)
    node = np.array(tree.predict(dataset).node)
    yield Line(work, EMBEDDED, seconds, "DuckDB, counting only", duckdb_seconds(codes, tree, node), 10)

    for work, target, weights, settings in [
        ("with fractional weights", "y", weight, {"frequency": "weight"}),
        ("a continuous target of 2 decimals", "price", None, {}),
        ("a continuous target of 17 digits", "amount", None, {}),
        ("to depth 8", "y", None, {"max_depth": 8}),
    ]:
        values, objective = numbers.get(target, y), "binary" if target == "y" else "regression"
        seconds, tree = train(target, values, weights, 1 if "max_depth" in settings else 3, **settings)
        peer_seconds = peer.seconds(len(leaves_of(tree)), values, weights, objective, repeats=1)
        yield Line(f"The same, {work}", EMBEDDED, seconds, "LightGBM", peer_seconds)


def wide(client):
    codes, _ = synthetic.draw(200_000, 2000)
    seconds, tree = trained(client.upload("wide", synthetic.frame(codes)), "y", codes["y"], repeats=3)
    peer_seconds = lightgbm_seconds(codes, len(leaves_of(tree)))
    yield Line("200,000 synthetic rows by 2,000 predictors", EMBEDDED, seconds, "LightGBM", peer_seconds)


def continuous(client):
    chance = np.random.default_rng(4)
    draws = chance.normal(size=(40, 1_000_000))
    y = (draws[:12].sum(axis=0) * 0.2 > chance.logistic(size=draws.shape[1])).view(np.uint8)
    for name, numbers in (("of 2 decimals", draws.round(2)), ("all values different", draws)):
        columns = {f"x{number}": column for number, column in enumerate(numbers)}
        dataset = client.upload("continuous", pl.DataFrame(columns | {"y": y}), replace=True)
        seconds, tree = trained(dataset, "y", y, repeats=3)
        peer_seconds = LightGBM(columns, y).seconds(len(leaves_of(tree)))
        work = f"1M synthetic rows by 40 continuous predictors, {name}"
        yield Line(work, EMBEDDED, seconds, "LightGBM, binned beforehand", peer_seconds)


def real_table(file, target):
    """The frame, its target as numbers, and LightGBM on it."""
    frame = pl.read_parquet(DATA / file).drop_nulls(target).select(pl.exclude("tailnum"))
    ranks = pl.col(pl.String, pl.Categorical).cast(pl.String).rank("dense").fill_null(0)
    columns = {series.name: series.to_physical().to_numpy() for series in frame.with_columns(ranks)}
    values = columns.pop(target).astype(np.float64) - (not frame[target].dtype.is_numeric())
    return frame, values, LightGBM(columns, values)


def real(client):
    for file, target in REAL:
        frame, values, peer = real_table(file, target)
        seconds, tree = trained(client.upload("real", frame, replace=True), target, values)
        peer_seconds = peer.seconds(len(leaves_of(tree)), objective="binary" if tree.classes else "regression")
        yield Line(f"{file}, target {target}", EMBEDDED, seconds, "LightGBM, binned beforehand", peer_seconds)


def pypi(client):
    import CHAID

    codes, _ = synthetic.draw(1_000_000, 20)
    frame = pl.DataFrame(codes).to_pandas()
    types = dict.fromkeys(list(codes)[:-1], "nominal")

    def theirs():
        limits = {"max_depth": 3, "min_parent_node_size": 100, "min_child_node_size": 50}
        return CHAID.Tree.from_pandas_df(frame, types, "y", **limits).tree_store

    peer_seconds, their_nodes = timed(theirs, 1)
    seconds, tree = trained(client.upload("narrow", frame), "y", codes["y"], types=types)
    assert list(their_nodes[0].members.values()) == tree.nodes[0].counts and len(their_nodes) > 20
    work = "1M synthetic rows by 20 nominal predictors"
    yield Line(work, EMBEDDED, seconds, "PyPI CHAID", peer_seconds, 100)
    seconds, again = timed(lambda: client.upload("narrow", frame, replace=True).train("y", types=types))
    assert again.nodes == tree.nodes
    yield Line("The same, from the pandas frame", EMBEDDED, seconds, "PyPI CHAID", peer_seconds, 20)


def lines(only=""):
    with tempfile.TemporaryDirectory() as folder, tallytree.open(folder, threads=THREADS) as client:
        for job in (reference, wide, continuous, real, pypi):
            if only in job.__name__:
                yield from job(client)


if __name__ == "__main__":
    report(lines(*sys.argv[1:]))
