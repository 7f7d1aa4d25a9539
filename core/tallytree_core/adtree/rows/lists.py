"""Counting on a row list: a leaf list, or the rows of a query's rarest term."""

import numpy as np

from tallytree_core.adtree.arrays import Ints, Records
from tallytree_core.adtree.nodes.layout import Nodes, Rows, find_child
from tallytree_core.adtree.queries.plan import Conditions, holds
from tallytree_core.adtree.rows.columns import code_at
from tallytree_core.intrinsics import array_at
from tallytree_core.kernel import step
from tallytree_core.table.shard import Codes

SIFT_ROW = 1
"""The cost of a row, in the units of growth.py."""


@step
def count_listed(nodes: Nodes, conditions: Conditions, sieve: Rows, vary: Records, members: Ints, rarest: int) -> int:
    """Count a query directly, among the rows of its rarest term. `vary` is the root's for that term's column."""
    term, end, count = conditions.terms[members[rarest]], vary.first + vary.size, 0
    for at in range(term.first, term.last, 2):
        first = find_child(nodes.ad, vary.first, end, conditions.edges[at])
        stop = find_child(nodes.ad, first, end, conditions.edges[at + 1])
        if first < stop:
            start, last = nodes.ad[first].start, nodes.ad[stop - 1]
            count += sift(
                nodes, conditions, sieve, vary.block + start, last.start + last.count - start, members, rarest
            )
    return count


@step
def sift(nodes: Nodes, conditions: Conditions, sieve: Rows, start: int, count: int, members: Ints, met: int) -> int:
    """How many of these rows of the pool meet all the terms. They are known to meet the one at `met`."""
    total = 0
    nodes.state[0].touched += 1
    nodes.state[0].credit -= SIFT_ROW * count
    for at in range(start, start + count, sieve.size):
        rows = nodes.pool[at : min(at + sieve.size, start + count)]
        for index, member in enumerate(members):
            if index != met:
                rows = sieve[: _keep_meeting(conditions, conditions.terms[member], rows, sieve)]
        total += rows.size
    return total


@step
def _keep_meeting(conditions: Conditions, term: Records, rows: Rows, kept: Rows) -> int:
    """Copy the rows that meet the term to the front of `kept`, which may be `rows`. Gives their number."""
    column, edges = conditions.columns[term.column], conditions.edges
    if term.last - term.first == 2 and column.width < 4:
        low, high = edges[term.first], edges[term.first + 1]
        if column.width == 1:
            return _keep_between(array_at(column.codes, column.rows, np.uint8), low, high, rows, kept)
        return _keep_between(array_at(column.codes, column.rows, np.uint16), low, high, rows, kept)
    count = np.uint64(0)
    for row in rows:
        kept[count] = row
        count += np.uint64(holds(term, edges, code_at(column, row)))
    return int(np.int64(count))


@step
def _keep_between(codes: Codes, low: int, high: int, rows: Rows, kept: Rows) -> int:
    """The usual case, in a loop so short that many rows' codes are fetched at once."""
    count = np.uint64(0)
    for row in rows:
        kept[count] = row
        count += np.uint64(np.uint64(codes[row] - low) < np.uint64(high - low))
    return int(np.int64(count))
