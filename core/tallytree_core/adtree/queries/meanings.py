"""What conditions mean in codes.

`where.allowed` tells the same by a look at each of a column's values. This looks only at those that are mentioned.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.table.dictionary import ABSENT, MISSING
from tallytree_core.table.lazy import lazy
from tallytree_core.table.table import Column, Table
from tallytree_core.table.values import is_ordered
from tallytree_core.table.where import COMPARISONS, allowed, bounds_of
from tallytree_core.table.wire import read_values
from tallytree_schemas.base import check_listed
from tallytree_schemas.errors import InvalidValue

Edges: TypeAlias = NDArray[np.uint32]
"""A set of codes as runs: it holds those from `edges[0]` up to `edges[1]`, from `edges[2]` up to `edges[3]`..."""
Meaning: TypeAlias = int | Edges
"""A value's code, which may be ABSENT, or a set."""


def meanings(table: Table, names: Sequence[str], conditions: Sequence[Any]) -> list[Meaning]:
    """The meaning of each condition on its column."""
    by_column = defaultdict(list)
    for name, condition in zip(names, conditions, strict=True):
        by_column[name].append(condition)
    found = {name: iter(_read(table.column(name), own)) for name, own in by_column.items()}
    return [next(found[name]) for name in names]


def edges_of(codes: Iterable[int], flipped: Iterable[int] = ()) -> Edges:
    """The set of these codes. Between the two edges in `flipped`, if any, it holds all the others instead."""
    present = set(codes) - {ABSENT}
    return np.array(sorted(present ^ {code + 1 for code in present} ^ set(flipped)), np.uint32)


def _read(column: Column, conditions: Sequence[Any]) -> list[Meaning]:
    plain = {list, dict}.isdisjoint(map(type, conditions))
    mentions = [] if plain else [_mentioned(column, condition) for condition in conditions]
    try:
        typed = read_values(conditions if plain else [each for values in mentions for each in values], column.spec)
    except InvalidValue:
        if len(conditions) == 1:
            return [_by_values(column, conditions[0])]
        # Values that can each be read may still not fit one type, such as a fraction and a very long whole number.
        return _read(column, conditions[: len(conditions) // 2]) + _read(column, conditions[len(conditions) // 2 :])
    codes: list[Any] = column.dictionary.find(typed).tolist()
    if plain:
        return codes
    reader, ends = _Reader(column, typed, codes), itertools.accumulate(map(len, mentions))
    spans = (slice(end - len(values), end) for values, end in zip(mentions, ends, strict=True))
    return list(map(reader.meaning, conditions, spans))


def _by_values(column: Column, condition: Any) -> Edges:
    """A declared order, bounds of two types, and whatever is an error, are left to `allowed`."""
    return _edges_in(allowed(column.dictionary.values, column.spec, condition), 0)


def _mentioned(column: Column, condition: Any) -> list[Any]:
    """The values that a condition lists, or its bounds."""
    if type(condition) is dict and condition.keys() != {"not"}:
        return list(bounds_of(condition, column.spec).values())
    listed = condition["not"] if type(condition) is dict else condition
    if type(listed) is not list:
        return [listed]
    check_listed(column.name, listed)
    return listed


class _Reader:
    """`typed` and `codes` hold all values that a column's conditions mention."""

    def __init__(self, column: Column, typed: pl.Series, codes: list[int]) -> None:
        self._column = column
        self._typed = typed
        self._codes = codes

    def meaning(self, condition: Any, mentions: slice) -> Meaning:
        codes, spec = self._codes[mentions], self._column.spec
        if type(condition) not in (list, dict):
            return codes[0]
        if type(condition) is list:
            return edges_of(codes)
        if "not" in condition:
            return edges_of(codes, flipped=(0, len(self._column.dictionary)))
        if MISSING in codes or spec.order is not None or not is_ordered(spec):
            return _by_values(self._column, condition)
        return self._range(dict(zip(bounds_of(condition, spec), self._keys[mentions], strict=True)), condition)

    def _range(self, bounds: dict[str, Any], condition: dict[str, Any]) -> Edges:
        ascending, later = self._values
        low, high, inside = 0, ascending.size, np.ones(later.size, np.bool_)
        for name, bound in bounds.items():
            place = int(ascending.searchsorted(bound, "right" if name in ("gt", "le") else "left"))
            low, high = (max(low, place), high) if name in ("gt", "ge") else (low, min(high, place))
            inside &= COMPARISONS[name](later, bound)
        first = edges_of([MISSING] if condition.get("missing") else [], (low + 1, high + 1) if low < high else ())
        return np.setxor1d(first, _edges_in(inside, ascending.size + 1), assume_unique=True) if later.size else first

    @lazy
    def _keys(self) -> NDArray[Any]:
        return self._typed.to_physical().fill_null(0).to_numpy()

    @lazy
    def _values(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The values from code 1 on: as many as ascend, and the rest, which appends brought."""
        values = self._column.dictionary.values[1:].to_physical().to_numpy().astype(self._keys.dtype, copy=False)
        falls = np.flatnonzero(values[1:] < values[:-1])
        ascending = falls[0] + 1 if falls.size else values.size
        return values[:ascending], values[ascending:]


def _edges_in(inside: NDArray[np.bool_], first_code: int) -> Edges:
    return (np.flatnonzero(np.diff(inside, prepend=False, append=False)) + first_code).astype(np.uint32)
