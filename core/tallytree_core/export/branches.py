"""What the exports that score have in common: the forms in which they may be given a value that the tree names."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from tallytree_core.scoring.regions import Listed, Region, magnitude, stated_regions
from tallytree_core.table.types.scalars import read_float
from tallytree_schemas.base import Value
from tallytree_schemas.datasets import ColumnSpec
from tallytree_schemas.trees import Node, Variable

_NUMBERS = ("integer", "number")
_SHORT_RANGE = 100
"""Every whole number is listed in a range of missing codes up to so long. In a longer one, the labelled ones are."""


def tests_then_default(siblings: Sequence[Node], predictor: Variable) -> list[tuple[Region | None, Node]]:
    """A split as tests to try in order. The default child comes last and has none, so it takes all that is left."""
    tests = zip(stated_regions(siblings), siblings, strict=True)
    default = next(child for child in siblings if child.default_child)
    others = [(_in_every_form(region, predictor.column), child) for region, child in tests if child is not default]
    return [*others, (None, default)]


def native(value: Value, variable: Variable) -> Value:
    """A value of the tree, with an infinity as a float."""
    return magnitude(value) if variable.column.type == "number" else value


def missing_numbers(column: ColumnSpec) -> list[Value]:
    """Those that were declared missing in a column of numbers. In one of text, the tests themselves list them."""
    markers: list[Value] = []
    for marker in column.missing_values if column.type in _NUMBERS else []:
        with suppress(ValueError, OverflowError):
            number = float(marker)
            markers.append(int(number) if number == int(number) else number)
    return _with_widened(markers, column)


def missing_ranges(column: ColumnSpec) -> list[tuple[float, float]]:
    return column.missing_ranges if column.type in _NUMBERS else []


def widened(value: Any) -> Any:
    """The float32 that prints as `value`, as a double: 0.10000000149011612 for 0.1. If none does, `value` itself."""
    import numpy as np  # Most exports do without it.

    with np.errstate(over="ignore"):
        single = np.float32(value) if isinstance(value, int | float) else None
    return value if single is None or float(str(single)) != value else float(single)


def _in_every_form(region: Region, column: ColumnSpec) -> Region:
    if not isinstance(region, Listed):
        gt, le = (end if end is None else max(_with_widened([end], column)) for end in (region.gt, region.le))
        return region._replace(gt=gt, le=le)
    if column.type != "text":
        return region._replace(values=tuple(_with_widened(region.values, column)))
    texts = [*map(str, region.values)]
    if not column.labels:
        return region._replace(values=(*texts, *column.missing_values * region.missing))
    code_of = {label: code for code, label in column.labels.items()}
    codes = [code_of.get(text, text) for text in texts] + (_missing_codes(column) if region.missing else [])
    labels = [column.labels[code] for code in codes if code in column.labels]
    # As an integer, a float and SPSS's usual two decimals. Text that is both a label and a code is the label.
    forms = codes + [code + zeros for code in codes if code.lstrip("-").isdecimal() for zeros in (".0", ".00")]
    texts += labels + [form for form in forms if form not in code_of]
    return region._replace(values=tuple(dict.fromkeys(texts)))


def _with_widened(values: Iterable[Any], column: ColumnSpec) -> list[Any]:
    return list(
        dict.fromkeys(form for value in values for form in (value, widened(value) if column.float32 else value))
    )


def _missing_codes(column: ColumnSpec) -> list[str]:
    short = [(low, high) for low, high in column.missing_ranges if high - low <= _SHORT_RANGE]
    whole = [str(code) for low, high in short for code in range(math.ceil(low), math.floor(high) + 1)]
    numbers = {code: number for code in column.labels if (number := read_float(code)) is not None}
    named = [code for low, high in column.missing_ranges for code in numbers if low <= numbers[code] <= high]
    return [*column.missing_values, *whole, *named]
