"""Small tables, and the plain scan that every answer is held to."""

import operator

import numpy as np
import polars as pl

from tallytree_core.adtree.budget import Budget
from tallytree_core.adtree.tree import ADTree
from tallytree_core.table.encode import encode
from tallytree_core.table.table import Part, Table
from tallytree_schemas.adtree import ADTreeOptions
from tallytree_schemas.datasets import ColumnSpec

PAPER = {"arity_threshold": None, "mcv_ratio": None, "clump_ratio": None, "leaf_list": 0, "eager": True}
"""The ADtree before the paper's changes."""


def table_of(frame):
    specs = [
        ColumnSpec(name=name, type="text" if kind == pl.String else "integer") for name, kind in frame.schema.items()
    ]
    return Table(specs, [Part(encode(frame))])


def appended(table, frame):
    return table.with_parts([*table.parts, Part(encode(frame))])


def plant(frame, budget=1 << 30, **options):
    return ADTree(
        table_of(frame), 1, budget if isinstance(budget, Budget) else Budget(budget), ADTreeOptions(**options), 2
    )


def append(tree, frame):
    table, version = tree.snapshot()
    tree.update(appended(table, frame), version + 1)


ARITIES = {"a": 2, "b": 3, "c": 6, "d": 12, "e": 250, "f": 700}


def random_frame(random, rows, shift=0):
    """Skewed and even columns with some nulls. A `shift` moves the common values and brings new ones."""
    columns = {}
    for name, arity in ARITIES.items():
        values = (arity * random.random(rows) ** random.choice([1, 4])).astype(int) + shift * (arity // 8 + 1)
        columns[name] = pl.Series(values).scatter(np.flatnonzero(random.random(rows) < 0.03), None)
    return pl.DataFrame(columns)


def random_queries(random, count):
    names = [random.permutation(list(ARITIES))[: random.integers(6)].tolist() for _ in range(count)]
    return [{name: _random_condition(random, ARITIES[name] + 3) for name in each} for each in names]


def _random_condition(random, arity):
    def value():
        return int(arity * random.random() ** 3) if random.random() < 0.95 else None

    kind, low = random.integers(10), int(random.integers(arity))
    if kind < 6:
        return value()
    if kind == 9:
        return {"ge": low // 2, "lt": low + 2, "missing": bool(random.integers(2))}
    listed = [value() for _ in range(random.choice([0, 1, 3, arity // 2]))]
    return listed if kind == 6 else {"not": listed if kind == 7 else value()}


def scan(frame, where):
    """The row numbers that match, by none of our code."""
    mask = np.ones(frame.height, bool)
    for name, condition in where.items():
        mask &= _meets(frame[name].fill_null(-1).to_numpy(), condition)
    return np.flatnonzero(mask)


def scanned(frame, queries):
    return [scan(frame, where).size for where in queries]


def _meets(values, condition):
    """Missing is -1 here."""
    if not isinstance(condition, dict):
        listed = condition if isinstance(condition, list) else [condition]
        return np.isin(values, [-1 if value is None else value for value in listed])
    if "not" in condition:
        return ~_meets(values, condition["not"])
    inside = [getattr(operator, name)(values, bound) for name, bound in condition.items() if name != "missing"]
    return np.where(values == -1, condition.get("missing", False), np.all(inside, axis=0))
