"""The first cell that stands in the way of a reading, for the note or the error that names it."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tallytree_core.table.read.header import is_moment, is_number
from tallytree_core.table.read.source import shown
from tallytree_core.table.shard import Coded, Shard
from tallytree_core.table.types import convert
from tallytree_core.table.types.scalars import LONGEST, means_missing
from tallytree_core.table.types.survey import (
    LOSES_DIGITS,
    Reading,
    Survey,
    losing_digits,
    read_cell,
    readings_of,
    spread,
)
from tallytree_core.table.values import NOUNS, NUMBERS, Spelling, converted, misfits, without_missing
from tallytree_schemas.datasets import ColumnSpec, ColumnType, ReadOptions
from tallytree_schemas.errors import AmbiguousFile, DoesNotFit

_WITH_UNIT = re.compile(r"-?[$€£¥] ?-?[\d.,]+|-?[\d.,]+\s?(?:[%$€£¥]|[a-zA-Z]{1,3})")


class Fault(NamedTuple):
    row: int
    """From 1, not counting the header."""
    value: str

    def error(self, spec: ColumnSpec, advice: str) -> DoesNotFit:
        detail = f"Column {spec.name!r} takes {NOUNS[spec.type]}, but row {self.row} holds {shown(self.value)}."
        return DoesNotFit(f"{detail} {advice}", column=spec.name, row=self.row)


def ambiguous(spec: ColumnSpec, example: str, is_number: bool, other_way: str = "") -> AmbiguousFile:
    option, choice = ("decimal", "'.' or ','") if is_number else ("date_order", "dmy or mdy")
    either = "a fraction or thousands" if is_number else "a date with the day first or the month first"
    detail = f"In column {shown(spec.name)}, {shown(example)} could be {either}, and no other value tells."
    return AmbiguousFile(f"{detail} Set `{option}` to {choice}{other_way}.", column=spec.name, option=option)


def first_fault(shards: Sequence[Shard], spec: ColumnSpec, spellings: Sequence[Spelling], exact: bool) -> Fault | None:
    """`exact` also counts the values that would lose digits."""
    start = 1
    for shard, spelling in zip(shards, spellings, strict=True):
        column = shard.columns[spec.name]
        if (row := _first_unfit_row(column, spec, spelling, exact)) is not None:
            return Fault(start + row, convert.to_text(column.written.slice(int(column.codes[row]), 1)).item())
        start += shard.rows
    return None


def _first_unfit_row(column: Coded, spec: ColumnSpec, spelling: Spelling, exact: bool) -> int | None:
    written = without_missing(column.written, spec, spelling)
    is_text = written.dtype == pl.String and spec.type != "text"
    reading = Reading(spec.type, spelling.decimal if spec.type in NUMBERS else spelling.date_order)
    # A column that fits badly shows it in its first rows, and would be slow to read whole.
    for row, text in enumerate(written[column.codes[: convert.FEW]].to_list() if is_text else ()):
        if text and len(text) > LONGEST:  # Polars may still read it.
            break
        if text and not means_missing(text) and read_cell(text, reading, exact) is None:
            return row
    bad = np.zeros(len(written), np.bool_)
    bad[misfits(written, converted(written, spec.type, spelling))] = True
    if exact and (lossy := losing_digits(written, spec.type)) is not None:
        bad |= lossy.to_numpy() == 1
    return int(rows.argmax()) if (rows := bad[column.codes]).any() else None


def fault_of(shards: Sequence[Shard], survey: Survey, reading: Reading, exact: bool) -> Fault | None:
    spec = survey.spec.model_copy(update={"type": reading.type})
    return first_fault(shards, spec, [reading.spelling(survey.spelling.missing)] * len(shards), exact)


def last_to_fail(shards: Sequence[Shard], survey: Survey, readings: Sequence[Reading]) -> Fault:
    """The fault of the reading that gets furthest, which is the one that the file's author meant."""
    faults = (fault_of(shards, survey, reading, exact=True) for reading in readings)
    return max(filter(None, faults), default=Fault(1, ""))


def why_text(shards: Sequence[Shard], survey: Survey, options: ReadOptions) -> str | None:
    """A note for a text column that looks as if it held something else. A sample decides only whether to write it."""
    column, name = shards[0].columns[survey.spec.name], shown(survey.spec.name)
    sample = [text for text in spread(column.stored) if text]
    with_digits = [text for text in sample if len(text) <= LONGEST and re.search("[0-9]", text)]

    def mostly(fits: Callable[[str], Any]) -> bool:
        return bool(with_digits) and 2 * sum(bool(fits(text)) for text in with_digits) >= len(sample)

    if mostly(is_number):
        kind: ColumnType = "number"
    elif mostly(is_moment):
        kind = "datetime"
    elif mostly(_WITH_UNIT.fullmatch):
        return f"Check: column {name} is text, since its numbers have units, as in {shown(with_digits[0])}."
    else:
        return None
    row, value = last_to_fail(shards, survey, readings_of([kind], options))
    if kind == "number" and re.search(LOSES_DIGITS[kind], value):
        return f"Column {name} is text, so that {shown(value)} in row {row} keeps its digits."
    noun = "numbers" if kind == "number" else "dates"
    return (
        f"Check: column {name} is text, since row {row} holds {shown(value)} among {noun}. "
        "If that is a mistake, correct the cell or name it in `missing`."
    )
