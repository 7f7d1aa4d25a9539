"""Reading stored columns again as other types. No shard changes."""

import math
from collections.abc import Sequence

import polars as pl

from tallytree_core.table.read.source import shown
from tallytree_core.table.table import Part, Table
from tallytree_core.table.types.faults import Fault, ambiguous, first_fault
from tallytree_core.table.types.joining import as_meant, with_places
from tallytree_core.table.types.survey import Reading, readings_of
from tallytree_core.table.values import MOMENTS, NUMBERS, parse
from tallytree_schemas.datasets import ColumnSpec, ColumnType, ReadOptions
from tallytree_schemas.errors import InvalidRequest


def retype(table: Table, types: dict[str, ColumnType], options: ReadOptions | None = None) -> Table:
    """The same shards, with these columns read as other types. Raises DoesNotFit with the column and the row.

    Of `options`, `decimal` and `date_order` settle what the values of a text column leave open.
    """
    specs, parts, options = {spec.name: spec for spec in table.specs}, table.parts, options or ReadOptions()
    for name, kind in types.items():
        old = table.column(name).spec
        spec = old.model_copy(update={"type": kind, "order": None, "scale": None})
        _check_unsettled(parts, old, spec, options)
        if old.type == kind:
            continue
        parts = as_meant(parts, old, spec)
        if old.type == "text" and not old.labels and kind in NUMBERS + MOMENTS:
            parts = _respelled(parts, spec, options)
        if fault := _fault(parts, spec):
            raise fault.error(spec, "The column is unchanged.")
        specs[name] = _ordered_by_code(parts, spec) if kind == "text" and spec.labels else spec
    return table.with_parts(parts, list(specs.values()))


def _check_unsettled(parts: Sequence[Part], old: ColumnSpec, spec: ColumnSpec, options: ReadOptions) -> None:
    """An option cannot overrule a file's own mark: compaction may have respelled the values since."""
    option, kind = ("decimal", "number") if spec.type in NUMBERS else ("date_order", "datetime")
    if spec.type not in NUMBERS + MOMENTS or not (given := getattr(options, option)):
        return
    wide = spec.model_copy(update={"type": kind})
    for part in (part for part in parts if old.type != "text" or old.labels or part.spelling(spec.name).mark):
        if cell := _first_difference(part, part.spelled(spec.name, **{option: given}), wide):
            detail = f"In column {shown(spec.name)}, {shown(cell)} was read with another `{option}` when it was stored."
            raise InvalidRequest(f"{detail} To change that, upload the file again with this one.", field=option)


def _first_difference(one: Part, other: Part, spec: ColumnSpec) -> str | None:
    differs = one.piece(spec).values != other.piece(spec).values
    return next(iter(one.shard.columns[spec.name].written.filter(differs)), None)


def _ordered_by_code(parts: Sequence[Part], spec: ColumnSpec) -> ColumnSpec:
    labels = parse(pl.Series(list(spec.labels.values())), spec)
    return with_places(spec, [labels, *(part.piece(spec).values for part in parts)])[0]


def _fault(parts: Sequence[Part], spec: ColumnSpec) -> Fault | None:
    spellings = [part.spelling(spec.name) for part in parts]
    return first_fault([part.shard for part in parts], spec, spellings, exact=False)


def _respelled(parts: list[Part], spec: ColumnSpec, options: ReadOptions) -> list[Part]:
    """`parts` under the decimal mark or the date order that reads furthest.

    That is judged on the wider type, or asking for whole numbers would turn the fraction 1.234 into 1234.
    """
    wide = spec.model_copy(update={"type": "number" if spec.type in NUMBERS else "datetime"})
    ways = [[_spelled(part, spec.name, each) for part in parts] for each in readings_of([wide.type], options)]
    reaches = [fault.row if (fault := _fault(way, wide)) else math.inf for way in ways]
    if reaches == [math.inf, math.inf]:
        for one, other in zip(*ways, strict=True):
            if cell := _first_difference(one, other, wide):
                raise ambiguous(spec, cell, spec.type in NUMBERS)
        return parts  # Neither way was shown, so neither may settle a later file.
    return ways[reaches.index(max(reaches))]


def _spelled(part: Part, name: str, reading: Reading) -> Part:
    """A file whose own mark was once decided keeps it."""
    way = reading.spelling()
    return part if part.spelling(name).mark else part.spelled(name, decimal=way.decimal, date_order=way.date_order)
