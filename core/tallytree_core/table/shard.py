"""Shards: immutable blocks of rows, each with dictionaries of its own that keep the values as they were written."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.table.lazy import lazy
from tallytree_core.table.numerals import Numerals

Codes: TypeAlias = NDArray[np.unsignedinteger[Any]]


def code_type(values: int) -> np.dtype[np.unsignedinteger[Any]]:
    """The narrowest unsigned type that can number this many values."""
    return np.dtype(np.uint8 if values <= 1 << 8 else np.uint16 if values <= 1 << 16 else np.uint32)


@dataclass(frozen=True)
class Coded:
    """One column of one shard: row r was written as `written[codes[r]]`, and `counts` tallies the codes."""

    stored: pl.Series | Numerals
    """The dictionary: `written` itself or, for a column of mostly distinct numbers, its numerals."""
    counts: NDArray[np.int64]
    load_codes: Callable[[], Codes]

    @lazy
    def written(self) -> pl.Series:
        return self.stored.texts() if isinstance(self.stored, Numerals) else self.stored

    def cells(self) -> pl.Series:
        return self.written.gather(self.codes)

    @lazy
    def codes(self) -> Codes:
        """Read-only, contiguous, and below len(written): kernels rely on it."""
        codes = self.load_codes()
        codes.flags.writeable = False
        return codes


class Shard:
    """Coded columns by name, in memory."""

    def __init__(self, rows: int, columns: Mapping[str, Coded]) -> None:
        self.id = uuid.uuid4().hex
        self.rows = rows
        self.columns = columns
