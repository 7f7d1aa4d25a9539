"""What a source declares of a column, set beside what the dataset or the tree knows of it already."""

from collections.abc import Iterable, Sequence

import polars as pl

from tallytree_core.table.labels import code_in, has_code_as_label, label_is_number, shared_labels
from tallytree_core.table.orders import merged_order
from tallytree_core.table.read.objects import text_of
from tallytree_core.table.read.source import shown
from tallytree_core.table.shard import Shard
from tallytree_core.table.table import Part
from tallytree_core.table.types import scalars
from tallytree_core.table.values import PLAIN, Spelling, parse, without_missing
from tallytree_schemas.datasets import ColumnSpec, DecimalMark
from tallytree_schemas.errors import AmbiguousFile, DoesNotFit


def for_scoring(known: ColumnSpec, own: ColumnSpec) -> ColumnSpec:
    """Rows that join no others keep their own labels, order and whole numbers, as they would if they were stored."""
    update: dict[str, object] = {"type": "integer"} if (known.type, own.type) == ("number", "integer") else {}
    if known.order and own.order:
        update["order"] = own.order
    if known.labels:
        update |= {"labels": own.labels or known.labels, **missing_of_either(known, own)}
    return known.model_copy(update=update) if update else known


def missing_of_either(one: ColumnSpec, other: ColumnSpec) -> dict[str, object]:
    return {
        "missing_values": list(dict.fromkeys(one.missing_values + other.missing_values)),
        "missing_ranges": list(dict.fromkeys(one.missing_ranges + other.missing_ranges)),
    }


def with_codes(missing: list[str], *specs: ColumnSpec | None) -> list[str]:
    """Values that are to be missing, and the codes that they label. A number is always a code."""
    labels = (pair for spec in specs if spec for pair in spec.labels.items())
    return missing + [code for code, label in labels if label in missing and not label_is_number(label)]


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
    return known.model_copy(
        update={"labels": known.labels | added, "order": known.order and order_under(labels, known)}
    )


def order_under(labels: dict[str, str], spec: ColumnSpec) -> list[str]:
    """The order of `spec`, once its codes have these labels."""
    return [labels.get(code, code) for code in _codes_in_order(spec)]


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
    return _valid_codes(codes, own)


def _valid_codes(codes: pl.Series, spec: ColumnSpec, spelling: Spelling = PLAIN) -> pl.Series:
    return without_missing(codes, spec.model_copy(update={"labels": {}}), spelling)


def check_missing_codes(spec: ColumnSpec, spelling: Spelling, own: ColumnSpec, shards: Sequence[Shard]) -> None:
    """Rows that declare missing codes of their own must hold no valid value that `spec` would take for missing."""
    for shard in shards if own.missing_values or own.missing_ranges else ():
        valid = _valid_codes(shard.columns[spec.name].written, own, spelling).drop_nulls()
        if len(lost := valid.filter(_valid_codes(valid, spec).is_null())):
            raise _clash(spec, f"code {text_of(lost[0])} means missing, but these rows have it as a value")


def holds_codes(
    dictionaries: Sequence[pl.Series], spec: ColumnSpec, decimal: DecimalMark = ".", said: str | None = None
) -> bool:
    """It matters only where a code is also another code's label, as when code 1 is "0" children."""
    texts = _texts_in(dictionaries)
    labels = texts.intersection(spec.labels.values())
    codes = {text for text in texts if code_in(text, spec, decimal) in spec.labels}
    both = sorted(text for text in labels if (text in codes or label_is_number(text)) and spec.labels.get(text) != text)
    if both and said:
        return said == "codes"
    if both and bool(codes - labels) == bool(labels - codes):
        detail = f"In column {shown(spec.name)}, {shown(both[0])} could be a code or another code's label."
        advice = "Send the file with `labelled_as` set to codes or labels."
        raise AmbiguousFile(f"{detail} {advice}", column=spec.name, option="labelled_as")
    return bool(codes - labels)


def _texts_in(dictionaries: Sequence[pl.Series]) -> set[str]:
    return {text for written in dictionaries if written.dtype == pl.String for text in written.drop_nulls().to_list()}


def as_meant(parts: list[Part], old: ColumnSpec, new: ColumnSpec) -> list[Part]:
    """`parts`, which were read by `old`, such that `new` takes their codes for codes and their labels for labels."""
    if old.labels:
        coded = [part.spelling(new.name).has_codes(old.type) for part in parts]
    elif new.labels and new.type == "text":
        coded = [holds_codes([part.shard.columns[new.name].written for part in parts], new)] * len(parts)
    else:
        return parts
    parts = [part.spelled(new.name, codes=each, labels=not each) for part, each in zip(parts, coded, strict=True)]
    check_bare_codes(new, ((part.shard.columns[new.name].written, part.spelling(new.name)) for part in parts))
    return parts


def check_bare_codes(spec: ColumnSpec, dictionaries: Iterable[tuple[pl.Series, Spelling]]) -> None:
    """In a text column, a code with no label would merge with the code whose label is that number."""
    numbers = set(filter(label_is_number, spec.labels.values())).difference(spec.labels)
    if spec.type != "text" or not numbers:
        return
    bare = spec.model_copy(update={"labels": {code: code for code in spec.labels}})
    coded = (parse(written, bare, way) for written, way in dictionaries if way.codes or written.dtype != pl.String)
    held = {code for codes in coded for code in codes}
    # Numbers that cannot be taken for codes, such as the years that label the waves 1 and 2, are labels.
    if numbers & held and (has_code_as_label(spec) or held.intersection(spec.labels)):
        detail = f"In column {shown(spec.name)}, code {min(numbers & held)} has no label, but is another code's label."
        raise DoesNotFit(f"{detail} Recode it or name it in `missing`, and give labels as text.", column=spec.name)


def check_shared_labels(spec: ColumnSpec, dictionaries: Sequence[pl.Series], appending: bool) -> None:
    """Rows of labels must not have one that several codes share. In scoring, it may be left to count as unseen."""
    if not (shared := shared_labels(spec)):
        return
    texts = _texts_in(dictionaries)
    for label, codes in shared.items():
        if label not in texts or any(spec.labels[code] in texts for code in codes):
            continue
        if label in (spec.order or ()) and label_is_number(label):  # It is also a code with no label.
            ambiguous = not texts.isdisjoint(spec.labels.values())
        else:
            ambiguous = appending and len(codes) > 1
        if ambiguous:
            detail = f"In column {shown(spec.name)}, {shown(label)} could stand for more than one code."
            raise AmbiguousFile(
                f"{detail} Give codes, or labels such as {shown(spec.labels[codes[0]])}.", column=spec.name
            )


def with_places(spec: ColumnSpec, held: Iterable[pl.Series], own: ColumnSpec | None = None) -> tuple[ColumnSpec, bool]:
    """An ordered column with places for the values `held` and those that `own` orders, and whether they settle it."""
    orders = [spec.order or []]
    if own and own.order:
        coded = bool(spec.labels and own.labels)
        declared = pl.Series(_codes_in_order(own) if coded else own.order)
        orders.append(parse(declared, spec, Spelling(codes=coded)).drop_nulls().unique(maintain_order=True).to_list())
    if spec.labels:  # A code with no label has its place by code. A stray word among numbered codes has none.
        numbered = all(scalars.read_float(code) is not None for code in spec.labels)
        new = set(pl.concat(held).drop_nulls()).difference(*orders)
        strays = {value for value in new if numbered and scalars.read_float(value) is None} - {*spec.labels.values()}
        orders += [[value] for value in sorted(new - strays)]
    if all(order == spec.order for order in orders):
        return spec, True
    order, settled = merged_order(orders, spec.labels)
    return spec.model_copy(update={"order": order}), settled
