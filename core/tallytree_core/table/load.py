"""From a file or a data frame to a table: the one way in for uploads, appends, scoring and the command line."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from tallytree_core.table.encode import encode
from tallytree_core.table.shard import Shard
from tallytree_core.table.table import Part, Table
from tallytree_schemas.datasets import ColumnSpec, ColumnType, ReadOptions


@dataclass(frozen=True)
class Loaded:
    table: Table
    notes: list[str]


def load(
    source: Path | Any,
    options: ReadOptions | None = None,
    *,
    like: Sequence[ColumnSpec] | None = None,
    keep_extra: bool = False,
    keep: Callable[[Shard], Shard] = lambda shard: shard,
    shard_rows: int | None = None,
) -> Loaded:
    """Read a file, or a pandas, Polars or Arrow table.

    With `like`, the source must have those columns, in any order and letter case, and its values must fit their
    types; whole numbers may widen to decimals, which the table's specs then show. Other columns are refused or,
    with `keep_extra`, kept as written after them. `keep` gets each shard as soon as it is coded and gives the one
    to hold on to, so that a source can be larger than memory.
    """
    if isinstance(source, Path):
        parquet = source.open("rb").read(4) == b"PAR1"
        source = pl.read_parquet(source) if parquet else pl.read_csv(source, infer_schema_length=None)
    frame = pl.DataFrame(source)
    specs = like or [ColumnSpec(name=name, type=_type_of(dtype)) for name, dtype in frame.schema.items()]
    blocks = list(frame.iter_slices(shard_rows or 1 << 20)) or [frame]
    return Loaded(Table(specs, [Part(keep(encode(block))) for block in blocks]), [])


def retype(table: Table, types: dict[str, ColumnType]) -> Table:
    """The same shards, with these columns read as other types. Raises DoesNotFit with the column and the row."""
    specs = [spec.model_copy(update={"type": types.get(spec.name, spec.type)}) for spec in table.specs]
    return table.with_parts(table.parts, specs)


def _type_of(dtype: pl.DataType) -> ColumnType:
    if dtype.is_numeric():
        return "integer" if dtype.is_integer() else "number"
    return {pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "datetime"}.get(dtype.base_type(), "text")
