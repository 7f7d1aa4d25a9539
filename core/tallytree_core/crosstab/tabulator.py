"""Cross-tables of one dataset, cached beside its ADtree and brought up to date from the appended rows alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from tallytree_core.adtree.tree import ADTree
from tallytree_core.crosstab.cells import CellValues, Crosstab, largest
from tallytree_core.crosstab.independence import independence_test
from tallytree_core.crosstab.ranges import lower_edges
from tallytree_core.crosstab.tally import Cells, check_cells, sort_keys, tally
from tallytree_core.table.dictionary import ABSENT, Dictionary
from tallytree_core.table.lazy import lazy
from tallytree_core.table.shard import Codes, code_type
from tallytree_core.table.table import Column, Table
from tallytree_core.table.wire import to_wire
from tallytree_schemas.base import Value, Where
from tallytree_schemas.counts import CrosstabQuery, IndependenceQuery, IndependenceResult
from tallytree_schemas.plain import dumps

_COLUMN_BYTES = 1000
"""What a cached value takes in Python objects, for each of its columns."""


@dataclass(frozen=True)
class Axis:
    """A column as a cross-table sees it: by value, or by the ranges that start at `edges`. Code 0 is missing."""

    column: Column
    edges: pl.Series | None = None

    @lazy
    def values(self) -> pl.Series:
        return self.column.dictionary.values if self.edges is None else pl.concat([self.edges.clear(1), self.edges])

    def spelled(self) -> tuple[str, list[Value] | None]:
        """As JSON can carry it, to a site or into a cache's key."""
        return self.column.name, None if self.edges is None else to_wire(self.edges)

    def recode(self, codes: Codes) -> Codes:
        """From the column's codes to those of `values`."""
        if self.edges is None:
            return codes
        ranges = self.edges.search_sorted(self.column.dictionary.values.slice(1), side="right").to_numpy()
        return np.concatenate([[0], ranges]).astype(code_type(len(self.values))).take(codes)

    def find(self, values: pl.Series) -> Codes:
        """The codes of some of `self.values`."""
        dictionary = self.column.dictionary if self.edges is None else Dictionary.of(self.edges)
        if ((codes := dictionary.find(values)) == ABSENT).any():  # Kernels would take it for an index.
            raise IndexError(f"column {self.column.name!r} does not hold a value that was counted in it")
        return codes.astype(code_type(len(dictionary)))

    def decode(self, codes: Codes) -> CellValues:
        """The values of these codes; an Enum where the column has a declared order."""
        values, declared = self.values, self.column.spec.order
        if declared is not None:
            values = values.cast(pl.Enum(list(dict.fromkeys([*declared, *values.drop_nulls().sort()]))))
        return CellValues.of(values, codes)

    @lazy
    def ranks(self) -> Codes:
        """Each code's place in category order."""
        return self.column.ranks if self.edges is None else np.roll(np.arange(len(self.values), dtype=np.uint32), 1)

    def sorts_by_code(self, codes: Codes) -> bool:
        """Whether these codes ascend as their categories do. Missing, with code 0, comes last among categories."""
        return bool(codes.all() and (self.ranks[1:-1] < self.ranks[2:]).all())


CountCells: TypeAlias = Callable[[Table, Sequence[Axis], Where], Cells]
"""Counts the rows that match, by these axes: in this process, or at a dataset's sites."""


class Tabulator:
    def __init__(self, adtree: ADTree) -> None:
        self._adtree = adtree

    def crosstab(self, query: CrosstabQuery) -> Crosstab:
        table, version = self._adtree.snapshot()
        key = _key(Crosstab, query.by, query.where, query.bins, query.top or 0)
        known: Crosstab | None = self._adtree.recall(key)
        if known and known.version == version:
            return known
        fresh = crosstab(table, version, query, self.cells)
        self._adtree.remember(key, fresh, fresh.nbytes + len(key[1]) + _COLUMN_BYTES * len(query.by))
        return fresh

    def independence(self, query: IndependenceQuery) -> IndependenceResult:
        table, version = self._adtree.snapshot()
        return independence(table, version, query, self.cells)

    def cells(self, table: Table, axes: Sequence[Axis], where: Where) -> Cells:
        """The cache has the cells of the rows before `start`, so only those from there on are counted."""
        key = _key(Cells, [axis.spelled() for axis in axes], where)
        start, earlier = self._adtree.recall(key) or (0, None)
        if earlier and start == table.rows:
            return earlier  # type: ignore[no-any-return]
        if start > table.rows:  # Another thread has seen a later version.
            start, earlier = 0, None
        sizes = [len(axis.values) for axis in axes]
        matching = self._adtree.rows(table, where)
        if matching is None:
            check_cells(max(sizes) - 1, len(axes))
        rows = range(start, table.rows) if matching is None else matching[matching.searchsorted(np.uint32(start)) :]
        columns = [axis.recode(self._adtree.codes(table, axis.column.name)) for axis in axes]
        cells = tally(columns, sizes, rows, earlier)
        self._adtree.remember(key, (table.rows, cells), cells.nbytes + len(key[1]) + _COLUMN_BYTES * len(axes))
        return cells


def crosstab(table: Table, version: int, query: CrosstabQuery, count: CountCells) -> Crosstab:
    axes = [_axis(table.column(name), query.bins.get(name)) for name in query.by]
    return _presented(count(table, axes, query.where), axes, query.top, version)


def independence(table: Table, version: int, query: IndependenceQuery, count: CountCells) -> IndependenceResult:
    names = [query.x, query.y, *query.given]
    # A structure search tests the same columns in many roles; in one fixed order they share their cells.
    ordered = sorted(names)
    cells = count(table, [Axis(table.column(name)) for name in ordered], query.where)
    cells = Cells([cells.codes[ordered.index(name)] for name in names], cells.counts)
    return independence_test(cells, [len(table.column(name).dictionary) for name in names], query.statistic, version)


def _key(kind: type, *asked: Any) -> tuple[type, bytes]:
    return kind, bytes(memoryview(dumps(asked)))  # A copy, since orjson's buffer has kilobytes to spare.


def _axis(column: Column, bins: int | None) -> Axis:
    return Axis(column, lower_edges(column.dictionary.values, bins, column.name) if bins else None)


def _presented(cells: Cells, axes: Sequence[Axis], top: int | None, version: int) -> Crosstab:
    """The cells as values, in category order, or the `top` largest."""
    total = int(cells.counts.sum())
    if not all(map(Axis.sorts_by_code, axes, cells.codes)):
        ranks = [axis.ranks.take(codes) for axis, codes in zip(axes, cells.codes, strict=True)]
        cells = cells.take(np.argsort(sort_keys(ranks, [len(axis.values) for axis in axes]), kind="stable"))
    if top:
        cells = cells.take(largest(cells.counts, top))
    cells.counts.flags.writeable = False
    columns = {axis.column.name: axis.decode(codes) for axis, codes in zip(axes, cells.codes, strict=True)}
    edges = {axis.column.name: to_wire(axis.edges) for axis in axes if axis.edges is not None}
    return Crosstab(columns, cells.counts, total, version, edges)
