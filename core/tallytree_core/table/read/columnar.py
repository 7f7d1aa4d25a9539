"""Parquet and Arrow files, a shard's worth at a time."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import polars as pl

from tallytree_core.table.read.arrow_messages import check_arrow_file, stream_messages
from tallytree_core.table.read.frames import code_frame, code_frames, declare
from tallytree_core.table.read.source import (
    ENTRY_BYTES,
    SHARD_DICTIONARY_BYTES,
    Source,
    dictionary_bytes,
    rows_per_shard,
)
from tallytree_core.table.shard import Coded, Shard
from tallytree_schemas import limits
from tallytree_schemas.errors import LimitExceeded, TooLarge

_SAMPLE_CELLS = 1 << 18
_BLOCK_BYTES = 64 << 20
_STREAM_BYTES = 16 << 20


def read_parquet(path: Path, shard_rows: int | None) -> Source:
    return _read_scan(pl.scan_parquet(path, glob=False, hive_partitioning=False), shard_rows)


def read_arrow_file(path: Path, shard_rows: int | None) -> Source:
    check_arrow_file(path)
    return _read_scan(pl.scan_ipc(path, glob=False, hive_partitioning=False), shard_rows)


def _read_scan(scan: pl.LazyFrame, shard_rows: int | None) -> Source:
    schema = scan.collect_schema()
    source = Source(schema.names())
    declare(source, schema)
    rows = scan.select(pl.len()).collect().item()
    LimitExceeded.check(rows, limits.ROWS, "rows in the file")
    TooLarge.check(rows * len(schema), limits.UNPACKED_BYTES, "cells in the file")
    source.shards = _shards(scan, rows, source.names, shard_rows)
    return source


def _shards(scan: pl.LazyFrame, rows: int, names: list[str], shard_rows: int | None) -> Iterator[Shard]:
    """A sample says how much a row takes, and each shard how much of that its dictionaries keep."""
    sample = scan.head(min(_SAMPLE_CELLS // len(names), 1024)).collect()
    cell_bytes = [ENTRY_BYTES + series.estimated_size() / max(sample.height, 1) for series in sample]
    most = min(rows_per_shard(len(names), shard_rows), int(2 * _BLOCK_BYTES / max(cell_bytes)))
    varied = sum(size for size, series in zip(cell_bytes, sample, strict=True) if _mostly_distinct(series))
    start, step = 0, min(most, int(SHARD_DICTIONARY_BYTES / max(varied, 1)))
    while start < rows or start == 0:
        step = min(max(step, 1), rows - start)
        shard = _read_slice(scan.slice(start, step), names, [size * step for size in cell_bytes])
        yield shard
        start += step or 1
        step = min(most, step * SHARD_DICTIONARY_BYTES // max(dictionary_bytes(shard), 1))
        del shard  # Or it would stay in memory while the next is built.


def _mostly_distinct(sample: pl.Series) -> bool:
    return sample.dtype.is_nested() or sample.n_unique() > 0.9 * len(sample)


def _read_slice(scan: pl.LazyFrame, names: list[str], column_bytes: list[float]) -> Shard:
    """A few columns at a time, since a cell takes many times more room before it is coded."""
    columns: dict[str, Coded] = {}
    first, size = 0, 0.0
    for end, each in enumerate(column_bytes, 1):
        size += each
        if size >= _BLOCK_BYTES or end == len(names):
            block = code_frame(scan.select(pl.nth(range(first, end))).collect(), names[first:end])
            columns.update(block.columns)
            first, size = end, 0
    return Shard(block.rows, columns)


def read_arrow_stream(path: Path, shard_rows: int | None) -> Source:
    frames = _stream_frames(path)
    empty = next(frames)
    source = Source(empty.columns)
    declare(source, empty.schema)
    source.shards = code_frames(chain([empty], frames), source, shard_rows)
    return source


def _stream_frames(path: Path) -> Iterator[pl.DataFrame]:
    """Polars reads a stream whole, so it is given short ones: the schema, the dictionaries so far, a few batches."""
    preamble: list[memoryview] = []
    messages: list[memoryview] = []
    size = _STREAM_BYTES  # So that the first frame has the columns alone.
    for has_rows, message in stream_messages(path):
        if has_rows and size >= _STREAM_BYTES:
            yield pl.read_ipc_stream(b"".join(messages))
            messages, size = list(preamble), 0
        messages.append(message)
        if has_rows:
            size += len(message)
        else:
            preamble.append(message)
    yield pl.read_ipc_stream(b"".join(messages))
