"""How the kernels read a shard in the plan's terms, without making a recoded copy of any column.

A code is first read as a digit, in the cheapest of three ways, and the digit then names a row of the cross-table.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.plan import Axis
from tallytree_core.chaid.planning.binning import ranking
from tallytree_core.chaid.planning.sample import piece_of
from tallytree_core.intrinsics import STRIDE, array_at, copy_stride, prefetch
from tallytree_core.kernel import inlined, subkernel
from tallytree_core.table.table import Piece, Table
from tallytree_schemas import limits

Columns: TypeAlias = NDArray[np.int64]
"""A line for each column, with these fields."""
CODES, WIDTH, WAY, KEY, RADIX, CATEGORIES, BY_CODE, _FIELDS = range(8)
"""The address of its codes and their bytes each; the way to digits, and the address of that way's key; the number of
digits, and the address of the category of each; the address of the category of each code, or 0 if they are too many."""

AS_IS, BY_STEPS, BY_LOOKUP = range(3)
"""The digit is the code; or the number of steps in the key that the code has passed; or the key's entry for it."""

_FEW_CODES = 32
_FEW_STEPS = 16
_MANY_CODES = 1 << 16


class Reader:
    """Describes one shard's columns to the kernels, and keeps alive all that its descriptions point to."""

    def __init__(self, shard: Table) -> None:
        self._shard = shard  # It holds its pieces, and a piece has a code for each row.
        self._held: list[NDArray[Any]] = []
        self.nbytes = 0

    def axes(self, axes: Sequence[Axis]) -> Columns:
        fields, categories = list[int](), list[int]()
        for axis in axes:
            piece = piece_of(self._shard, axis.name)
            way, steps, by_code, of_digit = _way(piece, axis)
            by_code_at = 0 if by_code is None else self._hold(by_code)
            key_at = by_code_at if steps is None else self._hold(steps)
            fields += piece.address, piece.codes.itemsize, way, key_at, len(of_digit), len(categories), by_code_at
            categories += of_digit
        columns = np.array(fields, np.int64).reshape(-1, _FIELDS)
        columns[:, CATEGORIES] = self._hold(np.array(categories, np.uint16)) + 2 * columns[:, CATEGORIES]
        columns[:, BY_CODE] += columns[:, CATEGORIES] * (columns[:, WAY] == AS_IS)
        self.nbytes += 100 * len(axes)
        return columns

    def numbers(self, pieces: Sequence[tuple[Piece, NDArray[Any]]]) -> Columns:
        """For `number_at` or `copy_terms`. Each piece comes with its key: a number, or terms, for each of its codes."""
        lines = [
            (piece.address, piece.codes.itemsize, 0, self._hold(np.ascontiguousarray(key)), 0, 0, 0)
            for piece, key in pieces
        ]
        return np.array(lines, np.int64).reshape(-1, _FIELDS)

    def _hold(self, array: NDArray[Any]) -> int:
        self._held.append(array)
        self.nbytes += array.nbytes
        return array.ctypes.data


_Way: TypeAlias = tuple[int, NDArray[np.uint32] | None, NDArray[np.uint16] | None, list[int]]
"""The way, its steps, each code's category, and each digit's."""


def _way(piece: Piece, axis: Axis) -> _Way:
    if axis.scale == "continuous" and len(piece.counts) > _FEW_CODES:
        return _way_to_bins(piece, axis)
    # A vast dictionary, most of it in rows left out, is not worth keeping as Python objects.
    vast = len(piece.counts) > limits.CATEGORIES
    categories = axis.categories(tuple(piece.physical.to_list()) if vast else piece.plain)
    if piece.codes.itemsize == 1 and (len(categories) <= _FEW_CODES or len(categories) <= 2 * axis.size):
        return AS_IS, None, None, categories
    return BY_LOOKUP, None, np.array(categories, np.uint16), list(range(axis.size))


def _way_to_bins(piece: Piece, axis: Axis) -> _Way:
    values, codes = ranking(piece)
    edges = [0, *values.searchsorted(axis.values, "right").tolist(), len(values)]
    missing, size, by_code = axis.size - 1, len(piece.counts), None
    first_code = codes.start if isinstance(codes, slice) and len(edges) < _FEW_STEPS else None
    if size <= _MANY_CODES or first_code is None:
        by_code = np.full(size, missing, np.uint16)
        by_code[codes] = np.arange(missing, dtype=np.uint16).repeat(np.diff(edges))
    if first_code is None:
        return BY_LOOKUP, None, by_code, list(range(axis.size))
    firsts = [0, *(first_code + edge for edge in edges)]
    stretches = zip(firsts, [*firsts[1:], size], [missing, *range(missing), missing], strict=True)
    used = [(first, category) for first, end, category in stretches if first < end]
    steps = np.full(_FEW_STEPS, 2**32 - 1, np.uint32)
    steps[: len(used) - 1] = [first - 1 for first, _ in used[1:]]
    return BY_STEPS, steps, by_code, [category for _, category in used]


@subkernel
def category_of(column: Columns, digit: int) -> int:
    return int(array_at(column[CATEGORIES] + 2 * digit, 1, np.uint16)[0])


@inlined
def _code_at(columns: Columns, column: int, row: int) -> np.int64:
    width = columns[column, WIDTH]
    at = columns[column, CODES] + row * width
    if width == 1:
        return np.int64(array_at(at, 1, np.uint8)[0])
    return np.int64(array_at(at, 1, np.uint16)[0]) if width == 2 else np.int64(array_at(at, 1, np.uint32)[0])


@inlined
def number_at(columns: Columns, column: int, row: int) -> float:
    return float(array_at(columns[column, KEY] + 8 * _code_at(columns, column, row), 1, np.float64)[0])


@inlined
def copy_terms(columns: Columns, row: int, lanes: int, terms: NDArray[np.int64], at: int) -> None:
    """Copy a row's `lanes` from the first column's key. Both ends must have room for whole strides."""
    key, first = array_at(columns[0, KEY], 1 << 32, np.int64), lanes * _code_at(columns, 0, row)
    copy_stride(terms, at, key, first)
    for lane in range(STRIDE // 8, lanes, STRIDE // 8):
        copy_stride(terms, at + lane, key, first + lane)


@inlined
def category_at(columns: Columns, column: int, row: int) -> int:
    """Neighbouring rows are read in different columns, so a branch on the way would often be mispredicted."""
    code = _code_at(columns, column, row)
    if columns[column, BY_CODE]:
        return int(array_at(columns[column, BY_CODE] + 2 * code, 1, np.uint16)[0])
    steps, digit = array_at(columns[column, KEY], _FEW_STEPS, np.uint32), np.int64(0)
    for half in (8, 4, 2, 1):
        digit += half * (code > steps[np.uint64(digit + half - 1)])
    return int(array_at(columns[column, CATEGORIES] + 2 * digit, 1, np.uint16)[0])


@subkernel
def append_digits(column: Columns, start: int, joint: NDArray[np.uint16], base: int) -> None:
    """Make each of `joint` itself times `base`, plus the digit of its row. Rows count from `start`."""
    at, scale = column[CODES] + start * column[WIDTH], np.uint16(base)
    if column[WAY] == AS_IS:
        codes = array_at(at, joint.size, np.uint8)
        for i in range(joint.size):
            joint[i] = joint[i] * scale + codes[i]
    elif column[WIDTH] == 1:
        _append_recoded(column, array_at(at, joint.size, np.uint8), joint, scale)
    elif column[WIDTH] == 2:
        _append_recoded(column, array_at(at, joint.size, np.uint16), joint, scale)
    else:
        _append_recoded(column, array_at(at, joint.size, np.uint32), joint, scale)


@subkernel
def prefetch_codes(column: Columns, start: int, rows: int) -> None:
    at = column[CODES] + start * column[WIDTH]
    for line in range(at, at + rows * column[WIDTH], 64):
        prefetch(line)


@subkernel
def _append_recoded(column: Columns, codes: NDArray[Any], joint: NDArray[np.uint16], scale: np.uint16) -> None:
    if column[WAY] == BY_LOOKUP:
        lookup = array_at(column[KEY], 1 << 32, np.uint16)
        for i in range(joint.size):
            joint[i] = joint[i] * scale + lookup[codes[i]]
        return
    steps, kind = array_at(column[KEY], _FEW_STEPS, np.uint32), codes.dtype.type
    for first in range(0, max(column[RADIX] - 1, 1), 5):  # Five steps stay in registers through one pass.
        five = steps[first:]
        a, b, c, d, e = kind(five[0]), kind(five[1]), kind(five[2]), kind(five[3]), kind(five[4])
        times = np.uint16(1) if first else scale
        for i in range(joint.size):
            code = codes[i]
            joint[i] = joint[i] * times + (code > a) + (code > b) + (code > c) + (code > d) + (code > e)
