"""One set of columns for tables that were read apart: a site's files, or a dataset's sites."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tallytree_core.table.orders import merged_order
from tallytree_core.table.table import Column, Table
from tallytree_core.table.types.convert import stay_exact
from tallytree_core.table.types.joining import check_bare_codes, order_under, with_places
from tallytree_core.table.values import Spelling, misfits, parse, without_missing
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
        specs.append(_joined([column for column in columns if _holds(column, codes=True)] or columns[:1], notes))
    return specs, notes


def _holds(column: Column, codes: bool) -> bool:
    """Whether it has more than empty cells and "NA". Its own missing codes count only as `codes`."""
    for piece in column.pieces:
        written = piece.shard.columns[column.name].written
        values = written if codes else without_missing(written, column.spec, piece.spelling)
        if misfits(values, values.clear(len(values))):
            return True
    return False


def _type_for(columns: Sequence[Column], notes: list[str]) -> ColumnType:
    columns = [column for column in columns if _holds(column, codes=False)] or columns[:1]
    types = frozenset(column.spec.type for column in columns)
    if len(types) == 1:
        return columns[0].spec.type
    whole = (piece.values for column in columns if column.spec.type == "integer" for piece in column.pieces)
    kind = _WIDER.get(types, "text") if all(map(stay_exact, whole)) else "text"
    notes.append(f"Column {columns[0].name!r} is read as {kind}, since its sources have {' and '.join(sorted(types))}.")
    return kind


def _joined(columns: Sequence[Column], notes: list[str]) -> ColumnSpec:
    first, specs = columns[0].spec, [column.spec for column in columns]
    labels = {code: label for spec in specs for code, label in spec.labels.items()}
    if clashes := [code for spec in specs for code, label in spec.labels.items() if labels[code] != label]:
        raise DoesNotFit(f"Column {first.name!r} has two labels for the code {clashes[0]}.", column=first.name)
    if len({(frozenset(spec.missing_values), frozenset(spec.missing_ranges)) for spec in specs}) > 1:
        raise DoesNotFit(f"Column {first.name!r} is not given the same missing codes everywhere.", column=first.name)
    joined = ColumnSpec(
        name=first.name,
        type=_type_for(columns, notes),
        scale=first.scale if all(spec.scale == first.scale for spec in specs) else None,
        labels=labels,
        missing_values=first.missing_values,
        missing_ranges=first.missing_ranges,
        float32=any(spec.float32 for spec in specs),
    )
    if joined.type != "text":
        return joined
    if labels and any(_may_hold_either(column, joined) for column in columns):
        detail = f"Column {first.name!r} has codes that are also labels, and a text file that could hold either."
        raise DoesNotFit(f"{detail} Save it as .sav or Parquet.", column=first.name)
    pieces = [piece for column in columns for piece in column.pieces]
    check_bare_codes(joined, ((piece.shard.columns[first.name].written, piece.spelling) for piece in pieces))
    orders = [order_under(labels, spec) for spec in specs]
    if any(len(set(order)) < len(order) for order in orders):
        raise DoesNotFit(f"Column {first.name!r} has one label for two codes of one source.", column=first.name)
    order, settled = merged_order(orders, labels)
    if not settled and any(spec.scale == "ordinal" for spec in specs):
        notes.append(f"Check: the sources of column {first.name!r} settle no one order. See its `order`.")
    held = (replace(piece, spec=joined).values for piece in pieces)
    return with_places(joined.model_copy(update={"order": order}), held)[0] if order else joined


def _may_hold_either(column: Column, joined: ColumnSpec) -> bool:
    """Whether it has bare numbers that mean one thing as codes, and another as labels."""
    written = (piece.shard.columns[column.name].written for piece in column.pieces if column.spec.type != "text")
    return not all(parse(each, joined).equals(parse(each, joined, Spelling(codes=True))) for each in written)
