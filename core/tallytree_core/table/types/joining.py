"""What a source declares of a column, set beside what the dataset or the tree knows of it already."""

from collections.abc import Sequence

import polars as pl

from tallytree_core.table.orders import merged_order
from tallytree_core.table.read.objects import text_of
from tallytree_core.table.read.source import shown
from tallytree_core.table.shard import Shard
from tallytree_core.table.types import scalars
from tallytree_core.table.values import Spelling, parse, without_missing
from tallytree_schemas.datasets import ColumnSpec
from tallytree_schemas.errors import DoesNotFit


def for_scoring(known: ColumnSpec, own: ColumnSpec) -> ColumnSpec:
    """Rows that join no others keep their own labels, order and whole numbers, as they would if they were stored."""
    update: dict[str, object] = {"type": "integer"} if (known.type, own.type) == ("number", "integer") else {}
    if known.order and own.order:
        update["order"] = own.order
    if known.labels:
        update["labels"] = own.labels or known.labels
        update["missing_values"] = list(dict.fromkeys(known.missing_values + own.missing_values))
        update["missing_ranges"] = list(dict.fromkeys(known.missing_ranges + own.missing_ranges))
    return known.model_copy(update=update) if update else known


def for_appending(known: ColumnSpec, own: ColumnSpec) -> ColumnSpec:
    """`known` with the labels that `own` adds. Each code must keep one meaning, and each label one code."""
    added = _not_missing(own.labels, own)
    if lost := sorted(added.keys() - _not_missing(added, known).keys() - known.labels.keys()):
        raise _clash(known, f"code {lost[0]} means missing, but these rows call it {shown(added[lost[0]])}")
    if not (known.labels and own.labels) or "text" not in (known.type, own.type):
        return known
    labels = added | known.labels
    codes: dict[str, str] = {}
    for code in [*labels, *_codes_in_order(known), *_codes_in_order(own)]:
        label = labels.get(code, code)
        if added.get(code, label) != label:
            raise _clash(known, f"code {code} is {shown(label)}, but these rows call it {shown(added[code])}")
        if codes.setdefault(label, code) != code:
            raise _clash(known, f"{shown(label)} would stand for both code {codes[label]} and code {code}")
    order = known.order and [labels.get(code, code) for code in _codes_in_order(known)]
    return known.model_copy(update={"labels": known.labels | added, "order": order})


def _not_missing(labels: dict[str, str], spec: ColumnSpec) -> dict[str, str]:
    """Those of `labels` whose codes `spec` does not declare missing."""
    if not labels:
        return labels
    read = parse(
        pl.Series(list(labels)), spec.model_copy(update={"type": "text", "labels": labels}), Spelling(codes=True)
    )
    return {code: label for code, label in zip(labels, read, strict=True) if label is not None}


def _codes_in_order(spec: ColumnSpec) -> list[str]:
    codes = {label: code for code, label in spec.labels.items()}
    return [codes.get(category, category) for category in spec.order or ()]


def _clash(spec: ColumnSpec, what: str) -> DoesNotFit:
    advice = "Recode or relabel the file to match the dataset."
    return DoesNotFit(f"In column {shown(spec.name)}, {what}. {advice}", column=spec.name)


def decoded(codes: pl.Series, own: ColumnSpec, known: ColumnSpec) -> pl.Series:
    """A .sav variable, with the labels and missing codes applied that `known` would not apply."""
    if own.labels and not known.labels and own.type == known.type == "text" and codes.dtype != pl.String:
        return parse(codes, own)
    if {*own.missing_values, *own.missing_ranges} <= {*known.missing_values, *known.missing_ranges}:
        return codes
    return without_missing(codes, own.model_copy(update={"labels": {}}))


def check_missing_codes(spec: ColumnSpec, own: ColumnSpec, shards: Sequence[Shard]) -> None:
    """Rows that declare missing codes of their own must hold no valid value that `spec` would take for missing."""
    for shard in shards if own.missing_values or own.missing_ranges else ():
        valid = without_missing(shard.columns[spec.name].written, own.model_copy(update={"labels": {}})).drop_nulls()
        if len(lost := valid.filter(without_missing(valid, spec.model_copy(update={"labels": {}})).is_null())):
            raise _clash(spec, f"code {text_of(lost[0])} means missing, but these rows have it as a value")


def with_places(
    spec: ColumnSpec, spelling: Spelling, own: ColumnSpec | None, shards: Sequence[Shard]
) -> tuple[ColumnSpec, bool]:
    """An ordered column with places for the categories that new rows bring, and whether that order is the only one."""
    orders = [spec.order or []]
    if own and own.order:
        coded = bool(spec.labels and own.labels)
        declared = pl.Series(_codes_in_order(own) if coded else own.order)
        orders.append(parse(declared, spec, Spelling(codes=coded)).drop_nulls().unique(maintain_order=True).to_list())
    if spec.labels:  # A code with no label has its place by code. A stray word among numbered codes has none.
        numbered = all(scalars.read_float(code) is not None for code in spec.labels)
        held = pl.concat(parse(shard.columns[spec.name].written, spec, spelling) for shard in shards).drop_nulls()
        new = set(held).difference(*orders)
        orders += [[value] for value in sorted(new) if not numbered or scalars.read_float(value) is not None]
    if all(order == spec.order for order in orders):
        return spec, True
    order, settled = merged_order(orders, spec.labels)
    return spec.model_copy(update={"order": order}), settled
