"""One set of columns for tables that were read apart: a site's files, or a dataset's sites."""

from collections.abc import Mapping, Sequence

from tallytree_core.table.table import Column, Table
from tallytree_core.table.values import misfits
from tallytree_schemas.datasets import ColumnSpec, ColumnType
from tallytree_schemas.errors import DoesNotFit

_WIDER: dict[frozenset[ColumnType], ColumnType] = {
    frozenset({"integer", "number"}): "number",
    frozenset({"date", "datetime"}): "datetime",
}


def reconcile(tables: Mapping[str, Table]) -> tuple[list[ColumnSpec], list[str]]:
    """The columns that all have, each of the narrowest type that holds all their values; and notes on what differed."""
    specs, notes = [], []
    for name in dict.fromkeys(name for table in tables.values() for name in table.columns):
        if lacking := [label for label, table in tables.items() if name not in table.columns]:
            notes.append(f"Column {name!r} is left out, since {lacking[0]!r} does not share it.")
            continue
        columns = [table.columns[name] for table in tables.values()]
        found = [column.spec for column in columns if _has_values(column)] or [columns[0].spec]
        specs.append(_joined(found))
        if len(types := sorted({spec.type for spec in found})) > 1:
            notes.append(f"Column {name!r} is read as {specs[-1].type}, since the sites have {' and '.join(types)}.")
    return specs, notes


def _has_values(column: Column) -> bool:
    """A column of nothing but empty cells and "NA" says nothing about its type."""
    written = (piece.shard.columns[column.name].written for piece in column.pieces)
    return any(misfits(values, values.clear(len(values))) for values in written)


def _joined(specs: Sequence[ColumnSpec]) -> ColumnSpec:
    first, types = specs[0], frozenset(spec.type for spec in specs)
    labels = {code: label for spec in specs for code, label in spec.labels.items()}
    if clashes := [code for spec in specs for code, label in spec.labels.items() if labels[code] != label]:
        raise DoesNotFit(f"Column {first.name!r} has two labels for the code {clashes[0]}.", column=first.name)
    if len({(frozenset(spec.missing_values), frozenset(spec.missing_ranges)) for spec in specs}) > 1:
        raise DoesNotFit(f"Column {first.name!r} is not given the same missing codes everywhere.", column=first.name)
    orders = [spec.order for spec in specs if spec.order is not None]
    return ColumnSpec(
        name=first.name,
        type=first.type if len(types) == 1 else _WIDER.get(types, "text"),
        scale=first.scale if all(spec.scale == first.scale for spec in specs) else None,
        order=list(dict.fromkeys(value for order in sorted(orders, key=len, reverse=True) for value in order)) or None,
        labels=labels,
        missing_values=first.missing_values,
        missing_ranges=first.missing_ranges,
    )
