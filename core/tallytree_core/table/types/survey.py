"""The ways in which a column can be read, narrowed by every value of every shard."""

import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from itertools import filterfalse
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from tallytree_core.table.numerals import Numerals
from tallytree_core.table.shard import Coded
from tallytree_core.table.types import convert, scalars
from tallytree_core.table.values import MOMENTS, NUMBERS, PLAIN, Spelling, converted, misfits, without_missing
from tallytree_schemas.datasets import ColumnSpec, ColumnType, ReadOptions

_SAMPLE = 16
_FEW_TO_MATCH = 1500
"""Up to this many cells, Python has matched them before Polars has planned to."""
_LEADING_ZERO_OR_PHONE = r"^[+-]?0[0-9]|^\+[0-9]{8,}$"
_GROUP = r"[^0-9eE][0-9]{3}"
_LONG_GROUPED = rf"(?:9|[0-9]{{2,3}}|[0-9]{_GROUP})(?:{_GROUP}){{5,}}"
_TOO_LONG_FOR_A_FLOAT = rf"^[+-]?(?:9[0-9]{{15}}|[0-9]{{17,}}|{_LONG_GROUPED})(?:[.,]0*)?$"
LOSES_DIGITS: dict[ColumnType, str] = {
    "integer": _LEADING_ZERO_OR_PHONE,
    "number": f"{_LEADING_ZERO_OR_PHONE}|{_TOO_LONG_FOR_A_FLOAT}",
}
"""Text that could be read as the type, but would not come back as it was written."""

_READERS: dict[ColumnType, Callable[..., Any]] = {
    "boolean": lambda text, _: scalars.read_boolean(text),
    "integer": scalars.read_integer,
    "number": scalars.read_float,
    "date": scalars.read_date,
    "datetime": scalars.read_datetime,
}


class Reading(NamedTuple):
    type: ColumnType
    mark: str | None = None
    """The decimal mark of numbers, or the order of dates."""

    def spelling(self, missing: tuple[str, ...] = ()) -> Spelling:
        return _spelling(self.mark, missing)


Readings: TypeAlias = tuple[Reading, ...]


@lru_cache
def _spelling(mark: str | None, missing: tuple[str, ...]) -> Spelling:
    return Spelling.model_validate({"decimal" if mark in (".", ",") else "date_order": mark, "missing": missing})


def readings_of(types: Iterable[ColumnType], options: ReadOptions) -> Readings:
    decimals = [options.decimal] if options.decimal else [".", ","]
    orders = [options.date_order] if options.date_order else ["dmy", "mdy"]
    marks: dict[ColumnType, Any] = dict.fromkeys(NUMBERS, decimals) | dict.fromkeys(MOMENTS, orders)
    return tuple(Reading(kind, mark) for kind in types for mark in marks.get(kind, [None]))


class Survey:
    """What one column's dictionaries have shown so far."""

    def __init__(self, spec: ColumnSpec, readings: Readings, known: bool, spelling: Spelling = PLAIN) -> None:
        """`known` says that the type was given. Otherwise only true and false make a boolean."""
        self.spec, self.known, self.spelling = spec, known, spelling
        self.tried = readings
        self.readings = readings
        """Those that fit every value, the best first."""
        self.filled = False
        """Whether some cell holds more than a word for "missing"."""
        self.ambiguous: str | None = None
        """A cell that two marks read differently."""
        self.missing_words: set[str] = set()
        self.empty = True

    def see(self, column: Coded) -> None:
        if not isinstance(stored := column.stored, Numerals) or self.spec.labels:
            self._see(column.written)
            return
        # A few cells as text usually leave only readings on which the numbers themselves can be judged.
        self._see(pl.Series(spread(stored), dtype=pl.String))
        self._see(stored.others)
        if not self.empty and (not self.readings or (self.filled and self.readings == (Reading("number", "."),))):
            return  # Every numeral is a number.
        numbers = stored.numbers()
        plain = all(each.type in NUMBERS and (each.mark == "." or numbers.dtype == pl.Int64) for each in self.readings)
        self._see(numbers if plain else column.written)

    def _see(self, written: pl.Series) -> None:
        if self.empty:
            self.empty = written.null_count() == len(written)
        if self.readings:
            written = without_missing(written, self.spec, self.spelling)
            (self._see_text if written.dtype == pl.String else self._see_typed)(written)

    def _see_typed(self, values: pl.Series) -> None:
        if values.null_count() == len(values):
            return
        self.filled = True
        sure = NUMBERS if values.dtype == pl.Int64 and self.spec.type != "number" else ()
        self.readings = tuple(way for way in self.readings if way.type in sure or _read_all(values, way) is not None)

    def _see_text(self, written: pl.Series) -> None:
        if len(written) > convert.FEW:
            self._see_each(spread(written))  # A few values rule out most readings, and spare the rest a pass.
            if plain := _plain_numbers(self.readings):
                others = _not_matching(written, plain)
                self.filled |= len(others) < len(written) - written.null_count()
                written = others
        if len(written) <= convert.FEW:
            self._see_each(written.to_list())
        elif self.readings:
            self._see_all(written)

    def _see_each(self, texts: list[str | None]) -> None:
        for text in texts:
            if text is not None and self.readings:
                self._see_one(text)

    def _see_one(self, text: str) -> None:
        if (plain := _plain_numbers(self.readings)) and plain.fullmatch(text):
            self.filled = True
        elif len(text) > scalars.LONGEST:
            self.readings, self.filled = (), True
        elif scalars.means_missing(text):
            self.missing_words.add(text)
        else:
            self.filled = True
            self.readings, ambiguous = _narrowed(text, self.readings, self.known)
            self.ambiguous = self.ambiguous or (text if ambiguous else None)

    def _see_all(self, written: pl.Series) -> None:
        # Most dates start with the year or name the month, and are then read alike in either order.
        alike = self.readings[0].type in MOMENTS and not written.str.contains(r"^\s*[0-9]{1,2}[-/.][0-9]").any()
        fit = cache(partial(_read_all, written))
        found = {each: fit(Reading(each.type) if alike else each) for each in self.readings}
        fitting = {each: values for each, values in found.items() if values is not None}
        self.readings = tuple(fitting)
        if not fitting:
            return
        (first, values), *others = fitting.items()
        self.filled |= values.null_count() < len(values)
        if values.null_count() > written.null_count():
            self.missing_words.update(written.filter(values.is_null()).drop_nulls().to_list())
        for other, other_values in others:
            if other.mark != first.mark and not self.ambiguous:
                self.ambiguous = next(iter(written.filter(values != other_values).head(1)), None)


def _read_all(written: pl.Series, reading: Reading) -> pl.Series | None:
    """None unless `reading` fits every value."""
    values = converted(written, reading.type, reading.spelling())
    if misfits(written, values):
        return None
    lossy = losing_digits(written, reading.type)
    return None if lossy is not None and lossy.any() else values


def losing_digits(written: pl.Series, kind: ColumnType) -> pl.Series | None:
    """Which values would not come back from `kind` as they were written. None if no value of their type can fail."""
    if written.dtype == pl.Int64 and kind == "number":
        return written.cast(pl.Float64).cast(pl.Int128) != written.cast(pl.Int128)
    return written.str.contains(LOSES_DIGITS[kind]) if written.dtype == pl.String and kind in LOSES_DIGITS else None


def spread(written: pl.Series | Numerals) -> list[Any]:
    """A few values, evenly spaced."""
    return [written.item(place) for place in range(0, len(written), len(written) // _SAMPLE + 1)]


@lru_cache
def _plain_numbers(readings: Readings) -> re.Pattern[str] | None:
    """Cells that all of `readings` are sure to fit, and to read alike."""
    kinds, marks = {each.type for each in readings}, {each.mark for each in readings}
    if not kinds or not kinds.issubset(NUMBERS):
        return None
    fraction = f"(?:[{marks.pop()}][{'0' if 'integer' in kinds else '0-9'}]{{1,30}})?" if len(marks) == 1 else ""
    return re.compile(f"^-?(?:0|[1-9][0-9]{{0,14}}){fraction}$")


def _not_matching(written: pl.Series, pattern: re.Pattern[str]) -> pl.Series:
    if len(written) > _FEW_TO_MATCH:
        return written.filter(~written.str.contains(pattern.pattern))
    return pl.Series([*filterfalse(pattern.fullmatch, filter(None, written.to_list()))], dtype=pl.String)


@lru_cache(1 << 14)
def _narrowed(text: str, readings: Readings, known: bool) -> tuple[Readings, bool]:
    """The readings that fit `text`, and whether their marks disagree on it."""
    if not known and text.lower() not in ("true", "false"):
        readings = tuple(each for each in readings if each.type != "boolean")
    values = {each: value for each in readings if (value := read_cell(text, each)) is not None}
    disagree = any(a.mark != b.mark and values[a] != values[b] for a in values for b in values if _alike(a, b))
    return tuple(values), disagree


def _alike(one: Reading, other: Reading) -> bool:
    return one.type == other.type or (one.type in NUMBERS and other.type in NUMBERS)


def read_cell(text: str, reading: Reading, exact: bool = True) -> Any:
    """None if `text` does not fit or, where `exact`, would lose digits."""
    if exact and reading.type in LOSES_DIGITS and re.search(LOSES_DIGITS[reading.type], text):
        return None
    return _READERS[reading.type](text, reading.mark)
