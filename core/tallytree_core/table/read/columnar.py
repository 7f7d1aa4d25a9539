"""Parquet and Arrow files, a shard's worth at a time."""

import mmap
import struct
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import polars as pl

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
from tallytree_schemas.errors import LimitExceeded, TooLarge, UnreadableFile

_SAMPLE_CELLS = 1 << 18
_BLOCK_BYTES = 64 << 20
_STREAM_BYTES = 16 << 20
_RECORD_BATCH = 3


def read_parquet(path: Path, shard_rows: int | None) -> Source:
    return _read_scan(pl.scan_parquet(path, glob=False, hive_partitioning=False), shard_rows)


def read_arrow_file(path: Path, shard_rows: int | None) -> Source:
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
    with path.open("rb") as file:
        mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    preamble: list[memoryview] = []
    messages: list[memoryview] = []
    size = _STREAM_BYTES  # So that the first frame has the columns alone.
    for kind, message in _messages(mapped):
        if kind == _RECORD_BATCH and size >= _STREAM_BYTES:
            yield pl.read_ipc_stream(b"".join(messages))
            messages, size = list(preamble), 0
        messages.append(message)
        if kind == _RECORD_BATCH:
            size += len(message)
        else:
            preamble.append(message)
    yield pl.read_ipc_stream(b"".join(messages))


def _messages(rest: memoryview) -> Iterator[tuple[int, memoryview]]:
    """A message is a marker, a length, that many bytes of FlatBuffers table, and the body that the table measures."""
    while rest and rest[4:8] != bytes(4):
        try:
            table = rest[8 : 8 + struct.unpack_from("<4xI", rest)[0]]
            kind, body = _field(table, 1, "<B"), _field(table, 3, "<Q")
        except struct.error:
            raise UnreadableFile("The Arrow stream is damaged.") from None
        size = 8 + len(table) + body
        if size > len(rest):
            raise UnreadableFile("The Arrow stream is cut short.")
        yield kind, rest[:size]
        rest = rest[size:]


def _field(table: memoryview, number: int, layout: str) -> int:
    (root,) = struct.unpack_from("<I", table)
    fields = root - struct.unpack_from("<i", table, root)[0]
    entry = 4 + 2 * number
    offset = (
        struct.unpack_from("<H", table, fields + entry)[0] if entry < struct.unpack_from("<H", table, fields)[0] else 0
    )
    return int(struct.unpack_from(layout, table, root + offset)[0]) if offset else 0
