"""Re-splitting: after a merge, divide the new group in two again if its best division is significant."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.exact import Floats
from tallytree_core.chaid.reducing.fitting import Names, mean_score
from tallytree_core.chaid.reducing.groups import NOBODY, Groups, gather, list_groups, load
from tallytree_core.chaid.reducing.halt import Halt
from tallytree_core.chaid.reducing.statistics import ANOVA, MEAN, ROW_EFFECTS, Test, pool, surprise
from tallytree_core.chaid.ties import exceeds
from tallytree_core.kernel import subkernel

EVERY_SUBSET_UP_TO = 12
"""A larger nominal group is put in order, and only the cuts of that order are tried."""

_SPARE_STEPS = 100


class Divider(NamedTuple):
    """Scratch space. But for `history`, the arrays go by position among the categories of the group to divide."""

    history: NDArray[np.uint64]
    """A fingerprint of the key's grouping after each step."""
    members: Names
    parts: Floats
    rank: Floats
    order: Names
    sides: Floats
    """For each cut, the sums before it and after it."""
    moves: NDArray[np.bool_]
    """One side of the best division so far."""
    both: Names
    halt: Halt


def new_divider(categories: int, width: int, halt: Halt) -> Divider:
    return Divider(
        history=np.empty(3 * categories + _SPARE_STEPS + 1, np.uint64),
        members=np.empty(categories, np.uint16),
        parts=np.empty((categories, width)),
        rank=np.empty(categories),
        order=np.empty(categories, np.uint16),
        sides=np.empty((categories + 1, 2, width)),
        moves=np.empty(categories, np.bool_),
        both=np.arange(2, dtype=np.uint16),
        halt=halt,
    )


@subkernel
def resplit(
    test: Test, table: Floats, groups: Groups, group: int, step: int, ordinal: bool, threshold: float, divider: Divider
) -> int:
    """Divide `group`, just made at `step`, if -ln p reaches `threshold` and the grouping would be a new one.

    Gives the offshoot, or NOBODY. To bound the work, a key of c categories is left alone after 2 c + 100 steps.
    """
    list_groups(groups, len(table))
    leader, history, size, present = groups.leader[: len(table)], divider.history, 0, 0
    history[step] = _fingerprint(leader)
    for category in range(len(leader)):
        present += leader[category] != NOBODY
        if leader[category] == group:
            divider.members[size] = category
            load(test, table[category], divider.parts[size])
            size += 1
    if size < 3 or step >= 2 * present + _SPARE_STEPS:
        return NOBODY
    best = _best_division(test, divider, size, ordinal)
    if best == 0 or exceeds(threshold, best):
        return NOBODY
    offshoot = NOBODY
    for at in range(size):
        if divider.moves[at] != divider.moves[0]:
            offshoot = divider.members[at] if offshoot == NOBODY else offshoot
            leader[divider.members[at]] = offshoot
    history[step + 1] = _fingerprint(leader)
    for earlier in history[1:step]:
        if earlier == history[step + 1]:
            for member in divider.members[:size]:
                leader[member] = group
            return NOBODY
    gather(test, table, groups)
    return offshoot


@subkernel
def _fingerprint(leader: NDArray[np.int16]) -> np.uint64:
    digest = np.uint64(0)
    for group in leader:
        digest = (digest ^ (digest >> np.uint64(29)) ^ np.uint64(group + 2)) * np.uint64(0x9E3779B97F4A7C15)
    return digest


@subkernel
def _best_division(test: Test, divider: Divider, size: int, ordinal: bool) -> float:
    """Mark the division with the smallest p, the first of equals, and return its -ln p."""
    if not ordinal and size <= EVERY_SUBSET_UP_TO:
        return _best_subset(test, divider, size)
    # Order by the mean, or by each class's share in turn. For a continuous or two-class target the best subset is
    # known to be a cut of that order (Fisher, 1958; Breiman and others, 1984).
    best = 0.0
    for j in range(1 if ordinal or test.kind == ROW_EFFECTS or test.classes <= 2 else test.classes):
        if divider.halt[0]:
            break
        for at in range(size):
            divider.rank[at] = at if ordinal else _position(test, divider.parts[at], j)
        _sort(divider.rank, divider.order[:size])
        best = _best_cut(test, divider, size, best)
    return best


@subkernel
def _position(test: Test, part: Floats, j: int) -> float:
    if test.kind == ROW_EFFECTS:
        return mean_score(part, test.scores)
    return float(part[MEAN] if test.kind == ANOVA else part[j] / part[len(part) - 1])


@subkernel
def _sort(rank: Floats, order: Names) -> None:
    """Shell's sort of the positions by `rank`, since numpy's sorts allocate."""
    for at in range(len(order)):
        order[at] = at
    gap = len(order)
    while gap > 1:
        gap = gap // 3 + 1
        for start in range(gap, len(order)):
            item, at = order[start], start
            while at >= gap and rank[order[at - gap]] > rank[item]:
                order[at] = order[at - gap]
                at -= gap
            order[at] = item


@subkernel
def _best_subset(test: Test, divider: Divider, size: int) -> float:
    best, sides = 0.0, divider.sides[0]
    for subset in range(2, 1 << size, 2):
        for j in range(sides.shape[1]):
            sides[0, j] = sides[1, j] = 0.0
        for at in range(size):
            pool(test.kind, sides[subset >> at & 1], divider.parts[at])
        found = surprise(test, sides, divider.both)
        if exceeds(found, best):
            best = found
            for at in range(size):
                divider.moves[at] = subset >> at & 1
    return best


@subkernel
def _best_cut(test: Test, divider: Divider, size: int, best: float) -> float:
    """Try each cut of the order, and mark it if its -ln p is above `best`."""
    # Each side is summed by itself, since taking one from the whole could leave a variance or a class behind.
    sides, order = divider.sides, divider.order
    for cut in range(1, size):
        back = size - cut
        for j in range(sides.shape[2]):
            sides[cut, 0, j] = sides[cut - 1, 0, j] if cut > 1 else 0.0
            sides[back, 1, j] = sides[back + 1, 1, j] if cut > 1 else 0.0
        pool(test.kind, sides[cut, 0], divider.parts[order[cut - 1]])
        pool(test.kind, sides[back, 1], divider.parts[order[back]])
    best_cut = 0
    for cut in range(1, size):
        found = surprise(test, sides[cut], divider.both)
        if exceeds(found, best):
            best, best_cut = found, cut
    for at in range(size if best_cut else 0):
        divider.moves[order[at]] = at >= best_cut
    return best
