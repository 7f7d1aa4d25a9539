"""Typed values, from what a file wrote."""

import re

import numpy as np
import polars as pl
from pydantic import ConfigDict

from tallytree_core.table.labels import code_in, label_is_number, without_mark
from tallytree_core.table.types import convert, scalars
from tallytree_schemas.base import Answer
from tallytree_schemas.datasets import ColumnSpec, ColumnType, DateOrder, DecimalMark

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
_WHOLE_BAND = re.compile(r"^([(\[]-?\d+)(, -?\d+)([)\]])$")


class Spelling(Answer):
    """How one file wrote a column. Values that are typed already read as themselves under the plain spelling."""

    model_config = ConfigDict(frozen=True)

    decimal: DecimalMark = "."
    date_order: DateOrder | None = None
    codes: bool = False
    """In a labelled column, text that is both a code and a label is the code."""
    labels: bool = False
    """Such text is the label, whatever the column's type. With neither, it is the label only in a text column."""
    missing: tuple[str, ...] = ()
    """What this file means as missing, beyond the column's own `missing_values`."""

    @property
    def mark(self) -> str | None:
        """The date order or the decimal comma that the file showed."""
        return self.date_order or ("," if self.decimal == "," else None)

    def has_codes(self, kind: ColumnType) -> bool:
        return self.codes or (kind != "text" and not self.labels)


PLAIN = Spelling()


def parse(written: pl.Series, spec: ColumnSpec, spelling: Spelling = PLAIN) -> pl.Series:
    """Read a dictionary as the column's type, position for position. What is missing or does not fit becomes null."""
    return as_declared(converted(without_missing(written, spec, spelling), spec.type, spelling), spec)


def as_declared(values: pl.Series, spec: ColumnSpec) -> pl.Series:
    """Undo a widening on the way here: of the float32 0.1 to 0.10000000149011612, or of (0, 18] to (0.0, 18.0]."""
    if spec.order and spec.order[0].startswith(("(", "[")) and values.dtype == pl.String:
        bands = {_WHOLE_BAND.sub(r"\1.0\2.0\3", band): band for band in spec.order}
        bands |= {band: band for band in spec.order}
        return convert.read_each(values, lambda text: bands.get(text, text), pl.String())
    if not spec.float32 or values.dtype != pl.Float64:
        return values
    narrow, numbers = values.cast(pl.Float32), values.to_numpy()
    short_already = numbers == numbers.clip(-(2**24), 2**24).round()
    (places,) = ((narrow.to_numpy() == numbers) & ~short_already).nonzero()
    return values.clone().scatter(places, narrow[places].cast(pl.String).cast(pl.Float64)) if places.size else values


def converted(written: pl.Series, kind: ColumnType, spelling: Spelling) -> pl.Series:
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
    if spec.labels and (written.dtype == pl.String or spec.type == "text"):
        return _labelled(written, spec, spelling, set(missing), ranges)
    gone = written.is_in(missing).to_numpy() == 1 if written.dtype == pl.String else np.zeros(len(written), np.bool_)
    if ranges and (written.dtype.is_numeric() or spec.type in NUMBERS):
        numbers = as_declared(convert.to_floats(written, spelling.decimal), spec).to_numpy()
        for low, high in ranges:
            gone |= (numbers >= low) & (numbers <= high)
    return written.set(pl.Series(gone), None) if gone.any() else written


def _labelled(
    written: pl.Series, spec: ColumnSpec, spelling: Spelling, missing: set[str], ranges: list[tuple[float, float]]
) -> pl.Series:
    codes = {label: code for code, label in spec.labels.items()}
    if written.dtype != pl.String or spelling.has_codes(spec.type):
        codes = {label: code for label, code in codes.items() if not (label in spec.labels or label_is_number(label))}

    def read(text: str) -> str | None:
        code = codes.get(text) or code_in(text, spec, spelling.decimal if written.dtype == pl.String else ".")
        number = scalars.read_float(code) if ranges else None
        if code in missing or (number is not None and any(low <= number <= high for low, high in ranges)):
            return None
        return spec.labels.get(code, code) if spec.type == "text" else without_mark(code) if text in codes else text

    return convert.read_each(convert.to_text(written), read, pl.String())


def misfits(written: pl.Series, values: pl.Series) -> list[int]:
    """The positions at which `values` is null, though `written` holds something that does not mean missing."""
    if values.null_count() == written.null_count():
        return []
    places = convert.null_places(values)
    cells = zip(places.tolist(), written[places].to_list(), strict=True)
    return [place for place, cell in cells if cell is not None and not scalars.means_missing(str(cell))]


def is_ordered(spec: ColumnSpec) -> bool:
    """Whether "less than" means something for this column."""
    return spec.order is not None if spec.type == "text" else spec.type != "boolean"
