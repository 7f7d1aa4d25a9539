"""The synthetic reference table: nominal predictors of 2 to 12 values, and a target that 12 of them move."""

import numpy as np
import polars as pl

from tallytree_core.table.shard import Coded, Shard
from tallytree_core.table.table import Part, Table
from tallytree_schemas.datasets import ColumnSpec

ROWS, PREDICTORS, MOVERS = 2_000_000, 200, 12
LABELS = pl.Series(list("abcdefghijkl"))


def arities(predictors=PREDICTORS):
    return np.random.default_rng(0).integers(2, 13, predictors).tolist()


def draw(rows=ROWS, predictors=PREDICTORS, seed=0):
    """Codes by column, the target `y` last, and its log odds. Every seed draws from the same population."""
    population, chance = np.random.default_rng(1), np.random.default_rng([2, seed])
    codes = {f"x{i}": chance.integers(0, arity, rows, np.uint8) for i, arity in enumerate(arities(predictors))}
    odds = np.zeros(rows)
    for i in population.choice(predictors, min(MOVERS, predictors), replace=False):
        odds += population.normal(0, 0.4, 12)[codes[f"x{i}"]]
    return codes | {"y": (chance.logistic(size=rows) < odds).view(np.uint8)}, odds


def frame(codes):
    """The codes as text, in a Polars frame."""
    labels = LABELS.cast(pl.Categorical)
    return pl.DataFrame({name: labels.gather(column) for name, column in codes.items()})


def shard(codes):
    """The codes as a shard, without the cost of reading a frame."""
    columns = {}
    for name, column in codes.items():
        counts = np.bincount(column)
        columns[name] = Coded(LABELS.head(len(counts)), counts, column)
    return Shard(len(codes["y"]), columns)


def table(rows=ROWS, predictors=PREDICTORS, shard_rows=250_000, keep=lambda shard: shard):
    """A table drawn a shard at a time. With a `keep` that stores each shard, it may be larger than memory."""
    starts = range(0, rows, shard_rows)
    parts = [Part(keep(shard(draw(min(shard_rows, rows - start), predictors, start)[0]))) for start in starts]
    return Table([ColumnSpec(name=name, type="text") for name in parts[0].shard.columns], parts)
