"""Sequential update (Roure and Moore, 2006): new rows are dealt down the grown tree, and visit only their own nodes.

A Vary node keeps the value that it left out, even if another overtakes it. The subtraction is exact all the same.
"""

import numpy as np

from tallytree_core.adtree.arrays import NONE, Ints, Records, record
from tallytree_core.adtree.nodes.layout import Nodes, add_ad, deal_rows, find_child, has_room, tally_rows
from tallytree_core.kernel import kernel, step

VISIT = record(vary=np.int64, start=np.int64, count=np.int64, free=np.int64)
"""Add `count` rows, from `start` on in the pool, to a Vary node and those after it. The pool is free from `free` on."""


@kernel
def add_rows(nodes: Nodes, columns: Records, stack: Records, top: int) -> int:
    """Work off the stack. Gives its new top, which is above 0 if room ran out."""
    while top:
        visit = stack[top - 1]
        index, start, count, free = visit.vary, visit.start, visit.count, visit.free
        vary = nodes.vary[index]
        nodes.state[0].pool = free
        if not has_room(nodes, vary.size + min(count, columns[vary.column].arity), count + 1):
            break
        visit.vary = vary.next
        top -= vary.next == NONE
        if vary.size != NONE:
            seen = nodes.seen[: tally_rows(nodes, columns[vary.column], start, count)]
            _admit(nodes, vary, seen)
            below = _add_counts(nodes, vary, seen, stack, top, free, free + count)
            if below > top:
                deal_rows(nodes, columns[vary.column], start, count, free, vary.mcv)
            for code in seen:
                nodes.tally[code] = 0
            top = below
    return top


@step
def _admit(nodes: Nodes, vary: Records, seen: Ints) -> None:
    """Give the values that are new to this Vary node their AD nodes. The siblings move, to stay side by side."""
    ads, state = nodes.ad, nodes.state[0]
    old, end = vary.first, vary.first + vary.size
    first = state.ads
    for code in seen:
        place = find_child(ads, old, end, code)
        if code != vary.mcv and (place == end or ads[place].code != code):
            old = _move(nodes, old, place)
            add_ad(nodes, code, 0)
    if state.ads > first:
        _move(nodes, old, end)
        state.abandoned += vary.size
        vary.first, vary.size = first, state.ads - first


@step
def _move(nodes: Nodes, first: int, end: int) -> int:
    state = nodes.state[0]
    for node in range(first, end):
        nodes.ad[state.ads] = nodes.ad[node]
        state.ads += 1
    return end


@step
def _add_counts(nodes: Nodes, vary: Records, seen: Ints, stack: Records, top: int, block: int, free: int) -> int:
    """Add the tally to the children and push their visits. The tally becomes each code's place in `block`."""
    child, held = vary.first, 0
    for code in seen:
        if code != vary.mcv:
            child = find_child(nodes.ad, child, vary.first + vary.size, code)
            count, nodes.tally[code] = nodes.tally[code], held
            top = _add_to(nodes.ad[child], stack, top, block + held, count, free)
            held += count
    if vary.mcv != NONE and nodes.tally[vary.mcv]:
        nodes.tally[vary.mcv] = held
    if vary.clump != NONE and held:
        top = _add_to(nodes.ad[vary.clump], stack, top, block, held, free)
    return top


@step
def _add_to(node: Records, stack: Records, top: int, start: int, count: int, free: int) -> int:
    node.count += count
    if node.vary == NONE:
        return top
    visit = stack[top]
    visit.vary, visit.start, visit.count, visit.free = node.vary, start, count, free
    return top + 1
