"""The `where` grammar: which values a condition lets through, and which rows a filter does."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallytree_core.table.table import Table
from tallytree_core.table.values import is_ordered
from tallytree_core.table.wire import read_values, to_wire
from tallytree_schemas.base import check_listed
from tallytree_schemas.datasets import ColumnSpec
from tallytree_schemas.errors import InvalidRequest, InvalidValue, UnknownColumn

COMPARISONS = {"gt": operator.gt, "ge": operator.ge, "lt": operator.lt, "le": operator.le}


def allowed(values: pl.Series, spec: ColumnSpec, condition: Any) -> NDArray[np.bool_]:
    """For each typed value, whether it meets `condition`."""
    if not isinstance(condition, Mapping):
        return _among(values, spec, condition)
    if condition.keys() == {"not"}:
        return ~_among(values, spec, condition["not"])
    return _within(values, spec, bounds_of(condition, spec), condition.get("missing", False))


def bounds_of(condition: Mapping[str, Any], spec: ColumnSpec) -> dict[str, Any]:
    """The bounds of a condition that is neither a value, a list nor a "not", and so has to be a range."""
    bounds = {name: bound for name, bound in condition.items() if name != "missing"}
    if not bounds or not bounds.keys() <= COMPARISONS.keys() or not isinstance(condition.get("missing", False), bool):
        raise InvalidRequest(
            f'The condition on {spec.name!r} must be a value, a list, {{"not": ...}}, '
            'or bounds "gt", "ge", "lt" and "le" with an optional "missing": true.',
            field="where",
            column=spec.name,
        )
    return bounds


def matching_rows(table: Table, where: Mapping[str, Any]) -> NDArray[np.bool_]:
    """For each row, whether it meets every condition: a plain scan."""
    mask = np.ones(table.rows, np.bool_)
    for name, condition in where.items():
        column, start = table.column(name), 0
        for piece in column.pieces:
            mask[start : start + piece.shard.rows] &= allowed(piece.values, column.spec, condition).take(piece.codes)
            start += piece.shard.rows
    return mask


def check_where(specs: Mapping[str, ColumnSpec], where: Mapping[str, Any]) -> None:
    """Raise what `matching_rows` would, without reading a row."""
    for name, condition in where.items():
        if name not in specs:
            raise UnknownColumn.among(name, specs)
        allowed(read_values([], specs[name]), specs[name], condition)


def as_held(condition: Any, spec: ColumnSpec) -> Any:
    """The same condition, with each value spelled as answers spell it: a label for a code, true for "yes"."""
    if isinstance(condition, Mapping):
        return {name: each if name == "missing" else as_held(each, spec) for name, each in condition.items()}
    values = to_wire(read_values(condition if isinstance(condition, list) else [condition], spec))
    return values if isinstance(condition, list) else values[0]


def _among(values: pl.Series, spec: ColumnSpec, listed: Any) -> NDArray[np.bool_]:
    listed = listed if isinstance(listed, list) else [listed]
    check_listed(spec.name, listed)
    wanted = read_values(listed, spec)
    return values.cast(wanted.dtype).is_in(wanted.implode(), nulls_equal=True).to_numpy()


def _within(values: pl.Series, spec: ColumnSpec, bounds: dict[str, Any], missing: bool) -> NDArray[np.bool_]:
    if not is_ordered(spec):
        raise InvalidRequest(
            f"Column {spec.name!r} has no order, so it takes no range. List the values instead.",
            field="where",
            column=spec.name,
        )
    inside = np.ones(len(values), np.bool_)
    keys = _sort_keys(values, spec)
    for name, bound in bounds.items():
        key = _sort_keys(read_values([bound], spec), spec)
        if key.has_nulls():
            raise InvalidValue(f"{bound!r} has no place in the order of column {spec.name!r}.", column=spec.name)
        inside &= COMPARISONS[name](keys, key).fill_null(False).to_numpy()
    return inside | values.is_null().to_numpy() if missing else inside


def _sort_keys(values: pl.Series, spec: ColumnSpec) -> pl.Series:
    return values if spec.order is None else values.cast(pl.Enum(spec.order), strict=False).to_physical()
