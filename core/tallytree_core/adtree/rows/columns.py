"""Columns as the kernels read them: one array of codes for all rows, reached by its address."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from tallytree_core.adtree.arrays import Records, address, record
from tallytree_core.adtree.budget import Account, Shelf
from tallytree_core.intrinsics import array_at
from tallytree_core.kernel import step
from tallytree_core.packing import starts_of
from tallytree_core.table.shard import Codes, code_type
from tallytree_core.table.table import Column, Table

_COLUMN = record(codes=np.int64, width=np.int64, rows=np.int64, below=np.int64, arity=np.int64)
_SPARE = 8
"""A copy that has to grow gets one part in this many to spare, so that appends seldom copy it again."""


class Columns:
    """`records[rank]` describes a column. This object keeps alive what the records point to."""

    def __init__(
        self, width: int, columns: Mapping[int, Column], codes: Mapping[int, Codes], below: Mapping[int, Codes] = {}
    ) -> None:
        """`below` is what `rows_between` needs."""
        self.records = np.zeros(width, _COLUMN)
        self.arities = [len(column.dictionary) for column in columns.values()]
        self._alive = codes, below
        for rank, arity in zip(columns, self.arities, strict=True):
            place = (address(codes[rank]), codes[rank].itemsize, codes[rank].size) if rank in codes else (0, 0, 0)
            self.records[rank] = (*place, address(below[rank]) if below else 0, arity)


class CodeCopies(Shelf):
    """Shards code their values apart, so a column's codes under the table's dictionary are a copy."""

    def __init__(self, account: Account) -> None:
        super().__init__(account, holds_rows=True)

    def of(self, table: Table, name: str) -> Codes:
        column = table.column(name)
        kept: tuple[Codes, int] | None = self.get(name)
        codes, filled = kept or (column.read_codes(), table.rows)
        if kept and filled >= table.rows:
            return codes[: table.rows]
        if filled < table.rows:
            dtype = np.promote_types(codes.dtype, code_type(len(column.dictionary)))
            if codes.size < table.rows or codes.dtype != dtype:
                old, codes = codes, np.empty(table.rows + table.rows // _SPARE, dtype)
                codes[:filled] = old[:filled]
            codes[filled : table.rows] = column.read_codes(filled)  # Threads that race here write the same codes.
        self.put(name, (codes, table.rows), codes.nbytes)
        return codes[: table.rows]

    def below(self, table: Table, name: str) -> NDArray[np.uint32]:
        """For each code, and one past the last, how many rows have a lower one."""
        below: NDArray[np.uint32] | None = self.get((name,))
        if below is None or below[-1] != table.rows:
            below = starts_of(table.columns[name].counts).astype(np.uint32)
            self.put((name,), below, below.nbytes)
        return below


@step
def code_at(column: Records, row: np.uint32) -> np.uint32:
    if column.width == 1:
        return np.uint32(array_at(column.codes, column.rows, np.uint8)[row])
    if column.width == 2:
        return np.uint32(array_at(column.codes, column.rows, np.uint16)[row])
    return np.uint32(array_at(column.codes, column.rows, np.uint32)[row])


@step
def rows_between(column: Records, low: int, high: int) -> int:
    """How many of the table's rows have a code from `low` up to `high`."""
    below = array_at(column.below, column.arity + 1, np.uint32)
    return int(np.int64(below[high]) - np.int64(below[low]))
