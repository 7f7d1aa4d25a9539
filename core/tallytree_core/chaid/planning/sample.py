"""Which of a shard's rows a tree is grown on, and why the others are left out."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.kernel import kernel
from tallytree_core.packing import Record
from tallytree_core.table.table import Piece, Table
from tallytree_core.table.where import matching_rows
from tallytree_schemas.base import Where
from tallytree_schemas.errors import InvalidValue

Mask = NDArray[np.bool_]

FACTOR_FIELDS = {"f": "frequency", "w": "influence", "y": "target"}
"""The setting that names the column of each factor of `exact.Layout`."""

_FEW_CODES = 8
_STRIP_ROWS = 1024


class Fold(NamedTuple):
    """The rows whose places, in a seeded shuffle of all the dataset's `rows`, are from `first` up to `end`."""

    seed: int
    rows: int
    first: int
    end: int

    def holds(self, first_row: int, rows: int) -> Mask:
        keys = np.random.SeedSequence(self.seed).generate_state(4).astype(np.uint32)
        held = np.empty(rows, np.bool_)
        _mark_fold(keys, self.rows, self.first, self.end, first_row, held)
        return held


class Chosen(NamedTuple):
    """A shard's training rows."""

    mask: Mask | None
    """None stands for all."""
    left_out: dict[str, int]
    """How many rows each reason leaves out."""


class Sample(Record):
    target: str
    where: Where
    frequency: str | None
    round_frequency: bool
    influence: str | None
    predictors: list[str] = []
    """A row needs a value in one of these. None are named if some predictor is never missing."""
    held_out: Fold | None = None

    def choose(self, shard: Table, first_row: int) -> Chosen:
        chosen, left_out = self._usable(shard)
        if self.held_out:
            chosen = _narrow(chosen, ~self.held_out.holds(first_row, shard.rows), "held out for validation", left_out)
        return Chosen(chosen, left_out)

    def test_rows(self, shard: Table, first_row: int) -> Mask | None:
        """The rows that are held out, and could otherwise have been trained on."""
        usable, _ = self._usable(shard)
        return _narrow(usable, self.held_out.holds(first_row, shard.rows), "", {}) if self.held_out else usable

    @property
    def weights(self) -> dict[str, str]:
        """The column of each factor that weighs the rows."""
        return {factor: name for factor, name in (("f", self.frequency), ("w", self.influence)) if name is not None}

    def numbers(self, shard: Table, factor: str) -> tuple[Piece, NDArray[np.float64]]:
        """The column of f, w or y, and its values with NaN for missing."""
        piece = piece_of(shard, self.target if factor == "y" else self.weights[factor])
        values = piece.floats
        if factor == "f" and self.round_frequency:
            values = np.where(values < 0, values, np.floor(values + 0.5))
        return piece, values

    def _usable(self, shard: Table) -> tuple[Mask | None, dict[str, int]]:
        left_out: dict[str, int] = {}
        chosen = _narrow(None, matching_rows(shard, self.where), "outside the filter", left_out) if self.where else None
        for factor in self.weights:
            self._refuse_negative(shard, factor, chosen)
        for reason, passes in self._rules(shard):
            chosen = _narrow(chosen, passes, reason, left_out)
        return chosen, left_out

    def _rules(self, shard: Table) -> Iterator[tuple[str, Mask]]:
        if (target := piece_of(shard, self.target)).missing:
            yield "the target is missing", _has_value(target)
        for factor in self.weights:
            piece, values = self.numbers(shard, factor)
            if not (values > 0).all():
                zero = "rounds to 0" if factor == "f" and self.round_frequency else "0"
                yield f"the {FACTOR_FIELDS[factor]} is missing or {zero}", (values > 0).take(piece.codes)
        pieces = [piece_of(shard, name) for name in self.predictors]
        if pieces and all(piece.missing for piece in pieces):
            some = np.zeros(shard.rows, np.bool_)
            for piece in pieces:
                some |= _has_value(piece)
                if some.all():
                    return
            yield "every predictor is missing", some

    def _refuse_negative(self, shard: Table, factor: str, chosen: Mask | None) -> None:
        piece, values = self.numbers(shard, factor)
        if (negative := values < 0).any() and negative.take(piece.codes).any(where=True if chosen is None else chosen):
            field, name = FACTOR_FIELDS[factor], self.weights[factor]
            raise InvalidValue(f"{field}: column {name!r} has negative weights.", field=field, column=name)


def piece_of(shard: Table, name: str) -> Piece:
    return shard.column(name).pieces[0]


def _has_value(piece: Piece) -> Mask:
    """Comparing with a few codes is many times quicker than a look-up for each row."""
    if len(piece.nulls) > _FEW_CODES:
        return np.isin(piece.codes, piece.nulls, invert=True)
    return np.asarray(reduce(np.logical_and, [piece.codes != code for code in piece.nulls.tolist()]))


def _narrow(chosen: Mask | None, passes: Mask, reason: str, left_out: dict[str, int]) -> Mask | None:
    failing = int(np.count_nonzero(~passes if chosen is None else chosen & ~passes))
    if not failing:
        return chosen
    left_out[reason] = failing
    return passes if chosen is None else chosen & passes


@kernel
def _mark_fold(keys: NDArray[np.uint32], rows: int, first: int, end: int, first_row: int, held: Mask) -> None:
    """Each round permutes the numbers of so many bits, and a place past the last row is shuffled again.

    So a shard finds its rows' places alone, and folds still have exactly their sizes.
    """
    bits = 1
    while 1 << bits < rows:
        bits += 1
    mask, shift = np.uint32((1 << bits) - 1), np.uint32((bits + 1) // 2)
    places, owners = np.empty(_STRIP_ROWS, np.uint32), np.empty(_STRIP_ROWS, np.uint32)
    for start in range(0, held.size, _STRIP_ROWS):
        waiting = min(_STRIP_ROWS, held.size - start)
        for i in range(waiting):
            places[i], owners[i] = first_row + start + i, start + i
        while waiting:
            for key in keys:
                for i in range(waiting):
                    place = np.uint32((places[i] + key) * (key >> 7 | 1) & mask)
                    places[i] = place ^ place >> shift
            past = np.uint64(0)
            for i in range(waiting):
                place, owner = places[i], owners[i]
                held[owner], places[past], owners[past] = (first <= place) & (place < end), place, owner
                past += np.uint64(place >= rows)
            waiting = np.int64(past)  # type: ignore[assignment]
