"""Finding a tree's columns in the rows, frame, file or table that it is given."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tallytree_core.table.load import load
from tallytree_core.table.read.source import InLine
from tallytree_core.table.shard import Shard
from tallytree_core.table.table import Part, Table
from tallytree_core.table.types.faults import first_fault
from tallytree_core.table.types.joining import as_meant, missing_of_either
from tallytree_schemas.datasets import ColumnSpec, ReadOptions
from tallytree_schemas.errors import DoesNotFit

_COMPARABLE = ({"integer", "number"}, {"date", "datetime"})


def find_column(name: str, present: Collection[Any]) -> Any:
    """The column called `name`, or else the only one that differs from it in letter case alone, or else None."""
    if name in present:
        return name
    alike = [each for each in present if str(each).casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def read_needed(source: Any, options: ReadOptions | None, specs: Sequence[ColumnSpec]) -> Table:
    """A table with at least these columns of `source`. Reading the others is avoided where that is easy."""
    if isinstance(source, list) and all(isinstance(row, Mapping) for row in source):
        source = _columns_of(source, specs)
    elif specs and hasattr(source, "dtypes") and hasattr(source, "__len__"):
        names = [find_column(spec.name, list(source.columns)) for spec in specs]
        source = source if None in names else source[names]
    return load(source, InLine.of(options), like=specs, keep_extra=True).table


def _columns_of(rows: list[Mapping[str, Any]], specs: Sequence[ColumnSpec]) -> dict[str, list[Any]]:
    """A row may leave out a missing value, but some row must name each column: else a misspelling would pass."""
    present: set[str] = set().union(*rows) if rows else {spec.name for spec in specs}
    keys = {spec.name: _needed(spec.name, present) for spec in specs}
    return {name: [row.get(key) for row in rows] for name, key in keys.items()} or {"row": list(range(len(rows)))}


def _needed(name: str, present: Collection[str]) -> Any:
    if (found := find_column(name, present)) is None:
        raise DoesNotFit(f"The rows lack {name!r}, which the tree needs.", column=name)
    return found


def conformed(table: Table, specs: Sequence[ColumnSpec]) -> Table:
    """The table's columns that `specs` describe, under those names, and read as training read them."""
    theirs = {spec.name: table.column(_needed(spec.name, table.columns)).spec for spec in specs}
    readings = [_reading(spec, theirs[spec.name]) for spec in specs]
    if readings == list(theirs.values()):
        return table
    parts = [_renamed(part, {name: spec.name for name, spec in theirs.items()}) for part in table.parts]
    for spec in readings:
        parts = as_meant(parts, theirs[spec.name], spec)
        if spec.type != theirs[spec.name].type:
            spellings = [part.spelling(spec.name) for part in parts]
            if fault := first_fault([part.shard for part in parts], spec, spellings, exact=False):
                raise fault.error(spec, "The tree cannot score it.")
    return Table(readings, parts)


def _reading(trained: ColumnSpec, found: ColumnSpec) -> ColumnSpec:
    """How to read the column that was `found`: what either calls missing is so, and codes get their labels."""
    return found.model_copy(
        update={
            "name": trained.name,
            "type": found.type if {trained.type, found.type} in _COMPARABLE else trained.type,
            "float32": trained.float32 or found.float32,
            "labels": _labels(trained, found),
            **missing_of_either(found, trained),
        }
    )


def _labels(trained: ColumnSpec, found: ColumnSpec) -> dict[str, str]:
    """Those that were `found`, but for a new one of a code that training knew bare. Training's fill the gaps."""
    known = set(trained.labels.values())
    bare = set(trained.order or ()) - known if known else set()
    own = {code: label for code, label in found.labels.items() if code not in bare or label in known}
    taken = set(own.values())
    return {code: label for code, label in trained.labels.items() if label not in taken} | own


def _renamed(part: Part, old_names: Mapping[str, str]) -> Part:
    columns = {new: part.shard.columns[old] for new, old in old_names.items()}
    spellings = {new: part.spellings[old] for new, old in old_names.items() if old in part.spellings}
    return Part(Shard(part.rows, columns), spellings)
