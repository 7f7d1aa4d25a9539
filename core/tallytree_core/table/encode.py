"""Dictionary coding of a block of rows.

Dictionaries ascend where they can, so that shards tend to share their codes, and are quick to merge and to bin.
"""

import secrets
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
import polars as pl
from numpy import uint64
from numpy.typing import NDArray

from tallytree_core.intrinsics import lowest_bit
from tallytree_core.kernel import kernel
from tallytree_core.table import numerals
from tallytree_core.table.parallel import for_columns
from tallytree_core.table.shard import Coded, Codes, Shard, code_type

Array: TypeAlias = NDArray[Any]
Keys: TypeAlias = NDArray[np.int64]
"""One for each row, and equal only where the values are."""
Tidy: TypeAlias = Callable[[pl.Series], pl.Series]

SEED = uint64(secrets.randbits(64) | 1)
"""Unknown to a file's author, who could otherwise make all its values collide."""

_FEW_ROWS = 256
_FEW_HASHES = 256
_FEW_RUNS = 8
_CACHED_KEYS = 1 << 17
"""A hash table of more no longer fits the processor's cache."""


class _Numbering(NamedTuple):
    firsts: NDArray[np.int64]
    """For each code, a row that has it."""
    keys: Keys
    counts: NDArray[np.int64]
    codes: Codes

    def in_order(self, order: Array) -> "_Numbering":
        places, codes = np.empty(len(order), np.uint32), np.empty(len(self.codes), code_type(len(order)))
        places[order] = np.arange(len(order))
        recode(self.codes, places, codes)
        return _Numbering(self.firsts[order], self.keys[order], self.counts[order], codes)


def encode(frame: pl.DataFrame, tidy: Tidy = lambda written: written) -> Shard:
    """Code each column of `frame` against a dictionary of its own, which `tidy` may rewrite value for value."""
    columns = for_columns(lambda series: encode_column(series, tidy), frame.get_columns(), frame.height)
    return Shard(frame.height, dict(zip(frame.columns, columns, strict=True)))


def coded(written: pl.Series | numerals.Numerals, counts: NDArray[np.int64], codes: Codes) -> Coded:
    return Coded(written, counts, lambda: codes)


def encode_column(series: pl.Series, tidy: Tidy = lambda written: written) -> Coded:
    if len(series) <= _FEW_ROWS:
        return _encode_few(tidy(series))
    keys = _keys(series)
    if keys is not None and not isinstance(series.dtype, pl.Categorical | pl.Enum):
        firsts, _, counts, codes = _number_ascending(keys, lambda keys: keys)
        return coded(tidy(series[firsts]), counts, codes)
    found = _number_by_hashes(series) if keys is None else cast(_Numbering, _number(keys, len(keys)))
    written = tidy(series[found.firsts])
    order = written.arg_sort(nulls_last=True).to_numpy()
    _, _, counts, codes = found.in_order(order)
    return coded(written[order], counts, codes)


def encode_numerals(cells: Keys, other_cells: pl.Series) -> Coded:
    """`other_cells` are those that `cells` marks as OTHER, in order."""
    others = pl.Series([None], dtype=pl.String)
    if len(other_cells):
        column = encode_column(other_cells)
        cells[cells == numerals.OTHER] = numerals.OTHER - column.codes.astype(np.int64)
        others.append(column.written)
    values = np.fmin(others.cast(pl.Float64, strict=False).to_numpy(), np.inf)  # One NaN costs numpy its fast sort.
    _, packed, counts, codes = _number_ascending(cells, lambda keys: numerals.floats(keys, values))
    return coded(numerals.Numerals(packed, others), counts, codes)


def _encode_few(series: pl.Series) -> Coded:
    values = series.to_list()
    tally = Counter(values)
    distinct = sorted(tally, key=lambda value: (value is None, value))
    numbers = {value: code for code, value in enumerate(distinct)}
    counts = np.array([tally[value] for value in distinct], np.int64)
    return coded(pl.Series(distinct, dtype=series.dtype), counts, np.array([numbers[v] for v in values], np.uint8))


def _keys(series: pl.Series) -> Keys | None:
    """Keys that ascend with the values, null last, where those are cheap to come by."""
    if series.dtype.is_float():
        bits = series.cast(pl.Float64).to_numpy().view(np.int64)
        return bits ^ (bits >> 63 & 2**63 - 1)
    if series.dtype == pl.String:
        return series.rle_id().to_numpy().astype(np.int64) if series.is_sorted(nulls_last=True) else None
    physical = series if series.dtype.is_integer() else series.to_physical()
    if not physical.dtype.is_integer() or physical.dtype in (pl.UInt64, pl.Int128, pl.UInt128):
        return None
    if physical.has_nulls():
        greatest = cast(int, physical.max() or 0)
        return physical.cast(pl.Int64).fill_null(greatest + 1).to_numpy() if greatest < 2**63 - 1 else None
    return physical.to_numpy().astype(np.int64, copy=False)


def _number_ascending(keys: Keys, values_of: Callable[[Keys], Array]) -> _Numbering:
    """Few distinct keys are found by hashing, and then sorted. Among many, the sort itself finds them."""
    if found := _number(keys, _CACHED_KEYS):
        return found.in_order(_argsort(values_of(found.keys)))
    order, codes = _argsort(values_of(keys)), np.empty(len(keys), np.uint32)
    known, counts = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    used = _number_runs(keys, order, known, counts, codes)
    return _Numbering(order[:used], known[:used], counts[:used], codes)


def _argsort(values: Array) -> NDArray[np.int64]:
    """A stable sort only merges the runs that ascend already, as ids do, and the dictionaries of several shards."""
    return values.argsort(kind="stable" if np.count_nonzero(values[1:] < values[:-1]) < _FEW_RUNS else None)


def _number_by_hashes(series: pl.Series) -> _Numbering:
    def hashes() -> Keys:
        return series.hash(secrets.randbits(63)).to_numpy().view(np.int64)

    while True:
        found = cast(_Numbering, _number(hashes(), len(series)))
        # Among so few values, two share a random 64-bit hash less than once in 10^14 times.
        if len(found.firsts) <= _FEW_HASHES or np.array_equal((check := hashes())[found.firsts][found.codes], check):
            return found


def _number(keys: Keys, most: int) -> _Numbering | None:
    """Codes in the order in which the keys first occur, or None if there are more than `most`."""
    keys.flags.writeable = False  # As those from Polars are, so that one compiled form serves.
    codes, span, most = np.empty(len(keys), np.uint32), int(keys.max()) - int(keys.min()) + 1, min(most, len(keys))
    # Keys within a narrow range differ in their low bits, and so never collide.
    seed, rooms = (uint64(0), [span]) if span <= min(_CACHED_KEYS, most) else (SEED, [1 << 12, _CACHED_KEYS, most])
    for room in sorted({min(each, most) for each in rooms}):
        known, firsts, counts = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, np.int64)
        if (used := _number_keys(keys, seed, hash_slots(room), known, firsts, counts, codes)) >= 0:
            return _Numbering(firsts[:used], known[:used], counts[:used], codes)
    return None


def hash_slots(values: int) -> NDArray[np.int32]:
    """An empty hash table that this many values fill to a half at most."""
    return np.full(1 << (2 * values + 1).bit_length(), -1, np.int32)


@kernel
def _number_keys(keys: Array, seed: Any, slots: Array, known: Array, firsts: Array, counts: Array, codes: Array) -> int:
    """Number the distinct keys as they first occur. Gives how many there are, or -1 if more than `known` holds.

    `slots` is a hash table of codes, all -1, whose size is a power of two above that of `known`. With a `seed` of 0, a
    key's low bits are its hash.
    """
    used, mask = 0, uint64(slots.size - 1)
    shift = uint64(64 - lowest_bit(slots.size))
    for row in range(keys.size):
        key = keys[row]
        mixed = uint64(key) * seed
        slot = (mixed ^ (mixed >> uint64(32))) * seed >> shift if seed else uint64(key) & mask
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
