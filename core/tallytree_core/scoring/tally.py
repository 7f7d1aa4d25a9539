"""How rows with a known target fall in a tree's leaves: all that judging a tree needs, and it adds up over shards.

A tally has a line for each node, of which only the leaves' are filled. For a categorical target a line holds each
class's sum of frequencies f, then that of the classes that training never saw. For a continuous target it holds the
sums of f, f d, f d² and f d⁴, where d is the target less the leaf's mean in training.
"""

from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallytree_core.kernel import kernel
from tallytree_core.scoring.routing import Router
from tallytree_core.scoring.slots import ValueSlots
from tallytree_core.table.parallel import on_threads
from tallytree_core.table.shard import Codes
from tallytree_core.table.table import Piece, Table
from tallytree_schemas import limits
from tallytree_schemas.errors import InvalidValue
from tallytree_schemas.trees import Tree

Tally: TypeAlias = NDArray[np.float64]


def tally(
    tree: Tree, table: Table, chosen: NDArray[np.bool_] | None = None, router: Router | None = None, threads: int = 1
) -> Tally:
    """Tally the `chosen` rows of a table that has the tree's own columns. Rows with no target count for nothing."""
    if chosen is not None and len(chosen) != table.rows:
        raise IndexError("the mask and the table differ in length")
    route = (router or Router(tree)).route

    def tally_shard(start: int, shard: Table) -> Tally:
        rows = np.ones(shard.rows, np.bool_) if chosen is None else chosen[start : start + shard.rows]
        if not rows.any():
            return np.zeros((len(tree.nodes), _width(tree)))
        return _tally_rows(tree, shard, route(shard), _frequencies(tree, shard, rows))

    return reduce(np.add, on_threads(threads, tally_shard, table.shards()))


def _width(tree: Tree) -> int:
    return 4 if tree.target.categories is None else len(tree.target.categories) + 1


def _tally_rows(tree: Tree, shard: Table, outcomes: Codes, frequencies: NDArray[Any]) -> Tally:
    target = shard.column(tree.target.name).pieces[0]
    if tree.target.categories is None:
        sums = np.zeros((len(tree.nodes), _width(tree)))
        means = np.array([each.mean for each in tree.nodes], np.float64)
        _sum_residuals(outcomes, _numbers(target, limits.TARGET, frequencies), target.codes, frequencies, means, sums)
        return sums
    slots = ValueSlots(tree.target.categories, tree.target.column)
    counts = np.zeros((len(tree.nodes), slots.size))
    _count_classes(outcomes, slots.of(target.values), target.codes, frequencies, counts)
    return counts[:, [*slots.slot.values(), -1]]


def _frequencies(tree: Tree, shard: Table, chosen: NDArray[np.bool_]) -> NDArray[Any]:
    name = tree.settings.frequency
    if name is None:
        return chosen
    piece = shard.column(name).pieces[0]
    frequencies = np.nan_to_num(_numbers(piece, limits.WEIGHT, chosen)).take(piece.codes) * chosen
    if frequencies.min() < 0:
        raise InvalidValue(f"The frequencies in column {name!r} must not be negative.", column=name)
    return np.floor(frequencies + 0.5) if tree.settings.round_frequency else frequencies


def _numbers(piece: Piece, limit: float, counted: NDArray[Any]) -> NDArray[np.float64]:
    """The piece's values, with NaN for missing. As in training, no row that is `counted` may pass the limit."""
    numbers = piece.floats.copy()  # Numba would compile a kernel again for a read-only array.
    if (huge := abs(numbers) > limit).any() and counted[huge.take(piece.codes)].any():
        name = piece.spec.name
        raise InvalidValue(f"Column {name!r} holds a number larger in size than the limit, {limit:g}.", column=name)
    return numbers


@kernel
def _count_classes(
    outcomes: Codes, slots: NDArray[np.uint16], codes: Codes, frequencies: NDArray[Any], out: Tally
) -> None:
    for row in range(outcomes.size):
        out[np.uint32(outcomes[row] >> 1), slots[codes[row]]] += frequencies[row]


@kernel
def _sum_residuals(
    outcomes: Codes,
    values: NDArray[np.float64],
    codes: Codes,
    frequencies: NDArray[Any],
    means: NDArray[np.float64],
    out: Tally,
) -> None:
    for row in range(outcomes.size):
        leaf, frequency = np.uint32(outcomes[row] >> 1), frequencies[row]
        residual = values[codes[row]] - means[leaf]
        if frequency > 0 and not np.isnan(residual):
            square = residual * residual
            out[leaf, 0] += frequency
            out[leaf, 1] += frequency * residual
            out[leaf, 2] += frequency * square
            out[leaf, 3] += frequency * square * square
