"""The row of totals that a spreadsheet has under its table."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import polars as pl

from tallytree_core.table.encode import encode
from tallytree_core.table.read.source import InLine, shown
from tallytree_core.table.shard import Coded, Shard
from tallytree_core.table.types import convert
from tallytree_schemas.datasets import DecimalMark, ReadOptions

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)


def without_totals(shards: Iterable[Shard], notes: list[str], options: ReadOptions) -> Iterator[Shard]:
    """Total is also a company and a word, so the row goes only if its numbers are the sums of those above."""
    label, may_go = None, not (isinstance(options, InLine) and options.keep_empty_rows)
    for shard in shards:
        label = _last_label(shard)
        if label and may_go and _sums_up(shard):
            notes.append(f"Check: the last row, {shown(label)}, holds the sums of the others and was left out.")
            label, rows = None, {name: each.cells()[:-1] for name, each in shard.columns.items()}
            shard = encode(pl.DataFrame(rows))
        yield shard
        del shard  # Or it would stay in memory while the next is built.
        may_go = False
    if label:
        notes.append(f"Check: the last row, {shown(label)}, was read as data. If it is a row of totals, remove it.")


def _last_cell(column: Coded) -> str | None:
    cell: str | None = column.stored.item(int(column.codes[-1]))
    return cell


def _last_label(shard: Shard) -> str | None:
    for column in islice(shard.columns.values(), 3 if shard.rows > 1 else 0):
        if cell := _last_cell(column):
            return cell if _TOTAL.fullmatch(cell) and column.counts[column.codes[-1]] == 1 else None
    return None


def _sums_up(shard: Shard) -> bool:
    filled = [column for column in shard.columns.values() if _last_cell(column)][1:]
    return shard.rows > 2 and bool(filled) and all(_is_sum(column, ".") or _is_sum(column, ",") for column in filled)


def _is_sum(column: Coded, decimal: DecimalMark) -> bool:
    numbers = convert.to_floats(column.written, decimal).to_numpy()
    last = numbers[column.codes[-1]]
    with np.errstate(all="ignore"):
        return bool(last) and math.isclose(np.nansum(numbers * column.counts), 2 * last, rel_tol=1e-6)
