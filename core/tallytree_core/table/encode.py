"""Dictionary coding of a block of rows."""

import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.table import numerals
from tallytree_core.table.read.machine import THREADED_ROWS, in_parallel, kernels_pay
from tallytree_core.table.shard import Coded, Codes, Shard, code_type

SEED = np.uint64(secrets.randbits(64) | 1)
"""Unknown to a file's author, who could otherwise make all its values collide."""

_FEW_ROWS = 256
_FEW_HASHES = 256
_NARROW = 1 << 17


def encode(frame: pl.DataFrame, tidy: Callable[[pl.Series], pl.Series] = lambda written: written) -> Shard:
    """Code each column of `frame` against a dictionary of its own, which `tidy` may rewrite value for value."""
    compiled = frame.height > _FEW_ROWS and kernels_pay(frame.height * frame.width)
    each = in_parallel if compiled and frame.height >= THREADED_ROWS else map
    columns = each(lambda series: encode_column(series, tidy, compiled), frame.get_columns())
    return Shard(frame.height, dict(zip(frame.columns, columns, strict=True)))


def coded(written: pl.Series, counts: NDArray[np.int64], codes: Codes) -> Coded:
    return Coded(written, counts, lambda: codes)


def encode_column(series: pl.Series, tidy: Callable[[pl.Series], pl.Series], compiled: bool) -> Coded:
    if len(series) <= _FEW_ROWS:
        return _encode_few(tidy(series))
    firsts, counts, codes = _number(series, compiled)
    written, order = _ascending(tidy(series[firsts]))
    return coded(written, counts[order], _recoded(codes, order, compiled))


def encode_numerals(cells: NDArray[np.int64]) -> Coded:
    firsts, counts, codes = _number_by_table(cells.view(np.uint64))
    order = np.argsort(numerals.floats(cells[firsts]))
    recoded = _recoded(codes, order, compiled=True)
    return Coded(pl.Series(cells[firsts[order]]), counts[order], lambda: recoded, packed=True)


def _recoded(codes: NDArray[np.uint32], order: NDArray[np.int64], compiled: bool) -> Codes:
    """Each code's place in `order`."""
    places = np.empty(len(order), np.uint32)
    places[order] = np.arange(len(order))
    if not compiled:
        return places.astype(code_type(len(order)))[codes]
    from tallytree_core.table.read.kernels import recode

    out = np.empty(len(codes), code_type(len(order)))
    recode(codes, places, out)
    return out


def _is_numpy(series: pl.Series) -> bool:
    """Whether numpy can share the values. Its calls cost a tenth of what those of Polars do."""
    dtype = series.dtype
    return (dtype.is_float() or dtype.is_integer()) and dtype not in (pl.Int128, pl.UInt128) and not series.has_nulls()


def _ascending(written: pl.Series) -> tuple[pl.Series, NDArray[np.int64]]:
    """Sorted dictionaries make the shards of a table tend to share their codes, and are quick to merge and to bin."""
    order = np.argsort(written.to_numpy()) if _is_numpy(written) else written.arg_sort(nulls_last=True).to_numpy()
    return written[order], order


def _encode_few(series: pl.Series) -> Coded:
    values = series.to_list()
    tally = Counter(values)
    distinct = sorted(tally, key=lambda value: (value is None, value))
    numbers = {value: code for code, value in enumerate(distinct)}
    counts = np.array([tally[value] for value in distinct], np.int64)
    return coded(pl.Series(distinct, dtype=series.dtype), counts, np.array([numbers[v] for v in values], np.uint8))


_Numbering = tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.uint32]]
"""For each distinct value its first row and its count, and for each row its value's number."""


def _number(series: pl.Series, compiled: bool) -> _Numbering:
    number_keys = _number_by_table if compiled else _number_by_sorting
    physical = series if series.dtype == pl.String or series.dtype.is_integer() else series.to_physical()
    if physical.dtype == pl.Int64 and physical.has_nulls() and (least := cast(int, physical.min() or 0)) > -(2**63):
        physical = physical.fill_null(least - 1)
    if _is_numpy(physical):
        numbers = physical.to_numpy()
        return number_keys(numbers.view(f"u{numbers.itemsize}").astype(np.uint64, copy=False))
    while True:
        firsts, counts, codes = number_keys(_hashes(physical))
        # Among so few values, two share a random 64-bit hash less than once in 10^14 times.
        if len(firsts) <= _FEW_HASHES:
            return firsts, counts, codes
        check = _hashes(physical)
        if np.array_equal(check[firsts][codes], check):
            return firsts, counts, codes


def _hashes(series: pl.Series) -> NDArray[np.uint64]:
    return series.hash(secrets.randbits(63)).to_numpy()


def _number_by_sorting(keys: NDArray[np.uint64]) -> _Numbering:
    _, firsts, codes, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    return firsts, counts, codes.astype(np.uint32)


def _number_by_table(keys: NDArray[np.uint64]) -> _Numbering:
    from tallytree_core.table.read.kernels import number_keys

    keys.flags.writeable = False  # As those from Polars are, so that one compiled form serves.
    codes = np.empty(len(keys), np.uint32)
    span = int(keys.view(np.int64).max()) - int(keys.view(np.int64).min()) + 1
    # Keys within a narrow range differ in their low bits, and so never collide.
    seed, rooms = (np.uint64(0), [span]) if span <= min(_NARROW, len(keys)) else (SEED, [1 << 12, 1 << 17, len(keys)])
    for room in (min(each, len(keys)) for each in rooms):
        known, firsts, counts = np.empty(room, np.uint64), np.empty(room, np.int64), np.empty(room, np.int64)
        if (used := number_keys(keys, seed, hash_slots(room), known, firsts, counts, codes)) >= 0:
            break
    return firsts[:used], counts[:used].copy(), codes


def hash_slots(values: int) -> NDArray[np.int32]:
    """An empty hash table that this many values fill to a half at most."""
    return np.full(1 << (2 * values + 1).bit_length(), -1, np.int32)


def join(blocks: Sequence[Shard]) -> Shard:
    """One shard with the rows of all `blocks`, whose columns have the same names and types."""
    blocks = [block for block in blocks if block.rows] or blocks[:1]
    if len(blocks) == 1:
        return blocks[0]
    columns = {name: _join_column([block.columns[name] for block in blocks]) for name in blocks[0].columns}
    return Shard(sum(block.rows for block in blocks), columns)


def _join_column(pieces: Sequence[Coded]) -> Coded:
    values = pl.concat([piece.written for piece in pieces], rechunk=True)
    whole = encode_column(values, lambda written: written, kernels_pay(len(values)))
    recodes = np.split(whole.codes, np.cumsum([len(piece.written) for piece in pieces[:-1]]))
    counts = np.bincount(whole.codes, np.concatenate([piece.counts for piece in pieces]), len(whole.written))
    codes = np.concatenate([recode.take(piece.codes) for recode, piece in zip(recodes, pieces, strict=True)])
    return coded(whole.written, counts.astype(np.int64), codes)
