"""The map step: send a shard's rows down the tree so far, and count a cross-table for each key."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.frontier import Frontier
from tallytree_core.chaid.mapping.counting import Indices, Rows, count_rows
from tallytree_core.chaid.mapping.local_tables import LocalTables
from tallytree_core.chaid.mapping.reader import Columns, Reader, category_at, number_at
from tallytree_core.chaid.plan import Plan
from tallytree_core.chaid.planning.sample import Mask
from tallytree_core.intrinsics import STRIDE
from tallytree_core.kernel import kernel
from tallytree_core.table.table import Table

_FEW_CODES = 1 << 14


class Placed(NamedTuple):
    """The node that each of a shard's rows, from `start` on, has reached by `depth`."""

    start: int
    depth: int
    nodes: Indices


class ShardMapper:
    """One shard under one plan."""

    def __init__(self, plan: Plan, shard: Table, chosen: Mask | None) -> None:
        self._plan, self._shard, self._chosen = plan, shard, chosen
        self._reader = Reader(shard)
        self._axes = self._reader.axes([*plan.predictors, plan.target] if plan.target.values else plan.predictors)
        self._factors, self._recipes = self._read_factors()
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

    def count(self, placed: Placed, local: LocalTables) -> None:
        plan, keys, (start, _, nodes) = self._plan, local.keys, placed
        rows = Rows(start, nodes, local.places, self._axes[-1], plan.classes, self._factors, self._recipes)
        starts = plan.starts[keys.predictors] - plan.starts[keys.first_predictor]
        count_rows(self._axes[keys.predictors], rows, int(local.share * len(nodes)), local.tables, starts)

    def loss_spread(self, placed: Placed, means: NDArray[np.float64], risk: float) -> tuple[float, float]:
        """The sum of f (L - risk)², where a row's loss L is its squared error; and what rounding took from the sum."""
        sample, reader = self._plan.sample, Reader(self._shard)
        numbers = reader.numbers(
            [sample.numbers(self._shard, factor) for factor in ("yf" if sample.frequency else "y")]
        )
        return _loss_spread(numbers, placed.start, placed.nodes, means, risk)

    def _read_factors(self) -> tuple[Columns, NDArray[np.int64]]:
        """The factors and recipes of `Rows`. Terms that depend on one of a few codes are worked out once for each."""
        layout, factors = self._plan.layout, []
        for factor, grid in layout.grids.items():
            piece, values = self._plan.sample.numbers(self._shard, factor)
            factors.append((piece, grid.steps(values) if factor == "y" else np.maximum(grid.steps(values), 1)))
        if len(factors) != 1 or len(values) > min(_FEW_CODES, self._shard.rows // 4):
            return self._reader.numbers(factors), layout.recipes
        steps = np.append(factors[0][1], np.zeros(STRIDE // 8))  # The last code's copy reads past its own terms.
        return self._reader.numbers([(piece, layout.terms(steps[None]))]), layout.recipes[:0]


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
