"""Typed values: from what a file or a caller wrote, and back to what travels in JSON."""

import math
import reprlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
from pydantic import ConfigDict

from tallytree_core.table.types import convert, scalars
from tallytree_schemas.base import Answer, Value
from tallytree_schemas.datasets import ColumnSpec, ColumnType, DateOrder, DecimalMark
from tallytree_schemas.errors import InvalidValue
from tallytree_schemas.plain import plain

NUMBERS: tuple[ColumnType, ...] = ("integer", "number")
MOMENTS: tuple[ColumnType, ...] = ("date", "datetime")
DTYPES: dict[ColumnType, pl.DataType] = {
    "text": pl.String(),
    "integer": pl.Int64(),
    "number": pl.Float64(),
    "boolean": pl.Boolean(),
    "date": pl.Date(),
    "datetime": convert.MOMENT,
}
NOUNS: dict[ColumnType, str] = {
    "text": "text",
    "integer": "whole numbers",
    "number": "numbers",
    "boolean": "true or false",
    "date": "dates",
    "datetime": "dates with times",
}


class Spelling(Answer):
    """How one file wrote a column. Values that are typed already read as themselves under the plain spelling."""

    model_config = ConfigDict(frozen=True)

    decimal: DecimalMark = "."
    date_order: DateOrder | None = None
    codes: bool = False
    """In a labelled column, text that is both a code and a label is the code."""
    missing: tuple[str, ...] = ()
    """What this file means as missing, beyond the column's own `missing_values`."""


PLAIN = Spelling()


def parse(written: pl.Series, spec: ColumnSpec, spelling: Spelling | None = None) -> pl.Series:
    """Read a dictionary as the column's type, position for position. What is missing or does not fit becomes null."""
    spelling = spelling or PLAIN
    return _converted(without_missing(written, spec, spelling), spec.type, spelling)


def _converted(written: pl.Series, kind: ColumnType, spelling: Spelling) -> pl.Series:
    if written.dtype == DTYPES[kind]:
        return written
    match kind:
        case "text":
            return convert.to_text(written)
        case "integer":
            return convert.to_integers(written, spelling.decimal)
        case "number":
            return convert.to_floats(written, spelling.decimal)
        case "boolean":
            return convert.to_booleans(written)
        case "date":
            return convert.to_dates(written, spelling.date_order)
        case "datetime":
            return convert.to_moments(written, spelling.date_order)


def without_missing(written: pl.Series, spec: ColumnSpec, spelling: Spelling = PLAIN) -> pl.Series:
    """`written` with null for what was declared missing, and with labels for codes or the reverse, as `spec` holds."""
    if not (spec.labels or spec.missing_values or spec.missing_ranges or spelling.missing):
        return written
    missing = [*spec.missing_values, *spelling.missing]
    ranges = [(number, number) for text in missing if (number := scalars.read_float(text)) is not None]
    ranges += spec.missing_ranges
    if spec.labels:
        return _labelled(written, spec, spelling, set(missing), ranges)
    gone = written.is_in(missing).to_numpy() == 1 if written.dtype == pl.String else np.zeros(len(written), np.bool_)
    if ranges and (written.dtype.is_numeric() or spec.type in NUMBERS):
        numbers = convert.to_floats(written, spelling.decimal).to_numpy()
        for low, high in ranges:
            gone |= (numbers >= low) & (numbers <= high)
    return written.set(pl.Series(gone), None) if gone.any() else written


def _labelled(
    written: pl.Series, spec: ColumnSpec, spelling: Spelling, missing: set[str], ranges: list[tuple[float, float]]
) -> pl.Series:
    are_codes = written.dtype != pl.String or spelling.codes or spec.type != "text"
    codes = {label: code for code, label in spec.labels.items() if not (are_codes and label_is_number(label))}

    def read(text: str) -> str | None:
        code = codes.get(text) or code_in(text, spec, spelling.decimal)
        number = scalars.read_float(code) if ranges else None
        if code in missing or (number is not None and any(low <= number <= high for low, high in ranges)):
            return None
        return spec.labels.get(code, code) if spec.type == "text" else codes.get(text, text)

    return convert.read_each(convert.to_text(written), read, pl.String())


def label_is_number(label: str) -> bool:
    return label[-1:].isdigit() and scalars.read_number(label) is not None


def code_in(text: str, spec: ColumnSpec, decimal: DecimalMark = ".") -> str:
    """The code of a labelled column that `text` spells: a CSV may have 1.00 for 1."""
    if text in spec.labels or (text[:1] == "0" and text[1:2].isdigit()):
        return text
    number = scalars.read_number(text, decimal)
    return text if number is None else str(number)


def misfits(written: pl.Series, values: pl.Series) -> list[int]:
    """The positions at which `values` is null, though `written` holds something that does not mean missing."""
    if values.null_count() == written.null_count():
        return []
    places = np.flatnonzero(values.is_null().to_numpy())
    cells = zip(places.tolist(), written[places].to_list(), strict=True)
    return [place for place, cell in cells if cell is not None and not scalars.means_missing(str(cell))]


def read_values(values: Sequence[Any], spec: ColumnSpec) -> pl.Series:
    """Read a caller's values as the column's type, position for position, so that "1" finds 1.

    Null, NaN and empty text are missing. A value that cannot be read raises InvalidValue. Among whole numbers, a
    fraction can be read: the result is then Float64.
    """
    if (as_given := _already_typed(values, spec)) is not None:
        return as_given
    read = _label_reader(spec) if spec.labels else _READERS[spec.type]
    typed: list[Any] = []
    for value in values:
        given = value if type(value) in (str, int, float) else plain(value)
        if given is None or given == "" or given != given:
            typed.append(None)
        elif type(given) in (list, dict) or (result := read(given)) is None:
            raise _unreadable(value, spec)
        else:
            typed.append(result)
    if spec.type == "integer" and float in set(map(type, typed)):
        if any(isinstance(each, int) and abs(each) >= scalars.EXACT_INTEGERS for each in typed):
            detail = f"Column {spec.name!r} holds whole numbers: long ones cannot be listed together with fractions."
            raise InvalidValue(detail, column=spec.name)
        return pl.Series(typed, dtype=pl.Float64)
    try:
        return pl.Series(typed, dtype=DTYPES[spec.type])
    except UnicodeError:
        raise InvalidValue(f"A value for column {spec.name!r} is not valid Unicode.", column=spec.name) from None


def _already_typed(values: Sequence[Any], spec: ColumnSpec) -> pl.Series | None:
    """Most callers give text for text and integers for integers, and those need no look one by one."""
    own = {"text": str, "integer": int}.get(spec.type)
    if not spec.labels and set(map(type, values)) == {own} and "" not in values:
        with suppress(TypeError, OverflowError, UnicodeError):
            return pl.Series(values, dtype=DTYPES[spec.type])
    return None


def _unreadable(value: Any, spec: ColumnSpec) -> InvalidValue:
    shown = "so long a number" if isinstance(value, int) and value.bit_length() > 1000 else reprlib.repr(value)
    hint = " Write a date as 2020-12-31." if spec.type in MOMENTS else ""
    detail = f"Column {spec.name!r} holds {NOUNS[spec.type]}, and {shown} cannot be read so.{hint}"
    return InvalidValue(detail, column=spec.name)


def _text(value: Value) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) and value.bit_length() > 1000:
        return None
    return scalars.write_number(value) if isinstance(value, float) else str(value)


def _number(value: Value) -> int | float | None:
    if not isinstance(value, str):
        return value
    number = scalars.read_number(value)
    # A caller's "1,234" could mean either.
    return None if "," in value and scalars.read_number(value, ",") is not None else number


def _integer(value: Value) -> int | float | None:
    number = _number(value)
    if number is None or (isinstance(number, float) and not number.is_integer()):
        return number
    return int(number) if -(2**63) <= number < 2**63 else math.inf if number > 0 else -math.inf


def _float(value: Value) -> float | None:
    number = _number(value)
    return None if number is None or (isinstance(number, int) and number.bit_length() > 1023) else number + 0.0


_READERS: dict[ColumnType, Callable[[Value], Any]] = {
    "text": _text,
    "integer": _integer,
    "number": _float,
    "boolean": lambda value: scalars.read_boolean(_text(value) or ""),
    "date": lambda value: scalars.read_date(value) if isinstance(value, str) else None,
    "datetime": lambda value: scalars.read_datetime(value) if isinstance(value, str) else None,
}


def _label_reader(spec: ColumnSpec) -> Callable[[Value], Any]:
    """A number is a code. Text is what the column holds, if it can be: a label among text, a number among numbers."""
    codes = {label: code for code, label in spec.labels.items()}

    def read(value: Value) -> Any:
        text = _text(value) or ""
        if spec.type != "text":
            number = _READERS[spec.type](value)
            return _READERS[spec.type](codes[text]) if number is None and text in codes else number
        if isinstance(value, str) and text in codes:
            return text
        code = code_in(text, spec)
        if code not in spec.labels and (shared := [c for label, c in codes.items() if label == f"{text} ({c})"]):
            detail = f"In column {spec.name!r}, {text!r} labels the codes {', '.join(shared)}. List the codes you mean."
            raise InvalidValue(detail, column=spec.name)
        return spec.labels.get(code, code)

    return read


def to_wire(values: pl.Series) -> list[Value]:
    """Typed values as they travel in JSON, which has no dates and no infinity."""
    listed = values.to_list()
    if values.dtype.is_temporal():
        return [None if value is None else value.isoformat() for value in listed]
    if values.dtype.is_float() and (math.inf in listed or -math.inf in listed):
        return [{math.inf: "Infinity", -math.inf: "-Infinity"}.get(value, value) for value in listed]
    return listed


def is_ordered(spec: ColumnSpec) -> bool:
    """Whether "less than" means something for this column."""
    return spec.order is not None if spec.type == "text" else spec.type != "boolean"
