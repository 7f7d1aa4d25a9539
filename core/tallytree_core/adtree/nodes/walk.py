"""Answering queries from the tree, and growing it on the way.

Growth has to pay for itself. A query gets as credit what it would cost to count it from rows. It spends that on its
walk and on the nodes it needs; at the first that it cannot afford, it leaves the rest as a down payment and is counted
from rows after all. So a miss costs at most a few times a direct count, and a node that many want is soon grown.
"""

from typing import NamedTuple

import numpy as np

from tallytree_core.adtree.arrays import NONE, Ints, Records, record
from tallytree_core.adtree.nodes.growth import (
    NO_ROOM,
    UNPAID,
    WALKING_CREDIT,
    block_of,
    expanded_vary,
    has_clump,
    root_vary,
    rows_of,
)
from tallytree_core.adtree.nodes.layout import ALL_ROWS, ROOT, Nodes, Rows, find_child
from tallytree_core.adtree.queries.plan import DENSE, FEW_EDGES, FILL_PER_AND, Conditions, holds, is_value
from tallytree_core.adtree.rows.lists import SIFT_ROW, count_listed, sift
from tallytree_core.kernel import kernel, step

_VISIT = 16
_FILL_WORD_BY_ROW = 64
"""Costs, in the units of growth.py."""
_WORDS_ANDED = 48
_WORDS_FILLED = _WORDS_ANDED // FILL_PER_AND
"""The words of a bitmap that one unit pays for."""
_MOST_SHARERS = 32
"""The cost of filling a bitmap is divided among the queries that use it, up to this many."""
_BOUNDLESS_CREDIT = 1 << 60

FRAME = record(node=np.int32, parent=np.int32, depth=np.int32, term=np.int32, sign=np.int64)
"""Add `sign` times the count of the query's terms from `term` on, among the rows of `node`."""


class Scratch(NamedTuple):
    stack: Records
    path: Records
    """The frames that lead from the root to the present one, by depth."""
    sieve: Rows


@kernel
def walk(
    nodes: Nodes,
    rules: Records,
    conditions: Conditions,
    scratch: Scratch,
    since: Ints,
    counts: Ints,
    query: int,
    work: int,
) -> tuple[int, int]:
    """Count from `query` on, until `work` is used up or room runs out. Gives the next query and the work left.

    A query that is best left to bitmaps, which count from its row in `since` on, gets UNPAID.
    """
    state = nodes.state[0]
    while query < counts.size and work > 0:
        members = conditions.members[conditions.offsets[query] : conditions.offsets[query + 1]]
        state.clock += 1
        touched, pending = state.touched, nodes.ad[ROOT].count - since[query]
        count, cost = _answer(nodes, rules[0], conditions, scratch, members, pending)
        state.touched = touched + (count != NO_ROOM and (count == UNPAID or state.touched > touched))
        if count == NO_ROOM:
            break
        counts[query] = count
        query += 1
        work -= cost
    return query, work


@step
def _answer(
    nodes: Nodes, rules: Records, conditions: Conditions, scratch: Scratch, members: Ints, pending: int
) -> tuple[int, int]:
    """One query's count, and what it cost. Bitmaps would have to count it on `pending` rows."""
    state, terms, rows = nodes.state[0], conditions.terms, nodes.ad[ROOT].count
    if members.size == 0:
        return rows, _VISIT
    rarest = by_bitmaps = 0
    for at, member in enumerate(members):
        by_bitmaps += _bitmap_cost(terms[member], rows, pending)
        rarest = at if terms[member].rows < terms[members[rarest]].rows else rarest
    term = terms[members[rarest]]
    column, alone = conditions.columns[term.column], members.size == 1
    # The column's own counts give a set's rows sooner than a sum of AD nodes does.
    if term.rows == 0 or (alone and not rules.static and not is_value(term, conditions.edges)):
        return term.rows, _VISIT
    if by_bitmaps + rules.bonus < WALKING_CREDIT and not (alone or rules.static):
        return UNPAID, by_bitmaps  # On a small table, no node would save time.
    index = root_vary(nodes, rules, conditions, term) if column.codes or alone else UNPAID
    if index < 0:
        return term.rows if alone and index == UNPAID and not rules.static else index, by_bitmaps

    # The cheaper way to count directly, on the rarest term's rows or on bitmaps, sets the query's credit.
    vary, by_list = nodes.vary[index], term.rows * SIFT_ROW
    sparse = by_list < by_bitmaps and (vary.mcv == NONE or not holds(term, conditions.edges, np.uint32(vary.mcv)))
    direct = by_list if sparse and vary.block != NONE else by_bitmaps
    credit = state.credit = _BOUNDLESS_CREDIT if alone or rules.static else direct + rules.bonus + WALKING_CREDIT
    count = _descend(nodes, rules, conditions, scratch, members)
    cost = credit - state.credit + (direct if count == UNPAID else 0)
    if count == UNPAID and sparse and not rules.static:
        state.credit = credit
        count = block_of(nodes, rules, column, vary, ALL_ROWS, rows)
        if count >= 0:
            count = count_listed(nodes, conditions, scratch.sieve, vary, members, rarest)
    return count, cost


@step
def _bitmap_cost(term: Records, rows: int, pending: int) -> int:
    """A dense term's bitmap is kept. Another's is filled anew, though once for all the queries of a turn."""
    words, edges = pending // 64, term.last - term.first
    fill = words * (edges // 2) // _WORDS_FILLED if edges <= FEW_EDGES else words * _FILL_WORD_BY_ROW
    fill //= min(term.uses, _MOST_SHARERS)
    return int(words // _WORDS_ANDED + (0 if term.rows * DENSE >= rows and pending == rows else fill))


@step
def _descend(nodes: Nodes, rules: Records, conditions: Conditions, scratch: Scratch, members: Ints) -> int:
    """The query's count from the tree, or else UNPAID or NO_ROOM. A stack of frames stands in for recursion."""
    state, stack, path = nodes.state[0], scratch.stack, scratch.path
    total, top = 0, _push(stack, 0, ROOT, NONE, 0, 0, 1)
    while top:
        top -= 1
        path[stack[top].depth] = stack[top]
        frame = path[stack[top].depth]
        node = nodes.ad[frame.node]
        if frame.term == members.size:
            total += frame.sign * node.count
        elif frame.depth and node.count < rules.leaf_list:
            start = rows_of(nodes, rules, conditions.columns, path, frame.depth)
            if start < ALL_ROWS:
                return start
            if not rules.static:
                rest = members[frame.term :]
                total += frame.sign * sift(nodes, conditions, scratch.sieve, start, node.count, rest, NONE)
        else:
            term = conditions.terms[members[frame.term]]
            index = expanded_vary(nodes, rules, conditions.columns, path, frame.depth, term.column)
            if index < 0:
                return index
            top, found = _branch(nodes, rules, conditions, stack, top, frame, index, members)
            if state.credit < 0:
                return UNPAID
            total += found
    return total


@step
def _push(stack: Records, top: int, node: int, parent: int, depth: int, term: int, sign: int) -> int:
    frame = stack[top]
    frame.node, frame.parent, frame.depth, frame.term, frame.sign = node, parent, depth, term, sign
    return top + 1


@step
def _branch(
    nodes: Nodes,
    rules: Records,
    conditions: Conditions,
    stack: Records,
    top: int,
    frame: Records,
    index: int,
    members: Ints,
) -> tuple[int, int]:
    """Push the frames whose sum is this one's. Gives the new top, and the sum of those that need no frame.

    A term that takes the most common value is the parent, less the values that the term leaves.
    """
    state, vary = nodes.state[0], nodes.vary[index]
    term, edges = conditions.terms[members[frame.term]], conditions.edges
    depth, after, sign, total = frame.depth, frame.term + 1, frame.sign, 0
    state.credit -= _VISIT
    if vary.mcv != NONE:
        subtract = holds(term, edges, np.uint32(vary.mcv))
    else:
        subtract = 2 * term.rows > nodes.ad[ROOT].count and not is_value(term, edges)
    subtract &= not rules.static
    if subtract:
        top = _push(stack, top, frame.node, frame.parent, depth, after, sign)
        sign = -sign
        if is_value(term, edges) and has_clump(nodes, rules, vary):
            return _push(stack, top, vary.clump, index, depth + 1, after, sign), 0
    first, end = vary.first, vary.first + vary.size
    for at in range(term.first, term.last + 1):
        stop = find_child(nodes.ad, first, end, edges[at]) if at < term.last else end
        wanted = stop - first if (at - term.first) & 1 != subtract else 0
        state.credit -= 1 + wanted * (_VISIT if after < members.size else 1)
        if state.credit < 0:
            break
        for child in range(first, first + wanted):
            if after < members.size:
                top = _push(stack, top, child, index, depth + 1, after, sign)
            elif not rules.static or nodes.ad[child].count >= rules.leaf_list:
                total += sign * nodes.ad[child].count
        first = stop
    return top, total
