"""Growing the tree: Vary nodes, their AD nodes and Clump node, and the row sets that those are counted from.

Work on rows has a price, in units of about a nanosecond, which a query pays from its credit.
"""

import numpy as np

from tallytree_core.adtree.arrays import NONE, Records, record
from tallytree_core.adtree.nodes.layout import ALL_ROWS, ROOT, Nodes, add_ad, deal_rows, has_room, tally_rows
from tallytree_core.adtree.queries.plan import Conditions
from tallytree_core.adtree.rows.columns import rows_between
from tallytree_core.kernel import step

UNPAID = -2
NO_ROOM = -3
"""What a step gives in place of a count, a node or a place in the pool."""
WALKING_CREDIT = 1024
"""What each query gets for walking grown nodes. It pays for no growth."""
_TALLY_ROW = 2
_DEAL_ROW = 4
_NEW_NODE = 16
"""Prices."""

RULES = record(
    arity_threshold=np.int64,
    mcv_ratio=np.float64,
    clump_ratio=np.float64,
    leaf_list=np.int64,
    bonus=np.int64,  # Credit beyond the cost of a direct count.
    most_rows=np.int64,  # No larger row set is dealt into a block.
    static=np.bool_,  # Visit each AD node that the terms allow, and count only the rows that can go deeper.
)


@step
def root_vary(nodes: Nodes, rules: Records, conditions: Conditions, term: Records) -> int:
    index = _linked(nodes, rules, ROOT, NONE, term.column)
    if index >= 0 and nodes.vary[index].size == NONE:
        return _expand_root(nodes, rules, conditions.columns[term.column], index)
    return index


@step
def expanded_vary(nodes: Nodes, rules: Records, columns: Records, path: Records, depth: int, rank: int) -> int:
    """The Vary node for this column under the AD node at `depth`, expanded."""
    frame, column = path[depth], columns[rank]
    index = _linked(nodes, rules, frame.node, frame.parent, rank)
    if index < 0 or nodes.vary[index].size != NONE:
        return index
    if depth == 0:
        return _expand_root(nodes, rules, column, index)
    start, count = rows_of(nodes, rules, columns, path, depth), nodes.ad[frame.node].count
    if start < ALL_ROWS:
        return start
    if not has_room(nodes, min(count, column.arity) + 1, 0):
        return NO_ROOM
    if not _pay(nodes.state[0], nodes.vary[index], _TALLY_ROW * count + _NEW_NODE * min(count, column.arity)):
        return UNPAID
    _expand(nodes, rules, nodes.vary[index], tally_rows(nodes, column, start, count), count)
    return index


@step
def _linked(nodes: Nodes, rules: Records, owner: int, parent: int, rank: int) -> int:
    """The Vary node for this column under the AD node `owner`, which is a child of `parent`. It is made if need be."""
    state, node = nodes.state[0], nodes.ad[owner]
    if not has_room(nodes, 1, 0):
        return NO_ROOM
    index = node.vary
    while index != NONE and nodes.vary[index].column != rank:
        index = nodes.vary[index].next
    if index == NONE:
        if node.vary == NONE and node.code != NONE:
            siblings = nodes.vary[parent]
            siblings.opened += 1
            if siblings.opened >= rules.clump_ratio * siblings.size:
                siblings.clump = NONE
        index, vary = state.varies, nodes.vary[state.varies]
        vary.column, vary.next, node.vary = rank, node.vary, index
        vary.size = vary.mcv = vary.clump = vary.block = NONE
        vary.first = vary.opened = vary.held = vary.paid = 0
        state.varies += 1
    nodes.vary[index].used = state.clock
    return int(index)


@step
def _expand_root(nodes: Nodes, rules: Records, column: Records, index: int) -> int:
    if 4 * column.arity > rules.most_rows:
        return UNPAID
    if not has_room(nodes, column.arity + 1, 0):
        return NO_ROOM
    arity = 0
    for code in range(column.arity):
        nodes.seen[arity], nodes.tally[code] = code, rows_between(column, code, code + 1)
        arity += nodes.tally[code] > 0
    _expand(nodes, rules, nodes.vary[index], arity, nodes.ad[ROOT].count)
    return index


@step
def _expand(nodes: Nodes, rules: Records, vary: Records, arity: int, count: int) -> None:
    """Give a Vary node an AD node for each value in the tally, but for the most common one unless it is Complete."""
    tally, mcv = nodes.tally, nodes.seen[0]
    for code in nodes.seen[:arity]:
        mcv = code if tally[code] > tally[mcv] else mcv
    is_ratio_mcv = tally[mcv] > rules.mcv_ratio * count
    vary.mcv = NONE if arity > rules.arity_threshold and not is_ratio_mcv else mcv
    vary.first, vary.size = nodes.state[0].ads, arity - (vary.mcv != NONE)
    for code in nodes.seen[:arity]:
        if code != vary.mcv:
            add_ad(nodes, code, tally[code])
        tally[code] = 0


@step
def has_clump(nodes: Nodes, rules: Records, vary: Records) -> bool:
    """Grow the Clump node if there should be one. Finding the Vary node saw to its room."""
    if vary.clump == NONE and vary.size > 1 and vary.opened < rules.clump_ratio * vary.size:
        count = 0
        for child in range(vary.first, vary.first + vary.size):
            count += nodes.ad[child].count
        vary.clump = add_ad(nodes, NONE, count)
    return bool(vary.clump != NONE)


@step
def _funds(state: Records, vary: Records) -> int:
    return int(vary.paid + max(state.credit - WALKING_CREDIT, 0))


@step
def _pay(state: Records, vary: Records, price: int) -> bool:
    """Pay for work on the rows of a Vary node, or pay down what there is."""
    if _funds(state, vary) < price:
        vary.paid = _funds(state, vary)
        return False
    state.credit -= max(price - vary.paid, 0)
    state.touched += 1
    vary.paid = 0
    return True


@step
def rows_of(nodes: Nodes, rules: Records, columns: Records, path: Records, depth: int) -> int:
    """Where the rows of the AD node at `depth` start in the pool, splitting those of its ancestors as needed."""
    known = depth
    while known > 1 and nodes.vary[path[known].parent].block == NONE:
        known -= 1
    start = ALL_ROWS
    for level in range(known, depth + 1):
        vary, count = nodes.vary[path[level].parent], nodes.ad[path[level - 1].node].count
        block = block_of(nodes, rules, columns[vary.column], vary, start, count)
        if block < 0:
            return block
        start = block + nodes.ad[path[level].node].start
    return int(start)


@step
def block_of(nodes: Nodes, rules: Records, column: Records, vary: Records, start: int, count: int) -> int:
    """The Vary node's block. If it has none, its parent's rows are dealt out to its children."""
    state = nodes.state[0]
    if vary.block != NONE:
        return int(vary.block)
    if count > rules.most_rows:
        return UNPAID
    if _funds(state, vary) >= _DEAL_ROW * count and not has_room(nodes, 0, count + 1):
        return NO_ROOM
    if not _pay(state, vary, _DEAL_ROW * count):
        return UNPAID
    children, held = nodes.ad[vary.first : vary.first + vary.size], 0
    for child in children:
        nodes.tally[child.code] = child.start = held
        held += child.count
    if vary.mcv != NONE:
        nodes.tally[vary.mcv] = held
    deal_rows(nodes, column, start, count, state.pool, vary.mcv)
    for child in children:
        nodes.tally[child.code] = 0
    nodes.tally[max(vary.mcv, 0)] = 0
    vary.block, vary.held = state.pool, held
    state.pool += held
    return int(vary.block)
