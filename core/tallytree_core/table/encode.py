"""Dictionary coding of a block of rows."""

import numpy as np
import polars as pl

from tallytree_core.table.shard import Coded, Shard, code_type


def encode(frame: pl.DataFrame) -> Shard:
    """Code each column of `frame` against a dictionary of its own."""
    return Shard(frame.height, {series.name: _encode_column(series) for series in frame})


def _encode_column(series: pl.Series) -> Coded:
    written = series.unique().sort(nulls_last=True)
    codes = (series.rank("dense") - 1).fill_null(max(len(written) - 1, 0)).to_numpy().astype(code_type(len(written)))
    return Coded(written, np.bincount(codes, minlength=len(written)), lambda: codes)
