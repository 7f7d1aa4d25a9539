"""Re-splitting: after a merge, divide the new group in two again if its best division is significant."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallytree_core.chaid.fitting import Floats, Ints
from tallytree_core.chaid.pairs import Groups, gather, load, renew
from tallytree_core.chaid.statistics import ANOVA, MEAN, ROW_EFFECTS, Test, compare_groups, log_p, pool
from tallytree_core.chaid.subkernel import subkernel
from tallytree_core.chaid.ties import exceeds
from tallytree_core.kernel import kernel

EVERY_SUBSET_UP_TO = 12
"""A larger nominal group is put in order, and only the cuts of that order are tried."""

_SPARE_RESPLITS = 100


def new_history(categories: int) -> NDArray[np.uint64]:
    """Room for the fingerprints of a key's groupings: one for each merge and each re-split."""
    return np.empty(3 * categories + 2 * _SPARE_RESPLITS + 1, np.uint64)


@kernel
def resplit(
    test: Test, table: Floats, groups: Groups, group: int, ordinal: bool, log_alpha: float, history: Any, step: int
) -> bool:
    """Divide `group`, made by the merge numbered `step`, unless that would lead to a grouping in `history`.

    A key is re-split at most 100 times more than it has categories, which bounds the work.
    """
    leader = groups.leader[: len(table)]
    history[step] = _fingerprint(leader)
    members = np.flatnonzero(leader == group)
    present = np.count_nonzero(leader >= 0)
    if len(members) < 3 or step >= 2 * present + _SPARE_RESPLITS:
        return False
    parts = np.empty((len(members), groups.sums.shape[1]))
    for at in range(len(members)):
        load(test, table[members[at]], parts[at])
    moves = np.zeros(len(members), np.bool_)
    if exceeds(-log_alpha, _best_division(test, parts, ordinal, groups.pair, moves)):
        return False
    moved = members[moves != moves[0]]
    leader[moved] = moved[0]
    history[step + 1] = _fingerprint(leader)
    for earlier in range(1, step + 1):
        if history[earlier] == history[step + 1]:
            leader[moved] = group
            return False
    gather(test, table, groups)
    renew(groups, group, step + 1)
    renew(groups, moved[0], step + 1)
    return True


@subkernel
def _fingerprint(leader: Ints) -> np.uint64:
    digest = np.uint64(0)
    for group in leader:
        digest = (digest ^ (digest >> np.uint64(29)) ^ np.uint64(group + 2)) * np.uint64(0x9E3779B97F4A7C15)
    return digest


@kernel
def _best_division(test: Test, parts: Floats, ordinal: bool, pair: Ints, moves: NDArray[np.bool_]) -> float:
    """Mark one side of the division with the smallest p, the first of equals, in `moves`. Return its -ln p."""
    pair[0], pair[1] = 0, 1
    if ordinal:
        return _best_cut(test, parts, np.arange(len(parts)), pair, moves, 0.0)
    if len(parts) <= EVERY_SUBSET_UP_TO:
        return _best_subset(test, parts, pair, moves)
    # Order by the mean, or by each class's share in turn. For a continuous or two-class target the best subset is
    # known to be a cut of that order (Fisher, 1958; Breiman and others, 1984).
    best, rank = 0.0, np.empty(len(parts))
    for j in range(1 if test.kind in (ANOVA, ROW_EFFECTS) or test.classes == 2 else test.classes):
        for at in range(len(parts)):
            rank[at] = _position(test, parts[at], j)
        best = _best_cut(test, parts, np.argsort(rank, kind="mergesort"), pair, moves, best)
    return best


@subkernel
def _position(test: Test, part: Floats, j: int) -> float:
    if test.kind == ANOVA:
        return float(part[MEAN])
    total = part[j]
    if test.kind == ROW_EFFECTS:
        total = 0.0
        for each in range(test.classes):
            total += test.scores[each] * part[each]
    return float(total / part[len(part) - 1])


@kernel
def _best_subset(test: Test, parts: Floats, pair: Ints, moves: NDArray[np.bool_]) -> float:
    best, sides = 0.0, np.empty((2, parts.shape[1]))
    for subset in range(2, 1 << len(parts), 2):
        sides[:] = 0.0
        for at in range(len(parts)):
            pool(test.kind, sides[subset >> at & 1], parts[at])
        surprise = -log_p(test, compare_groups(test, sides, pair))
        if exceeds(surprise, best) or subset == 2:
            best = surprise
            for at in range(len(parts)):
                moves[at] = subset >> at & 1
    return best


@kernel
def _best_cut(
    test: Test, parts: Floats, order: NDArray[np.intp], pair: Ints, moves: NDArray[np.bool_], best: float
) -> float:
    """Try each cut of `order`, and mark it in `moves` if its -ln p is above `best`."""
    # Each side is summed by itself, since taking one from the whole could leave a variance or a class behind.
    sides = np.zeros((len(parts), 2, parts.shape[1]))
    for cut in range(1, len(parts)):
        back = len(parts) - cut
        if cut > 1:
            pool(test.kind, sides[cut, 0], sides[cut - 1, 0])
            pool(test.kind, sides[back, 1], sides[back + 1, 1])
        pool(test.kind, sides[cut, 0], parts[order[cut - 1]])
        pool(test.kind, sides[back, 1], parts[order[back]])
    best_cut = 0
    for cut in range(1, len(parts)):
        surprise = -log_p(test, compare_groups(test, sides[cut], pair))
        if exceeds(surprise, best):
            best, best_cut = surprise, cut
    if best_cut:
        for at in range(len(parts)):
            moves[order[at]] = at >= best_cut
    return best
