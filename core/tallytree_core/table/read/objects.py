"""Columns of Python objects: the cells of a workbook, of a .sav file, or of a caller's lists."""

import json
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from tallytree_core.table.types import convert, scalars

_DTYPES: dict[frozenset[type], pl.DataType] = {
    frozenset(): pl.String(),
    frozenset({str}): pl.String(),
    frozenset({bool}): pl.Boolean(),
    frozenset({int}): pl.Int64(),
    frozenset({float}): pl.Float64(),
    frozenset({date}): pl.Date(),
}


def series_of(values: Sequence[Any]) -> pl.Series:
    """Values of one kind keep their type, and a mixture becomes text."""
    kinds = _kinds(values)
    if kinds not in _DTYPES:
        values = [_plain(value) for value in values]
        kinds = _kinds(values)
    if kinds == {int, float} and all(abs(value) < scalars.EXACT_INTEGERS for value in values if type(value) is int):
        return pl.Series(values, dtype=pl.Float64)
    if datetime in kinds and kinds <= {date, datetime}:
        return convert.to_moments(texts_of(values), None)
    if len(kinds) == 1 and kinds <= {timedelta, Decimal}:
        return pl.Series(values)
    if kinds == {int} and not all(-(2**63) <= value < 2**63 for value in values if value):
        return texts_of(values)
    return pl.Series(values, dtype=_DTYPES[kinds]) if kinds in _DTYPES else texts_of(values)


def _kinds(values: Sequence[Any]) -> frozenset[type]:
    return frozenset(map(type, values)) - {type(None)}


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    if isinstance(value, np.generic):
        value = float(str(value)) if isinstance(value, np.floating) else value.item()  # A float32 0.1 means 0.1.
    if type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float | Decimal) and value != value):
        return None
    return datetime.combine(value.date(), value.timetz()) if isinstance(value, datetime) else value


def texts_of(values: Sequence[Any]) -> pl.Series:
    return pl.Series([None if value is None else text_of(value) for value in values], dtype=pl.String)


def text_of(value: Any) -> str:
    if isinstance(value, float):
        return scalars.write_number(value)
    if isinstance(value, timedelta):
        return scalars.write_number(value.total_seconds())
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, bool | dict | list | tuple):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=text_of)
    return str(value)
