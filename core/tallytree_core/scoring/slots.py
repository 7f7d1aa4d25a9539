"""Slots: the few classes of a predictor's values that a tree's splits tell apart."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.scoring.regions import Listed, Range, Region, stated_region
from tallytree_core.table.dictionary import MISSING
from tallytree_core.table.types.convert import null_places
from tallytree_core.table.values import DTYPES
from tallytree_core.table.wire import read_values
from tallytree_schemas.base import Value
from tallytree_schemas.datasets import ColumnSpec
from tallytree_schemas.errors import LimitExceeded
from tallytree_schemas.trees import Node, Variable

_MOST_SLOTS = 1 << 16
_FEW_BOUNDS = 32


class ValueSlots:
    """Missing, a slot for each of some values, and a last one for all others."""

    def __init__(self, values: Iterable[Value], spec: ColumnSpec) -> None:
        named = list(dict.fromkeys(values))
        typed = _on_one_line(read_values(named, spec))
        self._dtype, keys = typed.dtype, typed.to_list()
        self._by_key: dict[Any, int] = {key: slot for slot, key in enumerate(dict.fromkeys([None, *keys]))}
        self.slot = {value: self._by_key[key] for value, key in zip(named, keys, strict=True)}
        self.size = len(self._by_key) + 1

    def within(self, region: Region) -> list[int]:
        values = region.values if isinstance(region, Listed) else ()
        return [self.slot[value] for value in values] + [MISSING] * region.missing

    def of(self, values: pl.Series) -> NDArray[np.uint16]:
        """The slot of each typed value."""
        line, by_key = _on_one_line(values), self._by_key
        if line.dtype != self._dtype:  # Whole numbers meet decimals as floats. If two round alike, the lower wins.
            line, keys = line.cast(pl.Float64), sorted(list(by_key)[1:], reverse=True)
            by_key = {None: MISSING} | {float(key): by_key[key] for key in keys}
        return np.fromiter(map(by_key.get, line.to_list(), repeat(self.size - 1)), np.uint16, len(line))


class RangeSlots:
    """Missing, then a slot for each interval between neighbouring bounds."""

    def __init__(self, bounds: Iterable[Value], spec: ColumnSpec) -> None:
        named = list(set(bounds))
        self._bounds, places = np.unique(_on_one_line(read_values(named, spec)).to_numpy(), return_inverse=True)
        self._slot_up_to = dict(zip(named, (places + 1).tolist(), strict=True))
        self.size = len(self._bounds) + 2

    def within(self, region: Region) -> list[int]:
        slots = [MISSING] * region.missing
        if isinstance(region, Range):
            slots += range(self._slot_up_to.get(region.gt, 0) + 1, self._slot_up_to.get(region.le, self.size - 1) + 1)
        return slots

    def of(self, values: pl.Series) -> NDArray[np.uint16]:
        """The slot of each typed value."""
        line = _on_one_line(values)
        # With nulls, numpy would get floats, which cannot tell long whole numbers apart.
        numbers = (line.fill_null(0) if line.has_nulls() and line.dtype != pl.Float64 else line).to_numpy()
        slots = np.ones(len(numbers), np.uint16)
        if len(self._bounds) <= _FEW_BOUNDS:
            for bound in self._bounds:  # Several times faster than a binary search, whose branches mispredict.
                slots += numbers > bound
        else:
            slots += self._bounds.searchsorted(numbers).astype(np.uint16)
        if values.has_nulls():
            slots[null_places(line)] = MISSING
        return slots


Slots: TypeAlias = ValueSlots | RangeSlots


def _on_one_line(values: pl.Series) -> pl.Series:
    """Dates and times as microseconds, so that the two compare."""
    return values.cast(DTYPES["datetime"]).to_physical() if values.dtype.is_temporal() else values


def slots_for(predictor: Variable, nodes: Sequence[Node]) -> Slots:
    conditions = (node.condition for node in nodes if node.condition)
    regions = [stated_region(condition) for condition in conditions if condition.predictor == predictor.name]
    slots: Slots
    if ranges := [region for region in regions if isinstance(region, Range)]:
        slots = RangeSlots((region.le for region in ranges if region.le is not None), predictor.column)
    else:
        values = (value for region in regions if isinstance(region, Listed) for value in region.values)
        slots = ValueSlots(values, predictor.column)
    LimitExceeded.check(slots.size, _MOST_SLOTS, f"values in the splits on {predictor.name!r}")
    return slots
