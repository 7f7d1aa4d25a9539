"""A caller's values: read as a column's type, and written back as they travel in JSON."""

import math
import reprlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from tallytree_core.table.labels import code_in, has_code_as_label, shared_labels
from tallytree_core.table.types import scalars
from tallytree_core.table.values import DTYPES, MOMENTS, NOUNS, as_declared
from tallytree_schemas.base import Value
from tallytree_schemas.datasets import ColumnSpec, ColumnType
from tallytree_schemas.errors import InvalidValue
from tallytree_schemas.plain import plain


def read_values(values: Sequence[Any], spec: ColumnSpec) -> pl.Series:
    """Read a caller's values as the column's type, position for position, so that "1" finds 1.

    Null, NaN and empty text are missing. A value that cannot be read raises InvalidValue. Among whole numbers, a
    fraction can be read: the result is then Float64.
    """
    if (as_given := _already_typed(values, spec)) is not None:
        return as_declared(as_given, spec)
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
        return as_declared(pl.Series(typed, dtype=DTYPES[spec.type]), spec)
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
    hint = " Write a date as 2020-12-31." if spec.type in MOMENTS else " Give a string." if spec.type == "text" else ""
    detail = f"Column {spec.name!r} holds {NOUNS[spec.type]}, and {shown} cannot be read so.{hint}"
    return InvalidValue(detail, column=spec.name)


def _text(value: Value) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) and value.bit_length() > 1000:
        return None
    if isinstance(value, float):  # JSON turns a whole number past 64 bits into a float, which has lost digits.
        return None if 2**63 <= abs(value) < math.inf else scalars.write_number(value)
    return str(value)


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
        if code in spec.labels:
            return spec.labels[code]
        if (shared := shared_labels(spec).get(text)) and code not in (spec.order or ()):
            detail = f"In column {spec.name!r}, {text!r} labels the codes {', '.join(shared)}. List the codes you mean."
            raise InvalidValue(detail, column=spec.name)
        if code in codes and has_code_as_label(spec):
            detail = f"In column {spec.name!r}, a number means a code, and {code} is only a label. Give it as a string."
            raise InvalidValue(detail, column=spec.name)
        return code

    return read


def to_wire(values: pl.Series) -> list[Value]:
    """Typed values as they travel in JSON, which has no dates and no infinity."""
    listed = values.to_list()
    if values.dtype.is_temporal():
        return [None if value is None else value.isoformat() for value in listed]
    if values.dtype.is_float() and (math.inf in listed or -math.inf in listed):
        return [{math.inf: "Infinity", -math.inf: "-Infinity"}.get(value, value) for value in listed]
    return listed
