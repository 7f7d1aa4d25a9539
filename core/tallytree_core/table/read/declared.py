"""The types that a data frame, Parquet, Arrow or .sav declares, as those of a table."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import polars as pl

from tallytree_core.table.orders import merged_order
from tallytree_core.table.read.objects import text_of
from tallytree_core.table.read.source import Source, listed
from tallytree_core.table.types import convert
from tallytree_schemas.datasets import ColumnSpec, ColumnType
from tallytree_schemas.errors import UnreadableFile

WHOLE_CATEGORIES = "whole numbers"
"""Polars has categories of text only. This namespace marks those that were integers, and survives an Arrow file."""
_DAY_SECONDS = 86_400
_FIRST_DAY, _LAST_DAY = ((moment - datetime(1970, 1, 1)).days for moment in (datetime.min, datetime.max))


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


def declare_orders(source: Source, listings: Iterable[tuple[str, Iterable[str]]]) -> None:
    """Declare ordinal columns from `listings`: a column's name and its categories, for each batch that lists them."""
    orders: dict[str, dict[tuple[str, ...], None]] = {}
    for name, categories in listings:
        orders.setdefault(name, {})[tuple(dict.fromkeys(filter(None, categories)))] = None
    merged = {name: merged_order(list(each)) for name, each in orders.items()}
    source.declared |= {name: _spec(name, pl.Enum(order)) for name, (order, _) in merged.items()}
    if unsettled := [name for name, (_, settled) in merged.items() if not settled]:
        source.notes.append(f"Check: the file settles no one order of categories in {listed(unsettled)}. See `order`.")


def _spec(name: str, dtype: pl.DataType) -> ColumnSpec:
    if isinstance(dtype, pl.Enum):
        order = [category for category in dtype.categories.to_list() if category]
        if _count_upwards(order):
            return ColumnSpec(name=name, type="integer", scale="ordinal")
        return ColumnSpec(name=name, type="text", scale="ordinal", order=order)
    if isinstance(dtype, pl.Categorical) and dtype.categories.namespace() == WHOLE_CATEGORIES:
        return ColumnSpec(name=name, type="integer", scale="nominal")
    if dtype.is_numeric() or dtype == pl.Duration:
        return ColumnSpec(name=name, type="integer" if dtype.is_integer() else "number", float32=dtype == pl.Float32)
    kinds: dict[Any, ColumnType] = {pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "datetime"}
    return ColumnSpec(name=name, type=kinds.get(dtype.base_type(), "text"))


def _count_upwards(order: Sequence[str]) -> bool:
    numbers = pl.Series(order, dtype=pl.String).cast(pl.Int64, strict=False).drop_nulls()
    return bool(order) and numbers.sort().cast(pl.String).to_list() == order


def as_written(values: pl.Series, name: str = "") -> pl.Series:
    """Any flat values as one of the six types that shards hold. `name` is their column's, for errors."""
    dtype = values.dtype
    if dtype == pl.Boolean:
        return values
    if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        return values.cast(pl.Int64)
    if dtype.is_float():
        # By way of its shortest digits, a float32 0.1 is 0.1. Polars would give a float16 those of a float32.
        digits = pl.Series(values.to_numpy().astype(str)) if dtype == pl.Float16 else values
        return convert.plain_floats((digits if dtype == pl.Float64 else digits.cast(pl.String)).cast(pl.Float64))
    if dtype == pl.Duration:
        return values.dt.total_seconds(fractional=True)
    if dtype in (pl.Date, pl.Datetime):
        return _moments(values, name)
    if dtype in (pl.Binary, pl.Time):
        values = convert.read_each(values, text_of, pl.String())
    texts = values.cast(pl.String)
    empty = texts == ""
    return texts.set(empty, None) if empty.any() else texts


def _moments(values: pl.Series, name: str) -> pl.Series:
    days = values.to_physical().cast(pl.Int64)
    if isinstance(values.dtype, pl.Datetime):
        days //= _DAY_SECONDS * {"ms": 10**3, "us": 10**6, "ns": 10**9}[values.dtype.time_unit]
    if not days.is_between(_FIRST_DAY, _LAST_DAY).all():
        raise UnreadableFile(f"Column {name!r} holds a date outside the years 1 to 9999.", column=name)
    if isinstance(values.dtype, pl.Datetime):
        return values.to_physical().cast(pl.Datetime(values.dtype.time_unit)).cast(convert.MOMENT)
    return values
