"""Typed values: from what a file or a caller wrote, and back to what travels in JSON."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_schemas.base import Answer, Value
from tallytree_schemas.datasets import ColumnSpec, ColumnType
from tallytree_schemas.errors import InvalidValue

DTYPES: dict[ColumnType, pl.DataType] = {
    "text": pl.String(),
    "integer": pl.Int64(),
    "number": pl.Float64(),
    "boolean": pl.Boolean(),
    "date": pl.Date(),
    "datetime": pl.Datetime("us"),
}


class Spelling(Answer):
    """How one file wrote a column's numbers or dates."""

    decimal: str = "."


def parse(written: pl.Series, spec: ColumnSpec, spelling: Spelling | None = None) -> pl.Series:
    """Read a dictionary as the column's type, position for position. Missing values become null."""
    return written.cast(DTYPES[spec.type], strict=False)


def read_values(values: Sequence[Any], spec: ColumnSpec) -> pl.Series:
    """Read a caller's values as the column's type, position for position, so that "1" finds 1.

    Null is missing. A value that cannot be read raises InvalidValue. Among whole numbers, a fraction can be read:
    the result is then Float64.
    """
    try:
        return pl.Series(
            [None if value is None else _READERS[spec.type](value) for value in values], dtype=DTYPES[spec.type]
        )
    except (ValueError, TypeError) as error:
        raise InvalidValue(f"Column {spec.name!r} holds {spec.type} values: {error}", column=spec.name) from None


_READERS: dict[ColumnType, Any] = {
    "text": str,
    "integer": int,
    "number": float,
    "boolean": lambda value: str(value).lower() in ("true", "1"),
    "date": lambda value: date.fromisoformat(str(value)),
    "datetime": lambda value: datetime.fromisoformat(str(value)),
}


def to_wire(values: pl.Series) -> list[Value]:
    """Typed values as they travel in JSON."""
    if values.dtype.is_temporal():
        return [value and value.isoformat() for value in values]
    return values.to_list()


def is_ordered(spec: ColumnSpec) -> bool:
    """Whether "less than" means something for this column."""
    return spec.order is not None if spec.type == "text" else spec.type != "boolean"


def category_order(values: pl.Series, spec: ColumnSpec) -> NDArray[np.uint32]:
    """The positions of `values` from first category to last: declared order, else ascending, and missing last."""
    if spec.order is None:
        return values.arg_sort(nulls_last=True).to_numpy()
    declared = values.cast(pl.Enum(spec.order), strict=False)
    keys = pl.DataFrame({"declared": declared, "value": values})
    return keys.select(pl.arg_sort_by("declared", "value", nulls_last=True)).to_series().to_numpy()
