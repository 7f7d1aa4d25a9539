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

from tallytree_core.chaid.exact import WORK_ROWS, Sums, write_terms
from tallytree_core.chaid.mapping.reader import (
    RADIX,
    Columns,
    append_digits,
    category_of,
    copy_terms,
    number_at,
    prefetch_codes,
)
from tallytree_core.intrinsics import add_lanes
from tallytree_core.kernel import kernel, subkernel
from tallytree_core.packing import starts_of

Indices: TypeAlias = NDArray[np.uint32]
Places: TypeAlias = NDArray[np.int32]
Digits: TypeAlias = NDArray[np.uint16]

_BLOCK_WORDS_A_PACK, _MOST_BLOCK_WORDS = 1 << 14, 1 << 20
"""Each block of rows brings every pack's table into the cache again, so many packs call for long blocks."""
_LINE_WORDS = 8
_STRIP_ROWS = 1 << 10  # The joint digits of so many rows stay in the first-level cache.
_ROWS_A_CELL = 8  # A pack's table must be small beside its rows, since taking the margins reads every cell.


class Rows(NamedTuple):
    """A shard's rows from `start` on, and what each adds to which slot: a slot is one class in one node's place."""

    start: int
    nodes: Indices
    places: Places
    """For each node; -1 if its rows are not counted."""
    target: Columns
    classes: int
    factors: Columns
    """Of the terms that a row adds. With none, it adds 1 to a count."""
    recipes: NDArray[np.int64]
    """For the terms. With none, the one factor's key holds each code's terms ready."""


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


def count_rows(columns: Columns, rows: Rows, counted: int, tables: Sums, starts: NDArray[np.int64]) -> None:
    """Add `rows`, of which about `counted` have a place, to each column's table, which begins at its `starts`.

    `tables` is categories by places by classes by lanes. The caller answers for the rows and the places.
    """
    _, places, classes, lanes = tables.shape
    slots, lanes = places * classes, lanes if len(rows.factors) else 0
    # By measurement: counts do best within the first-level cache, while wider cells gain more from packing.
    pack_bytes = min(32 + 16 * lanes, 128) << 10
    room = min(pack_bytes // (slots * (8 * lanes or 4)), counted // (_ROWS_A_CELL * slots))
    members, firsts, digit_starts = _pack(tuple(columns[:, RADIX].tolist()), room)
    words = slots * max(lanes, 1)
    packs = _Packs(columns, members, firsts, digit_starts * words, words)
    size = int(packs.starts[-1])
    sums, counts = np.zeros(size + _LINE_WORDS if lanes else 0, np.int64), np.zeros(0 if lanes else size, np.uint32)
    block_rows = min(_BLOCK_WORDS_A_PACK * len(firsts), _MOST_BLOCK_WORDS) // max(lanes, 1)
    strips = min(block_rows, len(rows.nodes)) // _STRIP_ROWS + 1
    skip = _add_rows(packs, counts, sums, lanes, rows, strips)
    _add_margins(packs, sums[skip:] if lanes else counts, tables.reshape(len(tables), words), starts)


@lru_cache(64)
def _pack(radices: tuple[int, ...], room: int) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
    """The columns pack by pack, where each pack's begin, and where each pack's joint digits do."""
    waiting = sorted(range(len(radices)), key=radices.__getitem__)
    packs, digits = [], []
    while waiting:
        packs.append([waiting.pop()])
        digits.append(radices[packs[-1][0]])
        while fitting := bisect_right(waiting, room // digits[-1], key=radices.__getitem__):
            packs[-1].append(waiting.pop(fitting - 1))
            digits[-1] *= radices[packs[-1][-1]]
    members = np.array([column for pack in packs for column in pack], np.int64)
    return members, starts_of(np.array([len(pack) for pack in packs])), starts_of(np.array(digits))


@kernel
def _add_rows(packs: _Packs, counts: Indices, sums: Sums, lanes: int, rows: Rows, strips: int) -> int:
    """List the rows that count, a block at a time, and add those. Gives where in `sums` the tables begin."""
    block_rows, skip = strips * _STRIP_ROWS, _to_line(sums)
    joints, ends = np.zeros((2, _STRIP_ROWS), np.uint16), np.zeros(strips + 1, np.int64)
    places, cells = np.empty(block_rows, np.uint16), np.empty(block_rows, np.uint32)
    terms, work = np.zeros(block_rows * lanes + 2 * _LINE_WORDS, np.int64), np.empty((WORK_ROWS, _STRIP_ROWS))
    terms, cell_of = terms[_to_line(terms) :], np.zeros(rows.target[RADIX], np.uint32)
    for digit in range(len(cell_of) * (rows.classes > 1)):
        cell_of[digit] = category_of(rows.target, digit) * max(lanes, 1)
    for block in range(0, len(rows.nodes), block_rows):
        strip = 0
        for at in range(block, min(block + block_rows, len(rows.nodes)), _STRIP_ROWS):
            first, strip = ends[strip], strip + 1
            count = _select(rows, at, cell_of, max(lanes, 1), joints[0], places[first:], cells[first:])
            ends[strip] = first + count
            if lanes:
                _list_terms(rows, rows.start + at, places[first : first + count], work, terms[first * lanes :], lanes)
        _add_strips(
            packs, counts, sums[skip:], lanes, rows.start + block, ends[: strip + 1], joints, places, cells, terms
        )
    return skip


@subkernel
def _to_line(words: Sums) -> int:
    """The words before a cache line begins. From there on, no cell straddles two."""
    return int(-np.int64(words.ctypes.data) // 8 % _LINE_WORDS)


@subkernel
def _select(rows: Rows, at: int, cell_of: Indices, lanes: int, digits: Digits, places: Digits, cells: Indices) -> int:
    """List the rows of one strip that count, and their slots' first words. It does not branch on the row."""
    nodes, count = rows.nodes[at : at + _STRIP_ROWS], np.uint64(0)
    classed, words = rows.classes > 1, rows.classes * lanes
    if classed:
        append_digits(rows.target, rows.start + at, digits[: len(nodes)], 0)
    for row in range(len(nodes)):
        place = rows.places[nodes[row]]
        places[count], cells[count] = row, place * words + (cell_of[digits[row]] if classed else 0)
        count += np.uint64(place >= 0)
    return np.int64(count)  # type: ignore[return-value]


@subkernel
def _list_terms(rows: Rows, start: int, places: Digits, work: NDArray[np.float64], terms: Sums, lanes: int) -> None:
    factors = rows.factors
    if not len(rows.recipes):
        for i in range(len(places)):
            copy_terms(factors, start + places[i], lanes, terms, i * lanes)
        return
    for factor in range(len(factors)):
        for i in range(len(places)):
            work[factor, i] = number_at(factors, factor, start + places[i])
    write_terms(rows.recipes, work, len(places), terms, lanes)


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
    """Packs go two at a time, which reads each row's place, cell and terms half as often."""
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
