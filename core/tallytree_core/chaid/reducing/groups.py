"""A key's groups of categories while they merge. A group is named by its first category."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.exact import Floats
from tallytree_core.chaid.reducing.fitting import Names
from tallytree_core.chaid.reducing.statistics import ANOVA, COUNT, Test, pool
from tallytree_core.kernel import inlined, subkernel

NOBODY = -1


class Groups(NamedTuple):
    """Arrays by category, long enough for any key."""

    sums: Floats
    leader: NDArray[np.int16]
    """Each category's group; NOBODY if it is absent from the node or set aside."""
    joined: NDArray[np.int16]
    """Scratch space for the leaders, while merges are undone."""
    alive: Names
    """The groups in order; callers keep their number."""
    both: Names
    """Scratch space for two."""


def new_groups(categories: int, width: int) -> Groups:
    leader, joined = np.empty((2, categories), np.int16)
    return Groups(
        np.empty((categories, width)), leader, joined, np.empty(categories, np.uint16), np.empty(2, np.uint16)
    )


@inlined
def load(test: Test, category: Floats, group: Floats) -> float:
    """Make a group of one category, and give its size."""
    size = 0.0
    for j in range(len(category)):
        group[j] = category[j]
        if j < test.classes:
            size += category[j]
    group[len(category)] = size = category[COUNT] if test.kind == ANOVA else size
    return size


@inlined
def list_groups(groups: Groups, categories: int) -> int:
    """After merges, which tell only the later group of its new leader: tell every category, and count the groups."""
    count = 0
    for category in range(categories):
        leader = groups.leader[category]
        if leader != NOBODY:
            groups.leader[category] = groups.leader[leader]
        groups.alive[count] = category
        count += leader == category
    return count


@subkernel
def gather(test: Test, table: Floats, groups: Groups) -> int:
    """Build the groups that `leader` describes, and count them."""
    for category in range(len(table)):
        leader = groups.leader[category]
        load(test, table[category], groups.sums[category])
        if leader != NOBODY and leader != category:
            pool(test.kind, groups.sums[leader], groups.sums[category])
    return list_groups(groups, len(table))
