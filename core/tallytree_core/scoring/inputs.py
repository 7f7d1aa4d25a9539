"""Finding a tree's columns in the rows, table or file that it is given."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import polars as pl

from tallytree_core.scoring.routing import Values
from tallytree_core.table.load import retype
from tallytree_core.table.shard import Shard
from tallytree_core.table.table import Part, Table
from tallytree_core.table.values import read_values
from tallytree_schemas.datasets import ColumnSpec
from tallytree_schemas.errors import DoesNotFit

_NUMERIC = {"integer", "number"}


def find_column(name: str, present: Collection[str]) -> str | None:
    """The column called `name`, or else the only one that differs from it in letter case alone."""
    if name in present:
        return name
    alike = [each for each in present if str(each).strip().casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def needed_column(name: str, present: Collection[str]) -> str:
    if (found := find_column(name, present)) is None:
        raise DoesNotFit(f"The tree needs a column {name!r}, and these rows have none.", column=name)
    return found


def row_values(rows: Sequence[Mapping[str, Any]], specs: Sequence[ColumnSpec]) -> list[Values]:
    """These columns of some records. A record may leave out a missing value, but some record must name each column."""
    present: set[str] = set().union(*rows) if rows else {spec.name for spec in specs}
    keys = [needed_column(spec.name, present) for spec in specs]
    return [(read_values([row.get(key) for row in rows], spec), None) for key, spec in zip(keys, specs, strict=True)]


def conformed(table: Table, specs: Sequence[ColumnSpec]) -> Table:
    """The table's columns that `specs` name, under those names and as those types. Whole numbers may be decimals."""
    theirs = [table.column(needed_column(spec.name, table.columns)).spec for spec in specs]
    pairs = list(zip(specs, theirs, strict=True))
    if any(ours.name != their.name for ours, their in pairs):
        names = {their.name: ours.name for ours, their in pairs}
        renamed = [their.model_copy(update={"name": ours.name}) for ours, their in pairs]
        table = Table(renamed, [_renamed(part, names) for part in table.parts])
    types = {
        ours.name: ours.type for ours, their in pairs if ours.type != their.type and {ours.type, their.type} != _NUMERIC
    }
    return retype(table, types) if types else table


def _renamed(part: Part, names: Mapping[str, str]) -> Part:
    columns = {new: part.shard.columns[old] for old, new in names.items()}
    spellings = {new: part.spellings[old] for old, new in names.items() if old in part.spellings}
    return Part(Shard(part.rows, columns), spellings)


def as_written(table: Table) -> pl.DataFrame:
    """The table's rows as its file had them."""
    return pl.concat(
        [
            pl.DataFrame({name: coded.written.gather(coded.codes) for name, coded in part.shard.columns.items()})
            for part in table.parts
        ],
        how="vertical_relaxed",
    )
