"""Merging the small shards that appends leave, so that their number grows only with the log of the rows."""

from collections.abc import Callable, Sequence

from tallytree_core.table.encode import join_columns
from tallytree_core.table.shard import Coded, Shard
from tallytree_core.table.table import Part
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
    """One part with the same rows. A column stays as written unless its parts spell it differently."""
    columns, spellings = {}, {}
    for spec in specs:
        coded = [part.shard.columns[spec.name] for part in parts]
        ways = {(each.written.dtype, part.spellings.get(spec.name)) for each, part in zip(coded, parts, strict=True)}
        if len(ways) > 1:
            coded = [Coded(piece.values, piece.counts, piece.codes) for piece in (part.piece(spec) for part in parts)]
        elif spec.name in parts[0].spellings:
            spellings[spec.name] = parts[0].spellings[spec.name]
        columns[spec.name] = join_columns(coded)
    return Part(keep(Shard(sum(part.rows for part in parts), columns)), spellings)
