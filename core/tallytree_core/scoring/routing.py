"""Sending rows down a tree.

A predictor's values fall into a few *slots* that no split tells apart. Each split is then a table from slot to child,
so that a row costs one look-up for each predictor and one for each level, with no branch to mispredict.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from tallytree_core.kernel import kernel
from tallytree_core.scoring.regions import stated_regions
from tallytree_core.scoring.slots import Slots, slots_for
from tallytree_core.scoring.structure import children_of, splitting_predictors
from tallytree_core.table.numbering import recode
from tallytree_core.table.table import Part, Piece, Table
from tallytree_schemas import limits
from tallytree_schemas.errors import LimitExceeded
from tallytree_schemas.trees import Node, Tree

A = TypeVar("A")
B = TypeVar("B")
R = TypeVar("R")

Routed: TypeAlias = tuple[NDArray[np.int32], NDArray[np.bool_]]
"""Each row's leaf, and whether it met a split that had no branch for its value."""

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

    def route(self, table: Table, threads: int = 1) -> Routed:
        """Route a table that has the tree's own column names and types."""
        specs = [table.column(predictor.name).spec for predictor in self.predictors]
        node, unseen = np.empty(table.rows, np.int32), np.empty(table.rows, np.bool_)

        def route_part(part: Part, end: int) -> None:
            pieces, rows = [part.piece(spec) for spec in specs], slice(end - part.rows, end)
            self._route(pieces, node[rows], unseen[rows])

        ends = np.cumsum([part.rows for part in table.parts]).tolist()
        on_threads(threads, route_part, table.parts, ends)
        return node, unseen

    def _route(self, pieces: Sequence[Piece], node: NDArray[np.int32], unseen: NDArray[np.bool_]) -> None:
        # A piece has a code for each of its shard's rows, each below the number of its values.
        found = [(slots.of(piece.values), piece.codes) for slots, piece in zip(self._slots, pieces, strict=True)]
        block = np.zeros((len(found) + 1, min(len(node), _BLOCK_ROWS)), np.uint16)
        for start in range(0, len(node), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            for line, (slots, codes) in zip(block, found, strict=False):
                recode(codes[rows], slots, line)
            _descend(block, self._columns, self._starts, self._steps, self._depth, node[rows], unseen[rows])


def on_threads(threads: int, work: Callable[[A, B], R], firsts: Sequence[A], seconds: Sequence[B]) -> list[R]:
    """`map`, on threads if there is more than one piece of work."""
    if min(threads, len(firsts)) == 1:
        return list(map(work, firsts, seconds))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, firsts, seconds))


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
    node: NDArray[np.int32],
    unseen: NDArray[np.bool_],
) -> None:
    for row in range(node.size):
        node[row] = 0
        unseen[row] = False
    # Level by level, so that the look-ups of many rows overlap where those of one row would wait on each other.
    for _ in range(depth):
        for row in range(node.size):
            at = np.uint32(node[row])
            step = steps[starts[at] + slots[columns[at], row]]
            node[row] = step >> 1
            unseen[row] |= (step & 1) == 1
