"""Merging the small shards that appends leave, so that their number grows only with the log of the rows."""

from collections.abc import Callable, Sequence

import polars as pl

from tallytree_core.table.encode import join_columns
from tallytree_core.table.shard import Coded, Shard
from tallytree_core.table.table import Part
from tallytree_core.table.types import convert
from tallytree_core.table.types.survey import Reading
from tallytree_core.table.values import DTYPES, PLAIN, Spelling, parse, without_missing
from tallytree_schemas.datasets import ColumnSpec

_FAN_IN = 8
_MOST_CELLS = 1 << 24


def compacted(parts: list[Part], specs: Sequence[ColumnSpec], keep: Callable[[Shard], Shard]) -> list[Part]:
    """`parts`, with the last ones merged if that is due. `keep` stores the new shard."""
    tail = _mergeable_tail(parts, specs)
    return [*parts[:-tail], _merged(parts[-tail:], specs, keep)] if tail else parts


def _mergeable_tail(parts: Sequence[Part], specs: Sequence[ColumnSpec]) -> int:
    """How many of the last parts are due to be merged: none, or at least _FAN_IN.

    No part joins a merge that it would dominate, so each row is rewritten only a logarithmic number of times.
    A part with a mark in a column since retyped as text joins none: a later retype needs that mark.
    """
    texts = {spec.name for spec in specs if spec.type == "text" and not spec.labels}
    due = rows = largest = 0
    for count, part in enumerate(reversed(parts), 1):
        rows += part.rows
        largest = max(largest, part.rows)
        if rows * len(specs) > _MOST_CELLS or any(part.spellings[name].mark for name in texts & part.spellings.keys()):
            break
        if count >= _FAN_IN and largest * 4 <= rows:
            due = count
    return due


def _merged(parts: Sequence[Part], specs: Sequence[ColumnSpec], keep: Callable[[Shard], Shard]) -> Part:
    """One part with the same rows."""
    columns, spellings = {}, {}
    for spec in specs:
        coded = [part.shard.columns[spec.name] for part in parts]
        ways, dtypes = [part.spelling(spec.name) for part in parts], {each.written.dtype for each in coded}
        spelling = ways[0]
        if len(set(ways)) > 1 or len(dtypes) > 1:
            # The last mark that a file showed is kept, since it settles what later files leave open.
            marks = [way.mark for way in ways if way.mark and spec.type != "text"]
            spelling = Reading(spec.type, marks[-1]).spelling() if marks else PLAIN
            typed = spec.type in ("number", "datetime") and dtypes != {pl.String()}  # Those are slow to write out.
            values = [part.piece(spec).values if typed else _respelled(part, spec, spelling) for part in parts]
            coded = [Coded(written, each.counts, each.codes) for written, each in zip(values, coded, strict=True)]
        if spelling != PLAIN:
            spellings[spec.name] = spelling
        columns[spec.name] = join_columns(coded)
    return Part(keep(Shard(sum(part.rows for part in parts), columns)), spellings)


def _respelled(part: Part, spec: ColumnSpec, spelling: Spelling) -> pl.Series:
    """As text. A value stays as it was written, for a later retype, unless `spelling` would misread it."""
    written, own = part.shard.columns[spec.name].written, part.spelling(spec.name)
    if written.dtype == pl.String and own == spelling:
        return written
    texts = convert.to_text(without_missing(written, spec, own))
    if written.dtype == DTYPES[spec.type] and not (spec.labels or spec.missing_values):
        return texts  # Text, whole numbers, truths and ISO dates read alike in every spelling.
    values = part.piece(spec).values
    misread = parse(texts, spec, spelling).ne_missing(values).arg_true()
    anew = convert.to_text(values[misread])
    anew = anew.str.replace(".", spelling.decimal, literal=True) if spec.type == "number" else anew
    return texts.clone().scatter(misread, anew)
