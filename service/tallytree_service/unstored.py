"""Tables that a request brings along to be used once: its queries, or its rows to score."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tallytree_core.table.load import Loaded, load
from tallytree_core.table.shard import Shard
from tallytree_schemas.datasets import ColumnSpec, ReadOptions
from tallytree_schemas.errors import LimitExceeded


def load_unstored(source: Path | Any, options: ReadOptions, like: Sequence[ColumnSpec], most_cells: int) -> Loaded:
    """All of the source's columns, in memory. Its size says little: a small Parquet file can hold billions of cells."""
    cells = 0

    def count(shard: Shard) -> Shard:
        nonlocal cells
        cells += shard.rows * len(shard.columns)
        LimitExceeded.check(cells, most_cells, "cells in the table, at the least", "Send it in parts.")
        return shard

    return load(source, options, like=like, keep_extra=True, keep=count)
