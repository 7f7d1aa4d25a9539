"""A column's distinct values across all shards, numbered so that an append renumbers nothing."""

from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

MISSING = 0
"""The code of the missing value, whether or not it occurs."""
ABSENT = -1
"""What `find` gives for a value that the column does not hold."""


class Dictionary:
    """Code c stands for `values[c]`. Immutable: `extended` gives a dictionary that starts with this one."""

    def __init__(self, values: pl.Series, ascending: NDArray[np.int64]) -> None:
        self.values = values
        self._ascending = ascending  # The codes, missing left out, by ascending value.

    @classmethod
    def of(cls, values: pl.Series) -> Self:
        distinct = values.drop_nulls().unique().sort()
        return cls(pl.concat([distinct.clear(1), distinct], rechunk=True), np.arange(1, len(distinct) + 1))

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def _sorted(self) -> pl.Series:
        return self.values.gather(self._ascending)

    def find(self, values: pl.Series) -> NDArray[np.int64]:
        """The code of each typed value: MISSING for null, ABSENT for a value that the column does not hold."""
        codes = np.full(len(values), ABSENT)
        if self._ascending.size and len(values):
            known = self._sorted
            if known.dtype == pl.Int64 and values.dtype == pl.Float64:
                known = known.cast(pl.Float64)
            places = known.search_sorted(values, side="left").to_numpy().clip(max=len(known) - 1)
            found = known.gather(places).eq_missing(values).to_numpy()
            codes[found] = self._ascending[places[found]]
        if values.has_nulls():
            codes[values.is_null().to_numpy()] = MISSING
        return codes

    def extended(self, values: pl.Series) -> "Dictionary":
        """This dictionary with any new `values` numbered after its own."""
        absent = self.find(values) == ABSENT
        if not absent.any():
            return self
        new = values.filter(absent).unique().sort()
        places = self._sorted.search_sorted(new).to_numpy().astype(np.intp)
        ascending = np.insert(self._ascending, places, np.arange(len(self), len(self) + len(new)))
        return Dictionary(pl.concat([self.values, new], rechunk=True), ascending)
