"""Cells as people leave them: padded, quoted, and with accents composed in either way."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.table.read.header import NO_BREAK_SPACE
from tallytree_core.table.read.rows import QUOTED
from tallytree_core.table.read.text import undecodable

_SMALL = 1 << 12

Decode: TypeAlias = Callable[[pl.Series], pl.Series]
"""From cells as a format writes them to their text."""


def tidy_cells(cells: pl.Series) -> pl.Series:
    """Without padding, with plain spaces for no-break ones, accents composed, and null for an empty cell."""
    cells = cells.str.strip_chars()
    if not cells.str.len_bytes().equals(cells.str.len_chars()):
        cells = cells.str.replace_all(NO_BREAK_SPACE, " ").str.normalize("NFC")
    return cells.set(cells == "", None)


class Dictionaries:
    """The dictionaries of a delimited shard. All columns are tidied in one go, since there may be thousands."""

    def __init__(self, cells: pl.Series, counts: NDArray[np.int64], sizes: NDArray[np.int64], decode: Decode) -> None:
        """`cells` holds the bytes of each column's distinct cells, `sizes[c]` of them for column c."""
        texts = cell_texts(cells, decode)
        column = np.repeat(np.arange(len(sizes)), sizes)
        order = _order(texts, column, sizes)
        texts = texts.gather(order)
        # Tidying makes some cells alike, and sorting has brought those together.
        is_new = texts.ne_missing(texts.shift(1)).to_numpy() | (np.diff(column, prepend=-1) > 0)
        self._texts = texts.filter(is_new)
        self.sizes = np.bincount(column[is_new], minlength=len(sizes))
        self._starts = np.cumsum(self.sizes) - self.sizes
        merged = np.cumsum(is_new) - 1
        self._counts = np.bincount(merged, counts[order]).astype(np.int64)
        self.codes = np.empty(len(texts), np.uint32)
        """The code, within its column, of each of `cells`."""
        self.codes[order] = merged - self._starts[column]

    def __getitem__(self, column: int) -> tuple[pl.Series, NDArray[np.int64]]:
        start, size = int(self._starts[column]), int(self.sizes[column])
        return self._texts.slice(start, size), self._counts[start : start + size]


def _order(texts: pl.Series, column: NDArray[np.int64], sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each column ascending, numbers as numbers. Small columns are sorted together, and a large one by a single key."""
    order, numbers = np.arange(len(texts)), texts.cast(pl.Float64, strict=False)
    small = np.flatnonzero(sizes[column] <= _SMALL)
    keys = pl.DataFrame({"column": column, "number": numbers, "text": texts})[small]
    order[small] = small[keys.select(pl.arg_sort_by(keys.columns, nulls_last=True)).to_series().to_numpy()]
    for start, size in zip((np.cumsum(sizes) - sizes).tolist(), sizes.tolist(), strict=True):
        if size > _SMALL:
            own = numbers.slice(start, size)
            if 2 * own.null_count() < size:
                order[start : start + size] = start + np.argsort(own.fill_null(np.inf).to_numpy())
            else:
                order[start : start + size] = start + texts.slice(start, size).arg_sort(nulls_last=True).to_numpy()
    return order


def cell_texts(cells: pl.Series, decode: Decode) -> pl.Series:
    try:
        texts = cells.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise undecodable() from None
    return tidy_cells(decode(texts))


def unquoted(cells: pl.Series) -> pl.Series:
    quoted = cells.str.contains(QUOTED).arg_true()
    if quoted.is_empty():
        return cells
    inner = cells.gather(quoted).str.strip_chars(" ").str.strip_prefix('"').str.strip_suffix('"')
    return cells.scatter(quoted, inner.str.replace_all('""', '"', literal=True))
