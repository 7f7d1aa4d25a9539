"""The map step of planning: the values in the training rows, and how often they occur."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.binning import Bins, Bracket, Runs, summarize
from tallytree_core.chaid.exact import Extent, Grid
from tallytree_core.chaid.packing import Record, pack, unpack
from tallytree_core.chaid.ranking import ranking
from tallytree_core.chaid.sample import Mask, Sample, piece_of
from tallytree_core.kernel import kernel
from tallytree_core.table.shard import Codes
from tallytree_core.table.table import Piece, Table

_FEW_VALUES = 32  # So many are quicker in a dict than in arrays.


class Questions(Record):
    sample: Sample
    listed: dict[str, int] = {}
    """Columns whose values are wanted, unless there are more than so many."""
    ranked: dict[str, list[Bracket] | None] = {}
    """Columns whose values are wanted in runs, within these brackets."""
    runs: int = 512
    bins: Bins = Bins(10)
    measured: str = ""
    """The factors whose extents are wanted."""
    frequency: Grid | None = None
    """Count frequencies on this grid, not rows."""


@dataclass
class Found:
    """One column. A value may be in `counts`, with None for missing, and in the runs too."""

    counts: dict[Any, int] = field(default_factory=dict)
    runs: list[Runs] = field(default_factory=list)
    unlisted: int = 0
    """Values that were not sent one by one, counted once in each shard."""

    def add(self, counts: Any) -> None:
        mine = self.counts
        for value, count in counts:
            if count:
                mine[value] = mine.get(value, 0) + count


@dataclass
class Census:
    """The answers of any number of shards."""

    rows: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    extents: dict[str, Extent] = field(default_factory=dict)
    columns: dict[str, Found] = field(default_factory=dict)

    def take(self, questions: Questions, shard: Table, first_row: int) -> None:
        """Add a shard's answers."""
        chosen, left_out = questions.sample.choose(shard, first_row)
        self.rows += shard.rows - sum(left_out.values())
        self.left_out.update(left_out)
        counter = _ValueCounter(questions, shard, chosen)
        for factor in questions.measured:
            piece, values = questions.sample.numbers(shard, factor)
            self._extend(factor, Extent.of(values[counter.count(piece) > 0]))
        for name, most in questions.listed.items():
            piece = piece_of(shard, name)
            _list_values(self._found(name), piece, counter.count(piece), most)
        for name, brackets in questions.ranked.items():
            piece = piece_of(shard, name)
            if len(piece.counts) <= _FEW_VALUES:
                _list_values(self._found(name), piece, counter.count(piece), _FEW_VALUES)
            else:
                _rank_values(self._found(name), piece, counter.count(piece), brackets, questions)

    def to_bytes(self) -> bytes:
        columns = [
            (name, list(found.counts), list(found.counts.values()), found.unlisted, bool(found.runs))
            for name, found in self.columns.items()
        ]
        arrays = [array for found in self.columns.values() if found.runs for array in Runs.joined(found.runs)]
        return pack([self.rows, self.left_out, self.extents, columns], arrays)

    def add_bytes(self, packed: bytes | memoryview) -> None:
        (rows, left_out, extents, columns), arrays = unpack(packed)
        self.rows += rows
        self.left_out.update(left_out)
        for factor, extent in extents.items():
            self._extend(factor, Extent(*extent))
        rest = iter(arrays)
        for name, values, counts, unlisted, has_runs in columns:
            found = self._found(name)
            found.add(zip(values, counts, strict=True))
            found.unlisted += unlisted
            if has_runs:
                found.runs.append(Runs(next(rest), next(rest), next(rest)))

    def _found(self, name: str) -> Found:
        return self.columns.get(name) or self.columns.setdefault(name, Found())

    def _extend(self, factor: str, extent: Extent) -> None:
        self.extents[factor] = self.extents.get(factor, Extent()).joined(extent)


def _list_values(found: Found, piece: Piece, counts: NDArray[np.int64], most: int) -> None:
    if len(counts) <= most:
        found.add(zip(piece.plain, counts.tolist(), strict=True))
        return
    found.add([(None, _missing(piece, counts))])
    kept = counts > 0
    if piece.missing:
        kept &= piece.values.is_not_null().to_numpy()
    values = piece.physical if kept.all() else piece.physical.filter(kept)
    # Several spellings may be one value, but a head that is past the limit spares a look at them all.
    if values.head(4 * most).n_unique() > most or values.n_unique() > most:
        found.unlisted += len(values)
    else:
        found.add(zip(values.to_list(), counts[kept].tolist(), strict=True))


def _rank_values(
    found: Found, piece: Piece, counts: NDArray[np.int64], brackets: list[Bracket] | None, questions: Questions
) -> None:
    found.add([(None, _missing(piece, counts))])
    values, codes = ranking(piece)
    weights = counts[codes]
    if counts is not piece.counts:
        kept = (weights > 0).nonzero()[0]
        values, weights = values.take(kept), weights.take(kept)
    if len(values):
        found.runs.append(summarize(values, weights, brackets, questions.runs, questions.bins))
        found.unlisted += len(values) - len(found.runs[-1].single_values())


def _missing(piece: Piece, counts: NDArray[np.int64]) -> int:
    return (
        piece.missing
        if counts is piece.counts or not piece.missing
        else int(counts @ piece.values.is_null().to_numpy())
    )


class _ValueCounter:
    """Counts a column's codes in the chosen rows, reading as few rows as it can."""

    def __init__(self, questions: Questions, shard: Table, chosen: Mask | None) -> None:
        self._from_all = questions.frequency is None and (chosen is None or 2 * np.count_nonzero(chosen) > shard.rows)
        if self._from_all:
            self._rows = np.empty(0, np.intp) if chosen is None else np.flatnonzero(~chosen)
        else:
            self._rows = np.arange(shard.rows) if chosen is None else np.flatnonzero(chosen)
        self._weights = np.full(len(self._rows), -1 if self._from_all else 1)
        if questions.frequency:
            piece, values = questions.sample.numbers(shard, "f")
            steps = questions.frequency.steps(values).take(piece.codes[self._rows])
            self._weights = np.maximum(steps, 1).astype(np.int64)

    def count(self, piece: Piece) -> NDArray[np.int64]:
        if self._from_all and not len(self._rows):
            return piece.counts
        counts = piece.counts.copy() if self._from_all else np.zeros(len(piece.counts), np.int64)
        _add_weights(piece.codes, self._rows.view(np.uintp), self._weights, counts)
        return counts


@kernel
def _add_weights(codes: Codes, rows: NDArray[np.uintp], weights: NDArray[np.int64], counts: NDArray[np.int64]) -> None:
    for i in range(rows.size):
        counts[codes[rows[i]]] += weights[i]
