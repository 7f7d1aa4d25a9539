"""From frames to shards, a block at a time."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

import polars as pl

from tallytree_core.table.encode import encode, encode_column, join_columns
from tallytree_core.table.read.declared import as_written, declare
from tallytree_core.table.read.objects import text_of
from tallytree_core.table.read.source import ENTRY_BYTES, SHARD_DICTIONARY_BYTES, Source, rows_per_shard
from tallytree_core.table.shard import Coded, Shard
from tallytree_core.table.types import convert


def read_frames(frames: Iterator[pl.DataFrame], shard_rows: int | None) -> Source:
    """There is at least one frame, and the first gives the columns."""
    first = next(frames)
    source = Source(first.columns)
    declare(source, first.schema)
    source.shards = code_frames(chain([first], frames), source, shard_rows)
    return source


def code_frames(frames: Iterable[pl.DataFrame], source: Source, shard_rows: int | None) -> Iterator[Shard]:
    step = rows_per_shard(len(source.names), shard_rows)
    blocks = (frame.slice(start, step) for frame in frames for start in range(0, frame.height or 1, step))
    return joined((encode(block, code_column, source.names) for block in blocks), shard_rows)


def code_column(series: pl.Series) -> Coded:
    return encode_column(_flat(series.alias("")), partial(as_written, name=series.name))


def _flat(series: pl.Series) -> pl.Series:
    if isinstance(series.dtype, pl.BaseExtension):
        series = series.ext.storage()
    if series.dtype.is_nested() or series.dtype == pl.Object:
        return convert.read_each(series, text_of, pl.String())
    return series.cast(pl.String) if series.dtype == pl.Null else series


def joined(blocks: Iterable[Shard], shard_rows: int | None) -> Iterator[Shard]:
    """Small blocks gathered into shards."""
    held: list[Shard] = []
    rows = size = 0
    for block in blocks:
        if rows and (
            rows + block.rows > rows_per_shard(len(block.columns), shard_rows) or size > SHARD_DICTIONARY_BYTES
        ):
            yield _join(held)
            held, rows, size = [], 0, 0
        held.append(block)
        rows += block.rows
        size += dictionary_bytes(block)
    yield _join(held)


def dictionary_bytes(shard: Shard) -> int:
    return sum(int(each.stored.estimated_size()) + ENTRY_BYTES * len(each.stored) for each in shard.columns.values())


def _join(blocks: Sequence[Shard]) -> Shard:
    """One shard with the rows of all `blocks`, whose columns have the same names and types."""
    blocks = [block for block in blocks if block.rows] or blocks[:1]
    if len(blocks) == 1:
        return blocks[0]
    columns = {name: join_columns([block.columns[name] for block in blocks]) for name in blocks[0].columns}
    return Shard(sum(block.rows for block in blocks), columns)
