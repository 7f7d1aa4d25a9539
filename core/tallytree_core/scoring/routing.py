"""Sending rows down a tree.

A predictor's values fall into a few *slots* that no split tells apart. Each split is then a table from slot to child,
so that a row costs one look-up for each predictor and one for each level, with no branch to mispredict.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tallytree_core.kernel import kernel
from tallytree_core.scoring.regions import stated_regions
from tallytree_core.scoring.slots import Slots, slots_for
from tallytree_core.scoring.structure import children_of, splitting_predictors
from tallytree_core.table.numbering import recode
from tallytree_core.table.parallel import on_threads
from tallytree_core.table.table import Piece, Table
from tallytree_schemas import limits
from tallytree_schemas.errors import LimitExceeded
from tallytree_schemas.trees import Node, Tree

_BLOCK_ROWS = 1 << 15


class Router:
    """A tree as flat arrays. The tree must come from `finish` or `load_tree`."""

    def __init__(self, tree: Tree) -> None:
        self.predictors = splitting_predictors(tree)
        self._slots = [slots_for(predictor, tree.nodes) for predictor in self.predictors]
        self._depth = max(node.depth for node in tree.nodes)
        places = {predictor.name: place for place, predictor in enumerate(self.predictors)}
        # A leaf reads one more column, of zeros, and its only step leads back to itself.
        columns = [len(places) if node.split_predictor is None else places[node.split_predictor] for node in tree.nodes]
        sizes = np.array([*(slots.size for slots in self._slots), 1])[columns]
        LimitExceeded.check(int(sizes.sum()), limits.ROUTING_STEPS, "values over all of the tree's splits")
        self._columns = np.array(columns, np.uint32)
        self._starts = (sizes.cumsum() - sizes).astype(np.uint32)
        steps = [
            _steps(self._slots[column], siblings) if siblings else np.array([node.id << 1], np.uint32)
            for node, column, siblings in zip(tree.nodes, columns, children_of(tree.nodes), strict=True)
        ]
        self._steps = np.concatenate(steps)
        if self._steps.max() >> 1 >= len(tree.nodes):
            raise IndexError("a node's id is not its position")

    def route(self, table: Table, threads: int = 1) -> NDArray[np.uint32]:
        """Each row's outcome, as `Scores` has it. The table must have the tree's own column names and types."""
        specs = [table.column(predictor.name).spec for predictor in self.predictors]
        outcomes, shares, start, most = np.empty(table.rows, np.uint32), [], 0, table.rows // threads + 1
        for part in table.parts:
            pieces, own = [part.piece(spec) for spec in specs], outcomes[start : start + part.rows]
            shares += [(pieces, first, own[first : first + most]) for first in range(0, part.rows, most)]
            start += part.rows
        on_threads(threads, self._route, shares)
        return outcomes

    def _route(self, pieces: Sequence[Piece], first: int, outcomes: NDArray[np.uint32]) -> None:
        # A piece has a code for each of its shard's rows, each below the number of its values.
        found = [(slots.of(each.values), each.codes[first:]) for slots, each in zip(self._slots, pieces, strict=True)]
        block = np.zeros((len(found) + 1, min(len(outcomes), _BLOCK_ROWS)), np.uint16)
        for start in range(0, len(outcomes), _BLOCK_ROWS):
            rows = slice(start, min(start + _BLOCK_ROWS, len(outcomes)))
            for line, (slots, codes) in zip(block, found, strict=False):
                recode(codes[rows], slots, line)
            _descend(block, self._columns, self._starts, self._steps, self._depth, outcomes[rows])


def _steps(slots: Slots, siblings: list[Node]) -> NDArray[np.uint32]:
    """For each slot, twice the id of the child that takes it, plus one if no branch names it."""
    default = next(child for child in siblings if child.default_child)
    steps = np.full(slots.size, default.id << 1 | 1, np.uint32)
    for child, region in zip(siblings, stated_regions(siblings), strict=True):
        steps[slots.within(region)] = child.id << 1
    return steps


@kernel
def _descend(
    slots: NDArray[np.uint16],
    columns: NDArray[np.uint32],
    starts: NDArray[np.uint32],
    steps: NDArray[np.uint32],
    depth: int,
    outcomes: NDArray[np.uint32],
) -> None:
    for row in range(outcomes.size):
        outcomes[row] = 0
    # Level by level, so that the look-ups of many rows overlap where those of one row would wait on each other.
    for _ in range(depth):
        for row in range(outcomes.size):
            at = np.uint32(outcomes[row] >> 1)
            outcomes[row] = steps[starts[at] + slots[columns[at], row]] | outcomes[row] & 1
