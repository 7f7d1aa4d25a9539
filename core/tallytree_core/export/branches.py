"""What the exports that score have in common."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tallytree_core.scoring.regions import Listed, Region, magnitude, stated_regions
from tallytree_schemas.base import Value
from tallytree_schemas.trees import Node, Variable


def tests_then_default(siblings: Sequence[Node], predictor: Variable) -> list[tuple[Region | None, Node]]:
    """A split as tests to try in order. The default child comes last and has none, so it takes all that is left."""
    regions = stated_regions(siblings)
    if predictor.column.float32:
        regions = [_with_widened_region(region) for region in regions]
    tests = zip(regions, siblings, strict=True)
    default = next(child for child in siblings if child.default_child)
    return [*((region, child) for region, child in tests if child is not default), (None, default)]


def native(value: Value, variable: Variable) -> Value:
    """A value of the tree, with an infinity as a float."""
    return magnitude(value) if variable.column.type == "number" else value


def missing_markers(predictor: Variable) -> list[Value]:
    """The values that were declared to mean missing, so far as a column of the predictor's type can hold them."""
    column = predictor.column
    if column.type == "text":
        return [*column.missing_values]
    markers: list[Value] = []
    for marker in column.missing_values if column.type in ("integer", "number") else []:
        with suppress(ValueError, OverflowError):
            number = float(marker)
            markers.append(int(number) if number == int(number) else number)
    return _with_widened(markers) if column.float32 else markers


def widened(value: Any) -> Any:
    """The float32 that prints as `value`, as a double: 0.10000000149011612 for 0.1. If none does, `value` itself."""
    with np.errstate(over="ignore"):
        single = np.float32(value) if isinstance(value, int | float) else None
    return value if single is None or float(str(single)) != value else float(single)


def _with_widened(values: Iterable[Value]) -> list[Value]:
    return list(dict.fromkeys(form for value in values for form in (value, widened(value))))


def _with_widened_region(region: Region) -> Region:
    """A float32 goes the same way whether it comes as its shortest decimal or widened."""
    if isinstance(region, Listed):
        return region._replace(values=tuple(_with_widened(region.values)))
    gt, le = (end if end is None else max(end, widened(end)) for end in (region.gt, region.le))
    return region._replace(gt=gt, le=le)
