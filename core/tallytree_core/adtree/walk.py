"""Answering queries from the tree, and growing it on the way.

Growth has to pay for itself. A query gets as credit what it would cost to count it from rows. It spends that on its
walk and on the nodes it needs; at the first that it cannot afford, it leaves the rest as a down payment and is counted
from rows after all. So a miss costs at most a few times a direct count, and a node that many want is soon grown.
"""

from typing import NamedTuple

import numpy as np

from tallytree_core.adtree.columns import code_at, rows_between
from tallytree_core.adtree.layout import (
    ALL_ROWS,
    ROOT,
    Rows,
    Store,
    add_ad,
    deal_rows,
    find_child,
    has_room,
    tally_rows,
)
from tallytree_core.adtree.machine import NONE, Ints, Records, record, step
from tallytree_core.adtree.plan import DENSE, FEW_EDGES, Conditions, holds, is_value
from tallytree_core.kernel import kernel

UNPAID = -2
NO_ROOM = -3
"""What the steps give in place of a count or a place in the pool."""

# Costs, in units of about a nanosecond.
_VISIT = 16
_TALLY_ROW = 2
_NEW_NODE = 16
_DEAL_ROW = 4
_SIEVE_ROW = 1
_WORDS_ANDED = 16
_FILL_WORD = 2
_FILL_WORD_BY_ROW = 64
_SHARERS = 32
_STROLL = 1024
"""Each query may spend this much more, but not pay it down."""
_PLENTY = 1 << 60

RULES = record(
    arity_threshold=np.int64,
    mcv_ratio=np.float64,
    clump_ratio=np.float64,
    leaf_list=np.int64,
    bonus=np.int64,  # Credit beyond the cost of a direct count.
    most_rows=np.int64,  # No larger row set is split into a block.
    static=np.bool_,  # Visit each AD node that the terms allow, and count only the rows that can go deeper.
)
FRAME = record(node=np.int32, parent=np.int32, depth=np.int32, term=np.int32, sign=np.int64)
"""Add `sign` times the count of the query's terms from `term` on, among the rows of `node`."""


class Scratch(NamedTuple):
    stack: Records
    path: Records
    """The frames that lead from the root to the present one, by depth."""
    sieve: Rows


@kernel
def walk(
    store: Store,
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
    return _walk(store, rules[0], conditions, scratch, since, counts, query, work)


@step
def _walk(
    store: Store,
    rules: Records,
    conditions: Conditions,
    scratch: Scratch,
    since: Ints,
    counts: Ints,
    query: int,
    work: int,
) -> tuple[int, int]:
    state = store.state[0]
    while query < counts.size and work > 0:
        members = conditions.members[conditions.offsets[query] : conditions.offsets[query + 1]]
        state.clock += 1
        touched, pending = state.touched, store.ads[ROOT].count - since[query]
        count, cost = _answer(store, rules, conditions, scratch, members, pending)
        state.touched = touched + (count != NO_ROOM and (count == UNPAID or state.touched > touched))
        if count == NO_ROOM:
            break
        counts[query] = count
        query += 1
        work -= cost
    return query, work


@step
def _answer(
    store: Store, rules: Records, conditions: Conditions, scratch: Scratch, members: Ints, pending: int
) -> tuple[int, int]:
    """One query's count, and what it cost."""
    state, terms = store.state[0], conditions.terms
    rows, rarest, by_bitmaps = np.int64(store.ads[ROOT].count), np.int64(0), 0
    for index, member in enumerate(members):
        by_bitmaps += _bitmap_cost(terms[member], rows, pending)
        rarest = index if terms[member].rows < terms[members[rarest]].rows else rarest
    if members.size == 0 or terms[members[rarest]].rows == 0:
        return 0 if members.size else rows, _VISIT
    term = terms[members[rarest]]
    column = conditions.columns[term.column]
    if members.size > 1 and not column.codes:
        return UNPAID, by_bitmaps
    listed = _root_vary(store, rules, conditions, term)
    if listed == NO_ROOM:
        return NO_ROOM, 0
    vary, by_list = store.varies[listed], term.rows * _SIEVE_ROW
    sparse = by_list < by_bitmaps and (vary.mcv == NONE or not holds(term, conditions.edges, np.uint32(vary.mcv)))
    direct = by_list if sparse and vary.block != NONE else by_bitmaps
    granted = state.credit = _PLENTY if members.size == 1 or rules.static else direct + rules.bonus + _STROLL
    count = _descend(store, rules, conditions, scratch, members)
    cost = granted - state.credit
    if count == UNPAID:
        state.credit, cost = direct + rules.bonus + _STROLL, cost + direct
        if sparse:
            count = _split(store, rules, column, vary, np.int64(ALL_ROWS), rows)
        if count >= 0:
            count = _count_listed(store, conditions, scratch.sieve, vary, members, rarest)
    return count, cost


@step
def _bitmap_cost(term: Records, rows: int, pending: int) -> int:
    """A dense term's bitmap is kept. Another's is filled anew, though once for all the queries of a turn."""
    words, edges = pending // 64, term.last - term.first
    fill = words * (_FILL_WORD * edges // 2 if edges <= FEW_EDGES else _FILL_WORD_BY_ROW) // min(term.uses, _SHARERS)
    return int(words // _WORDS_ANDED + (0 if term.rows * DENSE >= rows and pending == rows else fill))


@step
def _descend(store: Store, rules: Records, conditions: Conditions, scratch: Scratch, members: Ints) -> int:
    state, stack, path = store.state[0], scratch.stack, scratch.path
    total = zero = np.int64(0)
    top = _push(stack, zero, zero + ROOT, zero + NONE, zero, zero, zero + 1)
    while top:
        top -= 1
        path[stack[top].depth] = stack[top]
        frame = path[stack[top].depth]
        node = store.ads[frame.node]
        if frame.term == members.size:
            total += frame.sign * node.count
        elif frame.depth and node.count < rules.leaf_list:
            start = _rows(store, rules, conditions.columns, path, np.int64(frame.depth))
            if start < ALL_ROWS:
                return start
            if not rules.static:
                rest = members[frame.term :]
                total += frame.sign * _sieve(
                    store, conditions, scratch.sieve, start, np.int64(node.count), rest, zero + NONE
                )
        else:
            term = conditions.terms[members[frame.term]]
            index = _vary(store, rules, conditions.columns, path, np.int64(frame.depth), term.column)
            if index < 0:
                return index
            top, found = _branch(store, rules, conditions, stack, top, frame, index, members)
            if state.credit < 0:
                return UNPAID
            total += found
    return int(total)


@step
def _push(stack: Records, top: int, node: int, parent: int, depth: int, term: int, sign: int) -> int:
    frame = stack[top]
    frame.node, frame.parent, frame.depth, frame.term, frame.sign = node, parent, depth, term, sign
    return top + 1


@step
def _branch(
    store: Store,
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
    state, vary, term, edges = (
        store.state[0],
        store.varies[index],
        conditions.terms[members[frame.term]],
        conditions.edges,
    )
    depth, after, sign, total = np.int64(frame.depth), frame.term + 1, frame.sign, 0
    state.credit -= _VISIT
    if vary.mcv != NONE:
        subtract = holds(term, edges, np.uint32(vary.mcv))
    else:
        subtract = 2 * term.rows > store.ads[ROOT].count and not is_value(term, edges)
    subtract &= not rules.static
    if subtract:
        top = _push(stack, top, np.int64(frame.node), np.int64(frame.parent), depth, after, sign)
        sign = -sign
        if is_value(term, edges) and _has_clump(store, rules, vary):
            return _push(stack, top, np.int64(vary.clump), index, depth + 1, after, sign), 0
    first, end = np.int64(vary.first), vary.first + vary.size
    for at in range(term.first, term.last + 1):
        stop = find_child(store.ads, first, end, np.int64(edges[at])) if at < term.last else end
        wanted = stop - first if (at - term.first) & 1 != subtract else 0
        state.credit -= 1 + wanted * (_VISIT if after < members.size else 1)
        if state.credit < 0:
            break
        for child in range(first, first + wanted):
            if after < members.size:
                top = _push(stack, top, child, index, depth + 1, after, sign)
            elif not rules.static or store.ads[child].count >= rules.leaf_list:
                total += sign * store.ads[child].count
        first = stop
    return top, total


@step
def _has_clump(store: Store, rules: Records, vary: Records) -> bool:
    """Grow the Clump node if there should be one. `_vary` saw to its room."""
    if vary.clump == NONE and vary.size > 1 and vary.opened < rules.clump_ratio * vary.size:
        count = np.int64(0)
        for child in range(vary.first, vary.first + vary.size):
            count += store.ads[child].count
        vary.clump = add_ad(store, np.int64(NONE), int(count))
    return bool(vary.clump != NONE)


@step
def _root_vary(store: Store, rules: Records, conditions: Conditions, term: Records) -> int:
    index = _linked(store, rules, np.int64(ROOT), np.int64(NONE), term.column)
    if index >= 0 and store.varies[index].size == NONE:
        return _expand_root(store, rules, conditions.columns[term.column], index)
    return index


@step
def _vary(store: Store, rules: Records, columns: Records, path: Records, depth: int, rank: int) -> int:
    """The Vary node for this column under the AD node at `depth`, expanded."""
    frame, column = path[depth], columns[rank]
    index = _linked(store, rules, np.int64(frame.node), np.int64(frame.parent), rank)
    if index < 0 or store.varies[index].size != NONE:
        return index
    if depth == 0:
        return _expand_root(store, rules, column, index)
    start, count = _rows(store, rules, columns, path, depth), np.int64(store.ads[frame.node].count)
    if start < ALL_ROWS:
        return start
    if not has_room(store, min(count, column.arity) + 1, np.int64(0)):
        return NO_ROOM
    if not _pay(store.state[0], store.varies[index], _TALLY_ROW * count + _NEW_NODE * min(count, column.arity)):
        return UNPAID
    _expand(store, rules, store.varies[index], tally_rows(store, column, start, count), count)
    return index


@step
def _linked(store: Store, rules: Records, owner: int, parent: int, rank: int) -> int:
    """The Vary node for this column under the AD node `owner`, which is a child of `parent`. It is made if need be."""
    state, node = store.state[0], store.ads[owner]
    if not has_room(store, np.int64(1), np.int64(0)):
        return NO_ROOM
    index = np.int64(node.vary)
    while index != NONE and store.varies[index].column != rank:
        index = np.int64(store.varies[index].next)
    if index == NONE:
        if node.vary == NONE and node.code != NONE:
            siblings = store.varies[parent]
            siblings.opened += 1
            if siblings.opened >= rules.clump_ratio * siblings.size:
                siblings.clump = NONE
        index, vary = state.varies, store.varies[state.varies]
        vary.column, vary.next, node.vary = rank, node.vary, index
        vary.size = vary.mcv = vary.clump = vary.block = NONE
        vary.first = vary.opened = vary.held = vary.paid = 0
        state.varies += 1
    store.varies[index].used = state.clock
    return int(index)


@step
def _expand_root(store: Store, rules: Records, column: Records, index: int) -> int:
    if not has_room(store, column.arity + 1, np.int64(0)):
        return NO_ROOM
    arity = np.int64(0)
    for code in range(column.arity):
        store.seen[arity], store.tally[code] = code, rows_between(column, code, code + 1)
        arity += store.tally[code] > 0
    _expand(store, rules, store.varies[index], arity, np.int64(store.ads[ROOT].count))
    return index


@step
def _expand(store: Store, rules: Records, vary: Records, arity: int, count: int) -> None:
    """Give a Vary node an AD node for each value in the tally, but for the most common one unless it is Complete."""
    tally, mcv = store.tally, store.seen[0]
    for code in store.seen[:arity]:
        mcv = code if tally[code] > tally[mcv] else mcv
    is_ratio_mcv = tally[mcv] > rules.mcv_ratio * count
    vary.mcv = NONE if arity > rules.arity_threshold and not is_ratio_mcv else mcv
    vary.first, vary.size = store.state[0].ads, arity - (vary.mcv != NONE)
    for code in store.seen[:arity]:
        if code != vary.mcv:
            add_ad(store, code, np.int64(tally[code]))
        tally[code] = 0


@step
def _pay(state: Records, vary: Records, price: int) -> bool:
    """Pay for work on the rows of a Vary node, or pay down what there is."""
    if vary.paid + state.credit < price:
        vary.paid += max(state.credit - _STROLL, 0)
        return False
    state.credit -= max(price - vary.paid, 0)
    state.touched += 1
    vary.paid = 0
    return True


@step
def _rows(store: Store, rules: Records, columns: Records, path: Records, depth: int) -> int:
    """Where the rows of the AD node at `depth` start in the pool, splitting those of its ancestors as needed."""
    known = depth
    while known > 1 and store.varies[path[known].parent].block == NONE:
        known -= 1
    start = np.int64(ALL_ROWS)
    for level in range(known, depth + 1):
        vary, count = store.varies[path[level].parent], np.int64(store.ads[path[level - 1].node].count)
        block = _split(store, rules, columns[vary.column], vary, start, count)
        if block < 0:
            return block
        start = block + store.ads[path[level].node].start
    return int(start)


@step
def _split(store: Store, rules: Records, column: Records, vary: Records, start: int, count: int) -> int:
    """The Vary node's block. If it has none, its parent's rows are dealt out to its children."""
    state = store.state[0]
    if vary.block != NONE:
        return int(vary.block)
    if count > rules.most_rows:
        return UNPAID
    if vary.paid + state.credit >= _DEAL_ROW * count and not has_room(store, np.int64(0), count + 1):
        return NO_ROOM
    if not _pay(state, vary, _DEAL_ROW * count):
        return UNPAID
    children, held = store.ads[vary.first : vary.first + vary.size], 0
    for child in children:
        store.tally[child.code] = child.start = held
        held += child.count
    if vary.mcv != NONE:
        store.tally[vary.mcv] = held
    deal_rows(store, column, start, count, state.pool, np.int64(vary.mcv))
    for child in children:
        store.tally[child.code] = 0
    store.tally[max(vary.mcv, 0)] = 0
    vary.block, vary.held = state.pool, held
    state.pool += held
    return int(vary.block)


@step
def _count_listed(store: Store, conditions: Conditions, sieve: Rows, vary: Records, members: Ints, rarest: int) -> int:
    """Count a query directly, among the rows of its rarest term. `vary` is the root's for that term's column."""
    term, end, count = conditions.terms[members[rarest]], vary.first + vary.size, 0
    for at in range(term.first, term.last, 2):
        first = find_child(store.ads, np.int64(vary.first), end, np.int64(conditions.edges[at]))
        stop = find_child(store.ads, first, end, np.int64(conditions.edges[at + 1]))
        if first < stop:
            start, last = store.ads[first].start, store.ads[stop - 1]
            count += _sieve(
                store, conditions, sieve, vary.block + start, last.start + last.count - start, members, rarest
            )
    return count


@step
def _sieve(store: Store, conditions: Conditions, sieve: Rows, start: int, count: int, members: Ints, met: int) -> int:
    """How many of these rows of the pool meet all the terms. They are known to meet the one at `met`."""
    total = 0
    store.state[0].touched += 1
    store.state[0].credit -= _SIEVE_ROW * count
    for at in range(start, start + count, sieve.size):
        rows = store.pool[at : min(at + sieve.size, start + count)]
        for index, member in enumerate(members):
            if index != met:
                term, kept = conditions.terms[member], np.uint64(0)
                column = conditions.columns[term.column]
                for row in rows:
                    sieve[kept] = row
                    kept += np.uint64(holds(term, conditions.edges, code_at(column, row)))
                rows = sieve[:kept]
        total += rows.size
    return total
