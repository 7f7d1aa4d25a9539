"""The inner loop of the map step: adding rows to the cross-tables of many predictors at once.

An addition to memory costs the same whatever it stands for. So small predictors are counted jointly, in packs whose
joint digit takes a few vector instructions to work out, and each one's own table is a margin of its pack's.
"""

from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.packing import starts_of
from tallytree_core.chaid.reader import RADIX, Columns, append_digits, category_of, prefetch_codes
from tallytree_core.intrinsics import add_lanes
from tallytree_core.kernel import kernel, subkernel

Sums: TypeAlias = NDArray[np.int64]
Indices: TypeAlias = NDArray[np.uint32]
Digits: TypeAlias = NDArray[np.uint16]

_BLOCK_WORDS = 1 << 16
_STRIP_ROWS = 1 << 10  # The joint digits of so many rows stay in the first-level cache.
_ROWS_A_CELL = 8  # A pack's table must be small beside its rows, since taking the margins reads every cell.


class _Packs(NamedTuple):
    columns: Columns
    members: NDArray[np.int64]
    """The columns, pack by pack."""
    firsts: NDArray[np.int64]
    """Where each pack's members begin."""
    starts: NDArray[np.int64]
    """Where each pack's table begins. It has `words` words for each joint digit."""
    words: int


_Strip: TypeAlias = tuple[Digits, Digits, Digits, Indices, np.uint64]
"""Two packs' joint digits; each row's place among those, and its slot's first word; the words of a joint digit."""


class JointTables:
    """The tables of `columns` by `slots`, a slot being one class in one node. About `rows` rows will be added.

    Each row adds its terms to so many `lanes` or, if there are none, 1 to a count.
    """

    def __init__(self, columns: Columns, slots: int, lanes: int, rows: int) -> None:
        self.block_rows, self._lanes, words = _BLOCK_WORDS // max(lanes, 1), lanes, slots * max(lanes, 1)
        # By measurement: counts do best within the first-level cache, while wider cells gain more from packing.
        pack_bytes = min(32 + 16 * lanes, 128) << 10
        room = min(pack_bytes // (slots * (8 * lanes or 4)), rows // (_ROWS_A_CELL * slots))
        members, firsts, digits = _pack(tuple(columns[:, RADIX].tolist()), _coarsely(room))
        self._packs = _Packs(columns, members, firsts, starts_of(digits * words), words)
        size = int(self._packs.starts[-1])
        self._sums, self._counts = aligned_zeros(size if lanes else 0), np.zeros(0 if lanes else size, np.uint32)

    def add(self, start: int, rows: Digits, slots: Indices, terms: Sums) -> None:
        """Add a block's ascending `rows`, counted from `start`. The caller answers for the rows and the slots."""
        if len(rows):
            cells = slots * np.uint32(self._lanes) if self._lanes > 1 else slots
            _add_rows(self._packs, self._counts, self._sums, self._lanes, start, rows, cells, terms.reshape(-1))

    def add_margins(self, tables: Sums, starts: NDArray[np.int64]) -> None:
        """Add each column's table to its rows of `tables`, which begin at its entry in `starts`."""
        sums = self._sums if self._lanes else self._counts
        _add_margins(self._packs, sums, tables.reshape(len(tables), self._packs.words), starts)


def aligned_zeros(size: int) -> Sums:
    """Zeros that begin a cache line, so that no cell straddles two."""
    zeros = np.zeros(size + 8, np.int64)
    return zeros[-zeros.ctypes.data % 64 // 8 :][:size]


def _coarsely(number: int) -> int:
    """Round down to three binary digits, so that shards of like size share their packs."""
    spare = max(number.bit_length() - 3, 0)
    return number >> spare << spare


@lru_cache(64)
def _pack(radices: tuple[int, ...], room: int) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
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
    packs: _Packs, counts: Indices, sums: Sums, lanes: int, start: int, rows: Digits, cells: Indices, terms: Sums
) -> None:
    """Packs go two at a time, which reads each row's place, cell and terms half as often."""
    joints, places = np.zeros((2, _STRIP_ROWS), np.uint16), np.empty_like(rows)
    ends = np.zeros(rows[-1] // _STRIP_ROWS + 2, np.int64)
    for i in range(len(rows)):
        places[i], ends[rows[i] // _STRIP_ROWS + 1] = rows[i] % _STRIP_ROWS, i + 1
    for strip in range(1, len(ends)):
        ends[strip] = max(ends[strip], ends[strip - 1])
    _add_strips(packs, counts, sums, lanes, start, ends, joints, places, cells, terms)


@subkernel
def _add_strips(
    packs: _Packs,
    counts: Indices,
    sums: Sums,
    lanes: int,
    start: int,
    ends: NDArray[np.int64],
    joints: Digits,
    places: Digits,
    cells: Indices,
    terms: Sums,
) -> None:
    for pack in range(0, len(packs.starts) - 1, 2):
        left, right, both = packs.starts[pack], packs.starts[pack + 1], pack + 2 < len(packs.starts)
        for number in range(len(ends) - 1):
            first, end = ends[number], ends[number + 1]
            if first == end:
                continue
            for side in range(1 + both):
                _join_digits(packs, pack + side, start + number * _STRIP_ROWS, joints[side][: places[end - 1] + 1])
            strip = joints[0], joints[1], places[first:end], cells[first:end], np.uint64(packs.words)
            if lanes:
                _add_strip(sums[left:], sums[right:], both, strip, terms[first * lanes :], lanes)
            else:
                _count_strip(counts[left:], counts[right:], both, strip)


@subkernel
def _join_digits(packs: _Packs, pack: int, start: int, joint: Digits) -> None:
    for member in range(packs.firsts[pack], packs.firsts[pack + 1]):
        column = packs.columns[packs.members[member]]
        append_digits(column, start, joint, column[RADIX] if member > packs.firsts[pack] else 0)
        prefetch_codes(column, start + _STRIP_ROWS, _STRIP_ROWS)


@subkernel
def _count_strip(left: Indices, right: Indices, both: bool, strip: _Strip) -> None:
    joint, other, places, cells, words = strip
    for i in range(len(places)):
        place, cell = places[i], cells[i]
        left[joint[place] * words + cell] += 1
        if both:
            right[other[place] * words + cell] += 1


@subkernel
def _add_strip(left: Sums, right: Sums, both: bool, strip: _Strip, terms: Sums, lanes: int) -> None:
    if lanes == 1:
        _add_1(left, right, both, strip, terms, 1, 0)
    elif lanes == 2:
        _add_2(left, right, both, strip, terms, 2, 0)
    elif lanes == 4:
        _add_4(left, right, both, strip, terms, 4, 0)
    else:
        for lane in range(0, lanes, 8):
            _add_8(left, right, both, strip, terms, lanes, lane)


def _adding(width: int) -> Callable[[Sums, Sums, bool, _Strip, Sums, int, int], None]:
    """The loop that adds `width` of a row's `lanes` terms, from `lane` on. A vector's length must be a constant."""

    def add_terms(left: Sums, right: Sums, both: bool, strip: _Strip, terms: Sums, lanes: int, lane: int) -> None:
        joint, other, places, cells, words = strip
        for i in range(len(places)):
            place, cell, term = places[i], cells[i] + np.uint64(lane), i * lanes + lane
            add_lanes(left, joint[place] * words + cell, terms, term, width)
            if both:
                add_lanes(right, other[place] * words + cell, terms, term, width)

    return subkernel(add_terms)


_add_1, _add_2, _add_4, _add_8 = map(_adding, (1, 2, 4, 8))


@kernel
def _add_margins(packs: _Packs, sums: Sums | Indices, tables: Sums, table_starts: NDArray[np.int64]) -> None:
    """Peel off a pack's columns from the first, folding the joint table as it goes; so `sums` is spent."""
    columns, members, firsts, starts, words = packs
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
