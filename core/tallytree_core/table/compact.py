"""Merging the small shards that appends leave, so that their number grows only with the log of the rows."""

from collections.abc import Callable, Sequence

from tallytree_core.table.encode import join_columns
from tallytree_core.table.shard import Coded, Shard
from tallytree_core.table.table import Part
from tallytree_core.table.types import convert
from tallytree_core.table.values import PLAIN, Spelling, parse, without_missing
from tallytree_schemas.datasets import ColumnSpec

_FAN_IN = 8
_MOST_CELLS = 1 << 24


def compacted(parts: list[Part], specs: Sequence[ColumnSpec], keep: Callable[[Shard], Shard]) -> list[Part]:
    """`parts`, with the last ones merged if that is due. `keep` stores the new shard."""
    tail = _mergeable_tail(parts, len(specs))
    return [*parts[:-tail], _merged(parts[-tail:], specs, keep)] if tail else parts


def _mergeable_tail(parts: Sequence[Part], columns: int) -> int:
    """How many of the last parts are due to be merged: none, or at least _FAN_IN.

    No part joins a merge that it would dominate, so each row is rewritten only a logarithmic number of times.
    """
    due = rows = largest = 0
    for count, part in enumerate(reversed(parts), 1):
        rows += part.rows
        largest = max(largest, part.rows)
        if rows * columns > _MOST_CELLS:
            break
        if count >= _FAN_IN and largest * 4 <= rows:
            due = count
    return due


def _merged(parts: Sequence[Part], specs: Sequence[ColumnSpec], keep: Callable[[Shard], Shard]) -> Part:
    """One part with the same rows."""
    columns, spellings = {}, {}
    for spec in specs:
        coded = [part.shard.columns[spec.name] for part in parts]
        ways = [part.spelling(spec.name) for part in parts]
        spelling = ways[0]
        if len(set(ways)) > 1 or len({each.written.dtype for each in coded}) > 1:
            # The last mark that a file showed is kept, since it settles what later files leave open.
            marks = (Spelling(decimal=way.decimal, date_order=way.date_order) for way in reversed(ways))
            spelling = next((each for each in marks if each != PLAIN and spec.type != "text"), PLAIN)
            coded = [_respelled(part, spec, spelling) for part in parts]
        if spelling != PLAIN:
            spellings[spec.name] = spelling
        columns[spec.name] = join_columns(coded)
    return Part(keep(Shard(sum(part.rows for part in parts), columns)), spellings)


def _respelled(part: Part, spec: ColumnSpec, spelling: Spelling) -> Coded:
    """As text. A value stays as it was written, for a later retype, unless `spelling` would misread it."""
    column, values = part.shard.columns[spec.name], part.piece(spec).values
    texts = convert.to_text(without_missing(column.written, spec, part.spelling(spec.name)))
    misread = parse(texts, spec, spelling).ne_missing(values).arg_true()
    anew = convert.to_text(values[misread])
    if spec.type == "number":
        anew = anew.str.replace(".", spelling.decimal, literal=True)
    return Coded(texts.clone().scatter(misread, anew), column.counts, column.codes)
