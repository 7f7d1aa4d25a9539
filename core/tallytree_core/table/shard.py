"""Shards: immutable blocks of rows, each with dictionaries of its own that keep the values as they were written."""

import uuid
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.table.numerals import Numerals

Codes: TypeAlias = NDArray[np.unsignedinteger[Any]]


def code_type(values: int) -> np.dtype[np.unsignedinteger[Any]]:
    """The narrowest unsigned type that can number this many values."""
    return np.dtype(np.uint8 if values <= 1 << 8 else np.uint16 if values <= 1 << 16 else np.uint32)


class Coded:
    """One column of one shard: row r was written as `written[codes[r]]`, and `counts` tallies the codes."""

    def __init__(self, stored: pl.Series | Numerals, counts: NDArray[np.int64], codes: Codes) -> None:
        self.stored = stored
        """The dictionary: `written` itself or, for a column of mostly distinct numbers, its numerals."""
        self.counts = counts
        self.codes = codes
        """Read-only, contiguous, and below len(written): kernels rely on it."""
        codes.setflags(write=False)

    @property
    def written(self) -> pl.Series:
        return self.stored.texts if isinstance(self.stored, Numerals) else self.stored

    def cells(self) -> pl.Series:
        return self.written[self.codes]


class Shard:
    """Coded columns by name, in memory."""

    def __init__(self, rows: int, columns: Mapping[str, Coded]) -> None:
        self.id = uuid.uuid4().hex
        self.rows = rows
        self.columns = columns
