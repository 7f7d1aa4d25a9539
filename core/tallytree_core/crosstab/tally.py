"""Counting rows by their combination of codes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallytree_core.kernel import kernel
from tallytree_core.table.shard import Codes, code_type
from tallytree_schemas import limits
from tallytree_schemas.errors import LimitExceeded

Keys: TypeAlias = NDArray[np.unsignedinteger[Any]]

_BLOCK_VALUES = 1 << 22
_DENSE_CELLS_A_ROW = 2
_LANES = 4
_LANED_CELLS = 1 << 11


@dataclass(frozen=True)
class Cells:
    """The combinations that occur, in ascending order: cell i has `codes[column][i]` in each column."""

    codes: list[Codes]
    counts: NDArray[np.int64]

    @property
    def nbytes(self) -> int:
        return self.counts.nbytes + sum(codes.nbytes for codes in self.codes)

    def take(self, which: NDArray[np.intp]) -> "Cells":
        return Cells([codes.take(which) for codes in self.codes], self.counts.take(which))


def tally(
    columns: Sequence[Codes], sizes: Sequence[int], rows: NDArray[np.uint32] | range, earlier: Cells | None = None
) -> Cells:
    """Count `rows`, on top of `earlier`. A column's codes are below its size.

    Rows go in blocks, so memory follows the cells and not the table, and too many cells are refused on the way.
    """
    found = [earlier] if earlier else []
    for block in _blocks(rows, _BLOCK_VALUES // len(columns)):
        found.append(_tally_block([codes[block] for codes in columns], sizes))
        if sum(cells.counts.size for cells in found[1:]) >= found[0].counts.size:
            found = [_merged(found, sizes)]
    return _merged(found, sizes)


def summed(columns: Sequence[Codes], counts: NDArray[np.int64], sizes: Sequence[int]) -> Cells:
    """Cells from combinations that may repeat, in any order."""
    cells = _grouped(columns, sort_keys(columns, sizes), counts)
    check_cells(cells.counts.size, len(sizes))
    return cells


def check_cells(cells: int, columns: int) -> None:
    limit = min(limits.CROSSTAB_CELLS, limits.CROSSTAB_VALUES // columns)
    LimitExceeded.check(cells, limit, "cells in the cross-table, at the least", "Filter it, or use fewer columns.")


def sort_keys(columns: Sequence[Codes], sizes: Sequence[int]) -> Keys:
    """A number for each row that sorts as its codes do."""
    keys = columns[0].astype(_key_type(math.prod(sizes)))
    space = sizes[0]
    for codes, size in zip(columns[1:], sizes[1:], strict=True):
        if space * size >= 1 << 64:
            distinct, ranks = np.unique(keys, return_inverse=True)
            keys, space = ranks.astype(np.uint64), distinct.size
        keys *= size
        np.add(keys, codes, out=keys, casting="unsafe")
        space *= size
    return keys


def _key_type(space: int) -> np.dtype[np.unsignedinteger[Any]]:
    return np.dtype(np.uint16 if space < 1 << 16 else np.uint32 if space < 1 << 32 else np.uint64)


def _blocks(rows: NDArray[np.uint32] | range, size: int) -> Iterator[slice | NDArray[np.intp]]:
    for start in range(0, max(len(rows), 1), size):
        block = rows[start : start + size]
        yield slice(block.start, block.stop) if isinstance(block, range) else block.astype(np.intp)


def _tally_block(columns: Sequence[Codes], sizes: Sequence[int]) -> Cells:
    space, keys = math.prod(sizes), sort_keys(columns, sizes)
    if space >= 1 << 64:
        return _grouped(columns, keys, np.ones(keys.size, np.int64))
    if space <= _DENSE_CELLS_A_ROW * keys.size:
        dense = _dense_counts(keys, space)
        occurring = np.flatnonzero(dense > 0)
        return Cells(_codes_of(occurring.astype(keys.dtype), sizes), dense[occurring].astype(np.int64))
    keys.sort()
    starts = _run_starts(keys)
    return Cells(_codes_of(keys[starts], sizes), np.diff(starts, append=keys.size))


def _dense_counts(keys: Keys, space: int) -> NDArray[np.uint32]:
    # A run of equal keys makes each increment wait for the last, unless neighbouring rows count in separate lanes.
    lanes = _LANES if space <= _LANED_CELLS else 1
    counts = np.zeros((lanes, space), np.uint32)
    _count_keys(keys, counts)  # sort_keys keeps the keys below `space`.
    totals: NDArray[np.uint32] = counts.sum(axis=0, dtype=np.uint32) if lanes > 1 else counts[0]
    return totals


@kernel
def _count_keys(keys: Keys, counts: NDArray[np.uint32]) -> None:
    last_lane = np.uint64(counts.shape[0] - 1)
    for row in range(np.uint64(keys.size)):
        counts[row & last_lane, keys[row]] += np.uint32(1)


def _codes_of(keys: Keys, sizes: Sequence[int]) -> list[Codes]:
    codes = []
    for size in reversed(sizes):
        rest = keys // size
        codes.append((keys - rest * size).astype(code_type(size)))
        keys = rest
    return codes[::-1]


def _run_starts(ascending: Keys) -> NDArray[np.intp]:
    changes = np.ones(ascending.size, np.bool_)
    np.not_equal(ascending[1:], ascending[:-1], out=changes[1:])
    return np.flatnonzero(changes)


def _grouped(columns: Sequence[Codes], keys: Keys, counts: NDArray[np.int64]) -> Cells:
    order = np.argsort(keys, kind="stable")
    starts = _run_starts(keys[order])
    firsts = order[starts]
    return Cells([codes[firsts] for codes in columns], np.add.reduceat(counts[order], starts))


def _merged(found: Sequence[Cells], sizes: Sequence[int]) -> Cells:
    if len(found) == 1:
        check_cells(found[0].counts.size, len(sizes))
        return found[0]
    columns = [np.concatenate(pieces) for pieces in zip(*(each.codes for each in found), strict=True)]
    return summed(columns, np.concatenate([each.counts for each in found]), sizes)
