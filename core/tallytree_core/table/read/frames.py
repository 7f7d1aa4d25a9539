"""Typed sources: data frames, and the blocks of Parquet, Arrow and .sav files. Their columns keep their types."""

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from tallytree_core.table.encode import encode
from tallytree_core.table.read import convert
from tallytree_core.table.read.machine import THREADED_ROWS, in_parallel
from tallytree_core.table.read.objects import series_of, text_of
from tallytree_core.table.read.source import Source, check_columns, joined, listed, rows_per_shard, unique_names
from tallytree_core.table.shard import Shard
from tallytree_schemas.datasets import ColumnSpec, ColumnType
from tallytree_schemas.errors import InvalidRequest, UnreadableFile

_WHOLE_CATEGORIES = "whole numbers"
"""Polars has categories of text only. This namespace marks those that were integers, and survives an Arrow file."""
_DAY_SECONDS = 86_400
_FIRST_DAY, _LAST_DAY = ((moment - datetime(1970, 1, 1)).days for moment in (datetime.min, datetime.max))


def to_polars(source: Any) -> pl.DataFrame:
    """A data frame, a list of dicts or a dict of lists. As an Arrow file, the result loads as `source` does."""
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.lazy().collect() if isinstance(source, pl.LazyFrame) else source
    try:
        headings, columns = _columns(source)
    except UnicodeError:
        raise UnreadableFile("The table holds text that is not valid Unicode.") from None
    if len(set(map(len, columns))) > 1:
        raise InvalidRequest("The columns of the table differ in length.")
    names = unique_names([text_of(heading) for heading in headings])
    return pl.DataFrame([column.alias(name) for name, column in zip(names, columns, strict=True)])


def _columns(source: Any) -> tuple[list[Any], list[pl.Series]]:
    if isinstance(source, Mapping):
        return list(source), [_from_values(values) for values in source.values()]
    if isinstance(source, list | tuple) and all(isinstance(row, Mapping) for row in source):
        keys = list({key: None for row in source for key in row})
        check_columns(len(keys))
        return keys, [series_of([row.get(key) for row in source]) for key in keys]
    import narwhals as nw

    if nw.dependencies.is_pandas_dataframe(source):
        if any(name is not None and name not in source.columns for name in source.index.names):
            source = source.reset_index(allow_duplicates=True)  # An index that has a name is data.
        each = in_parallel if len(source) >= THREADED_ROWS else map
        return list(source.columns), list(each(_from_pandas, [column for _, column in source.items()]))
    if nw.dependencies.is_pyarrow_table(source):
        return source.column_names, [_from_arrow(column) for column in source.columns]
    if nw.dependencies.is_into_series(source):
        raise InvalidRequest("A series is one column, not a table. Give its `to_frame()`.")
    frame = nw.from_native(source, pass_through=True)
    if isinstance(frame, nw.DataFrame | nw.LazyFrame):
        source = frame.lazy().collect().to_polars()
    elif not hasattr(source, "__arrow_c_stream__"):
        kind = type(source).__name__
        raise InvalidRequest(f"A table is a path, a data frame, a list of dicts or a dict of lists; not a {kind}.")
    table = pl.DataFrame(source)
    return table.columns, table.get_columns()


def _from_values(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if hasattr(values, "iloc"):
        return _from_pandas(values)
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf":
        return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False))
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InvalidRequest("Each column of a dict must be a list of values.")
    return series_of(list(values))


def _from_pandas(column: Any) -> pl.Series:
    dtype = column.dtype
    if dtype.name == "category":
        # The code of a missing value, -1, is no unsigned number.
        codes = pl.Series(column.array.codes).cast(pl.UInt32, strict=False)
        return _categorical(_from_pandas(dtype.categories.to_series()), codes, dtype.ordered)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return _from_values(column.to_numpy())
    if dtype.kind in "mM" and hasattr(column.array, "as_unit"):
        moments = pl.Series(column.array.as_unit("us").to_numpy(f"{dtype.kind}8[us]"))
        return moments.dt.replace_time_zone("UTC") if getattr(dtype, "tz", None) else moments
    if getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(column.array.__arrow_array__())
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        return pl.Series(column.to_numpy(dtype.numpy_dtype, na_value=0)).set(pl.Series(column.isna().to_numpy()), None)
    return series_of(column.to_numpy(object, na_value=None).tolist())


def _from_arrow(column: Any) -> pl.Series:
    if not hasattr(column.type, "ordered"):
        return pl.Series(column)
    whole = column.combine_chunks()
    return _categorical(pl.Series(whole.dictionary), pl.Series(whole.indices), column.type.ordered)


def _categorical(categories: pl.Series, codes: pl.Series, ordered: bool) -> pl.Series:
    if ordered:
        texts = convert.to_text(as_written(categories))
        categories = texts.cast(pl.Enum(texts.drop_nulls().unique(maintain_order=True)))
    elif categories.dtype == pl.String or categories.dtype.is_signed_integer():
        namespace = _WHOLE_CATEGORIES if categories.dtype != pl.String else ""
        categories = categories.cast(pl.String).cast(pl.Categorical(pl.Categories(uuid.uuid4().hex, namespace)))
    return categories.gather(codes)


def read_frames(frames: Iterator[pl.DataFrame], shard_rows: int | None) -> Source:
    """There is at least one frame, and the first gives the columns."""
    first = next(frames)
    source = Source(first.columns)
    declare(source, first.schema)
    source.shards = code_frames(chain([first], frames), source, shard_rows)
    return source


def declare(source: Source, schema: Mapping[str, pl.DataType]) -> None:
    """Give `source` the types of its columns. Whether wide integers fit 64 bits is left to their values."""
    notes: dict[str, list[str]] = {}
    for name, dtype in zip(source.names, schema.values(), strict=True):
        if dtype in (pl.UInt64, pl.Int128, pl.UInt128) or (isinstance(dtype, pl.Decimal) and dtype.scale == 0):
            continue
        source.declared[name] = _spec(name, dtype)
        if isinstance(dtype, pl.Datetime) and dtype.time_zone:
            notes.setdefault("Times are in UTC in {}.", []).append(name)
        elif dtype == pl.Duration:
            notes.setdefault("Durations are in seconds in {}.", []).append(name)
        elif dtype.is_nested():
            notes.setdefault("Nested values are JSON text in {}.", []).append(name)
    source.notes += [note.format(listed(names)) for note, names in notes.items()]


def _spec(name: str, dtype: pl.DataType) -> ColumnSpec:
    if isinstance(dtype, pl.Enum):
        order = [category for category in dtype.categories.to_list() if category]
        if _count_upwards(order):
            return ColumnSpec(name=name, type="integer", scale="ordinal")
        return ColumnSpec(name=name, type="text", scale="ordinal", order=order)
    if isinstance(dtype, pl.Categorical) and dtype.categories.namespace() == _WHOLE_CATEGORIES:
        return ColumnSpec(name=name, type="integer", scale="nominal")
    if dtype.is_numeric() or dtype == pl.Duration:
        return ColumnSpec(name=name, type="integer" if dtype.is_integer() else "number")
    kinds: dict[Any, ColumnType] = {pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "datetime"}
    return ColumnSpec(name=name, type=kinds.get(dtype.base_type(), "text"))


def _count_upwards(order: Sequence[str]) -> bool:
    numbers = pl.Series(order, dtype=pl.String).cast(pl.Int64, strict=False).drop_nulls()
    return bool(order) and numbers.sort().cast(pl.String).to_list() == order


def code_frames(frames: Iterable[pl.DataFrame], source: Source, shard_rows: int | None) -> Iterator[Shard]:
    step = rows_per_shard(len(source.names), shard_rows)
    blocks = (frame.slice(start, step) for frame in frames for start in range(0, frame.height or 1, step))
    return joined((code_frame(block, source.names) for block in blocks), shard_rows)


def code_frame(frame: pl.DataFrame, names: Sequence[str]) -> Shard:
    columns = [_flat(series).alias(name) for name, series in zip(names, frame.get_columns(), strict=True)]
    return encode(pl.DataFrame(columns), as_written)


def _flat(series: pl.Series) -> pl.Series:
    if isinstance(series.dtype, pl.BaseExtension):
        series = series.ext.storage()
    if series.dtype.is_nested() or series.dtype == pl.Object:
        return convert.read_each(series, text_of, pl.String())
    return series.cast(pl.String) if series.dtype == pl.Null else series


def as_written(values: pl.Series) -> pl.Series:
    """Any flat values as one of the six types that shards hold."""
    dtype = values.dtype
    if dtype == pl.Boolean:
        return values
    if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        return values.cast(pl.Int64)
    if dtype.is_float():
        # By way of its shortest digits, a float32 0.1 is 0.1.
        return convert.plain_floats((values if dtype == pl.Float64 else values.cast(pl.String)).cast(pl.Float64))
    if dtype == pl.Duration:
        return values.dt.total_seconds(fractional=True)
    if dtype in (pl.Date, pl.Datetime):
        return _moments(values)
    if dtype in (pl.Binary, pl.Time):
        values = convert.read_each(values, _bytes_as_text if dtype == pl.Binary else text_of, pl.String())
    texts = values.cast(pl.String)
    empty = texts == ""
    return texts.set(empty, None) if empty.any() else texts


def _bytes_as_text(value: bytes) -> str:
    return value.decode(errors="backslashreplace")


def _moments(values: pl.Series) -> pl.Series:
    days = values.to_physical().cast(pl.Int64)
    if isinstance(values.dtype, pl.Datetime):
        days //= _DAY_SECONDS * {"ms": 10**3, "us": 10**6, "ns": 10**9}[values.dtype.time_unit]
    if not days.is_between(_FIRST_DAY, _LAST_DAY).all():
        raise UnreadableFile(f"Column {values.name!r} holds a date outside the years 1 to 9999.", column=values.name)
    if isinstance(values.dtype, pl.Datetime):
        return values.to_physical().cast(pl.Datetime(values.dtype.time_unit)).cast(convert.MOMENT)
    return values
