"""Parquet and Arrow files, a shard's worth at a time.

Arrow streams are left to pyarrow, as Polars reads them whole. So are categories that other libraries wrote: Polars
forgets their order, and refuses an Arrow file in which pandas marked one as missing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, chain, groupby, islice
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from tallytree_core.table.parallel import in_parallel
from tallytree_core.table.read.arrow_messages import check_arrow_file, check_arrow_stream
from tallytree_core.table.read.coding import code_column, dictionary_bytes, read_frames
from tallytree_core.table.read.declared import declare, declare_orders
from tallytree_core.table.read.frames import to_polars
from tallytree_core.table.read.source import ENTRY_BYTES, SHARD_DICTIONARY_BYTES, Source, listed, rows_per_shard
from tallytree_core.table.shard import Coded, Shard
from tallytree_core.table.values import NUMBERS
from tallytree_schemas import limits
from tallytree_schemas.errors import LimitExceeded, TooLarge

_UNNAMED_INDEX = r"^__index_level_\d+__$"
"""How pandas saves the row numbers that a filter leaves. They are no column of the frame, so none of its file."""
_SAMPLE_CELLS = 1 << 18
_BLOCK_BYTES = 64 << 20
_TASKS, _LEAST_TASK_BYTES = 8, 4 << 20
_STREAM_BYTES = 16 << 20


def read_parquet(path: Path, shard_rows: int | None) -> Source:
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False).select(pl.exclude(_UNNAMED_INDEX))
    source = _read_scan(scan, shard_rows)
    if headings := _foreign_categories(scan.collect_schema()):
        names = dict(zip(source.headings, source.names, strict=True))
        declare_orders(source, ((names[heading], order) for heading, order in _parquet_orders(path, headings)))
    _declare_numbered_categories(source, path)
    return source


def _declare_numbered_categories(source: Source, path: Path) -> None:
    """Parquet holds categories of numbers as plain numbers. Only a remark by pandas says what they were."""
    try:
        columns = orjson.loads(pl.read_parquet_metadata(path)["pandas"])["columns"]
        found = {c["field_name"]: c["metadata"]["ordered"] for c in columns if c["pandas_type"] == "categorical"}
    except (LookupError, TypeError, ValueError):
        return
    ascending = []
    for name, spec in source.declared.items():
        if name in found and spec.type in (NUMBERS if found[name] else ["integer"]):
            source.declared[name] = spec.model_copy(update={"scale": "ordinal" if found[name] else "nominal"})
            ascending += [name] if found[name] else []
    if ascending:
        source.notes.append(
            f"Check: the categories of {listed(ascending)} are taken to ascend, as Parquet keeps no order of numbers. "
            "An Arrow file does."
        )


def read_arrow_file(path: Path, shard_rows: int | None) -> Source:
    dictionaries = check_arrow_file(path)
    scan = pl.scan_ipc(path, glob=False, hive_partitioning=False)
    schema = scan.collect_schema()
    # Polars reads categories of numbers as plain numbers, so only the file's count of dictionaries shows them.
    own = sum(isinstance(dtype, pl.Enum | pl.Categorical) for dtype in schema.values())
    if dictionaries > own or _foreign_categories(schema):
        return read_frames(_pyarrow_frames(path, is_stream=False), shard_rows)
    return _read_scan(scan, shard_rows)


def read_arrow_stream(path: Path, shard_rows: int | None) -> Source:
    check_arrow_stream(path)
    source = read_frames(_pyarrow_frames(path, is_stream=True), shard_rows)
    if any(spec.scale == "ordinal" for spec in source.declared.values()):  # Any batch may bring more categories.
        columns = chain.from_iterable(frame.schema.items() for frame in _pyarrow_frames(path, is_stream=True, rows=0))
        declare_orders(source, ((name, dtype.categories) for name, dtype in columns if isinstance(dtype, pl.Enum)))
    return source


def _foreign_categories(schema: pl.Schema) -> list[str]:
    return [
        name for name, dtype in schema.items() if isinstance(dtype, pl.Categorical) and dtype.categories.is_global()
    ]


@contextmanager
def _pyarrow_file(path: Path) -> Iterator[Any]:
    import pyarrow as pa

    try:
        with pa.OSFile(str(path)) as file:
            yield file
    except pa.ArrowException as error:
        raise OSError(error) from None


def _parquet_orders(path: Path, names: list[str]) -> Iterator[tuple[str, list[str]]]:
    """The categories of each of these columns that is ordered, as each row group lists them."""
    from pyarrow.parquet import ParquetFile

    with _pyarrow_file(path) as file:
        parquet = ParquetFile(file)
        ordered = {field.name for field in parquet.schema_arrow if getattr(field.type, "ordered", False)}
        for name in filter(ordered.__contains__, names):
            yield name, []  # It is ordinal even with no rows.
            for group in range(parquet.num_row_groups):
                # Only the first row comes with just the stored dictionary. To that, pyarrow adds the values that were
                # stored without one, as it meets them, which says nothing of their order.
                first = islice(parquet.iter_batches(1, [group], [name]), 1)
                stored = [each for batch in first for each in batch[name].dictionary.to_pylist()]
                yield name, stored
                for batch in parquet.iter_batches(1 << 20, [group], [name]):
                    others = set(batch[name].dictionary.to_pylist()).difference(stored)
                    yield from ((name, [each]) for each in sorted(others))


def _pyarrow_frames(path: Path, is_stream: bool, rows: int | None = None) -> Iterator[pl.DataFrame]:
    """Each has batches that list the same ordered categories. `rows` limits those of each batch."""
    import pyarrow as pa

    with _pyarrow_file(path) as file:
        reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
        held: list[Any] = []
        size, ordered = 0, [place for place, field in enumerate(reader.schema) if getattr(field.type, "ordered", False)]
        for whole in reader if is_stream else map(reader.get_batch, range(reader.num_record_batches)):
            whole.validate(full=True)
            batch = whole.slice(0, rows)
            if size >= _STREAM_BYTES or (
                held and any(batch[at].dictionary != held[0][at].dictionary for at in ordered)
            ):
                yield to_polars(pa.Table.from_batches(held))
                held, size = [], 0
            held.append(batch)
            size += batch.nbytes
        yield to_polars(pa.Table.from_batches(held, reader.schema))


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
    """Each thread takes a few columns at a time, since a cell takes many times more room before it is coded."""
    share = min(max(sum(column_bytes) / _TASKS, _LEAST_TASK_BYTES), _BLOCK_BYTES / 4)
    tasks = groupby(zip(range(len(names)), accumulate(column_bytes), strict=True), lambda each: each[1] // share)

    def read(places: list[int]) -> list[Coded]:
        return [code_column(series) for series in scan.select(pl.nth(places)).collect(engine="in-memory")]

    columns = [*chain.from_iterable(in_parallel(read, ([place for place, _ in task] for _, task in tasks)))]
    return Shard(len(columns[0].codes), dict(zip(names, columns, strict=True)))
