"""From a file or a data frame to a table: the one way in for uploads, appends, scoring and the command line.

Shards hold the values as they were written. Each is surveyed as it passes, and types are decided at the end.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from tallytree_core.prose import counted
from tallytree_core.table.numerals import Numerals
from tallytree_core.table.read.formats import open_source
from tallytree_core.table.read.source import Source, check_cell_bytes, listed
from tallytree_core.table.shard import Coded, Shard
from tallytree_core.table.table import Column, Part, Table
from tallytree_core.table.types.joining import decoded, for_appending, for_scoring, with_codes
from tallytree_core.table.types.matching import match_columns, unexpected
from tallytree_core.table.types.scalars import NO_VALUE, means_missing
from tallytree_core.table.types.survey import Survey, readings_of
from tallytree_core.table.types.verdicts import Verdicts
from tallytree_core.table.values import MOMENTS, NUMBERS, PLAIN, Spelling
from tallytree_schemas import limits
from tallytree_schemas.datasets import ColumnSpec, ColumnType, ReadOptions
from tallytree_schemas.errors import LimitExceeded, UnknownColumn, UnreadableFile

_INFERRED: tuple[ColumnType, ...] = ("boolean", *NUMBERS, *MOMENTS)
_WIDER: dict[ColumnType, tuple[ColumnType, ...]] = {"text": (), "integer": NUMBERS, "date": MOMENTS}


@dataclass(frozen=True)
class Loaded:
    table: Table
    notes: list[str]
    """What was decided. A note that starts with "Check:" is a guess that the user should look at."""
    written_names: dict[str, str]
    """For each column of `table`, in the source's order, its name there."""

    def as_written(self) -> Iterator[pl.DataFrame]:
        """For each part, the source's own columns, names and values. Those of a text file are text."""
        for part in self.table.parts:
            yield pl.DataFrame({own: part.shard.columns[name].cells() for name, own in self.written_names.items()})


def load(
    source: Path | Any,
    options: ReadOptions | None = None,
    *,
    like: Sequence[ColumnSpec] | None = None,
    earlier: Table | None = None,
    keep_extra: bool = False,
    typed: Collection[str] = (),
    partial: bool = False,
    keep: Callable[[Shard], Shard] = lambda shard: shard,
    shard_rows: int | None = None,
) -> Loaded:
    """Read a file, a data frame, a list of dicts or a dict of lists.

    With `like`, the source must have those columns (some of them, if `partial`), in any order and letter case, and
    its values must fit their types. Whole numbers may widen to decimals and dates to times, which the table's specs
    then show. Other columns are refused or, with `keep_extra`, kept after them: as written, unless `typed` names them
    in some letter case. `earlier` is the table that the rows will join: it settles what a few rows leave ambiguous,
    its columns that are still empty take any type, and its labels and orders gain those of the source. `keep` gets
    each shard as soon as it is coded and gives the one to hold on to, so that a source can be larger than memory.
    """
    options = options or ReadOptions()
    opened = open_source(source, options, shard_rows)
    names = dict(zip(opened.names, opened.names, strict=True))
    if like is not None:
        names = match_columns(opened, like, keep_extra, partial)
    surveyed = options.model_copy(update={"decimal": None}) if opened.own_numbers else options
    surveys = _surveys(opened, names, surveyed, like, earlier, {name.casefold() for name in typed})
    shards = _keep_shards(opened, surveys, keep)
    wanted = {spec.name: place for place, spec in enumerate(like or ())}
    _drop_unnamed(opened, surveys, wanted, refuse_filled=like is not None and not keep_extra)
    verdicts = Verdicts(opened, shards, list(surveys.values()), options, earlier)
    decided = [verdicts.decide(survey, name) for name, survey in surveys.items()]
    specs = sorted((spec for spec, _ in decided), key=lambda spec: wanted.get(spec.name, len(wanted)))
    spellings = {spec.name: spelling for spec, spelling in decided if spelling != PLAIN}
    table = Table(specs, [Part(shard, spellings) for shard in shards])
    return Loaded(table, opened.notes + verdicts.notes, {survey.spec.name: name for name, survey in surveys.items()})


def _surveys(
    source: Source,
    names: dict[str, str],
    options: ReadOptions,
    like: Sequence[ColumnSpec] | None,
    earlier: Table | None,
    typed: set[str],
) -> dict[str, Survey]:
    """A survey for each column, by its name in the source."""
    for name in options.text:
        if name not in names and name not in names.values():
            raise UnknownColumn.among(name, names)
    known = {spec.name: spec for spec in like or ()}
    as_text, inferred = set(options.text), readings_of(_INFERRED, options)
    readings = cache(lambda kind: readings_of(_WIDER.get(kind, [kind]), options))

    def survey(written: str, name: str) -> Survey:
        declared = source.declared.get(written)
        named = options.missing and with_codes(options.missing, declared, known.get(name))
        if name in known and not (earlier and _is_untyped(earlier.columns[name], declared)):
            spec = (for_appending if earlier else for_scoring)(known[name], declared) if declared else known[name]
            return Survey(
                spec, readings(spec.type), known=True, spelling=Spelling(missing=tuple(named)) if named else PLAIN
            )
        is_extra = like is not None and name not in known and name.casefold() not in typed
        is_text = bool(as_text & {name, written}) or (is_extra and declared is None)
        spec = declared or ColumnSpec(name=name, type="text")
        if is_text or options.missing or name != written or name in known:
            missing = dict.fromkeys([*spec.missing_values, *named, *known.get(name, spec).missing_values])
            kind = "text" if is_text else spec.type
            spec = spec.model_copy(update={"name": name, "type": kind, "missing_values": list(missing)})
        return Survey(spec, () if declared or is_text else inferred, known=False)

    return {written: survey(written, name) for written, name in names.items()}


def _is_untyped(column: Column, own: ColumnSpec | None) -> bool:
    """Whether it is text only for want of a value. To a source that declares no type, "NA" and the like are none."""
    spec, most = column.spec, 1 if own else len(NO_VALUE)
    is_open = spec.type == "text" and spec.order is None and not spec.labels and len(column.dictionary) <= most
    return is_open and all(map(means_missing, filter(None, column.dictionary)))


def _keep_shards(source: Source, surveys: dict[str, Survey], keep: Callable[[Shard], Shard]) -> list[Shard]:
    kept, rows = [], 0
    for shard in source.shards:
        rows += shard.rows
        LimitExceeded.check(rows, limits.ROWS, "rows")
        shard = _renamed(shard, source, surveys)
        kept.append(keep(shard))  # First, so that the disk works during the survey.
        for survey in surveys.values():
            survey.see(shard.columns[survey.spec.name])
        del shard  # Or it would stay in memory while the next is built.
    return kept


def _renamed(shard: Shard, source: Source, surveys: dict[str, Survey]) -> Shard:
    """`shard` under the table's names."""
    columns = {}
    for name, survey in surveys.items():
        column = shard.columns[name]
        check_cell_bytes(name, column.stored.others if isinstance(column.stored, Numerals) else column.stored)
        if source.coded and survey.known and name in source.declared:
            column = Coded(decoded(column.written, source.declared[name], survey.spec), column.counts, column.codes)
        columns[survey.spec.name] = column
    return Shard(shard.rows, columns)


def _drop_unnamed(source: Source, surveys: dict[str, Survey], wanted: dict[str, int], refuse_filled: bool) -> None:
    """A column with neither a name nor a value is a margin of the sheet."""
    headings = dict(zip(source.names, source.headings, strict=True))
    unnamed = [name for name, survey in surveys.items() if not headings[name] and survey.spec.name not in wanted]
    if refuse_filled and (filled := [name for name in unnamed if not surveys[name].empty]):
        raise unexpected(filled)
    if margins := [name for name in unnamed if surveys[name].empty]:
        source.notes.append(f"Left out {counted(len(margins), 'empty column')} with no name.")
    for name in margins:
        del surveys[name]
    if not surveys:
        raise UnreadableFile("The table has no columns.")
    if renamed := [name for name in surveys if name != headings[name] and name not in wanted]:
        source.notes.append(f"For want of a name of its own, a name was made up for {listed(renamed)}.")
