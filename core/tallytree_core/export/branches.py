"""What the exports that score have in common."""

from collections.abc import Sequence
from contextlib import suppress

from tallytree_core.scoring.regions import Region, magnitude, stated_regions
from tallytree_schemas.base import Value
from tallytree_schemas.trees import Node, Variable


def tests_then_default(siblings: Sequence[Node]) -> list[tuple[Region | None, Node]]:
    """A split as tests to try in order. The default child comes last and has none, so it takes all that is left."""
    tests = zip(stated_regions(siblings), siblings, strict=True)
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
    return markers
