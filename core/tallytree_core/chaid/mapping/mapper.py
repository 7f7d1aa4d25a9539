"""The map step: send a shard's rows down the tree so far, and count a cross-table for each key."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.exact import Sums
from tallytree_core.chaid.mapping.counting import Indices, Places, Rows, count_rows
from tallytree_core.chaid.mapping.reader import Columns, Reader, category_at, number_at
from tallytree_core.chaid.packing import pack, unpack
from tallytree_core.chaid.plan import Plan
from tallytree_core.chaid.shuffle import Keys
from tallytree_core.kernel import kernel
from tallytree_core.table.table import Table


class Frontier(NamedTuple):
    """The tree so far, as mappers need it. Nodes go by their id plus one, and node 0 holds the rows left out."""

    depth: int
    splits: Indices
    """For each node: its predictor, where its `branches` begin, and 1 if it is split. If not, it has one, to itself."""
    branches: Indices
    """The child that each of a predictor's categories goes to."""
    shares: NDArray[np.float64]
    """Each node's share of the root."""
    open: Indices
    """The nodes at `depth` that may split."""
    families: Indices
    """For each split of the last level: its node's place among the open ones then, its first child, and their end."""

    def to_bytes(self) -> bytes:
        return pack(self.depth, self[1:])

    @classmethod
    def from_bytes(cls, packed: bytes | memoryview) -> "Frontier":
        depth, arrays = unpack(packed)
        return cls(depth, *arrays)


class Placed(NamedTuple):
    """The node that each of a shard's rows, from `start` on, has reached by `depth`."""

    start: int
    depth: int
    nodes: Indices


class ShardMapper:
    """One shard under one plan."""

    def __init__(self, plan: Plan, shard: Table, first_row: int) -> None:
        self._plan, self._shard = plan, shard
        self._chosen, _ = plan.sample.choose(shard, first_row)
        self._reader = Reader(shard)
        self._axes = self._reader.axes([*plan.predictors, plan.target] if plan.target.values else plan.predictors)
        factors = []
        for factor, grid in plan.layout.grids.items():
            piece, values = plan.sample.numbers(shard, factor)
            factors.append((piece, grid.steps(values) if factor == "y" else np.maximum(grid.steps(values), 1)))
        self._factors = self._reader.numbers(factors)
        self.nbytes = self._reader.nbytes + (0 if self._chosen is None else self._chosen.nbytes)

    def place(self, frontier: Frontier, start: int, stop: int, known: Placed | None) -> Placed:
        """Move the rows from `start` to `stop` down to the frontier, from where they were `known` to be."""
        if not 0 <= start <= stop <= self._shard.rows:
            raise IndexError("the rows reach past the end of the shard")
        if known is None or known.depth > frontier.depth:
            chosen = np.ones(stop - start, np.bool_) if self._chosen is None else self._chosen[start:stop]
            known = Placed(start, 0, chosen.astype(np.uint32))
        for _ in range(known.depth, frontier.depth):
            _descend(self._axes, frontier.splits, frontier.branches, start, known.nodes)
        return Placed(start, frontier.depth, known.nodes)

    def count(self, keys: Keys, placed: Placed, counting: "Counting") -> None:
        plan, (start, _, nodes) = self._plan, placed
        rows = Rows(start, nodes, counting.places, self._axes[-1], plan.classes, self._factors, plan.layout.recipes)
        starts = plan.starts[keys.predictors] - plan.starts[keys.first_predictor]
        count_rows(self._axes[keys.predictors], rows, int(counting.share * len(nodes)), counting.tables, starts)

    def loss_spread(self, placed: Placed, means: NDArray[np.float64], risk: float) -> tuple[float, float]:
        """The sum of f (L - risk)², where a row's loss L is its squared error; and what rounding took from the sum."""
        sample, reader = self._plan.sample, Reader(self._shard)
        numbers = reader.numbers(
            [sample.numbers(self._shard, factor) for factor in ("yf" if sample.frequency else "y")]
        )
        return _loss_spread(numbers, placed.start, placed.nodes, means, risk)


class Counting:
    """The tables of `keys`. Given those of the last level, a largest child is its parent less its siblings."""

    def __init__(self, plan: Plan, frontier: Frontier, keys: Keys, parents: Sums | None) -> None:
        self.tables: Sums = np.zeros(keys.shape(plan), np.int64)
        self.places: Places = np.full(len(frontier.splits), -1, np.int32)
        """For each node, the place in `tables` to which its rows are added, or -1."""
        self.places[frontier.open[keys.first_node : keys.end_node]] = np.arange(keys.nodes)
        self._parents = parents
        self._derived = [] if parents is None else self._spare_largest(frontier)
        self.share = float(frontier.shares[self.places >= 0].sum())

    def finish(self) -> Sums:
        if self._parents is not None and self._derived:
            tables, parents = (each.reshape(*each.shape[:2], -1) for each in (self.tables, self._parents))
            _derive(tables, parents, np.array(self._derived))
        return self.tables

    def _spare_largest(self, frontier: Frontier) -> list[tuple[int, int, int, int]]:
        """Count, in a largest child's place, its siblings that have none, if they are fewer rows.

        Gives for each such child its parent's place, its own, and the first and the end of its family's.
        """
        places, shares, derived = self.places.tolist(), frontier.shares.tolist(), []
        for parent, first, end in frontier.families.tolist():
            wanted = [node for node in range(first, end) if places[node] >= 0]
            others = [node for node in range(first, end) if places[node] < 0]
            largest = max(wanted, key=shares.__getitem__, default=0)
            if largest and shares[largest] > sum(shares[node] for node in others):
                derived.append((parent, places[largest], places[wanted[0]], places[wanted[-1]] + 1))
                for node in others:
                    places[node] = places[largest]
                places[largest] = -1
        self.places[:] = places
        return derived


@kernel
def _derive(tables: Sums, parents: Sums, derived: NDArray[np.int64]) -> None:
    for category in range(len(tables)):
        for family in range(len(derived)):
            parent, largest, first, end = derived[family, 0], derived[family, 1], derived[family, 2], derived[family, 3]
            for word in range(tables.shape[2]):
                rest = parents[category, parent, word]
                for place in range(first, end):
                    rest -= tables[category, place, word]
                tables[category, largest, word] = rest


@kernel
def _descend(columns: Columns, splits: Indices, branches: Indices, start: int, nodes: Indices) -> None:
    for row in range(nodes.size):
        node = nodes[row]
        category = np.uint32(category_at(columns, splits[node, 0], start + row))
        nodes[row] = branches[np.uint32(splits[node, 1] + splits[node, 2] * category)]


@kernel
def _loss_spread(
    numbers: Columns, start: int, nodes: Indices, means: NDArray[np.float64], risk: float
) -> tuple[float, float]:
    """Knuth's two-sum keeps twice a float's digits, so the order of the rows does not show in the first of them."""
    total = lost = 0.0
    for row in range(nodes.size):
        if nodes[row]:
            term = ((number_at(numbers, 0, start + row) - means[nodes[row] - 1]) ** 2 - risk) ** 2
            if len(numbers) > 1:
                term *= number_at(numbers, 1, start + row)
            before, total = total, total + term
            taken = total - before
            lost += (before - (total - taken)) + (term - taken)
    return total, lost
