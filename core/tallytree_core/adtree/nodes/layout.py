"""How nodes lie in flat arrays, and what the kernels do to one Vary node.

An AD node holds the count of one conjunction. Its Vary nodes, one for each later column that was asked about, form a
linked list. An expanded Vary node's AD nodes lie side by side, by ascending code, with none for a count of zero.

Row sets lie in the pool. A Vary node owns a block there: its children's rows, one child after another. A leaf list is
such a stretch of a block, and so are the rows of a Clump node, which are the whole of it.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallytree_core.adtree.arrays import NONE, Ints, Records, record, sort
from tallytree_core.adtree.rows.columns import code_at
from tallytree_core.kernel import kernel, step

Rows: TypeAlias = NDArray[np.uint32]

AD = record(code=np.int32, count=np.int32, start=np.int32, vary=np.int32)
"""`start` is the place of its rows in its parent's block, and `vary` its first Vary node. A Clump node has no code."""
VARY = record(
    column=np.int32,
    next=np.int32,
    first=np.int32,  # Its AD nodes are the `size` from `first` on. The size is NONE until it is expanded.
    size=np.int32,
    mcv=np.int32,  # The code that is left out; NONE in a Complete Vary node.
    clump=np.int32,
    opened=np.int32,  # How many of its AD nodes have Vary nodes of their own.
    held=np.int32,  # Its block is the `held` rows from `block` on, if that is not NONE.
    block=np.int64,
    paid=np.int64,  # What queries have paid towards its expansion or, after that, its block.
    used=np.int64,  # The clock when a query last met it.
)
STATE = record(
    ads=np.int64,  # How much of each array is taken, and how much a kernel that ran out of room needs.
    varies=np.int64,
    pool=np.int64,
    needed_ads=np.int64,
    needed_pool=np.int64,
    abandoned=np.int64,  # AD nodes that were moved, and left a hole.
    clock=np.int64,  # It ticks once for each query.
    credit=np.int64,  # What the present query has left to spend.
    touched=np.int64,  # How many of this turn's queries read rows.
)
KINDS = ("ad", "leaf_list", "clump", "vary", "complete_vary", "unexpanded_vary")
ROOT = 0
ALL_ROWS = -1
"""Stands for a place in the pool: the root's rows are 0, 1, 2 and so on, and need no list."""


class Nodes(NamedTuple):
    ad: Records
    vary: Records
    pool: Rows
    tally: NDArray[np.int32]
    """A number for each code. All are zero between uses."""
    seen: Ints
    """The codes that the latest tally met."""
    state: Records


def no_nodes() -> Nodes:
    pool, tally, seen = np.zeros(0, np.uint32), np.zeros(0, np.int32), np.zeros(0, np.int64)
    return Nodes(np.zeros(0, AD), np.zeros(0, VARY), pool, tally, seen, np.zeros(1, STATE))


@step
def has_room(nodes: Nodes, ads: int, rows: int) -> bool:
    """Whether so many more AD nodes and rows fit, and a Vary node. If not, the state says what is needed."""
    state = nodes.state[0]
    state.needed_ads, state.needed_pool = state.ads + ads, state.pool + rows
    fits = state.needed_ads <= nodes.ad.size and state.needed_pool <= nodes.pool.size
    return bool(fits and state.varies < nodes.vary.size)


@step
def row_at(pool: Rows, start: int, index: int) -> np.uint32:
    return np.uint32(index) if start == ALL_ROWS else np.uint32(pool[np.uint64(start + index)])


@step
def add_ad(nodes: Nodes, code: int, count: int) -> int:
    state = nodes.state[0]
    node = nodes.ad[state.ads]
    node.code, node.count, node.start, node.vary = code, count, 0, NONE
    state.ads += 1
    return int(state.ads - 1)


@step
def find_child(ads: Records, first: int, end: int, code: int) -> int:
    """The first of the AD nodes from `first` up to `end` whose code is at least `code`."""
    size = end - first
    while size:
        half = (size + 1) >> 1
        first += half if ads[first + half - 1].code < code else 0
        size -= half
    return first


@step
def tally_rows(nodes: Nodes, column: Records, start: int, count: int) -> int:
    """Tally the codes of these rows. Gives how many different ones there are; they are in `seen`, ascending."""
    tally, seen, arity = nodes.tally, nodes.seen, 0
    if column.arity <= 8 * count:
        for index in range(count):
            tally[code_at(column, row_at(nodes.pool, start, index))] += 1
        for code in range(column.arity):
            seen[arity] = code
            arity += tally[code] > 0
    else:
        for index in range(count):
            found = seen[arity] = code_at(column, row_at(nodes.pool, start, index))
            arity += tally[found] == 0
            tally[found] += 1
        sort(seen[:arity])
    return arity


@step
def deal_rows(nodes: Nodes, column: Records, start: int, count: int, block: int, mcv: int) -> None:
    """Copy each row to the place in `block` that the tally gives for its code, and move that place on.

    The place of the most common value stays put, so its rows are lost on one spare slot without a branch.
    """
    tally, pool = nodes.tally, nodes.pool
    for index in range(count):
        row = row_at(pool, start, index)
        code = code_at(column, row)
        pool[np.uint64(block + tally[code])] = row
        tally[code] += code != mcv


@kernel
def count_kinds(ads: Records, varies: Records, leaf_list: int, stack: Ints) -> tuple[int, int, int, int, int, int]:
    """How many nodes of each of KINDS the root reaches."""
    inner, leaves, clumps, plain, complete, unexpanded = 1, 0, 0, 0, 0, 0
    stack[0] = ads[ROOT].vary
    top = int(stack[0] != NONE)
    while top:
        vary = varies[stack[top - 1]]
        stack[top - 1] = vary.next
        top -= vary.next == NONE
        unexpanded += vary.size == NONE
        plain += vary.mcv != NONE
        complete += vary.size != NONE and vary.mcv == NONE
        clumps += vary.clump != NONE
        for node in ads[vary.first : vary.first + max(vary.size, 0)]:
            leaves += node.count < leaf_list
            inner += node.count >= leaf_list
            stack[top] = node.vary
            top += node.vary != NONE
        if vary.clump != NONE:
            stack[top] = ads[vary.clump].vary
            top += stack[top] != NONE
    return inner, leaves, clumps, plain, complete, unexpanded
