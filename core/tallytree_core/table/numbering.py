"""Giving each distinct 64-bit key a code: by its place in a narrow range, by hashing, or by sorting."""

import secrets
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from tallytree_core.intrinsics import lowest_bit
from tallytree_core.kernel import kernel
from tallytree_core.table.shard import Codes, code_type

Array: TypeAlias = NDArray[Any]
Keys: TypeAlias = NDArray[np.int64]
"""One for each row, and equal only where the values are."""

SEED = uint64(secrets.randbits(64) | 1)
"""Unknown to a file's author, who could otherwise make all its values collide."""

_FEW_RUNS = 8
_CACHED_KEYS = 1 << 17
"""A hash table of more no longer fits the processor's cache."""


class Numbering(NamedTuple):
    firsts: NDArray[np.int64]
    """For each code, a row that has it."""
    keys: Keys
    counts: NDArray[np.int64]
    codes: Codes

    def in_order(self, order: Array) -> "Numbering":
        places, codes = np.empty(len(order), np.uint32), np.empty(len(self.codes), code_type(len(order)))
        places[order] = np.arange(len(order))
        recode(self.codes, places, codes)
        return Numbering(self.firsts[order], self.keys[order], self.counts[order], codes)


def number_ascending(keys: Keys, values_of: Callable[[Keys], Array] | None = None) -> Numbering:
    """Codes that ascend with the keys, or with their values. Those may tie, and a key may then get several codes."""
    keys.flags.writeable = False  # As those from Polars are, so that one compiled form serves.
    if values_of is None and (found := _by_place(keys)):
        return found
    values_of = values_of or np.asarray
    if found := _by_hashing(keys, _CACHED_KEYS):
        return found.in_order(_argsort(values_of(found.keys)))
    order, codes = _argsort(values_of(keys)), np.empty(len(keys), np.uint32)
    known, counts = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    used = _number_runs(keys, order, known, counts, codes)
    return Numbering(order[:used], known[:used], counts[:used], codes)


def number_unordered(keys: Keys) -> Numbering:
    return cast(Numbering, _by_hashing(keys, len(keys)))


def _by_place(keys: Keys) -> Numbering | None:
    """None unless the keys lie within a narrow range."""
    least = int(keys.min())
    if (span := int(keys.max()) - least + 1) > min(_CACHED_KEYS, len(keys)):
        return None
    rows, counts = np.empty(span, np.int64), np.zeros(span, np.int64)
    _tally(keys, least, rows, counts)
    (used,) = counts.nonzero()
    codes = np.empty(len(keys), code_type(len(used)))
    _look_up(keys, least, (counts > 0).cumsum(dtype=np.uint32) - 1, codes)
    return Numbering(rows[used], used + least, counts[used], codes)


def _argsort(values: Array) -> NDArray[np.int64]:
    """A stable sort only merges the runs that ascend already, as ids do, and the dictionaries of several shards."""
    return values.argsort(kind="stable" if np.count_nonzero(values[1:] < values[:-1]) < _FEW_RUNS else None)


def _by_hashing(keys: Keys, most: int) -> Numbering | None:
    """Codes in the order in which the keys first occur, or None if there are more than `most`."""
    codes, most = np.empty(len(keys), np.uint32), min(most, len(keys))
    for room in sorted({min(each, most) for each in (1 << 12, _CACHED_KEYS, most)}):
        known, firsts, counts = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, np.int64)
        if (used := _number_keys(keys, SEED, hash_slots(room), known, firsts, counts, codes)) >= 0:
            return Numbering(firsts[:used], known[:used], counts[:used], codes)
    return None


def hash_slots(values: int) -> NDArray[np.int32]:
    """An empty hash table that this many values fill to a half at most."""
    return np.full(1 << (2 * values + 1).bit_length(), -1, np.int32)


@kernel
def _number_keys(keys: Array, seed: Any, slots: Array, known: Array, firsts: Array, counts: Array, codes: Array) -> int:
    """Number the distinct keys as they first occur. Gives how many there are, or -1 if more than `known` holds.

    `slots` is a hash table of codes, all -1, whose size is a power of two above that of `known`.
    """
    used, mask = 0, uint64(slots.size - 1)
    shift = uint64(64 - lowest_bit(slots.size))
    for row in range(keys.size):
        key = keys[row]
        mixed = uint64(key) * seed
        slot = (mixed ^ (mixed >> uint64(32))) * seed >> shift
        code = slots[slot]
        while code >= 0 and known[uint64(code)] != key:
            slot = (slot + uint64(1)) & mask
            code = slots[slot]
        if code < 0:
            if used == known.size:
                return -1
            code = slots[slot] = used
            known[used], firsts[used], counts[used] = key, row, 0
            used += 1
        counts[uint64(code)] += 1
        codes[row] = code
    return used


@kernel
def _tally(keys: Keys, least: int, rows: Array, counts: Array) -> None:
    for row in range(keys.size):
        rows[uint64(keys[row] - least)] = row
        counts[uint64(keys[row] - least)] += 1


@kernel
def _look_up(keys: Keys, least: int, table: Array, out: Array) -> None:
    for row in range(keys.size):
        out[row] = table[uint64(keys[row] - least)]


@kernel
def _number_runs(keys: Keys, order: Array, known: Array, counts: Array, codes: Array) -> int:
    """Number the runs of equal keys along `order`, and leave a row of each run at its start."""
    for place in range(order.size):  # On its own, this loop has many reads under way at once.
        known[place] = keys[uint64(order[place])]
    code, count, last = -1, 0, ~known[0]
    for place in range(order.size):
        row, key = order[place], known[place]
        code, count, last = code + (key != last), count * (key == last) + 1, key
        order[uint64(code)], known[uint64(code)], counts[uint64(code)], codes[uint64(row)] = row, key, count, code
    return code + 1


@kernel
def recode(codes: Array, new_codes: Array, out: Array) -> None:
    for row in range(codes.size):
        out[row] = new_codes[uint64(codes[row])]
