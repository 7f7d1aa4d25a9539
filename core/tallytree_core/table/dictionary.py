"""A column's distinct values across all shards, numbered so that an append renumbers nothing."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

MISSING = 0
"""The code of the missing value, whether or not it occurs."""
ABSENT = -1
"""What `find` gives for a value that the column does not hold."""

_FEW = 512
"""Up to this many values, Python's own dict is quicker than a few calls of Polars."""


class Dictionary:
    """Code c stands for `values[c]`. Immutable: `extended` gives a dictionary that starts with this one."""

    def __init__(self, values: pl.Series, ascending: NDArray[np.int64]) -> None:
        self.values = values
        self._ascending = ascending  # The codes, missing left out, by ascending value.

    @classmethod
    def of(cls, values: pl.Series) -> Self:
        return cls.numbering(values)[0]

    @classmethod
    def numbering(cls, values: pl.Series) -> tuple[Self, NDArray[np.int64]]:
        """The dictionary of `values`, and the code of each: one sort gives both."""
        if len(values) <= _FEW:
            listed = values.to_list()
            codes = {value: code for code, value in enumerate([None, *sorted(set(listed) - {None})])}
            dictionary = cls(pl.Series(list(codes), dtype=values.dtype), np.arange(1, len(codes)))
            return dictionary, np.array([codes[value] for value in listed], np.int64)
        # One shard's values are usually in order already.
        ranked = values.rle_id() + 1 if values.is_sorted(nulls_last=True) else values.rank("dense")
        ranks = (ranked.set(values.is_null(), MISSING) if values.has_nulls() else ranked).to_numpy().astype(np.int64)
        places = np.zeros(ranks.max() + 1, np.uint32)
        places[ranks] = np.arange(len(ranks))
        distinct = pl.concat([values.clear(1), values[places[1:]]], rechunk=True)
        return cls(distinct, np.arange(1, len(places))), ranks

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def _sorted(self) -> pl.Series:
        in_order = (self._ascending[:-1] < self._ascending[1:]).all()
        return self.values[1:] if in_order else self.values[self._ascending]

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return {value: code for code, value in enumerate(self.values.to_list())}

    def find(self, values: pl.Series) -> NDArray[np.int64]:
        """The code of each typed value: MISSING for null, ABSENT for a value that the column does not hold."""
        if len(self) + len(values) <= _FEW and values.dtype == self.values.dtype:
            return np.array([self._codes.get(value, ABSENT) for value in values.to_list()], np.int64)
        codes = np.full(len(values), ABSENT)
        if self._ascending.size and len(values):
            known = self._sorted
            if known.dtype == pl.Int64 and values.dtype == pl.Float64:
                known = known.cast(pl.Float64)
            places = known.search_sorted(values, side="left").to_numpy().clip(max=len(known) - 1)
            found = known[places].eq_missing(values).to_numpy()
            codes[found] = self._ascending[places[found]]
        if values.has_nulls():
            codes[values.is_null().to_numpy()] = MISSING
        return codes

    def extended(self, values: pl.Series) -> tuple["Dictionary", NDArray[np.int64]]:
        """This dictionary with any new `values` numbered after its own, and the code of each of `values`."""
        codes = self.find(values)
        absent = np.flatnonzero(codes == ABSENT)
        if not absent.size:
            return self, codes
        added, added_codes = self.numbering(values[absent])
        codes[absent] = added_codes + len(self) - 1
        new = added.values[1:]
        places = self._sorted.search_sorted(new).to_numpy().astype(np.intp)
        ascending = np.insert(self._ascending, places, np.arange(len(self), len(self) + len(new)))
        return Dictionary(pl.concat([self.values, new], rechunk=True), ascending), codes
