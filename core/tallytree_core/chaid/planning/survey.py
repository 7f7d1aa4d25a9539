"""The map step of planning: the values in the training rows, and how often they occur."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress, islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.exact import Extent, Grid
from tallytree_core.chaid.planning.binning import Bins, Bracket, Ints, Runs, ranking, summarize
from tallytree_core.chaid.planning.sample import Chosen, Mask, Sample, piece_of
from tallytree_core.hashing import hash_values
from tallytree_core.kernel import kernel
from tallytree_core.packing import Record, pack, unpack
from tallytree_core.table.shard import Codes
from tallytree_core.table.table import Piece, Table

_FEW_VALUES = 32  # So many are quicker in a list than in arrays.


class Questions(Record):
    sample: Sample
    listed: dict[str, int] = {}
    """Columns whose values are wanted, unless there are more than so many."""
    ranked: dict[str, list[Bracket] | None] = {}
    """Columns whose values are wanted with their weights, in runs, within these brackets."""
    hashed: dict[str, int] = {}
    """Columns whose values are wanted as hashes, to tell how many the shards share: one hash in so many."""
    runs: int = 512
    bins: Bins = Bins(10)
    measured: str = ""
    """The factors whose extents are wanted."""
    frequency: Grid | None = None
    """Count frequencies on this grid, not rows."""

    @property
    def columns(self) -> list[str]:
        return [*self.listed, *self.ranked, *self.hashed]


@dataclass(slots=True)
class Found:
    """One column in the training rows."""

    missing: int = 0
    listed: dict[Any, None] = field(default_factory=dict)
    """Its values, perhaps with None, if they were asked for. A set would lose their order, and sort slowly."""
    weighed: list[tuple[Any, int]] = field(default_factory=list)
    """Values and their weights, from the shards that have too few for `runs`."""
    runs: list[Runs] = field(default_factory=list)
    hashes: list[NDArray[np.uint64]] = field(default_factory=list)
    unlisted: int = 0
    """Values that were not sent one by one, counted once in each shard."""

    def add(self, other: "Found") -> None:
        self.missing += other.missing
        self.listed |= other.listed
        self.weighed += other.weighed
        self.runs += other.runs
        self.hashes += other.hashes
        self.unlisted += other.unlisted

    def list_values(self, piece: Piece, counts: Ints, most: int) -> None:
        if len(counts) <= most:
            self.listed |= dict.fromkeys(compress(piece.plain, counts.tolist()))
            return
        codes = _present(piece, counts)
        # Several spellings may be one value, but a head that is past the limit spares a look at them all.
        for some in (codes[: 2 * most], codes):
            if len(values := dict.fromkeys(piece.physical[some].to_list())) > most:
                self.unlisted += piece.physical[codes].n_unique() if piece.repeats else len(codes)
                return
        self.listed |= values

    def rank_values(self, piece: Piece, counts: Ints, brackets: list[Bracket] | None, questions: Questions) -> None:
        if len(counts) <= _FEW_VALUES:
            pairs = zip(piece.plain, counts.tolist(), strict=True)
            self.weighed += [(value, weight) for value, weight in pairs if weight and value is not None]
            return
        values, codes = ranking(piece)
        weights = counts[codes]
        if counts is not piece.counts:
            kept = (weights > 0).nonzero()[0]
            values, weights = values.take(kept), weights.take(kept)
        if len(values) and piece.spec.type == "integer" and piece.repeats:  # They must not pass for row numbers.
            values, firsts = np.unique(values, return_index=True)
            weights = np.add.reduceat(weights, firsts)
        if len(values):
            self.runs.append(summarize(values, weights, brackets, questions.runs, questions.bins))
            self.unlisted += len(values) - len(self.runs[-1].single_values())

    def sample_hashes(self, piece: Piece, counts: Ints, one_in: int) -> None:
        hashes = hash_values(piece.physical[_present(piece, counts)])
        self.hashes.append(hashes[hashes <= (2**64 - 1) // one_in])
        self.unlisted += len(hashes) - len(self.hashes[-1])


def _present(piece: Piece, counts: Ints) -> NDArray[np.intp]:
    """The codes of the values that are counted, but for missing."""
    present = counts > 0
    present[piece.nulls] = False
    return present.nonzero()[0]


@dataclass
class Census:
    """The answers of any number of shards."""

    rows: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    extents: dict[str, Extent] = field(default_factory=dict)
    columns: defaultdict[str, Found] = field(default_factory=lambda: defaultdict(Found))

    def take(self, questions: Questions, shard: Table, chosen: Chosen) -> None:
        """Add a shard's answers."""
        self.rows += shard.rows - sum(chosen.left_out.values())
        self.left_out.update(chosen.left_out)
        counter = _ValueCounter(questions, shard, chosen.mask)
        for factor in questions.measured:
            piece, values = questions.sample.numbers(shard, factor)
            self._extend(factor, Extent.of(values[counter.count(piece) > 0]))
        for name in questions.columns:
            found, piece = self.columns[name], piece_of(shard, name)
            counts = counter.count(piece)
            found.missing += piece.missing if counts is piece.counts else sum(counts[piece.nulls].tolist())
            if name in questions.listed:
                found.list_values(piece, counts, questions.listed[name])
            elif name in questions.ranked:
                found.rank_values(piece, counts, questions.ranked[name], questions)
            else:
                found.sample_hashes(piece, counts, questions.hashed[name])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The first of `parts`, with the others added to it."""
        census = parts[0] if parts else cls()
        for other in parts[1:]:
            census.rows += other.rows
            census.left_out.update(other.left_out)
            for factor, extent in other.extents.items():
                census._extend(factor, extent)
            for name, found in other.columns.items():
                census.columns[name].add(found)
        return census

    def to_bytes(self) -> bytes:
        columns = [
            (
                name,
                found.missing,
                list(found.listed),
                found.weighed,
                bool(found.runs),
                len(found.hashes),
                found.unlisted,
            )
            for name, found in self.columns.items()
        ]
        arrays: list[NDArray[Any]] = []
        for found in self.columns.values():
            arrays += [*(Runs.joined(found.runs) if found.runs else ()), *found.hashes]
        return pack([self.rows, self.left_out, self.extents, columns], arrays)

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self:
        (rows, left_out, extents, columns), arrays = unpack(packed)
        census = cls(rows, Counter(left_out), {factor: Extent(*extent) for factor, extent in extents.items()})
        rest = iter(arrays)
        for name, missing, listed, weighed, has_runs, hashed, unlisted in columns:
            runs = [Runs(next(rest), next(rest), next(rest))] if has_runs else []
            census.columns[name] = Found(
                missing, dict.fromkeys(listed), weighed, runs, list(islice(rest, hashed)), unlisted
            )
        return census

    def _extend(self, factor: str, extent: Extent) -> None:
        self.extents[factor] = self.extents.get(factor, Extent()).joined(extent)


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

    def count(self, piece: Piece) -> Ints:
        if self._from_all and not len(self._rows):
            return piece.counts
        counts = piece.counts.copy() if self._from_all else np.zeros(len(piece.counts), np.int64)
        _add_weights(piece.codes, self._rows.view(np.uintp), self._weights, counts)
        return counts


@kernel
def _add_weights(codes: Codes, rows: NDArray[np.uintp], weights: Ints, counts: Ints) -> None:
    for i in range(rows.size):
        counts[codes[rows[i]]] += weights[i]
