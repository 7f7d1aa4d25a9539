"""Columns as the kernels read them: one array of codes for all rows, reached by its address."""

from collections.abc import Mapping

import numpy as np

from tallytree_core.adtree.budget import Account
from tallytree_core.adtree.machine import Ints, Records, address, array_at, record, step
from tallytree_core.adtree.shelf import Shelf
from tallytree_core.table.shard import Codes, code_type
from tallytree_core.table.table import Column, Table

_COLUMN = record(codes=np.int64, width=np.int64, rows=np.int64, counts=np.int64, arity=np.int64)
_SPARE = 8
"""A copy that has to grow gets one part in this many to spare, so that appends seldom copy it again."""


class Columns:
    """`records[rank]` describes a column. This object keeps alive what the records point to."""

    def __init__(
        self, width: int, columns: Mapping[int, Column], codes: Mapping[int, Codes], counted: bool = False
    ) -> None:
        """Only `counted` columns point to the table's rows for each code, which take a while to work out."""
        self.records = np.zeros(width, _COLUMN)
        self.arities = [len(column.dictionary) for column in columns.values()]
        self._alive = columns, codes
        for rank, column in columns.items():
            place = (address(codes[rank]), codes[rank].itemsize, codes[rank].size) if rank in codes else (0, 0, 0)
            self.records[rank] = (*place, address(column.counts) if counted else 0, len(column.dictionary))


class CodeCopies(Shelf):
    """Shards code their values apart, so a column's codes under the table's dictionary are a copy."""

    def __init__(self, account: Account) -> None:
        super().__init__(account, holds_rows=True)

    def of(self, table: Table, name: str) -> Codes:
        column = table.column(name)
        codes: Codes
        codes, filled = self.get(name) or (None, 0)
        if codes is None:
            codes = column.read_codes()
        elif filled < table.rows:
            dtype = np.promote_types(codes.dtype, code_type(len(column.dictionary)))
            if codes.size < table.rows or codes.dtype != dtype:
                old, codes = codes, np.empty(table.rows + table.rows // _SPARE, dtype)
                codes[:filled] = old[:filled]
            codes[filled : table.rows] = column.read_codes(filled)  # Threads that race here write the same codes.
        else:
            return codes[: table.rows]
        self.put(name, (codes, table.rows), codes.nbytes)
        return codes[: table.rows]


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
    counts: Ints = array_at(column.counts, column.arity, np.int64)
    rows = 0
    for code in range(low, high):
        rows += counts[code]
    return rows
