"""The inner loop of the map step: adding rows to the cross-tables of many predictors at once.

An addition to memory costs the same whatever it stands for. So small predictors are counted jointly, in packs whose
joint digit takes a few vector instructions to work out, and each one's own table is a margin of its pack's.
"""

from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.machine import add_lanes
from tallytree_core.chaid.packing import starts_of
from tallytree_core.chaid.reader import RADIX, Columns, append_digits, category_of
from tallytree_core.chaid.subkernel import subkernel
from tallytree_core.kernel import kernel

Sums: TypeAlias = NDArray[np.int64]
Indices: TypeAlias = NDArray[np.uint32]
Digits: TypeAlias = NDArray[np.uint16]
_Block: TypeAlias = tuple[Digits, Digits, Digits, Indices, np.uint64]
"""Two packs' joint digits; each row's place among those, and its slot's first word; the words of one joint digit."""

_PACK_BYTES = 48 << 10  # A pack's table should stay near the first-level cache,
_ROWS_A_CELL = 8  # and be small beside its rows, since taking the margins reads every cell.
_BLOCK_ROWS = 1 << 16
_BLOCK_TERMS = 1 << 16


class JointTables:
    """The tables of `columns` by `slots`, a slot being one class in one node. About `rows` rows will be added.

    Each row adds its terms to so many `lanes` or, if there are none, 1 to a count.
    """

    def __init__(self, columns: Columns, slots: int, lanes: int, rows: int) -> None:
        self.block_rows = min(_BLOCK_ROWS, _BLOCK_TERMS // max(lanes, 1))
        self._columns, self._lanes, self._words = columns, lanes, slots * max(lanes, 1)
        room = min(_PACK_BYTES // (slots * (8 * lanes or 4)), rows // (_ROWS_A_CELL * slots))
        self._members, self._firsts, digits = _packs(tuple(columns[:, RADIX].tolist()), _coarsely(room))
        self._starts = starts_of(digits * self._words)
        self._sums = aligned_zeros(int(self._starts[-1]) if lanes else 0)
        self._counts = np.zeros(0 if lanes else self._starts[-1], np.uint32)

    def add(self, start: int, rows: Digits, slots: Indices, terms: Sums) -> None:
        """Add a block's ascending `rows`, counted from `start`. The caller answers for the rows and the slots."""
        packs = self._columns, self._members, self._firsts, self._starts
        cells = slots * np.uint32(self._lanes) if self._lanes > 1 else slots
        _add_rows(*packs, self._counts, self._sums, self._words, self._lanes, start, rows, cells, terms.reshape(-1))

    def add_margins(self, tables: Sums, starts: NDArray[np.int64]) -> None:
        """Add each column's table to its rows of `tables`, which begin at its entry in `starts`."""
        tables = tables.reshape(len(tables), self._words)
        sums = self._sums if self._lanes else self._counts
        _add_margins(self._columns, self._members, self._firsts, self._starts, sums, tables, starts)


def aligned_zeros(size: int) -> Sums:
    """Zeros that begin a cache line, so that no cell straddles two."""
    zeros = np.zeros(size + 8, np.int64)
    return zeros[-zeros.ctypes.data % 64 // 8 :][:size]


def _coarsely(number: int) -> int:
    """Round down to three binary digits, so that shards of like size share their packs."""
    spare = max(number.bit_length() - 3, 0)
    return number >> spare << spare


@lru_cache(64)
def _packs(radices: tuple[int, ...], room: int) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
    """The columns pack by pack, where each pack's begin, and each pack's number of joint digits."""
    waiting = sorted(range(len(radices)), key=radices.__getitem__)
    packs, digits = [], []
    while waiting:
        packs.append([waiting.pop()])
        digits.append(radices[packs[-1][0]])
        while fitting := bisect_right(waiting, room // digits[-1], key=radices.__getitem__):
            packs[-1].append(waiting.pop(fitting - 1))
            digits[-1] *= radices[packs[-1][-1]]
    members = np.array([column for pack in packs for column in pack], np.int64)
    return members, starts_of(np.array([len(pack) for pack in packs])), np.array(digits, np.int64)


@kernel
def _add_rows(
    columns: Columns,
    members: NDArray[np.int64],
    firsts: NDArray[np.int64],
    starts: NDArray[np.int64],
    counts: Indices,
    sums: Sums,
    words: int,
    lanes: int,
    start: int,
    rows: Digits,
    cells: Indices,
    terms: Sums,
) -> None:
    """Packs go two at a time, which reads each row's place, cell and terms half as often."""
    joints, packs = np.zeros((2, rows[-1] + 1), np.uint16), len(firsts) - 1
    block = joints[0], joints[1], rows, cells, np.uint64(words)
    for pack in range(0, packs, 2):
        for side in range(min(2, packs - pack)):
            for member in range(firsts[pack + side], firsts[pack + side + 1]):
                column = columns[members[member]]
                append_digits(column, start, joints[side], column[RADIX] if member > firsts[pack + side] else 0)
        left, right, both = starts[pack], starts[pack + 1], pack + 1 < packs
        if lanes:
            _add_block(sums[left:], sums[right:], both, block, terms, lanes)
        else:
            _count_block(counts[left:], counts[right:], both, block)


@subkernel
def _count_block(left: Indices, right: Indices, both: bool, block: _Block) -> None:
    joint, other, places, cells, words = block
    for i in range(len(places)):
        place, cell = places[i], cells[i]
        left[joint[place] * words + cell] += 1
        if both:
            right[other[place] * words + cell] += 1


@subkernel
def _add_block(left: Sums, right: Sums, both: bool, block: _Block, terms: Sums, lanes: int) -> None:
    if lanes == 1:
        _add_1(left, right, both, block, terms, 1, 0)
    elif lanes == 2:
        _add_2(left, right, both, block, terms, 2, 0)
    elif lanes == 4:
        _add_4(left, right, both, block, terms, 4, 0)
    else:
        for lane in range(0, lanes, 8):
            _add_8(left, right, both, block, terms, lanes, lane)


def _adding(width: int) -> Callable[[Sums, Sums, bool, _Block, Sums, int, int], None]:
    """The loop that adds `width` of a row's `lanes` terms, from `lane` on. A vector's length must be a constant."""

    def add_terms(left: Sums, right: Sums, both: bool, block: _Block, terms: Sums, lanes: int, lane: int) -> None:
        joint, other, places, cells, words = block
        for i in range(len(places)):
            place, cell, term = places[i], cells[i] + np.uint64(lane), i * lanes + lane
            add_lanes(left, joint[place] * words + cell, terms, term, width)
            if both:
                add_lanes(right, other[place] * words + cell, terms, term, width)

    return subkernel(add_terms)


_add_1, _add_2, _add_4, _add_8 = map(_adding, (1, 2, 4, 8))


@kernel
def _add_margins(
    columns: Columns,
    members: NDArray[np.int64],
    firsts: NDArray[np.int64],
    starts: NDArray[np.int64],
    sums: Sums | Indices,
    tables: Sums,
    table_starts: NDArray[np.int64],
) -> None:
    """Peel off a pack's columns from the first, folding the joint table as it goes; so `sums` is spent."""
    words = tables.shape[1]
    for pack in range(len(firsts) - 1):
        joint = sums[starts[pack] : starts[pack + 1]]
        for member in members[firsts[pack] : firsts[pack + 1]]:
            column, first_row = columns[member], table_starts[member]
            size = len(joint) // column[RADIX]
            for digit in range(column[RADIX]):
                part, row = joint[digit * size : (digit + 1) * size], tables[first_row + category_of(column, digit)]
                for at in range(0, size, words):
                    _add_to(row, part[at:])
                if digit:
                    _add_to(joint[:size], part)
            joint = joint[:size]


@subkernel
def _add_to(total: NDArray[Any], more: NDArray[Any]) -> None:
    for i in range(len(total)):
        total[i] += more[i]
