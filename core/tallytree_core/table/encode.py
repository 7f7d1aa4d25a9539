"""Dictionary coding of a block of rows.

Dictionaries ascend where they can, so that shards tend to share their codes, and are quick to merge and to bin.
"""

import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
import polars as pl

from tallytree_core.table import numerals
from tallytree_core.table.numbering import Array, Keys, Numbering, number_ascending, number_unordered
from tallytree_core.table.parallel import for_columns
from tallytree_core.table.shard import Coded, Shard

_FEW_ROWS = 256
_FEW_HASHES = 256


def encode_column(series: pl.Series, tidy: Callable[[pl.Series], pl.Series] = lambda written: written) -> Coded:
    """`tidy` may rewrite the dictionary, value for value."""
    series = series.alias("")  # Polars takes a name such as ^a.*$ for a pattern.
    if len(series) <= _FEW_ROWS:
        return _encode_few(tidy(series))
    keys = _keys(series)
    found = _number_by_hashes(series) if keys is None else number_ascending(keys)
    written = tidy(series[found.firsts])
    if keys is None or isinstance(series.dtype, pl.Categorical | pl.Enum):
        order = ascending_order(written)
        written, found = written[order], found.in_order(order)
    return Coded(written, found.counts, found.codes)


def encode(frame: pl.DataFrame, code: Callable[[pl.Series], Coded] = encode_column, names: Sequence[str] = ()) -> Shard:
    """Code each column of `frame` against a dictionary of its own, under `names` if those are given."""
    columns = for_columns(code, frame.get_columns(), frame.height)
    return Shard(frame.height, dict(zip(names or frame.columns, columns, strict=True)))


def encode_numerals(cells: Keys, other_cells: pl.Series) -> Coded:
    """`other_cells` are those that `cells` marks as OTHER, in order."""
    others = pl.Series([None], dtype=pl.String)
    if len(other_cells):
        column = encode_column(other_cells)
        cells[cells == numerals.OTHER] = numerals.OTHER - column.codes.astype(np.int64)
        others.append(column.written)
    values = np.fmin(others.cast(pl.Float64, strict=False).to_numpy(), np.inf)  # One NaN costs numpy its fast sort.
    _, packed, counts, codes = number_ascending(cells, lambda keys: numerals.floats(keys, values))
    return Coded(numerals.Numerals(packed, others), counts, codes)


def join_columns(pieces: Sequence[Coded]) -> Coded:
    """The rows of all `pieces`, whose dictionaries are of one type, under one dictionary."""
    whole = encode_column(pl.concat([piece.written for piece in pieces], rechunk=True))
    recodes = np.split(whole.codes, np.cumsum([len(piece.counts) for piece in pieces[:-1]]))
    counts = np.bincount(whole.codes, np.concatenate([piece.counts for piece in pieces]), len(whole.counts))
    codes = np.concatenate([recode.take(piece.codes) for recode, piece in zip(recodes, pieces, strict=True)])
    return Coded(whole.written, counts.astype(np.int64), codes)


def ascending_order(values: pl.Series) -> Array:
    """With null last. `arg_sort` would wait for another thread, which takes longer than sorting a thousand values."""
    numbered = values.to_frame("value").with_row_index()
    return numbered.sort("value", nulls_last=True, multithreaded=False).to_series().to_numpy()


def _encode_few(series: pl.Series) -> Coded:
    values = series.to_list()
    tally = Counter(values)
    distinct = sorted(tally, key=lambda value: (value is None, value))
    numbers = {value: code for code, value in enumerate(distinct)}
    counts = np.array([tally[value] for value in distinct], np.int64)
    return Coded(pl.Series(distinct, dtype=series.dtype), counts, np.array([numbers[v] for v in values], np.uint8))


def _keys(series: pl.Series) -> Keys | None:
    """Keys that ascend with the values, null last, where those are cheap to come by."""
    if series.dtype.is_float():
        bits = series.cast(pl.Float64).to_numpy().view(np.int64)
        return bits ^ (bits >> 63 & 2**63 - 1)
    physical = series if series.dtype == pl.String or series.dtype.is_integer() else series.to_physical()
    if not physical.dtype.is_integer() or physical.dtype in (pl.UInt64, pl.Int128, pl.UInt128):
        return None
    if physical.has_nulls():
        greatest = cast(int, physical.max() or 0)
        return physical.cast(pl.Int64).fill_null(greatest + 1).to_numpy() if greatest < 2**63 - 1 else None
    return physical.to_numpy().astype(np.int64, copy=False)


def _number_by_hashes(series: pl.Series) -> Numbering:
    def hashes() -> Keys:
        return series.hash(secrets.randbits(63)).to_numpy().view(np.int64)

    while True:
        found = number_unordered(hashes())
        # Among so few values, two share a random 64-bit hash less than once in 10^14 times.
        if len(found.firsts) <= _FEW_HASHES or np.array_equal((check := hashes())[found.firsts][found.codes], check):
            return found
