"""A column's distinct values across all shards, numbered so that an append renumbers nothing."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.table.encode import encode_column
from tallytree_core.table.lazy import lazy
from tallytree_core.table.shard import Codes, code_type
from tallytree_core.table.types.convert import null_places

MISSING = 0
"""The code of the missing value, whether or not it occurs."""
ABSENT = -1
"""What `find` gives for a value that the column does not hold."""

_FEW = 2048
"""Up to this many values, Python's own dict is quicker than a few calls of Polars."""


class Dictionary:
    """Code c stands for `values[c]`. Immutable: `extended` gives a dictionary that starts with this one."""

    def __init__(self, values: pl.Series, ascending: NDArray[np.int64] | None = None) -> None:
        self.values = values
        self._size, self._dtype = len(values), values.dtype
        self._ascending = ascending  # None while the codes are in that order themselves.

    @classmethod
    def of(cls, values: pl.Series) -> Self:
        return cls.numbering(values)[0]

    @classmethod
    def numbering(cls, values: pl.Series) -> tuple[Self, Codes]:
        """The dictionary of `values`, and the code of each."""
        # Those of a single shard usually ascend already.
        if values.is_sorted(nulls_last=True) and values.null_count() < 2 and not (values[1:] == values[:-1]).any():
            distinct, places = values, np.arange(len(values), dtype=np.uint32)
        else:
            column = encode_column(values)
            distinct, places = column.written, column.codes
        present = distinct.slice(0, len(distinct) - distinct.null_count())
        dictionary = cls(pl.concat([pl.Series([None], dtype=values.dtype), present], rechunk=True))
        codes = np.add(places, 1, dtype=code_type(len(dictionary)), casting="unsafe")
        if values.has_nulls():
            codes[places == len(present)] = MISSING
        return dictionary, codes

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        return iter(self._codes)

    @property
    def ascending(self) -> NDArray[np.int64]:
        """The codes, missing left out, by ascending value."""
        return np.arange(1, self._size) if self._ascending is None else self._ascending

    @lazy
    def _sorted(self) -> pl.Series:
        return self.values[1:] if self._ascending is None else self.values[self._ascending]

    @lazy
    def _codes(self) -> dict[Any, int]:
        return dict(zip(self.values.to_list(), range(self._size), strict=True))

    def find(self, values: pl.Series) -> NDArray[np.int64]:
        """The code of each typed value: MISSING for null, ABSENT for a value that the column does not hold."""
        return self._find(values)[0]

    def _find(self, values: pl.Series) -> tuple[NDArray[np.int64], NDArray[np.uint32] | None]:
        """Also where each would stand in `ascending`, if that came to light."""
        if self._size + len(values) <= _FEW and values.dtype == self._dtype:
            return np.array([*map(self._codes.get, values.to_list(), repeat(ABSENT))], np.int64), None
        found, places = np.full(len(values), ABSENT), None
        if self._size > 1 and len(values):
            known = self._sorted
            if known.dtype == pl.Int64 and values.dtype == pl.Float64:
                known = known.cast(pl.Float64)
            places = known.search_sorted(values, side="left").to_numpy()
            nearest = np.minimum(places, len(known) - 1)
            (hits,) = ((known[nearest] == values).cast(pl.Float32).to_numpy() == 1).nonzero()
            found[hits] = nearest[hits] + 1 if self._ascending is None else self._ascending[nearest[hits]]
        if values.has_nulls():
            found[null_places(values)] = MISSING
        return found, places

    def extended(self, values: pl.Series) -> tuple["Dictionary", Codes]:
        """This dictionary with any new `values` numbered after its own, and the code of each of `values`."""
        codes, places = self._find(values)
        (absent,) = (codes == ABSENT).nonzero()
        if not absent.size:
            return self, codes.astype(code_type(self._size))
        added, own_codes = Dictionary.numbering(values[absent])
        size = self._size + len(added) - 1
        codes[absent] = own_codes + np.int64(self._size - 1)
        if places is None:
            places = self._sorted.search_sorted(values).to_numpy()
        before = np.empty(len(added), np.intp)
        before[own_codes] = places[absent]
        ascending = np.insert(self.ascending, before[1:], np.arange(self._size, size))
        extended = Dictionary(pl.concat([self.values, added._sorted], rechunk=True), ascending)
        return extended, codes.astype(code_type(size))


def count_distinct(pieces: Sequence[pl.Series]) -> int:
    """Missing left out. numpy sorts numbers several times faster than Polars hashes them."""
    if pieces[0].dtype == pl.String:
        return pl.concat(pieces).drop_nulls().n_unique()
    numbers = np.concatenate([piece.drop_nulls().to_physical().to_numpy() for piece in pieces])
    numbers.sort()
    return int(np.count_nonzero(numbers[1:] != numbers[:-1])) + bool(len(numbers))
