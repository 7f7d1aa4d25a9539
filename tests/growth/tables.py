"""Synthetic tables, and short ways to grow trees on them."""

from itertools import product

import numpy as np
import polars as pl

from tallytree_core.table.load import load
from tallytree_schemas.settings import TreeSettings
from tallytree_workers.tasks import ReduceOrder
from tallytree_workers.training import train


def mixed(rows=1500, seed=0):
    """Predictors of each kind, some with missing values; targets and weights of each kind."""
    chance = np.random.default_rng(seed)
    colour, grade = chance.integers(0, 5, rows), chance.integers(1, 6, rows)
    height, town = chance.normal(170, 9, rows), chance.integers(0, 300, rows)
    signal = colour % 2 + grade / 2 + (height - 170) / 9 + town % 2 / 2 + chance.normal(size=rows)
    frame = pl.DataFrame(
        {
            "colour": pl.Series(["red", "green", "blue", "grey", "pink"]).gather(colour),
            "grade": grade,
            "height": height,
            "age": chance.integers(18, 90, rows),
            "town": [f"t{number}" for number in town],
            "day": pl.Series(chance.integers(19000, 19400, rows)).cast(pl.Date),
            "kind": np.digitize(signal, [1.5, 3]),
            "amount": signal,
            "price": (20 + signal).round(2),
            "times": chance.integers(0, 4, rows),
            "share": chance.uniform(0.1, 3, rows),
            "pull": chance.uniform(0.5, 2, rows),
        }
    )
    gaps = {name: pl.when(pl.Series(chance.random(rows) > 0.05)).then(name) for name in ("colour", "grade", "height")}
    return frame.with_columns(**gaps)


PREDICTORS = ["colour", "grade", "height", "age", "town", "day"]


def grow(data, target="y", shard_rows=None, threads=1, **settings):
    table = load(pl.DataFrame(data), shard_rows=shard_rows).table
    return train(table, TreeSettings.parse({"target": target, **settings}), threads)


def reduced_keys(task):
    """The keys of a reduce task: a predictor's number, and a node's place among the level's open ones."""
    return each_key(ReduceOrder.model_validate_json(task.arguments).keys)


def each_key(keys):
    return product(range(keys.first_predictor, keys.end_predictor), range(keys.first_node, keys.end_node))
