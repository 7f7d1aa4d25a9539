"""Reading a table in which each row is a query."""

from pathlib import Path
from typing import Any

import polars as pl

from tallytree_core.table.read.source import InLine
from tallytree_core.table.table import Column, Table
from tallytree_schemas import limits
from tallytree_schemas.errors import InvalidValue
from tallytree_service.unstored import load_unstored

_NESTED = r"""^(\[+(["'{]|null|\])|\{["'])"""
_NUMBER_LIST = r"^\[-?\d[-\d.,e nul]*\]$"
_BAND = r"^[\[(]-?\d"


def read_queries(source: Path | Any, table: Table) -> pl.DataFrame:
    """Every row of `source`, as it was written. `table` is the one that they ask about."""
    queries = load_unstored(source, InLine(keep_empty_rows=True), [], limits.BATCH_CELLS)
    for name, asked in queries.table.columns.items():
        if _holds_lists(asked, table):
            advice = 'Give such filters as a list or, over HTTP, as {"queries": [...]}.'
            raise InvalidValue(
                f"In a table of queries a cell is one value, but {name!r} has more. {advice}", column=name
            )
    return pl.concat(queries.as_written())


def _holds_lists(asked: Column, table: Table) -> bool:
    """A list or an object in a cell is read as its JSON text, which would count 0 unless the column holds such text."""
    if _holds(asked, _NESTED) and not _holds(table.column(asked.name), _NESTED):
        return True
    return _holds(asked, _NUMBER_LIST) and not _holds(table.column(asked.name), _BAND)  # [18,25] may be a band.


def _holds(column: Column, pattern: str) -> bool:
    texts = (piece.values.alias("") for piece in column.pieces if column.spec.type == "text")
    return any(each.str.contains(pattern).any() for each in texts)
