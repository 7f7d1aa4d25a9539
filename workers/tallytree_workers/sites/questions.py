"""What a service may ask of a site, besides the tasks of a training. No answer holds a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import orjson
import polars as pl

from tallytree_core.adtree.tree import ADTree
from tallytree_core.crosstab.tabulator import Axis, Tabulator
from tallytree_core.table.manifest import Manifest, PartRef
from tallytree_core.table.wire import read_values
from tallytree_schemas.base import Answer, Value, Where
from tallytree_schemas.datasets import ColumnSpec
from tallytree_workers.cluster.codec import Packed
from tallytree_workers.runner import Task
from tallytree_workers.sites.source import Source


class CellsQuestion(Answer):
    axes: list[tuple[str, list[Value] | None]]
    """Each column, with the lower edges of its ranges if it is counted by range."""
    where: Where


@dataclass(frozen=True)
class _Asked:
    source: Source
    specs: Sequence[ColumnSpec]
    part: int
    body: bytes

    @property
    def adtree(self) -> ADTree:
        return self.source.adtree(self.specs)


def to_arrow(frame: pl.DataFrame) -> memoryview:
    return frame.write_ipc(None).getbuffer()


def _manifest(asked: _Asked) -> Packed:
    """The shared columns' names and types, and the size of each part."""
    parts = [
        PartRef(shard="", rows=part.rows, checksum="", spellings=dict(part.spellings)) for part in asked.source.parts
    ]
    return Manifest(specs=asked.source.specs, parts=parts).model_dump_json().encode()


def _outline(asked: _Asked) -> Packed:
    """One part's values and their counts: a frame of one row, with a list of (written, count) in each column."""
    (part,) = asked.source.table([], asked.part).parts
    columns = {name: part.shard.columns[name] for name in asked.source.shared}
    tallies = {name: pl.DataFrame({"written": c.written, "count": c.counts}) for name, c in columns.items()}
    return to_arrow(pl.DataFrame({name: tally.to_struct().implode() for name, tally in tallies.items()}))


def _counts(asked: _Asked) -> Packed:
    return asked.adtree.counts_json(asked.body)[0].astype("<i8").data


def _counts_table(asked: _Asked) -> Packed:
    return asked.adtree.counts_table(pl.read_ipc(asked.body))[0].astype("<i8").data


def _cells(asked: _Asked) -> Packed:
    """A frame with each axis's values under its number, and then the counts."""
    question, adtree = CellsQuestion.model_validate(orjson.loads(asked.body)), asked.adtree
    table, _ = adtree.snapshot()
    axes = [
        Axis(table.column(name), None if edges is None else read_values(edges, table.column(name).spec))
        for name, edges in question.axes
    ]
    cells = Tabulator(adtree).cells(table, axes, question.where)
    values = {str(number): axis.values.gather(cells.codes[number]) for number, axis in enumerate(axes)}
    return to_arrow(pl.DataFrame(values | {"count": pl.Series(cells.counts)}))


ANSWERS: dict[str, Callable[[_Asked], Packed]] = {
    "manifest": _manifest,
    "outline": _outline,
    "counts": _counts,
    "counts_table": _counts_table,
    "cells": _cells,
}


def answer(task: Task, body: bytes, source: Source, specs: Sequence[ColumnSpec], part: int) -> dict[str, Packed]:
    return {task.outputs[0]: ANSWERS[task.name](_Asked(source, specs, part, body))}
