"""The map step: send a shard's rows down the tree so far, and count a cross-table for each key."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.counting import Digits, Indices, JointTables, Sums, aligned_zeros
from tallytree_core.chaid.packing import pack, unpack
from tallytree_core.chaid.plan import Plan
from tallytree_core.chaid.reader import RADIX, Columns, Reader, append_digits, category_at, category_of
from tallytree_core.chaid.shuffle import Keys
from tallytree_core.kernel import kernel
from tallytree_core.table.table import Table

Positions = NDArray[np.int32]
"""Nodes by their position in their level; -1 for none."""


class Frontier(NamedTuple):
    """The tree so far, as mappers need it."""

    levels: NDArray[np.int32]
    """The id of each level's first node, down to the level that is being split."""
    predictors: NDArray[np.int32]
    """For each node above that level: the predictor that splits it, or 0 for a leaf."""
    branch_starts: NDArray[np.int32]
    branches: Positions
    """From a split node's start on: the child that each of the predictor's categories goes to. Leaves start at 0."""
    open: Positions
    """The level's nodes that may split."""
    parents: Positions
    """For each of the level's nodes: its parent's place among the last level's open nodes."""
    sizes: NDArray[np.float64]

    @property
    def depth(self) -> int:
        return len(self.levels) - 1

    def to_bytes(self) -> bytes:
        return pack(None, self)

    @classmethod
    def from_bytes(cls, packed: bytes | memoryview) -> "Frontier":
        return cls(*(array.copy() for array in unpack(packed)[1]))


class Placed(NamedTuple):
    """The node at `depth` of each of some rows."""

    depth: int
    nodes: Positions


class ShardMapper:
    """One shard under one plan."""

    def __init__(self, plan: Plan, shard: Table, first_row: int) -> None:
        self._plan = plan
        self._chosen, _ = plan.sample.choose(shard, first_row)
        self._reader = Reader(shard, [*plan.predictors, plan.target] if plan.target.values else plan.predictors)
        self._factors = {}
        for factor, grid in plan.layout.grids.items():
            piece, values = plan.sample.numbers(shard, factor)
            steps = grid.steps(values)
            self._factors[factor] = piece.codes, steps if factor == "y" else np.maximum(steps, 1)
        self.nbytes = self._reader.nbytes + sum(steps.nbytes for _, steps in self._factors.values())
        self.nbytes += 0 if self._chosen is None else self._chosen.nbytes

    def place(self, frontier: Frontier, start: int, stop: int, known: Placed | None) -> Placed:
        """Where the rows from `start` to `stop` are at the frontier, going on from where they were `known` to be."""
        if not 0 <= start <= stop <= self._reader.rows:
            raise IndexError("the rows reach past the end of the shard")
        if known is None or known.depth > frontier.depth:
            chosen = self._chosen
            known = Placed(0, np.zeros(stop - start, np.int32) if chosen is None else chosen[start:stop] - np.int32(1))
        nodes = known.nodes
        for first in frontier.levels[known.depth : -1]:
            above, nodes = nodes, np.empty_like(nodes)
            # Rows in no node come first. Like those of leaves, they read predictor 0 and find no branch.
            predictors, starts = (
                np.append(0, each[first:]).astype(np.uint32) for each in (frontier.predictors, frontier.branch_starts)
            )
            splits = predictors, starts, frontier.branches
            _descend(self._reader.columns, *splits, start, above, nodes)
        return Placed(frontier.depth, nodes)

    def count(self, keys: Keys, start: int, nodes: Positions, places: Positions, share: float, tables: Sums) -> None:
        """Add rows from `start` on to `tables`, each node's at its entry in `places`: about `share` of them."""
        plan, columns, classes = self._plan, self._reader.columns, self._plan.classes
        lanes = plan.layout.lanes if self._factors else 0
        joint = JointTables(columns[keys.predictors], tables.shape[1] * classes, lanes, int(share * len(nodes)))
        block = min(joint.block_rows, len(nodes))
        rows, slots = np.empty(block, np.uint16), np.empty(block, np.uint32)
        terms = aligned_zeros(block * lanes).reshape(block, lanes)
        for at in range(0, len(nodes), block):
            count = _select(columns[-1], classes, start + at, nodes[at : at + block], places, rows, slots)
            if lanes:
                steps = {
                    factor: of_code.take(codes[start + at :].take(rows[:count]))
                    for factor, (codes, of_code) in self._factors.items()
                }
                plan.layout.write_terms(steps, terms[:count])
            joint.add(start + at, rows[:count], slots[:count], terms[:count])
        joint.add_margins(tables, plan.starts[keys.predictors] - plan.starts[keys.first_predictor])


class Counting:
    """Which nodes to count for `keys`. Given the parents' tables, a largest child is its parent less its siblings."""

    def __init__(self, plan: Plan, frontier: Frontier, keys: Keys, parents: Sums | None) -> None:
        self._frontier, self._parents = frontier, parents
        self._wanted = frontier.open[keys.first_node : keys.end_node]
        counted = np.zeros(len(frontier.parents), np.bool_)
        counted[self._wanted] = True
        self._derived = [] if parents is None else _worth_deriving(frontier, counted)
        for largest, family in self._derived:
            counted[family], counted[largest] = True, False
        self.places = np.append(-1, np.where(counted, np.cumsum(counted) - 1, -1)).astype(np.int32)
        """For rows in no node, and then for each of the level's nodes: its place in `tables`, or -1."""
        self.share = float(frontier.sizes[counted].sum())
        self.tables = np.zeros((keys.shape(plan)[0], int(counted.sum()), *plan.cell_shape), np.int64)

    def finish(self) -> Sums:
        """The tables of the keys."""
        if self._parents is None or not self._derived:
            return self.tables
        tables = self.tables.take(self.places[self._wanted + 1], axis=1)
        for largest, family in self._derived:
            places = self.places[1:][family]
            siblings = self.tables[:, places[places >= 0]].sum(axis=1)
            parent = self._parents[:, self._frontier.parents[largest]]
            tables[:, self._wanted.searchsorted(largest)] = parent - siblings
        return tables


def _worth_deriving(frontier: Frontier, wanted: NDArray[np.bool_]) -> Sequence[tuple[int, slice]]:
    """The largest wanted child of each family, where it outweighs the siblings that are counted only for its sake."""
    firsts = np.flatnonzero(np.diff(frontier.parents, prepend=-1)).tolist()
    derived = []
    for family in map(slice, firsts, [*firsts[1:], len(wanted)]):
        sizes = frontier.sizes[family] * wanted[family]
        few_tables = len(sizes) <= 4 * (np.count_nonzero(sizes) + 1)
        if few_tables and sizes.max() > frontier.sizes[family].sum() - sizes.sum():
            derived.append((family.start + int(sizes.argmax()), family))
    return derived


@kernel
def _descend(
    columns: Columns,
    predictors: Indices,
    branch_starts: Indices,
    branches: Positions,
    start: int,
    above: Positions,
    below: Positions,
) -> None:
    for row in range(above.size):
        node = np.uint32(above[row] + 1)
        category = category_at(columns, predictors[node], start + row)
        below[row] = branches[branch_starts[node] + np.uint32(category)]


@kernel
def _select(
    target: Columns, classes: int, start: int, nodes: Positions, places: Positions, rows: Digits, slots: Indices
) -> int:
    """List the rows of the nodes that have a place, and their slots. It does not branch on the row."""
    digits, count = np.zeros(nodes.size, np.uint16), np.uint64(0)
    class_of = np.zeros(target[RADIX], np.uint16)
    if classes > 1:
        append_digits(target, start, digits, 0)
        for digit in range(class_of.size):
            class_of[digit] = category_of(target, digit)
    for row in range(nodes.size):
        place = places[np.uint32(nodes[row] + 1)]
        rows[count], slots[count] = row, place * classes + class_of[digits[row]]
        count += np.uint64(place >= 0)
    return int(count)
