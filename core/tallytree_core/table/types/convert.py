"""A whole dictionary as a type that it does not have. Polars takes the common spellings, and `scalars` what is left."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.table.types import scalars
from tallytree_schemas.datasets import DateOrder, DecimalMark

MOMENT = pl.Datetime("us")
FEW = 64
"""Up to this many values, a Python loop is quicker than a few calls of Polars."""

_ISO_MOMENT = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]{1,6})?Z?$"


def read_each(written: pl.Series, read: Callable[[Any], Any], dtype: pl.DataType) -> pl.Series:
    return pl.Series([None if value is None else read(value) for value in written.to_list()], dtype=dtype)


def null_places(values: pl.Series) -> NDArray[np.intp]:
    """`is_null` plans a query, which takes far longer than comparing and casting a few thousand values."""
    return np.flatnonzero(np.isnan((values == values).cast(pl.Float32).to_numpy()))


def to_text(written: pl.Series) -> pl.Series:
    if written.dtype == pl.Float64:
        return read_each(written, scalars.write_number, pl.String())
    if written.dtype == MOMENT:
        return read_each(written, datetime.isoformat, pl.String())
    return written.cast(pl.String)


def to_integers(written: pl.Series, decimal: DecimalMark) -> pl.Series:
    if written.dtype == pl.Float64:
        return written.set((written != written.floor()) | (written.abs() > scalars.EXACT_INTEGERS), None).cast(pl.Int64)
    if written.dtype != pl.String:
        return written.cast(pl.Int64) if written.dtype == pl.Boolean else _nulls(written, pl.Int64())
    values = written.cast(pl.Int64, strict=False)
    if len(written) > FEW and values.null_count() > written.null_count():
        values = written.str.strip_suffix(f"{decimal}0").cast(pl.Int64, strict=False)
    return _completed(values, written, lambda text: scalars.read_integer(text, decimal))


def stay_exact(integers: pl.Series) -> bool:
    """Whether floats could hold them all."""
    return integers.is_between(-scalars.EXACT_INTEGERS, scalars.EXACT_INTEGERS).all()


def to_floats(written: pl.Series, decimal: DecimalMark) -> pl.Series:
    if written.dtype != pl.String:
        return _nulls(written, pl.Float64()) if written.dtype.is_temporal() else written.cast(pl.Float64)
    pointed = written if decimal == "." else written.str.replace_many([".", ","], [",", "."])
    values = plain_floats(pointed.cast(pl.Float64, strict=False))
    return _completed(values, written, lambda text: scalars.read_float(text, decimal))


def plain_floats(values: pl.Series) -> pl.Series:
    """NaN is missing, and -0.0 is 0.0."""
    numbers = values.to_numpy()
    if np.isnan(numbers).sum() == values.null_count() and not np.signbit(numbers[numbers == 0]).any():
        return values
    return pl.Series(np.where(numbers == 0, 0.0, numbers), nan_to_null=True)


def to_booleans(written: pl.Series) -> pl.Series:
    return read_each(to_text(written), scalars.read_boolean, pl.Boolean())


def to_moments(written: pl.Series, order: DateOrder | None) -> pl.Series:
    if written.dtype != pl.String:
        return written.cast(MOMENT) if written.dtype.is_temporal() else _nulls(written, MOMENT)
    if len(written) <= FEW:
        return read_each(written, lambda text: scalars.read_datetime(text, order), MOMENT)
    if written.str.contains(_ISO_MOMENT).all():
        iso = written.str.strip_suffix("Z").str.replace("T", " ", literal=True)
        moments = iso.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False, cache=False)
    else:
        moments = _days_plus_clocks(written.str.strip_chars(), order)
    return moments.set(~moments.is_between(datetime.min, datetime.max), None)


def _days_plus_clocks(texts: pl.Series, order: DateOrder | None) -> pl.Series:
    """A million moments fall on few days and at few times of day, so the two are read apart."""
    days = texts.str.replace(scalars.CLOCK, "")
    clocks = texts.str.strip_prefix(days).replace("", "T00:00")
    midnights = _read_distinct(days, lambda text: scalars.read_day(text, order), pl.Date()).cast(MOMENT)
    return midnights + _read_distinct(clocks, scalars.read_clock, pl.Duration("us"))


def _read_distinct(texts: pl.Series, read: Callable[[str], Any], dtype: pl.DataType) -> pl.Series:
    distinct = texts.unique()
    return texts.replace_strict(distinct, read_each(distinct, read, dtype), return_dtype=dtype).cast(dtype)


def to_dates(written: pl.Series, order: DateOrder | None) -> pl.Series:
    if written.dtype == pl.String and len(written) <= FEW:
        return read_each(written, lambda text: scalars.read_date(text, order), pl.Date())
    moments = to_moments(written, order)
    days = moments.cast(pl.Date)
    return days.set(days.cast(MOMENT) != moments, None)


def _nulls(written: pl.Series, dtype: pl.DataType) -> pl.Series:
    return pl.Series(dtype=dtype).clear(len(written))


def _completed(values: pl.Series, written: pl.Series, read: Callable[[str], Any]) -> pl.Series:
    """`values`, with `read` tried wherever a cast gave null."""
    if values.null_count() == written.null_count():
        return values
    if len(written) <= FEW:
        pairs = zip(values.to_list(), written.to_list(), strict=True)
        return pl.Series([read(text) if value is None and text else value for value, text in pairs], dtype=values.dtype)
    left = null_places(values)
    return values.scatter(left, read_each(written[left], read, values.dtype))
