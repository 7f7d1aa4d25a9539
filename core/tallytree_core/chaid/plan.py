"""The plan: what every task must know of a tree's columns. It speaks of values, since each shard has its own codes."""

import math
from bisect import bisect_left
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.chaid.exact import Layout
from tallytree_core.chaid.planning.sample import Sample
from tallytree_core.packing import Record, starts_of
from tallytree_core.table.values import DTYPES, MOMENTS
from tallytree_core.table.wire import to_wire
from tallytree_schemas.base import Scale
from tallytree_schemas.datasets import ColumnSpec
from tallytree_schemas.trees import Variable


class Axis(NamedTuple):
    """The target or a predictor, as a side of a cross-table: its categories or bins in order, then missing."""

    name: str
    scale: Scale
    values: list[Any]
    """The categories or, if continuous, the cuts. Dates are the numbers that they are stored as."""

    @property
    def size(self) -> int:
        return len(self.values) + (2 if self.scale == "continuous" else 1)

    def categories(self, values: tuple[Any, ...]) -> list[int]:
        """The category of each value. One that only rows left out hold may get any."""
        missing = self.size - 1
        if self.scale == "continuous":
            return [missing if value is None else bisect_left(self.values, value) for value in values]
        if values == tuple(self.values):  # This spares hashing thousands of categories.
            return list(range(missing))
        places = dict(zip(self.values, range(missing), strict=True))
        return [places.get(value, missing) for value in values]

    def variable(self, spec: ColumnSpec) -> Variable:
        values: list[Any] = self.values
        if spec.type in MOMENTS:
            values = to_wire(pl.Series(values, dtype=pl.Int64).cast(DTYPES[spec.type]))
        elif spec.type == "number" and not all(map(math.isfinite, values)):
            values = to_wire(pl.Series(values, dtype=pl.Float64))
        variable = Variable(name=self.name, type=self.scale, column=ColumnSpec(**spec.__dict__))  # Its own copy.
        setattr(variable, "cuts" if self.scale == "continuous" else "categories", values)  # Too many to validate.
        return variable


class Plan(Record):
    sample: Sample
    target: Axis
    predictors: list[Axis]
    layout: Layout
    scores: tuple[float, ...] | None

    @property
    def classes(self) -> int:
        """Cells in a row of a cross-table: one if the target is continuous."""
        return len(self.target.values) or 1

    @property
    def cell_shape(self) -> tuple[int, int]:
        return self.classes, self.layout.lanes

    @cached_property
    def sizes(self) -> NDArray[np.int64]:
        """The rows of each predictor's cross-table."""
        return np.array([axis.size for axis in self.predictors], np.int64)

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        return starts_of(self.sizes)

    @cached_property
    def ordinal(self) -> NDArray[np.bool_]:
        return np.array([axis.scale != "nominal" for axis in self.predictors], np.bool_)
